//! The members of a hub as a client has them, and the delivery of their payloads.
//!
//! Events and states can overtake a member's joining, and its leaving can overtake its events. So an early event is
//! held, an early state is left unconfirmed, and a member stays until the last of its events has come.

use std::{collections::BTreeMap, time::Duration};

use prost::encoding::decode_varint;
use smallvec::SmallVec;

use super::{Factory, HubEvent};
use crate::events::{ClientEvent, HubMember};
use crate::hub::Modules;
use crate::mail::{HubConnectResult, HubPacket, HubRelay, HubRoster, HubSeat};

/// The bytes of early events that are held. The main lane goes first, so only a faulty server fills this.
const MAX_EARLY: usize = 16 << 20;

pub(super) struct Entry {
    pub member: HubMember,
    pub modules: Modules,
    /// Its events from before this client came, then those and all that have arrived, then all that there will be.
    missed: u64,
    pub events: u64,
    last_event: u64,
    /// For each type of state: the tick as of which it is known, and a hash of it.
    states: SmallVec<[(u64, u32, u64); 1]>,
}

#[derive(Default)]
pub(super) struct Members {
    hub: u32,
    /// This client's number, and the highest that has been seen. Both are 0 until it is in.
    pub own: u32,
    newest: u32,
    pub all: BTreeMap<u32, Entry>,
    early: Vec<HubRelay>,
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
        told: &mut Vec<ClientEvent>,
    ) {
        (self.hub, self.own) = (result.hub, result.member);
        result.members.sort_by_key(|seat| seat.member);
        self.on_roster(
            HubRoster {
                joined: result.members,
                left: Vec::new(),
            },
            factory,
            now,
            told,
        );
    }

    pub fn on_roster(
        &mut self,
        roster: HubRoster,
        factory: &mut Factory,
        now: Duration,
        told: &mut Vec<ClientEvent>,
    ) {
        roster
            .joined
            .iter()
            .for_each(|seat| self.add(seat, factory, told));
        self.early_bytes = 0;
        std::mem::take(&mut self.early)
            .into_iter()
            .for_each(|relay| self.on_relay(relay, now, told));
        for seat in roster.left {
            self.all
                .entry(seat.member)
                .and_modify(|entry| entry.last_event = seat.events);
            self.remove_if_done(seat.member, told);
        }
    }

    fn add(&mut self, seat: &HubSeat, factory: &mut Factory, told: &mut Vec<ClientEvent>) {
        if seat.member > self.newest {
            self.newest = seat.member;
            let member = HubMember::of(seat, seat.member == self.own);
            let mut modules = factory(&member);
            modules.start(&member);
            told.extend(
                (!member.is_local)
                    .then(|| ClientEvent::Hub(HubEvent::RemoteConnected(member.clone()))),
            );
            let (missed, states) = (seat.events, SmallVec::new());
            self.all.insert(
                seat.member,
                Entry {
                    member,
                    modules,
                    missed,
                    events: missed,
                    last_event: u64::MAX,
                    states,
                },
            );
        }
    }

    fn remove_if_done(&mut self, id: u32, told: &mut Vec<ClientEvent>) {
        self.all
            .extract_if(id..=id, |_, entry| entry.events >= entry.last_event)
            .for_each(|(_, entry)| entry.end(told));
    }

    pub fn clear(&mut self, told: &mut Vec<ClientEvent>) {
        std::mem::take(&mut self.all)
            .into_values()
            .for_each(|entry| entry.end(told));
    }

    pub fn on_relay(&mut self, mut relay: HubRelay, now: Duration, told: &mut Vec<ClientEvent>) {
        if self.own != 0 && relay.hub != self.hub {
            return;
        }
        let newest = self.newest;
        for event in relay.events.extract_if(.., |event| event.member <= newest) {
            if let Some(entry) = self
                .all
                .get_mut(&event.member)
                .filter(|entry| event.serial > entry.missed)
            {
                entry.events = entry.events.saturating_add(1);
                entry
                    .modules
                    .deliver(relay.r#type, true, &event.payload, now);
                self.remove_if_done(event.member, told);
            }
        }
        self.early_bytes += relay
            .events
            .iter()
            .map(|event| 64 + event.payload.len())
            .sum::<usize>();
        if !relay.events.is_empty() && self.early_bytes <= MAX_EARLY {
            self.early.push(relay);
        }
    }

    /// Returns whether all of the packet could be applied.
    pub fn on_states(&mut self, packet: &HubPacket, now: Duration, received: &mut u64) -> bool {
        let mut is_whole = true;
        for group in &packet.groups {
            let mut rest = &group.bytes[..];
            while let Some((member, bytes)) = next_state(&mut rest) {
                is_whole &= member <= self.newest;
                if let Some(entry) = self
                    .all
                    .get_mut(&member)
                    .filter(|entry| entry.modules.receives_state(group.r#type))
                {
                    *received += 1;
                    entry.on_state(group.r#type, packet.tick, bytes, now);
                }
            }
        }
        is_whole
    }
}

fn next_state<'a>(rest: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    let (member, length) = (decode_varint(rest).ok()?, decode_varint(rest).ok()?);
    Some((
        member.try_into().ok()?,
        rest.split_off(..usize::try_from(length).ok()?)?,
    ))
}

impl Entry {
    /// A state is repeated until its ack has got back, and is delivered once.
    fn on_state(&mut self, ty: u64, tick: u32, bytes: &[u8], now: Duration) {
        let state = (ty, tick, xxhash_rust::xxh3::xxh3_64(bytes));
        match self.states.iter_mut().find(|known| known.0 == ty) {
            Some(known) if known.1 >= tick => return,
            Some(known) if known.2 == state.2 => return *known = state,
            Some(known) => *known = state,
            None => self.states.push(state),
        }
        self.modules.deliver(ty, false, bytes, now);
    }

    #[cfg(feature = "sim")]
    pub fn lacks_state(&self, ty: u64, bytes: &[u8]) -> bool {
        let hash = xxhash_rust::xxh3::xxh3_64(bytes);
        self.modules.receives_state(ty)
            && self
                .states
                .iter()
                .all(|known| (known.0, known.2) != (ty, hash))
    }

    fn end(self, told: &mut Vec<ClientEvent>) {
        self.modules.stop();
        told.extend(
            (!self.member.is_local)
                .then_some(ClientEvent::Hub(HubEvent::RemoteDisconnected(self.member))),
        );
    }
}
