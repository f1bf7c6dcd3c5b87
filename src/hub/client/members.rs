//! The members of a hub as a client has them, and the delivery of their payloads.
//!
//! Events and states can overtake a member's joining, and its leaving can overtake its events. So
//! an early event is held, an early state is left unconfirmed, and a member stays until the last of
//! its events has come.

use std::collections::{BTreeMap, btree_map};
use std::time::Duration;

use prost::encoding::decode_varint;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::Factory;
use crate::events::{ClientEvent, HubEvent, HubMember};
use crate::hub::{Modules, PayloadKind};
use crate::mail::{HubConnectResult, HubPacket, HubRelay, HubRoster, HubSeat};

/// The bytes of early events that are held. The main lane goes first, so only a faulty server fills
/// this.
const MAX_EARLY: usize = 16 << 20;
/// About what an early event takes beyond its payload.
const BOOKKEEPING: usize = 64;

/// The newest state of one type that has come from a member.
struct KnownState {
    ty: u64,
    /// The hub's flush as of which it is known.
    tick: u32,
    /// A hash of its bytes.
    hash: u64,
}

pub(super) struct Entry {
    pub member: HubMember,
    pub modules: Modules,
    /// How many of its events were relayed before this client came.
    missed: u64,
    /// How many of its events are accounted for: the missed ones, and those that have arrived.
    pub events: u64,
    /// How many events there will be in all. It is `u64::MAX` until the member leaves.
    last_event: u64,
    /// What is known of each type of state that its modules receive.
    states: SmallVec<[KnownState; 1]>,
}

#[derive(Default)]
pub(super) struct Members {
    /// The server's id for this opening of the hub.
    hub: u32,
    /// This client's number as a member. It is 0 until the client is in.
    pub own: u32,
    /// The highest number of a member that has been seen. Numbers rise with each join.
    newest: u32,
    /// The members by number, this client included.
    pub all: BTreeMap<u32, Entry>,
    /// The events whose senders' joining has not arrived yet.
    early: Vec<HubRelay>,
    /// The bytes of early events since the last roster, with their bookkeeping.
    early_bytes: usize,
}

impl Members {
    pub fn local(&mut self) -> Option<&mut Modules> {
        self.all.get_mut(&self.own).map(|entry| &mut entry.modules)
    }

    pub fn begin(
        &mut self,
        mut result: HubConnectResult,
        factory: &mut Factory,
        now: Duration,
        out: &mut Vec<ClientEvent>,
    ) {
        self.hub = result.hub;
        self.own = result.member;
        // `add` takes members only in rising order.
        result.members.sort_by_key(|seat| seat.member);
        let roster = HubRoster {
            joined: result.members,
            left: Vec::new(),
        };
        self.on_roster(roster, factory, now, out);
    }

    pub fn on_roster(
        &mut self,
        roster: HubRoster,
        factory: &mut Factory,
        now: Duration,
        out: &mut Vec<ClientEvent>,
    ) {
        for seat in &roster.joined {
            self.add(seat, factory, out);
        }
        // Events that are still early go back into `early`, and are counted again.
        self.early_bytes = 0;
        for relay in std::mem::take(&mut self.early) {
            self.on_relay(relay, now, out);
        }
        for seat in roster.left {
            if let Some(entry) = self.all.get_mut(&seat.member) {
                entry.last_event = seat.events;
            }
            self.remove_if_done(seat.member, out);
        }
    }

    fn add(&mut self, seat: &HubSeat, factory: &mut Factory, out: &mut Vec<ClientEvent>) {
        // The first roster repeats joins that the answer to this client's request already had.
        if seat.member <= self.newest {
            return;
        }
        self.newest = seat.member;
        let member = HubMember::of(seat, seat.member == self.own);
        let mut modules = factory(&member);
        modules.start(&member);
        if !member.is_local {
            out.push(ClientEvent::Hub(HubEvent::RemoteConnected(member.clone())));
        }
        let entry = Entry {
            member,
            modules,
            missed: seat.events,
            events: seat.events,
            last_event: u64::MAX,
            states: SmallVec::new(),
        };
        self.all.insert(seat.member, entry);
    }

    /// Removes a member that has left, once the last of its events has come.
    fn remove_if_done(&mut self, member: u32, out: &mut Vec<ClientEvent>) {
        if let btree_map::Entry::Occupied(slot) = self.all.entry(member)
            && slot.get().events >= slot.get().last_event
        {
            slot.remove().end(out);
        }
    }

    pub fn clear(&mut self, out: &mut Vec<ClientEvent>) {
        for entry in std::mem::take(&mut self.all).into_values() {
            entry.end(out);
        }
    }

    /// Delivers the events of known members, and holds the others.
    pub fn on_relay(&mut self, mut relay: HubRelay, now: Duration, out: &mut Vec<ClientEvent>) {
        // Lanes outlast hub sessions, so this may be from an earlier hub.
        if self.own != 0 && relay.hub != self.hub {
            return;
        }
        let newest = self.newest;
        for event in relay.events.extract_if(.., |event| event.member <= newest) {
            if let Some(entry) = self.all.get_mut(&event.member)
                && event.serial > entry.missed
            {
                entry.events = entry.events.saturating_add(1);
                entry
                    .modules
                    .deliver(relay.r#type, PayloadKind::Event, &event.payload, now);
                self.remove_if_done(event.member, out);
            }
        }
        for event in &relay.events {
            self.early_bytes += BOOKKEEPING + event.payload.len();
        }
        if !relay.events.is_empty() && self.early_bytes <= MAX_EARLY {
            self.early.push(relay);
        }
    }

    /// Delivers a packet's states, and counts them in `received`. Returns false if any is of a
    /// member whose joining has not arrived.
    pub fn on_states(&mut self, packet: &HubPacket, now: Duration, received: &mut u64) -> bool {
        let mut is_whole = true;
        for group in &packet.groups {
            let mut rest = &group.bytes[..];
            while let Some((member, bytes)) = next_state(&mut rest) {
                is_whole &= member <= self.newest;
                if let Some(entry) = self.all.get_mut(&member)
                    && entry.modules.receives_state(group.r#type)
                {
                    *received += 1;
                    entry.on_state(group.r#type, packet.tick, bytes, now);
                }
            }
        }
        is_whole
    }
}

/// Reads a member's number and its state off the front of a group's bytes.
fn next_state<'a>(rest: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    let member = decode_varint(rest).ok()?;
    let length = decode_varint(rest).ok()?;
    let member = u32::try_from(member).ok()?;
    let length = usize::try_from(length).ok()?;
    Some((member, rest.split_off(..length)?))
}

impl Entry {
    /// A state is repeated until its ack has got back, and is delivered once.
    fn on_state(&mut self, ty: u64, tick: u32, bytes: &[u8], now: Duration) {
        let hash = xxh3_64(bytes);
        if let Some(known) = self.states.iter_mut().find(|known| known.ty == ty) {
            if known.tick >= tick {
                return;
            }
            known.tick = tick;
            if known.hash == hash {
                return;
            }
            known.hash = hash;
        } else {
            self.states.push(KnownState { ty, tick, hash });
        }
        self.modules.deliver(ty, PayloadKind::State, bytes, now);
    }

    /// Whether its modules receive this type of state, and were not last given these bytes.
    #[cfg(feature = "sim")]
    pub fn lacks_state(&self, ty: u64, bytes: &[u8]) -> bool {
        let hash = xxh3_64(bytes);
        let is_same = |known: &KnownState| known.ty == ty && known.hash == hash;
        self.modules.receives_state(ty) && !self.states.iter().any(is_same)
    }

    fn end(self, out: &mut Vec<ClientEvent>) {
        self.modules.stop();
        if !self.member.is_local {
            out.push(ClientEvent::Hub(HubEvent::RemoteDisconnected(self.member)));
        }
    }
}
