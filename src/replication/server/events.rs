//! Events on their way to one client, and all else that goes by its stream.
//!
//! A packet on the stream is a *parcel*. It brings its own exports, and the records that its events wait
//! for. An export may be used in a datagram once the client has applied the parcel that brought it.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::{
    packer::{Packer, event_size, fits},
    scene::Scene,
    view::{Entry, Phase, View},
};
use crate::bits::BitWriter;
use crate::growth::relax;
use crate::mail::{Down, GameEvent, ServerPacket, ToClient, encode};
use crate::replication::codec::Heads;
use crate::replication::record::{Head, RecordHeads};
use crate::schema::Delivery;
use crate::time::Round;

/// An event in wire form, the same for all who get it.
pub(super) struct Prepared {
    pub event: GameEvent,
    pub delivery: Delivery,
    pub exports: Box<[u32]>,
}

struct Latest {
    event: GameEvent,
    in_flight: bool,
}

#[derive(Default)]
pub(super) struct Outbox {
    parcels: Vec<ServerPacket>,
    /// Parcels so far, and those of them that the client has applied.
    count: u64,
    applied: u64,
    /// The records on the stream: parcel, handle and round.
    records: VecDeque<(u64, u32, Round)>,
    /// The parcel that brings each export.
    exports: FxHashMap<u32, u64>,
    /// The bytes of records put on the stream in this round.
    pub streamed: usize,
    unreliable: Vec<GameEvent>,
    /// By type and entity, until confirmed.
    latest: BTreeMap<(u32, Option<u64>), Latest>,
    serial: u64,
}

impl Outbox {
    pub fn has_delivered(&self, exports: &[u32]) -> bool {
        exports.iter().all(|index| {
            self.exports
                .get(index)
                .is_some_and(|&parcel| parcel <= self.applied)
        })
    }

    /// Whether the parcel with these low bits is still on its way.
    pub fn is_carrying(&self, parcel: u32) -> bool {
        u64::from((self.count as u32).wrapping_sub(parcel)) < self.count - self.applied
    }

    /// Returns a parcel that brings `exports`, if none before did.
    fn parcel(&mut self, scene: &Scene, epoch: u32, exports: &[u32]) -> &mut ServerPacket {
        self.count += 1;
        let mut parcel = ServerPacket {
            epoch,
            frame: scene.frame,
            ..ServerPacket::default()
        };
        for &index in exports {
            self.exports.entry(index).or_insert_with(|| {
                parcel.exports.push(scene.exports.entry(index));
                self.count
            });
        }
        self.parcels.push(parcel);
        self.parcels.last_mut().expect("it was just pushed")
    }

    pub fn take_reliable_packets(&mut self) -> Vec<Bytes> {
        let parcels: Vec<_> = self
            .parcels
            .drain(..)
            .map(|parcel| encode(&ToClient::from(Down::Packet(parcel))))
            .collect();
        relax(&mut self.parcels, 0);
        parcels
    }

    pub fn confirm_latest(&mut self, serials: &[u64]) {
        if !serials.is_empty() {
            self.latest
                .retain(|_, latest| !serials.contains(&latest.event.serial));
        }
    }

    pub fn resend_latest(&mut self, serials: &[u64]) {
        if !serials.is_empty() {
            self.latest
                .values_mut()
                .for_each(|latest| latest.in_flight &= !serials.contains(&latest.event.serial));
        }
    }
}

impl View {
    /// Queues an event. `handle` is the entry that it is addressed to.
    pub fn post(
        &mut self,
        scene: &Scene,
        packer: &mut Packer,
        prepared: &Prepared,
        handle: Option<u32>,
    ) {
        let mut event = prepared.event.clone();
        let needs = handle.and_then(|handle| self.unconfirmed_change(scene, handle));
        let key = (event.r#type, event.entity);
        if prepared.delivery == Delivery::Latest {
            self.outbox.serial += 1;
            event.serial = self.outbox.serial;
            self.outbox.latest.remove(&key);
        }
        event.handle = handle;
        let as_datagram = GameEvent {
            needs: needs.unwrap_or(0),
            ..event.clone()
        };
        let can_fly = self.outbox.has_delivered(&prepared.exports) && fits(&as_datagram);
        match prepared.delivery {
            Delivery::Unreliable if can_fly => self.outbox.unreliable.push(as_datagram),
            Delivery::Latest if can_fly => drop(self.outbox.latest.insert(
                key,
                Latest {
                    event: as_datagram,
                    in_flight: false,
                },
            )),
            _ => {
                if let Some((handle, needs)) = handle.zip(needs) {
                    let standing = &self.standings[handle as usize];
                    if !standing.by_stream || standing.sent < needs {
                        let head = self.write_record(scene, packer, handle);
                        self.stream_record(scene, packer, handle, head);
                    }
                }
                packer
                    .tally
                    .count_type(event.r#type, 8 * event_size(&event));
                self.outbox
                    .parcel(scene, self.viewer.epoch, &prepared.exports)
                    .events
                    .push(event);
                if let Some(handle) = handle {
                    self.standings[handle as usize].addressed = self.outbox.count as u32;
                }
            }
        }
    }

    /// The round of an entry's last change, unless the client has confirmed it.
    fn unconfirmed_change(&self, scene: &Scene, handle: u32) -> Option<Round> {
        let (slot, standing) = (
            self.entries[handle as usize].slot,
            &self.standings[handle as usize],
        );
        let changed = scene.mirrors[slot as usize]
            .changed_for(self.viewer.owner)
            .max(standing.since);
        (changed > standing.known).then_some(changed)
    }

    /// Puts the record in `packer.changes` on the stream.
    pub fn stream_record(&mut self, scene: &Scene, packer: &mut Packer, handle: u32, head: Head) {
        let (mut records, mut poses) = (BitWriter::default(), BitWriter::default());
        RecordHeads::default().write(&mut records, handle, head);
        records.append(packer.changes.bytes(), packer.changes.bits());
        if let Some(slot) = self.accompanying_pose(scene, handle, head) {
            let mark = self.first_mark(scene, handle);
            Heads::default().write(&mut poses, handle, mark);
            scene
                .motions
                .encode(&mut poses, &scene.format, slot, mark, scene.round);
            packer.tally.pose_updates += 1;
            packer.tally.pose_bytes += poses.bytes().len() as u64;
        }
        let parcel = self
            .outbox
            .parcel(scene, self.viewer.epoch, &packer.exports);
        (parcel.records, parcel.poses) = (
            Bytes::copy_from_slice(records.bytes()),
            Bytes::copy_from_slice(poses.bytes()),
        );
        self.outbox.streamed += prost::Message::encoded_len(parcel);
        self.outbox
            .records
            .push_back((self.outbox.count, handle, scene.round));
        self.standings[handle as usize].by_stream = true;
    }

    pub fn on_applied(&mut self, scene: &Scene, parcels: u64) {
        self.outbox.applied = parcels.min(self.outbox.count).max(self.outbox.applied);
        while let Some((_, handle, round)) = self
            .outbox
            .records
            .pop_front_if(|record| record.0 <= self.outbox.applied)
        {
            let standing = &mut self.standings[handle as usize];
            standing.by_stream &= standing.sent != round;
            self.confirm_record(scene, handle, round);
            if self.entries[handle as usize].has(Entry::RECORD) {
                self.wheel.set(handle, scene.round);
            }
        }
    }

    /// The events for this round's datagrams, charged to the budget. Unreliable ones past it are dropped.
    pub fn take_due_events(&mut self) -> Vec<GameEvent> {
        let mut due = Vec::new();
        let standings = &self.standings;
        self.outbox.latest.retain(|_, latest| {
            let standing = latest
                .event
                .handle
                .map(|handle| &standings[handle as usize]);
            let is_there = |phase| matches!(phase, Phase::Spawning | Phase::Present);
            if standing.is_some_and(|standing| {
                Some(standing.entity.to_bits()) != latest.event.entity || !is_there(standing.phase)
            }) {
                return false;
            }
            let is_ready = standing
                .is_none_or(|standing| standing.known >= latest.event.needs.max(standing.since));
            if is_ready && !latest.in_flight && self.budget.admit_event(event_size(&latest.event)) {
                latest.in_flight = true;
                due.push(latest.event.clone());
            }
            true
        });
        due.extend(
            self.outbox
                .unreliable
                .drain(..)
                .filter(|event| self.budget.admit_event(event_size(event))),
        );
        relax(&mut self.outbox.unreliable, 0);
        due
    }
}
