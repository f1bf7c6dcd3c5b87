//! What a client sends to its hub at each flush, grouped by type.
//!
//! A state that changes goes by datagram, as the next one makes up for a loss. When it stops
//! changing, it goes once more by the stream. So the hub ends up with the last one, and nothing
//! needs an ack.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use crate::error::{Error, Result};
use crate::hub::modules::Outgoing;
use crate::hub::{EventLanes, Modules, PayloadKind};
use crate::mail::{
    ClientPacket, HubEvents, HubGroup, HubUp, HubUpdate, LaneMessage, Packets, ToServer, Up,
    encode, hub_up,
};
use crate::settings::Limits;
use crate::transport::MAX_DATAGRAM;
use crate::transport::acks::Acks;

/// What an update's datagram takes beyond the update, and an event beyond its payload.
const ENVELOPE: usize = 8;

/// The last state of one type that was sent.
pub(super) struct SentState {
    pub bytes: Bytes,
    /// It has stopped changing, and has gone by the stream.
    is_settled: bool,
}

#[derive(Default)]
pub(super) struct Outbox {
    /// The number of the hub session that it sends for.
    session: u32,
    /// The count of flushes, by which the hub tells the newer of two states.
    serial: u64,
    /// How many events have been sent.
    pub events: u64,
    /// The last state of each type.
    pub states: BTreeMap<u64, SentState>,
    /// The hub's packets that have been applied in full.
    pub acks: Acks,
    /// The game has asked to leave, which the next flush tells the hub.
    pub is_leaving: bool,
    /// The hub has been told, and is sent nothing more.
    has_left: bool,
}

impl Outbox {
    pub fn new(session: u32) -> Self {
        Self {
            session,
            ..Self::default()
        }
    }

    fn encode(&self, body: hub_up::Body) -> Bytes {
        encode(&ToServer::from(Up::Hub(HubUp {
            stint: self.session,
            body: Some(body),
        })))
    }

    /// Sends a message by the main lane.
    pub fn post(&self, body: hub_up::Body, out: &mut Packets) {
        out.messages.push(self.encode(body));
    }

    /// Polls the modules, and sends what they have. An `Err` names the last payload that is past a
    /// limit. Those within the limits are sent all the same.
    pub fn flush(
        &mut self,
        modules: &mut Modules,
        limits: &Limits,
        lanes: &mut EventLanes,
        out: &mut Packets,
    ) -> Result {
        if self.has_left {
            return Ok(());
        }
        let mut result = Ok(());
        let mut changed = Vec::new();
        for Outgoing {
            name,
            ty,
            kind,
            mut payloads,
        } in modules.poll()
        {
            payloads.retain(
                |payload| match self.check(name, ty, kind, payload.len(), limits) {
                    Ok(()) => true,
                    Err(error) => {
                        result = Err(error);
                        false
                    }
                },
            );
            if kind == PayloadKind::Event {
                self.send_events(ty, payloads, lanes, limits, out);
            } else if let Some(state) = payloads.pop()
                && self.states.get(&ty).is_none_or(|old| old.bytes != state)
            {
                let bytes = Bytes::from(state);
                let sent = SentState {
                    bytes: bytes.clone(),
                    is_settled: false,
                };
                self.states.insert(ty, sent);
                changed.push(HubGroup { r#type: ty, bytes });
            }
        }
        self.serial += 1;
        self.settle_states(&changed, out);
        self.send_states(changed, out);
        if self.is_leaving {
            self.has_left = true;
            self.post(hub_up::Body::Leave(self.events), out);
        }
        result
    }

    /// Checks a payload of `size` bytes against the limits that the hub applies too.
    fn check(
        &self,
        name: &str,
        ty: u64,
        kind: PayloadKind,
        size: usize,
        limits: &Limits,
    ) -> Result {
        let (limit, max) = match kind {
            PayloadKind::Event => ("hub_event", limits.hub_event),
            PayloadKind::State => ("hub_state", limits.hub_state),
        };
        Error::check_limit(format_args!("the size of this `{name}`"), limit, max, size)?;
        if kind == PayloadKind::State && !self.states.contains_key(&ty) {
            Error::check_limit(
                "the number of types of state",
                "hub_types",
                limits.hub_types,
                self.states.len() + 1,
            )?;
        }
        Ok(())
    }

    /// Sends events on their type's lane, in messages no larger than one event may be.
    fn send_events(
        &mut self,
        ty: u64,
        payloads: Vec<Vec<u8>>,
        lanes: &mut EventLanes,
        limits: &Limits,
        out: &mut Packets,
    ) {
        self.events += payloads.len() as u64;
        let mut payloads = payloads.into_iter().map(Bytes::from).peekable();
        while let Some(first) = payloads.next() {
            let mut size = first.len();
            let mut batch = vec![first];
            while let Some(next) =
                payloads.next_if(|next| size + ENVELOPE + next.len() <= limits.hub_event)
            {
                size += ENVELOPE + next.len();
                batch.push(next);
            }
            let bytes = self.encode(hub_up::Body::Events(HubEvents {
                r#type: ty,
                payloads: batch,
            }));
            out.lanes.push(LaneMessage {
                lane: lanes.of(ty),
                bytes,
            });
        }
    }

    /// An update of this flush, with nothing in it.
    fn blank_update(&self) -> HubUpdate {
        HubUpdate {
            stint: self.session,
            serial: self.serial,
            ..HubUpdate::default()
        }
    }

    /// Sends by the stream each state that has just stopped changing.
    fn settle_states(&mut self, changed: &[HubGroup], out: &mut Packets) {
        let mut stopped = Vec::new();
        for (&ty, state) in &mut self.states {
            if !state.is_settled && changed.iter().all(|group| group.r#type != ty) {
                state.is_settled = true;
                stopped.push(HubGroup {
                    r#type: ty,
                    bytes: state.bytes.clone(),
                });
            }
        }
        for state in stopped {
            let update = HubUpdate {
                states: vec![state],
                ..self.blank_update()
            };
            self.post(hub_up::Body::Update(update), out);
        }
    }

    /// Sends the ack and the changed states by datagram, filling each before the next.
    fn send_states(&mut self, changed: Vec<HubGroup>, out: &mut Packets) {
        let blank = self.blank_update();
        let mut updates = vec![HubUpdate {
            ack: self.acks.take(),
            ..blank.clone()
        }];
        for state in changed {
            if let Some(open) = updates.last_mut()
                && open.encoded_len() + state.encoded_len() + ENVELOPE <= MAX_DATAGRAM
            {
                open.states.push(state);
            } else {
                updates.push(HubUpdate {
                    states: vec![state],
                    ..blank.clone()
                });
            }
        }
        for update in updates {
            if update != blank {
                out.datagrams.push(encode(&ClientPacket {
                    hub: Some(update),
                    ..ClientPacket::default()
                }));
            }
        }
    }
}
