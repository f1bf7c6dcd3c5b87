//! Events on their way to one client, and all else that goes by its stream.
//!
//! A packet on the stream is a *reliable packet*. It brings its own exports, and follows the
//! records that its events wait for. An export may be used in a datagram once the client has
//! applied the reliable packet that brought it.

use std::collections::{BTreeMap, VecDeque, hash_map};

use bytes::Bytes;
use prost::Message;
use rustc_hash::FxHashMap;

use super::{
    budget::Budget,
    entry::{Phase, Standing},
    packer::{Packer, event_size, fits},
    records,
    scene::Scene,
    view::View,
};
use crate::bits::BitWriter;
use crate::growth::relax;
use crate::mail::{Down, GameEvent, ServerPacket, ToClient, encode};
use crate::schema::Delivery;
use crate::time::Round;

/// An event in wire form, the same for all who get it.
pub(super) struct Prepared {
    /// The event, without the fields that depend on the client.
    pub event: GameEvent,
    /// How its type asks to be delivered.
    pub delivery: Delivery,
    /// The indices of the exports that its payload uses.
    pub exports: Box<[u32]>,
}

/// Latest-only events with the same topic replace each other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Topic {
    /// The index of the event's type.
    ty: u32,
    /// The entity that it is addressed to, if any.
    entity: Option<u64>,
}

/// The newest value of a latest-only event.
struct Latest {
    /// The event as it goes into a datagram.
    event: GameEvent,
    /// It has been sent, and is not yet taken for lost.
    in_flight: bool,
    /// A copy has been sent before the client confirmed the record that it needs.
    has_gone_early: bool,
}

/// A record that is on the stream.
pub(super) struct StreamedRecord {
    /// The number of the reliable packet that holds it.
    packet: u64,
    /// The entry that it is about.
    pub handle: u32,
    /// The round in which it was written.
    pub round: Round,
}

/// Reliable packets that were handed on together.
struct Handed {
    /// The number of the last.
    packet: u64,
    bytes: usize,
}

/// The most batches that are told apart. Later ones count with the last of those.
const MAX_BATCHES: usize = 256;

#[derive(Default)]
pub(super) struct Outbox {
    /// The reliable packets that have not been handed on.
    reliable: Vec<ServerPacket>,
    /// How many reliable packets there have been, which is also the number of the newest.
    count: u64,
    /// How many of them the client has applied.
    applied: u64,
    /// The packets that have been handed on and not applied, in batches, oldest first.
    unapplied: VecDeque<Handed>,
    /// Their bytes.
    pub backlog: usize,
    /// The records on the stream that the client has not applied, oldest first.
    records: VecDeque<StreamedRecord>,
    /// For each export, the number of the reliable packet that brings it.
    exports: FxHashMap<u32, u64>,
    /// The bytes of records put on the stream in this round.
    pub streamed: usize,
    /// The unreliable events for the next round's datagrams.
    unreliable: Vec<GameEvent>,
    /// The latest-only events that the client has not confirmed.
    latest: BTreeMap<Topic, Latest>,
    /// The serial of the newest latest-only event.
    serial: u64,
}

impl Outbox {
    /// Whether the client has all these exports, so that a datagram may use them.
    pub fn has_delivered(&self, exports: &[u32]) -> bool {
        exports.iter().all(|index| {
            self.exports
                .get(index)
                .is_some_and(|&packet| packet <= self.applied)
        })
    }

    /// Whether the reliable packet whose number has these low bits is still on its way.
    pub fn is_carrying(&self, packet: u32) -> bool {
        let later_packets = (self.count as u32).wrapping_sub(packet);
        u64::from(later_packets) < self.count - self.applied
    }

    /// Adds a reliable packet that brings those of `exports` that none before it did.
    fn add_reliable_packet(
        &mut self,
        scene: &Scene,
        epoch: u32,
        exports: &[u32],
    ) -> &mut ServerPacket {
        self.count += 1;
        let mut packet = ServerPacket {
            epoch,
            frame: scene.frame,
            ..ServerPacket::default()
        };
        for &index in exports {
            if let hash_map::Entry::Vacant(unsent) = self.exports.entry(index) {
                packet.exports.push(scene.exports.entry(index));
                unsent.insert(self.count);
            }
        }
        self.reliable.push(packet);
        self.reliable.last_mut().expect("it was just pushed")
    }

    /// Adds a reliable packet with one entry's record, and its pose unless that is empty.
    pub fn stream_record(
        &mut self,
        scene: &Scene,
        epoch: u32,
        exports: &[u32],
        handle: u32,
        record: &BitWriter,
        pose: &BitWriter,
    ) {
        let packet = self.add_reliable_packet(scene, epoch, exports);
        packet.records = Bytes::copy_from_slice(record.bytes());
        packet.poses = Bytes::copy_from_slice(pose.bytes());
        self.streamed += packet.encoded_len();
        self.records.push_back(StreamedRecord {
            packet: self.count,
            handle,
            round: scene.round,
        });
    }

    pub fn take_reliable_packets(&mut self) -> Vec<Bytes> {
        let packets: Vec<_> = self
            .reliable
            .drain(..)
            .map(|packet| encode(&ToClient::from(Down::Packet(packet))))
            .collect();
        relax(&mut self.reliable, 0);
        if !packets.is_empty() {
            let mut bytes = packets.iter().map(Bytes::len).sum();
            self.backlog += bytes;
            if self.unapplied.len() == MAX_BATCHES {
                bytes += self.unapplied.pop_back().map_or(0, |last| last.bytes);
            }
            let packet = self.count;
            self.unapplied.push_back(Handed { packet, bytes });
        }
        packets
    }

    /// The count is the client's word, so it may neither fall nor pass what was sent.
    pub fn set_applied(&mut self, count: u64) {
        self.applied = count.min(self.count).max(self.applied);
        while let Some(batch) = self
            .unapplied
            .pop_front_if(|batch| batch.packet <= self.applied)
        {
            self.backlog -= batch.bytes;
        }
    }

    pub fn pop_applied_record(&mut self) -> Option<StreamedRecord> {
        self.records
            .pop_front_if(|record| record.packet <= self.applied)
    }

    pub fn confirm_latest(&mut self, serials: &[u64]) {
        if !serials.is_empty() {
            self.latest
                .retain(|_, latest| !serials.contains(&latest.event.serial));
        }
    }

    pub fn resend_latest(&mut self, serials: &[u64]) {
        if serials.is_empty() {
            return;
        }
        for latest in self.latest.values_mut() {
            if serials.contains(&latest.event.serial) {
                latest.in_flight = false;
            }
        }
    }

    /// The events for this round's datagrams, charged to the budget. Unreliable ones past it are
    /// dropped.
    pub fn take_due_events(
        &mut self,
        standings: &[Standing],
        budget: &mut Budget,
    ) -> Vec<GameEvent> {
        let mut due = Vec::new();
        self.latest.retain(|_, latest| {
            let event = &latest.event;
            if let Some(handle) = event.handle {
                let standing = &standings[handle as usize];
                // It is dropped once its entity has left the view.
                let is_same_entity = Some(standing.entity.to_bits()) == event.entity;
                if !is_same_entity || !standing.phase.is_in_view() {
                    return false;
                }
                // The client drops it without the record that it needs, so it counts as sent only
                // once that is confirmed. A copy goes before then, or a stream of such events to an
                // entity that keeps changing would replace each other for ever.
                if standing.known < event.needs.max(standing.since) {
                    if event.needs != 0
                        && !latest.has_gone_early
                        && budget.admit_event(event_size(event))
                    {
                        latest.has_gone_early = true;
                        due.push(event.clone());
                    }
                    return true;
                }
            }
            if !latest.in_flight && budget.admit_event(event_size(event)) {
                latest.in_flight = true;
                due.push(GameEvent {
                    needs: 0,
                    ..event.clone()
                });
            }
            true
        });
        for event in self.unreliable.drain(..) {
            if budget.admit_event(event_size(&event)) {
                due.push(event);
            }
        }
        relax(&mut self.unreliable, 0);
        due
    }
}

/// Queues an event for one client. `handle` is the entry that it is addressed to.
pub(super) fn queue(
    view: &mut View,
    scene: &Scene,
    packer: &mut Packer,
    prepared: &Prepared,
    handle: Option<u32>,
) {
    let mut event = prepared.event.clone();
    event.handle = handle;
    let needs = handle.and_then(|handle| view.unconfirmed_change(scene, handle));
    let topic = Topic {
        ty: event.r#type,
        entity: event.entity,
    };
    let outbox = &mut view.outbox;
    if prepared.delivery == Delivery::Latest {
        outbox.serial += 1;
        event.serial = outbox.serial;
        outbox.latest.remove(&topic);
    }

    // Whatever its type asks for, it takes the stream if it is too large for a datagram, or if the
    // client lacks its exports.
    let as_datagram = GameEvent {
        needs: needs.unwrap_or(0),
        ..event.clone()
    };
    let can_use_datagram = outbox.has_delivered(&prepared.exports) && fits(&as_datagram);
    match prepared.delivery {
        Delivery::Unreliable if can_use_datagram => outbox.unreliable.push(as_datagram),
        Delivery::Latest if can_use_datagram => {
            let latest = Latest {
                event: as_datagram,
                in_flight: false,
                has_gone_early: false,
            };
            outbox.latest.insert(topic, latest);
        }
        _ => {
            stream(view, scene, packer, event, &prepared.exports, needs);
            return;
        }
    }
    // The change that it follows may be waiting for its tier, or be one that rides with poses.
    if let (Some(handle), Some(needs)) = (handle, needs)
        && view.standings[handle as usize].sent < needs
    {
        view.want_record(handle, scene.round);
    }
}

/// Puts an entry's spawn on the stream, unless the client has it or it is there already.
pub(super) fn stream_spawn(view: &mut View, scene: &Scene, packer: &mut Packer, handle: u32) {
    let standing = &view.standings[handle as usize];
    if standing.phase == Phase::Spawning && (!standing.by_stream || standing.sent < standing.since)
    {
        let head = records::write(view, scene, packer, handle);
        records::stream(view, scene, packer, handle, head);
    }
}

/// Puts an event on the stream. `needs` is the round of its entity's last change, if the client has
/// not confirmed that.
fn stream(
    view: &mut View,
    scene: &Scene,
    packer: &mut Packer,
    event: GameEvent,
    exports: &[u32],
    needs: Option<Round>,
) {
    // The record that it needs goes ahead of it, unless that is on the stream already.
    let handle = event.handle;
    if let Some(handle) = handle
        && let Some(needs) = needs
    {
        let standing = &view.standings[handle as usize];
        if !standing.by_stream || standing.sent < needs {
            let head = records::write(view, scene, packer, handle);
            records::stream(view, scene, packer, handle, head);
        }
    }

    packer
        .tally
        .count_type(event.r#type, 8 * event_size(&event));
    let packet = view
        .outbox
        .add_reliable_packet(scene, view.viewer.epoch, exports);
    packet.events.push(event);
    if let Some(handle) = handle {
        view.standings[handle as usize].addressed = view.outbox.count as u32;
    }
}
