//! What follows for a view when its client confirms a packet, or does not.

use super::{entry::Entry, scene::Scene, view::View};

/// Applies the acks that have come since the view's last round.
///
/// A client that lies in them confirms what it does not have, and harms only its own view.
pub(super) fn read(view: &mut View, scene: &Scene) {
    while let Some(ack) = view.flights.next_ack() {
        for sequences in ack.applied() {
            let first = view.flights.index(sequences.start);
            let end = view.flights.index(sequences.end);
            for index in first..end {
                confirm(view, scene, index);
            }
        }
    }
}

/// The client has applied the flight at `index`.
fn confirm(view: &mut View, scene: &Scene, index: usize) {
    let Some((round, contents)) = view.flights.confirm(index, scene.round) else {
        return;
    };

    // Each pose becomes its entry's baseline, unless that is as new already. With `keyframe_all`,
    // an ack does not put off the next keyframe.
    let defers_keyframe = !scene.rules.keyframe_all;
    let mut stalest = round;
    contents.poses.visit_entries(&mut view.entries, |entry| {
        if round > entry.base {
            entry.confirmed = entry.confirmed.unbounded_shl(round - entry.base) | 1;
            entry.base = round;
            stalest = stalest.min(entry.fresh);
            entry.fresh = entry.fresh.max(round);
            if defers_keyframe {
                entry.unanswered = 0;
            }
        }
    });
    view.flights.staleness = view.flights.staleness.max(round - stalest);

    for &handle in &contents.records {
        view.confirm_record(scene, handle, round);
    }
    view.outbox.confirm_latest(&contents.serials);
    view.flights.recycle(contents);
}

/// The client has applied the first `count` reliable packets.
pub(super) fn confirm_stream(view: &mut View, scene: &Scene, count: u64) {
    view.outbox.set_applied(count);
    while let Some(record) = view.outbox.pop_applied_record() {
        let handle = record.handle;
        let standing = &mut view.standings[handle as usize];
        // If a newer record has followed this one, that is still on the stream.
        if standing.sent == record.round {
            standing.by_stream = false;
        }
        view.confirm_record(scene, handle, record.round);
        if view.entries[handle as usize].has(Entry::RECORD) {
            view.wheel.set(handle, scene.round);
        }
    }
}

/// Gives up on packets whose ack is overdue, and has their records and events sent again.
pub(super) fn detect_losses(view: &mut View, scene: &Scene) {
    let newest_overdue = view.flights.newest_overdue(scene.round);
    while let Some(lost) = view.flights.take_lost(newest_overdue) {
        for &handle in &lost.contents.records {
            // A newer record holds all that the lost one did.
            let is_newest = view.standings[handle as usize].sent == lost.round;
            if is_newest && !view.entries[handle as usize].has(Entry::LINGERING) {
                view.want_record(handle, scene.round);
            }
        }
        view.outbox.resend_latest(&lost.contents.serials);
        // A late ack still counts.
        view.flights.put_back(lost);
    }
    view.flights.forget_settled(scene);
}
