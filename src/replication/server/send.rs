//! One client's round: what is due, what the budget covers, and each entry's record and pose.

use super::{
    packer::{MAX_RECORD, Packer},
    prefetch::prefetch,
    scene::Scene,
    view::{Entry, NEVER, Phase, View},
};
use crate::ids::Entity;
use crate::interest::Tier;
use crate::mail::{PaceChange, Packets};
use crate::replication::codec::Mark;
use crate::replication::record::{Head, RecordHeads};

/// Buffers that views use in turn.
#[derive(Default)]
pub(super) struct Workbench {
    pub packer: Packer,
    due: Vec<u32>,
    keys: Vec<u64>,
}

/// How many of these ascending handles are consecutive from the first. It rounds down, and saves looking at each.
#[inline]
fn consecutive(handles: &[u32]) -> usize {
    let reaches = |&count: &usize| handles.get(count - 1) == Some(&(handles[0] + count as u32 - 1));
    (2..)
        .map(|power| 1 << power)
        .take_while(reaches)
        .last()
        .unwrap_or(1)
}

impl View {
    pub fn send(&mut self, scene: &Scene, bench: &mut Workbench) -> Packets {
        let (Workbench { packer, due, keys }, round) = (bench, scene.round);
        packer.begin_client(self.viewer.epoch);
        self.detect_losses(scene);
        self.want_corrections(scene);
        self.budget.refill(scene);
        let events = self.take_due_events();

        self.wheel.take(round, due);
        let wanted = due.len();
        if wanted > self.budget.entries() {
            self.keep_most_urgent(round, self.budget.entries(), due, keys);
        }
        // Few clients share a sparse view's poses, and they form no runs.
        let is_sparse = due.len() < self.entries.len() / 2;
        if is_sparse {
            self.prefetch_poses(scene, packer, due);
        }
        let (ceiling, mut served) = (self.budget.ceiling(), 0);
        while served < due.len() && packer.spent() + self.outbox.streamed <= ceiling {
            if !is_sparse {
                served += self.serve_shared(
                    scene,
                    packer,
                    &due[served..],
                    ceiling - self.outbox.streamed,
                );
            }
            if let Some(&handle) = due.get(served) {
                self.serve(scene, packer, handle);
                served += 1;
            }
        }
        due[served..]
            .iter()
            .for_each(|&handle| self.wheel.set(handle, round + 1));
        let state_bytes = packer.spent();

        // After the records, so that an event does not arrive before the spawn that it is addressed to.
        let event_bytes = events.iter().map(super::packer::event_size).sum::<usize>();
        events
            .into_iter()
            .for_each(|event| packer.put_event(event, &mut self.flights, round));
        for guid in self
            .unsure
            .drain(..)
            .filter(|&guid| Entity::from_bits(guid).has_spawned_by(scene.frame))
        {
            packer.put_missing(
                guid,
                scene.departed.contains(Entity::from_bits(guid)),
                &mut self.flights,
                round,
            );
        }
        let datagrams = packer.end_client(&mut self.flights, round);
        let spent = packer.spent().saturating_sub(event_bytes).max(state_bytes)
            + std::mem::take(&mut self.outbox.streamed);
        self.budget.charge(spent);
        self.budget.learn(spent, served, served < due.len());
        self.budget.set_state_waiting(served < wanted);
        Packets {
            messages: self.outbox.take_reliable_packets(),
            datagrams,
            lanes: Vec::new(),
        }
    }

    /// What the client simulates is sent in every round until it is confirmed, and whenever the client asks.
    /// What stays in `unsure` is not in this view.
    fn want_corrections(&mut self, scene: &Scene) {
        for at in 0..self.simulated.len() {
            let handle = self.simulated[at];
            let (slot, standing) = (
                self.entries[handle as usize].slot,
                &self.standings[handle as usize],
            );
            let mirror = &scene.mirrors[slot as usize];
            let moved = if mirror.traits.is_owner_written() {
                0
            } else {
                scene.exact(slot).changed()
            };
            let asked = self
                .unsure
                .iter()
                .position(|&guid| guid == standing.entity.to_bits());
            let asked = asked.map(|at| self.unsure.swap_remove(at)).is_some();
            if asked || moved.max(mirror.changed_for(self.viewer.owner)) > standing.known {
                self.want_record(handle, scene.round);
            }
        }
    }

    /// For entries that lie far apart, and whose poses few other clients have asked for.
    fn prefetch_poses(&self, scene: &Scene, packer: &Packer, due: &[u32]) {
        let entries = || {
            due.iter()
                .map(|&handle| &self.entries[handle as usize])
                .filter(|entry| !entry.has(Entry::MUTE))
        };
        for entry in entries() {
            prefetch(&scene.motions.by_slot[entry.slot as usize]);
        }
        for entry in entries() {
            let Some(mark) = entry.relative_mark(scene.round) else {
                continue;
            };
            packer.encodings.prefetch(entry.slot, mark);
            scene.motions.prefetch_past(entry.slot, mark, scene.round);
        }
    }

    /// The hot path: copies poses that another client was sent against the same baseline, which also shows that they
    /// are news. It stops at the first entry that needs more, or at `ceiling` bytes, and returns how many it served.
    #[inline(never)]
    fn serve_shared(
        &mut self,
        scene: &Scene,
        packer: &mut Packer,
        due: &[u32],
        ceiling: usize,
    ) -> usize {
        let (round, keyframe_interval, full) = (
            scene.round,
            scene.keyframe_interval,
            packer.pose_bits() + packer.room(ceiling),
        );
        let (entries, wheel) = (&mut self.entries[..], &mut self.wheel);
        let mut served = 0;
        while let Some(&handle) = due.get(served) {
            let entry = entries[handle as usize];
            let unanswered = entry.unanswered_since(round);
            let is_plain = !entry.has(Entry::RECORD | Entry::LINGERING | Entry::MUTE)
                && entry.due <= round
                && entry.wanted == entry.tier
                && round - unanswered < keyframe_interval;
            let Some(mark) = entry.relative_mark(round).filter(|_| is_plain) else {
                return served;
            };
            let Some(encoded) = packer.encodings.shared(round, entry.slot, mark) else {
                return served;
            };
            if encoded.wait() == 0 || packer.pose_bits() + encoded.size() > full {
                return served;
            }
            packer.put_pose(handle, mark, encoded);
            let next_due = round + encoded.wait();
            let on_sent =
                move |entry: &mut Entry| (entry.due, entry.unanswered) = (next_due, unanswered);
            on_sent(&mut entries[handle as usize]);

            // Neighbours that went in the same packets stand alike, so what was decided holds for them too.
            let (run, mut count) = (
                &mut entries[handle as usize..][1..consecutive(&due[served..])],
                1,
            );
            if !run.is_empty() && encoded.is_short() {
                let stance = entry.stance();
                let alike = run
                    .iter_mut()
                    .take_while(move |next| next.stance() == stance);
                count += packer.put_run(alike, encoded, full, on_sent);
            }
            wheel.set_run(handle, count as u32, next_due);
            served += count;
        }
        served
    }

    #[inline]
    fn serve(&mut self, scene: &Scene, packer: &mut Packer, handle: u32) {
        let entry = &self.entries[handle as usize];
        if entry.has(Entry::RECORD | Entry::LINGERING | Entry::MUTE) {
            self.serve_record(scene, packer, handle);
        } else {
            self.serve_pose(scene, packer, handle);
        }
    }

    #[inline(always)]
    fn serve_pose(&mut self, scene: &Scene, packer: &mut Packer, handle: u32) {
        let (entry, round) = (&mut self.entries[handle as usize], scene.round);
        if entry.due > round {
            if entry.due != NEVER {
                self.wheel.set(handle, entry.due);
            }
            return;
        }
        let motion = &scene.motions.by_slot[entry.slot as usize];
        entry.due = motion.cadence(&scene.format, entry.wanted).after(round);
        if !entry.lacks(motion.changed[entry.tier as usize]) && !self.is_keyframe_due(scene, handle)
        {
            return;
        }
        self.wheel.set(handle, self.entries[handle as usize].due);
        let mark = self.mark(scene, handle);
        let encoded = packer
            .encodings
            .get(scene, self.entries[handle as usize].slot, mark);
        packer.make_room(encoded.size(), &mut self.flights, round);
        packer.put_pose(handle, mark, encoded);
    }

    /// For an entry with no news: whether to send it anyway. If not, this says when to look again.
    fn is_keyframe_due(&mut self, scene: &Scene, handle: u32) -> bool {
        let entry = &mut self.entries[handle as usize];
        let motion = &scene.motions.by_slot[entry.slot as usize];
        entry.fresh = scene.round;
        let covered = scene.rules.keyframe_all && motion.changed[entry.tier as usize] != 0;
        let keyframe = if covered {
            entry.unanswered.saturating_add(scene.keyframe_interval)
        } else {
            NEVER
        };
        if keyframe <= scene.round {
            return true;
        }
        if !motion.is_moving(entry.tier) {
            entry.due = keyframe;
        }
        if entry.due != NEVER {
            self.wheel.set(handle, entry.due);
        }
        false
    }

    /// Picks the baseline for a pose that is sent now.
    #[inline]
    fn mark(&mut self, scene: &Scene, handle: u32) -> Mark {
        let (entry, round) = (&mut self.entries[handle as usize], scene.round);
        let unanswered = entry.unanswered_since(round);
        let keyframe = round - unanswered >= scene.keyframe_interval;
        entry.unanswered = if keyframe { round } else { unanswered };
        if entry.confirmed == 0 || entry.wanted != entry.tier {
            return self.first_mark(scene, handle);
        }
        entry
            .relative_mark(round)
            .filter(|_| !keyframe)
            .unwrap_or(Mark::absolute(entry.tier))
    }

    /// A coarser tier waits until there is something to send, so that what rests keeps its finer pose.
    #[cold]
    pub fn first_mark(&mut self, scene: &Scene, handle: u32) -> Mark {
        let entry = &mut self.entries[handle as usize];
        let was_resting = scene.motions.by_slot[entry.slot as usize].was_resting(scene.round);
        if entry.wanted != entry.tier {
            entry.forget_baseline(entry.wanted, scene.round);
        }
        let standing = &mut self.standings[handle as usize];
        // The World takes an entity that it has not heard of for Near.
        if scene.rules.report_paces
            && let before = standing.paced.replace(entry.tier)
            && before.unwrap_or(Tier::Near) != entry.tier
        {
            let (owner, tier) = (self.viewer.owner, Some(entry.tier as u32));
            let is_first = before.is_none();
            self.paces.push(PaceChange {
                owner,
                entity: standing.entity,
                frame: scene.frame,
                tier,
                is_first,
                was_resting,
            });
        }
        Mark::absolute(entry.tier)
    }

    fn serve_record(&mut self, scene: &Scene, packer: &mut Packer, handle: u32) {
        let entry = self.entries[handle as usize];
        if entry.has(Entry::LINGERING) {
            if entry.due > scene.round {
                return self.wheel.set(handle, entry.due);
            }
            self.leave(scene, handle);
        }
        let (entry, standing) = (
            self.entries[handle as usize],
            self.standings[handle as usize],
        );
        // The stream's answer puts it on the wheel again.
        if entry.has(Entry::RECORD) && !standing.by_stream && self.put_record(scene, packer, handle)
        {
            return;
        }
        if !entry.has(Entry::MUTE) {
            self.serve_pose(scene, packer, handle);
        }
    }

    /// Returns whether the entry's pose is dealt with too, as it is when one comes with the record.
    fn put_record(&mut self, scene: &Scene, packer: &mut Packer, handle: u32) -> bool {
        let head = self.write_record(scene, packer, handle);
        let follows_event = head == Head::Despawn
            && self
                .outbox
                .is_carrying(self.standings[handle as usize].addressed);
        if follows_event
            || packer.changes.bits() > MAX_RECORD
            || !self.outbox.has_delivered(&packer.exports)
        {
            self.stream_record(scene, packer, handle, head);
            return false;
        }
        let pose = self.accompanying_pose(scene, handle, head).map(|slot| {
            let mark = self.mark(scene, handle);
            (mark, packer.encodings.get(scene, slot, mark))
        });
        let bits = RecordHeads::MAX_BITS
            + packer.changes.bits()
            + pose.map_or(0, |(_, encoded)| encoded.size());
        packer.make_room(bits, &mut self.flights, scene.round);
        if let Some((mark, encoded)) = pose {
            packer.put_pose(handle, mark, encoded);
            // At rest, the pose is sent again only with the record.
            let entry = &mut self.entries[handle as usize];
            let motion = &scene.motions.by_slot[entry.slot as usize];
            entry.due = NEVER;
            if motion.is_moving(entry.tier) {
                entry.due = motion.cadence(&scene.format, entry.tier).after(scene.round);
                self.wheel.set(handle, entry.due);
            }
        }
        packer.put_record(handle, head);
        pose.is_some()
    }

    /// The slot of an entry whose record must come with a pose: a spawn, so that the entity appears whole, and new
    /// traits, as they may make a proxy of what the client has simulated.
    pub fn accompanying_pose(&self, scene: &Scene, handle: u32, head: Head) -> Option<u32> {
        let entry = &self.entries[handle as usize];
        if entry.has(Entry::MUTE) {
            return None;
        }
        let has_new_traits = scene.mirrors[entry.slot as usize].traits_changed
            > self.standings[handle as usize].known;
        let needed = matches!(head, Head::Spawn(_)) || has_new_traits && entry.confirmed == 0;
        (needed && scene.motions.by_slot[entry.slot as usize].changed[entry.tier as usize] != 0)
            .then_some(entry.slot)
    }

    /// Puts an entry's changes into `packer.changes`, and counts the record as sent.
    pub fn write_record(&mut self, scene: &Scene, packer: &mut Packer, handle: u32) -> Head {
        let (entry, standing) = (
            &mut self.entries[handle as usize],
            &mut self.standings[handle as usize],
        );
        entry.set(Entry::RECORD, false);
        standing.sent = scene.round;
        packer.changes.clear();
        packer.exports.clear();
        if standing.phase == Phase::Leaving {
            return Head::Despawn;
        }
        let (mirror, exact) = (&scene.mirrors[entry.slot as usize], scene.exact(entry.slot));
        let known = standing.known;
        mirror.write(
            &mut packer.changes,
            exact,
            self.viewer.owner,
            known,
            &mut packer.exports,
            &mut packer.tally,
        );
        if mirror.traits.is_predicted_by(self.viewer.owner) && exact.changed() > known {
            packer.tally.pose_updates += 1;
            packer.tally.pose_bytes += exact.bytes_since(known);
        }
        if standing.phase == Phase::Spawning {
            Head::Spawn(standing.entity)
        } else {
            Head::Update
        }
    }
}
