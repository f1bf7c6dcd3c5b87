//! Charges a client for what it sends, before the server does any of it.
//!
//! A message costs its bytes and one message of the rate, or the cost of its items if that is more.
//! A message from the stream is held, and handed on in parts as they are paid for. What a datagram
//! cannot pay for is dropped.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Bucket;
use crate::mail::{
    ClientPacket, Durable, HubEvents, HubUp, HubUpdate, TransferMessage, Up, durable, hub_up,
    transfer_message,
};
use crate::schema::Schema;
use crate::settings::Limits;

/// Datagrams may overdraw each rate by this share of a second, so that a large upload does not shut
/// out inputs.
const OVERDRAFT: f64 = 1.0 / 8.0;
/// What a move costs, in messages; any other item costs one. A move causes no traffic of its own,
/// and an owner may write hundreds of entities in each frame.
const MOVE_COST: f64 = 1.0 / 8.0;
/// What a fetch costs, as a share of a second's messages. The Mode may read a file for each.
const FETCH_COST: f64 = 1.0 / 10.0;

pub(super) struct Intake {
    /// This holds the client to the limit `client_messages`.
    messages: Bucket,
    /// This holds the client to the limit `client_bytes`.
    bytes: Bucket,
    /// Each type of event that declares a rate has a bucket here.
    events: FxHashMap<u32, Bucket>,
    /// The limit `reliable_message`. Datagrams may overdraw the bytes by this much more, as one
    /// message from the stream can run up such a debt.
    largest_message: f64,
    /// The time of the last refill.
    now: Duration,
    /// What is left of the last message from the stream. Its lists are reversed, so the next item
    /// is at the end.
    held: Option<Up>,
}

impl Intake {
    pub fn new(limits: &Limits, schema: &Schema) -> Self {
        let rated = schema
            .types()
            .iter()
            .filter_map(|ty| Some((ty.id.0.into(), Bucket::new(ty.rate? as usize))));
        Self {
            messages: Bucket::new(limits.client_messages),
            bytes: Bucket::new(limits.client_bytes),
            events: rated.collect(),
            largest_message: limits.reliable_message as f64,
            now: Duration::ZERO,
            held: None,
        }
    }

    pub fn refill(&mut self, now: Duration) {
        self.now = now;
        self.messages.refill(now);
        self.bytes.refill(now);
        if let Some(ty) = self.next_event_type()
            && let Some(bucket) = self.events.get_mut(&ty)
        {
            bucket.refill(now);
        }
    }

    /// The type of the event that is to be paid for next, if the held message has one.
    fn next_event_type(&self) -> Option<u32> {
        match self.held.as_ref()? {
            Up::Packet(packet) => packet.events.last().map(|event| event.r#type),
            Up::Durable(Durable {
                body: Some(durable::Body::Event(event)),
                ..
            }) => Some(event.r#type),
            _ => None,
        }
    }

    /// When the client will have paid what it owes, if it owes anything.
    pub fn solvent_at(&self) -> Option<Duration> {
        let event = self
            .next_event_type()
            .and_then(|ty| self.events.get(&ty)?.solvent_at());
        self.messages
            .solvent_at()
            .max(self.bytes.solvent_at())
            .max(event)
    }

    /// Whether the next message may be read from the stream.
    pub fn is_ready(&self) -> bool {
        self.held.is_none() && self.solvent_at().is_none()
    }

    /// Takes in a message from the stream, which had this many `bytes`.
    pub fn hold(&mut self, mut message: Up, bytes: usize) {
        self.bytes.level -= bytes as f64;
        match &mut message {
            Up::Packet(packet) => {
                // The other fields belong in datagrams, whose size bounds them.
                let ClientPacket {
                    epoch,
                    mut events,
                    mut moves,
                    ..
                } = std::mem::take(packet);
                events.reverse();
                moves.reverse();
                *packet = ClientPacket {
                    epoch,
                    events,
                    moves,
                    ..ClientPacket::default()
                };
            }
            Up::Hub(HubUp {
                body: Some(hub_up::Body::Events(events)),
                ..
            }) => events.payloads.reverse(),
            Up::Hub(HubUp {
                body: Some(hub_up::Body::Update(update)),
                ..
            }) => {
                update.ack = None;
                update.states.reverse();
            }
            _ => {}
        }
        self.held = Some(message);
        self.refill(self.now);
    }

    /// As much of the held message as the client can pay for now.
    pub fn take(&mut self) -> Option<Up> {
        if self.held.is_none() || self.solvent_at().is_some() {
            return None;
        }
        let mut message = self.held.take()?;
        let level_before = self.messages.level;
        let (part, is_last) = match &mut message {
            Up::Packet(packet) => {
                let events = self.pay_for(&mut packet.events, 1.0, |event| Some(event.r#type));
                let moves = self.pay_for(&mut packet.moves, MOVE_COST, |_| None);
                let part = ClientPacket {
                    epoch: packet.epoch,
                    events,
                    moves,
                    ..ClientPacket::default()
                };
                let is_last = packet.events.is_empty() && packet.moves.is_empty();
                (Up::Packet(part), is_last)
            }
            Up::Hub(HubUp {
                stint: hub_session,
                body: Some(hub_up::Body::Events(events)),
            }) => {
                let paid = HubEvents {
                    r#type: events.r#type,
                    payloads: self.pay_for(&mut events.payloads, 1.0, |_| None),
                };
                let part = hub_message(*hub_session, hub_up::Body::Events(paid));
                (part, events.payloads.is_empty())
            }
            Up::Hub(HubUp {
                stint: hub_session,
                body: Some(hub_up::Body::Update(update)),
            }) => {
                let paid = HubUpdate {
                    stint: update.stint,
                    ack: None,
                    serial: update.serial,
                    states: self.pay_for(&mut update.states, 1.0, |_| None),
                };
                let part = hub_message(*hub_session, hub_up::Body::Update(paid));
                (part, update.states.is_empty())
            }
            _ => {
                self.pay_for_whole(&message);
                return Some(message);
            }
        };
        // Each part costs at least one message, even if its lists are empty.
        self.messages.level = self.messages.level.min(level_before - 1.0);
        if !is_last {
            self.held = Some(message);
        }
        Some(part)
    }

    /// Charges for a message that has no lists.
    fn pay_for_whole(&mut self, message: &Up) {
        self.messages.level -= 1.0;
        match message {
            Up::Durable(Durable {
                body: Some(durable::Body::Event(event)),
                ..
            }) => {
                self.pay_for_event(event.r#type);
            }
            Up::Transfer(TransferMessage {
                body: Some(transfer_message::Body::Fetch(_)),
                ..
            }) => self.messages.level -= FETCH_COST * self.messages.rate,
            _ => {}
        }
    }

    /// Takes items off the end for as long as the client owes nothing. `event_type` says which are
    /// events.
    fn pay_for<T>(
        &mut self,
        items: &mut Vec<T>,
        cost: f64,
        event_type: impl Fn(&T) -> Option<u32>,
    ) -> Vec<T> {
        let mut paid = Vec::new();
        while self.messages.level >= 0.0
            && let Some(item) = items.last()
        {
            if let Some(ty) = event_type(item)
                && !self.pay_for_event(ty)
            {
                break;
            }
            self.messages.level -= cost;
            paid.extend(items.pop());
        }
        paid
    }

    /// Returns false, and charges nothing, if this type has a rate that the client is over.
    pub fn pay_for_event(&mut self, ty: u32) -> bool {
        let Some(bucket) = self.events.get_mut(&ty) else {
            return true;
        };
        let is_solvent = bucket.refill(self.now) >= 0.0;
        if is_solvent {
            bucket.level -= 1.0;
        }
        is_solvent
    }

    /// Returns false, and charges nothing, if a datagram of this size is to be dropped unread.
    pub fn pay_for_datagram(&mut self, bytes: usize) -> bool {
        let is_admitted = self.messages.level >= -OVERDRAFT * self.messages.rate
            && self.bytes.level >= -OVERDRAFT * self.bytes.rate - self.largest_message;
        if is_admitted {
            self.messages.level -= 1.0;
            self.bytes.level -= bytes as f64;
        }
        is_admitted
    }

    /// Cuts a datagram's lists to what the client can pay for. One message's worth has been paid
    /// with the datagram.
    pub fn trim(&mut self, packet: &mut ClientPacket) {
        let affordable = 1.0 + (self.messages.level + OVERDRAFT * self.messages.rate).max(0.0);
        packet.moves.truncate((affordable / MOVE_COST) as usize);
        let mut cost = packet.moves.len() as f64 * MOVE_COST;
        packet.events.truncate((affordable - cost) as usize);
        cost += packet.events.len() as f64;
        if let Some(update) = &mut packet.hub {
            update.states.truncate((affordable - cost) as usize);
            cost += update.states.len() as f64;
        }
        self.messages.level -= (cost - 1.0).max(0.0);
    }
}

fn hub_message(hub_session: u32, body: hub_up::Body) -> Up {
    Up::Hub(HubUp {
        stint: hub_session,
        body: Some(body),
    })
}
