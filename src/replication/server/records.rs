//! One entry's record: what it holds, whether a pose goes with it, and whether it takes a datagram
//! or the stream.

use super::{
    drafts::Reader,
    entry::{Entry, NEVER, Phase},
    live::Live,
    packer::{MAX_RECORD, Packer},
    poses,
    scene::Scene,
    view::View,
};
use crate::bits::BitWriter;
use crate::replication::codec::Heads;
use crate::replication::flags::Usual;
use crate::replication::record::{Head, RecordHeads};

/// Serves an entry that has a record due, lingers or gets no poses.
pub(super) fn serve(view: &mut View, scene: &Scene, packer: &mut Packer, handle: u32) {
    let entry = &view.entries[handle as usize];
    if entry.has(Entry::LINGERING) {
        if entry.due > scene.round {
            view.wheel.set(handle, entry.due);
            return;
        }
        // Its grace is over.
        view.leave(scene, handle);
    }

    let entry = view.entries[handle as usize];
    // A record waits while another is on the stream, whose answer puts it on the wheel again.
    if entry.has(Entry::RECORD) && !view.standings[handle as usize].by_stream {
        let has_pose = pack(view, scene, packer, handle);
        if has_pose {
            return;
        }
    }
    if entry.has(Entry::MUTE) {
        return;
    }
    // A pose in a new space means nothing without the record that says so. If that is on the
    // stream, the poses wait with it.
    let reparented = scene.mirrors[entry.slot as usize].reparented;
    if !view.standings[handle as usize].lacks(reparented) {
        poses::serve(view, scene, packer, handle);
    }
}

/// Puts a record in a datagram if it can, and otherwise on the stream. Returns whether the entry's
/// pose went into the datagram with it.
fn pack(view: &mut View, scene: &Scene, packer: &mut Packer, handle: u32) -> bool {
    let head = write(view, scene, packer, handle);
    let entry = &view.entries[handle as usize];
    if entry.has(Entry::RECORD) {
        view.wheel.set(handle, scene.round + 1);
    }
    let follows_event = head == Head::Despawn
        && view
            .outbox
            .is_carrying(view.standings[handle as usize].addressed);
    let pose_slot = accompanying_pose(view, scene, handle, head);
    let number_bits = pose_slot
        .and_then(|slot| scene.live(slot))
        .map_or(0, Live::max_bits);
    if follows_event
        || packer.changes.bits() + number_bits > MAX_RECORD
        || !view.outbox.has_delivered(&packer.exports)
    {
        stream(view, scene, packer, handle, head);
        return false;
    }

    let record_bits = RecordHeads::MAX_BITS + packer.changes.bits();
    let Some(slot) = pose_slot else {
        packer.make_room(record_bits, &mut view.flights, scene.round);
        packer.put_record(handle, head);
        return false;
    };

    // Room is made for both at once, so that they share a datagram.
    let mark = poses::pick_mark(view, scene, handle);
    let encoded = packer.encodings.get(scene, slot, mark);
    packer.make_room(record_bits + encoded.size(), &mut view.flights, scene.round);
    packer.put_pose(handle, slot, mark, encoded);
    packer.put_record(handle, head);

    let entry = &mut view.entries[handle as usize];
    let motion = &scene.motions.by_slot[entry.slot as usize];
    if entry.is_restless(scene) {
        entry.due = motion.cadence(&scene.format, entry.tier).after(scene.round);
        view.wheel.set(handle, entry.due);
    } else {
        // At rest, the pose is sent again only with the record.
        entry.due = NEVER;
    }
    true
}

/// Puts an entry's changes into `packer.changes`, and counts the record as sent. One with an urgent
/// change stays due.
pub(super) fn write(view: &mut View, scene: &Scene, packer: &mut Packer, handle: u32) -> Head {
    let entry = &mut view.entries[handle as usize];
    let standing = &mut view.standings[handle as usize];
    entry.set(Entry::RECORD, false);
    standing.sent = scene.round;
    packer.changes.clear();
    packer.exports.clear();
    if standing.phase == Phase::Leaving {
        return Head::Despawn;
    }

    let mirror = &scene.mirrors[entry.slot as usize];
    entry.set(Entry::RECORD, standing.lacks(mirror.news.urgent));
    let exact = scene.exact(entry.slot);
    let player = view.viewer.owner;
    let known = standing.known;
    let reader = Reader {
        player,
        audience: standing.audience,
        reads_deltas: view.viewer.reads_deltas,
        reads_parents: view.viewer.reads_parents,
        known,
    };
    packer.drafts.write(
        &mut packer.changes,
        scene,
        entry.slot,
        reader,
        &mut packer.exports,
        &mut packer.tally,
    );
    if mirror.traits.is_predicted_by(player) && exact.changed() > known {
        packer.tally.pose_updates += 1;
        packer.tally.pose_bytes += exact.bytes_since(known);
    }
    if standing.phase == Phase::Spawning {
        Head::Spawn(standing.entity)
    } else {
        Head::Update
    }
}

/// Puts the record in `packer.changes` on the stream.
pub(super) fn stream(view: &mut View, scene: &Scene, packer: &mut Packer, handle: u32, head: Head) {
    let mut record = BitWriter::default();
    RecordHeads::default().write(&mut record, handle, head);
    record.append(packer.changes.bytes(), packer.changes.bits());

    let mut pose = BitWriter::default();
    if let Some(slot) = accompanying_pose(view, scene, handle, head) {
        let mark = poses::first_mark(view, scene, handle);
        Heads::default().write(&mut pose, handle, mark);
        let mut number_bits = 0;
        scene.encode(&mut pose, slot, mark, Usual::Alone, |ty, bits| {
            packer.tally.count_type(ty, bits);
            number_bits += bits;
        });
        packer.tally.pose_updates += 1;
        packer.tally.pose_bytes += (pose.bits() - number_bits).div_ceil(8) as u64;
    }

    let epoch = view.viewer.epoch;
    view.outbox
        .stream_record(scene, epoch, &packer.exports, handle, &record, &pose);
    view.standings[handle as usize].by_stream = true;
}

/// The slot of an entry whose record must come with a pose: a spawn, so that the entity appears
/// whole, and new traits, as they may make a proxy of what the client has simulated.
fn accompanying_pose(view: &View, scene: &Scene, handle: u32, head: Head) -> Option<u32> {
    let entry = &view.entries[handle as usize];
    if entry.has(Entry::MUTE) {
        return None;
    }
    let slot = entry.slot as usize;
    let has_new_traits = scene.mirrors[slot].traits_changed > view.standings[handle as usize].known;
    let is_needed = matches!(head, Head::Spawn(_)) || (has_new_traits && entry.confirmed == 0);
    if is_needed && scene.motions.by_slot[slot].changed[entry.tier as usize] != 0 {
        Some(entry.slot)
    } else {
        None
    }
}
