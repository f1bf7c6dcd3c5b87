//! One entry's pose: whether to send it, against which baseline, and when to look again.

use super::{entry::NEVER, packer::Packer, scene::Scene, view::View};
use crate::interest::Tier;
use crate::mail::PaceChange;
use crate::replication::codec::Mark;

/// Packs an entry's pose, if it is due and the client needs it.
#[inline(always)]
pub(super) fn serve(view: &mut View, scene: &Scene, packer: &mut Packer, handle: u32) {
    let round = scene.round;
    let entry = &mut view.entries[handle as usize];
    // It has come up before its pose is due: for a record, say, or from beyond the wheel's reach.
    if entry.due > round {
        if entry.due != NEVER {
            view.wheel.set(handle, entry.due);
        }
        return;
    }

    let motion = &scene.motions.by_slot[entry.slot as usize];
    entry.due = motion.cadence(&scene.format, entry.wanted).after(round);
    if !entry.has_news(scene) && !is_keyframe_due(view, scene, handle) {
        return;
    }

    // It stays on the wheel, so a pose that is lost is followed by another.
    view.wheel.set(handle, view.entries[handle as usize].due);
    let mark = pick_mark(view, scene, handle);
    let slot = view.entries[handle as usize].slot;
    let encoded = packer.encodings.get(scene, slot, mark);
    packer.make_room(encoded.size(), &mut view.flights, round);
    packer.put_pose(handle, slot, mark, encoded);
}

/// For an entry with no news: whether to send it anyway. If not, this sets when to look again.
#[inline]
fn is_keyframe_due(view: &mut View, scene: &Scene, handle: u32) -> bool {
    let entry = &mut view.entries[handle as usize];
    let motion = &scene.motions.by_slot[entry.slot as usize];
    entry.fresh = scene.round;
    let gets_keyframes = scene.rules.keyframe_all && motion.changed[entry.tier as usize] != 0;
    let next_keyframe = if gets_keyframes {
        entry.unanswered.saturating_add(scene.keyframe_interval)
    } else {
        NEVER
    };
    if next_keyframe <= scene.round {
        return true;
    }
    if !entry.is_restless(scene) {
        entry.due = next_keyframe;
    }
    if entry.due != NEVER {
        view.wheel.set(handle, entry.due);
    }
    false
}

/// Picks the baseline for a pose that is sent now.
#[inline]
pub(super) fn pick_mark(view: &mut View, scene: &Scene, handle: u32) -> Mark {
    let round = scene.round;
    let entry = &mut view.entries[handle as usize];
    let unanswered = entry.unanswered_since(round);
    let is_keyframe = round - unanswered >= scene.keyframe_interval;
    entry.unanswered = if is_keyframe { round } else { unanswered };
    if entry.confirmed == 0 || entry.wanted != entry.tier {
        return first_mark(view, scene, handle);
    }
    match entry.relative_mark(round) {
        Some(mark) if !is_keyframe => mark,
        _ => entry.absolute_mark(),
    }
}

/// The mark of a pose that has no baseline in its tier.
///
/// A coarser tier takes effect only here, when there is something to send, so that what rests keeps
/// its finer pose.
#[cold]
pub(super) fn first_mark(view: &mut View, scene: &Scene, handle: u32) -> Mark {
    let entry = &mut view.entries[handle as usize];
    let was_resting = scene.motions.by_slot[entry.slot as usize].was_resting(scene.round);
    if entry.wanted != entry.tier {
        entry.forget_baseline(entry.wanted, scene.round);
    }
    let standing = &mut view.standings[handle as usize];
    if scene.rules.report_paces {
        let reported = standing.paced;
        standing.paced = Some(entry.tier);
        // The World takes an entity that it has not heard of for Near.
        if reported.unwrap_or(Tier::Near) != entry.tier {
            view.paces.push(PaceChange {
                owner: view.viewer.owner,
                entity: standing.entity,
                frame: scene.frame,
                tier: Some(entry.tier as u32),
                is_first: reported.is_none(),
                was_resting,
            });
        }
    }
    entry.absolute_mark()
}
