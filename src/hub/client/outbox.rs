//! What a client sends to its hub at each flush, grouped by type.
//!
//! A state that changes goes by datagram, as the next one makes up for a loss. When it stops changing, it goes once more
//! by the stream. So the hub ends up with the last one, and nothing needs an ack.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use crate::error::{Error, Result};
use crate::hub::{EventLanes, Modules};
use crate::mail::{
    ClientPacket, HubEvents, HubGroup, HubUp, HubUpdate, LaneMessage, Packets, ToServer, Up,
    encode, hub_up,
};
use crate::settings::Limits;
use crate::transport::MAX_DATAGRAM;
use crate::transport::acks::Acks;

/// What an update's datagram takes beyond the update, and an event beyond its payload.
const ENVELOPE: usize = 8;

#[derive(Default)]
pub(super) struct Outbox {
    stint: u32,
    serial: u64,
    pub events: u64,
    /// By type: the last state, and whether it has gone by the stream.
    pub states: BTreeMap<u64, (Bytes, bool)>,
    pub acks: Acks,
    pub is_leaving: bool,
    has_left: bool,
}

impl Outbox {
    pub fn new(stint: u32) -> Self {
        Self {
            stint,
            ..Self::default()
        }
    }

    fn encode(&self, body: hub_up::Body) -> Bytes {
        encode(&ToServer::from(Up::Hub(HubUp {
            stint: self.stint,
            body: Some(body),
        })))
    }

    pub fn post(&self, body: hub_up::Body, out: &mut Packets) {
        out.messages.push(self.encode(body));
    }

    /// An `Err` names a payload that is past a limit. The others are sent all the same.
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
        let (mut result, mut changed) = (Ok(()), Vec::new());
        for (name, port, mut payloads) in modules.poll() {
            let (limit, max) = if port.is_event {
                ("hub_event", limits.hub_event)
            } else {
                ("hub_state", limits.hub_state)
            };
            let types = if port.is_event || self.states.contains_key(&port.ty) {
                0
            } else {
                self.states.len() + 1
            };
            payloads.retain(|payload| {
                Error::check_limit(
                    format_args!("the size of this `{name}`"),
                    limit,
                    max,
                    payload.len(),
                )
                .and_then(|()| {
                    Error::check_limit(
                        "the number of types of state",
                        "hub_types",
                        limits.hub_types,
                        types,
                    )
                })
                .map_err(|error| result = Err(error))
                .is_ok()
            });
            if port.is_event {
                self.send_events(port.ty, payloads, lanes, limits, out);
            } else if let Some(state) = payloads
                .pop()
                .filter(|new| self.states.get(&port.ty).is_none_or(|(old, _)| old != new))
            {
                let bytes = Bytes::from(state);
                self.states.insert(port.ty, (bytes.clone(), false));
                changed.push(HubGroup {
                    r#type: port.ty,
                    bytes,
                });
            }
        }
        self.send_states(changed, out);
        if self.is_leaving {
            self.has_left = true;
            self.post(hub_up::Body::Leave(self.events), out);
        }
        result
    }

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
            let mut fits = |next: &Bytes| {
                size += ENVELOPE + next.len();
                size <= limits.hub_event
            };
            let payloads = [first]
                .into_iter()
                .chain(std::iter::from_fn(|| payloads.next_if(&mut fits)))
                .collect();
            let bytes = self.encode(hub_up::Body::Events(HubEvents {
                r#type: ty,
                payloads,
            }));
            out.lanes.push(LaneMessage {
                lane: lanes.of(ty),
                bytes,
            });
        }
    }

    fn send_states(&mut self, changed: Vec<HubGroup>, out: &mut Packets) {
        self.serial += 1;
        let blank = HubUpdate {
            stint: self.stint,
            serial: self.serial,
            ..HubUpdate::default()
        };
        let has_stopped = |ty: u64| changed.iter().all(|state| state.r#type != ty);
        let mut stopped = Vec::new();
        for (&ty, (bytes, is_settled)) in self
            .states
            .iter_mut()
            .filter(|(ty, (_, is_settled))| !is_settled && has_stopped(**ty))
        {
            *is_settled = true;
            stopped.push(HubUpdate {
                states: vec![HubGroup {
                    r#type: ty,
                    bytes: bytes.clone(),
                }],
                ..blank.clone()
            });
        }
        stopped
            .into_iter()
            .for_each(|update| self.post(hub_up::Body::Update(update), out));

        let mut updates = vec![HubUpdate {
            ack: self.acks.take(),
            ..blank.clone()
        }];
        for state in changed {
            match updates
                .last_mut()
                .filter(|open| open.encoded_len() + state.encoded_len() + ENVELOPE <= MAX_DATAGRAM)
            {
                Some(open) => open.states.push(state),
                None => updates.push(HubUpdate {
                    states: vec![state],
                    ..blank.clone()
                }),
            }
        }
        let updates = updates.into_iter().filter(|update| *update != blank);
        out.datagrams.extend(updates.map(|update| {
            encode(&ClientPacket {
                hub: Some(update),
                ..ClientPacket::default()
            })
        }));
    }
}
