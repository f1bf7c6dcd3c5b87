//! A client's end of a channel: its calls and durable events, in both directions.
//!
//! A channel lasts for the player's stay in one world, across connections. Each end numbers its
//! messages, keeps them until they are acked and repeats them on a new connection, and the other
//! end ignores a number that it has had. So nothing runs twice.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;

use crate::events::{Answer, CallError, CallId, ClientEvent};
use crate::ids::{Entity, Owner};
use crate::mail::call_answer::Outcome;
use crate::mail::{CallAnswer, CallRefusal, Durable, DurableAck, GameEvent, Up, Value, durable};
use crate::message::Message;
use crate::schema::{Kind, Schema};
use crate::settings::Limits;
use crate::translator::Translator;

/// About what a message takes beyond its encoding.
const ENVELOPE: usize = 64;

/// What the game is to hear of again.
pub(super) enum Errand {
    Call { id: CallId, method: String },
    Event(Message),
}

struct Pending {
    errand: Errand,
    /// Its number, once it has been sent.
    number: Option<u64>,
    /// The message, until the server has it.
    body: Option<durable::Body>,
    /// When it is given up. An event waits for as long as the connection lasts.
    deadline: Option<Duration>,
}

impl Pending {
    fn size(&self) -> usize {
        ENVELOPE + self.body.as_ref().map_or(0, durable::Body::encoded_len)
    }

    fn end(self, result: Result<Bytes, CallError>) -> ClientEvent {
        match self.errand {
            Errand::Call { id, method } => ClientEvent::Answer(Answer { id, method, result }),
            Errand::Event(message) => ClientEvent::Unconfirmed(message),
        }
    }

    fn give_up(self) -> ClientEvent {
        let error = match self.number {
            Some(_) => CallError::Unknown,
            None => CallError::NotSent,
        };
        self.end(Err(error))
    }
}

#[derive(Default)]
pub(super) struct Channel {
    /// The server's name for it, once it has opened.
    id: Option<u64>,
    /// It is open on the present connection.
    is_open: bool,
    /// The number of the last message that was sent.
    last_number: u64,
    /// The calls with no answer and the events with no ack, in the order in which they were made.
    pending: VecDeque<Pending>,
    /// Their bytes.
    size: usize,
    /// The number of the last message that came from the server.
    received: u64,
    /// The same, as the server was last told it.
    acked: u64,
    /// The events that have come while the world is not ready.
    held: Vec<Message>,
    /// The messages for the server.
    pub outbox: Vec<Up>,
}

impl Channel {
    /// Whether what is pushed has a world to go to.
    pub fn exists(&self) -> bool {
        self.id.is_some()
    }

    /// The bytes of the calls and events that have not ended.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn push(&mut self, errand: Errand, body: durable::Body, deadline: Option<Duration>) {
        let pending = Pending {
            errand,
            number: None,
            body: Some(body),
            deadline,
        };
        self.size += pending.size();
        self.pending.push_back(pending);
        if self.is_open {
            self.send(self.pending.len() - 1);
        }
    }

    /// Sends the message at that place in `pending`, unless the server has it.
    fn send(&mut self, at: usize) {
        let pending = &mut self.pending[at];
        let (Some(channel), Some(body)) = (self.id, pending.body.clone()) else {
            return;
        };
        let number = *pending.number.get_or_insert_with(|| {
            self.last_number = self.last_number.saturating_add(1);
            self.last_number
        });
        self.outbox.push(Up::Durable(Durable {
            channel,
            number,
            body: Some(body),
        }));
    }

    /// The server has opened a channel on this connection: a new one, or the one from before.
    pub fn on_open(&mut self, open: DurableAck, told: &mut Vec<ClientEvent>) {
        if self.id != Some(open.channel) {
            self.give_up(told);
            self.id = Some(open.channel);
        }
        // Another process may have used it before this one resumed.
        self.last_number = self.last_number.max(open.received);
        self.is_open = true;
        self.acked = 0;
        self.on_ack(open);
        for at in 0..self.pending.len() {
            if let Errand::Event(_) = self.pending[at].errand {
                self.pending[at].deadline = None;
            }
            self.send(at);
        }
    }

    /// The connection is lost. Events wait for another until `deadline`.
    pub fn on_lost(&mut self, deadline: Duration) {
        self.is_open = false;
        self.outbox.clear();
        for pending in &mut self.pending {
            pending.deadline.get_or_insert(deadline);
        }
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn on_ack(&mut self, ack: DurableAck) {
        if self.id != Some(ack.channel) {
            return;
        }
        self.pending.retain_mut(|pending| {
            if pending.number.is_none_or(|number| number > ack.received) {
                return true;
            }
            self.size -= pending.size();
            pending.body = None;
            let awaits_answer = matches!(pending.errand, Errand::Call { .. });
            if awaits_answer {
                self.size += pending.size();
            }
            awaits_answer
        });
    }

    pub fn on_message(
        &mut self,
        message: Durable,
        schema: &Schema,
        translator: Option<&Translator>,
        told: &mut Vec<ClientEvent>,
    ) {
        if self.id != Some(message.channel) || message.number <= self.received {
            return;
        }
        self.received = message.number;
        // The server's own limits hold for what it sends.
        let limits = Limits {
            reliable_message: usize::MAX,
            ..Limits::default()
        };
        match message.body {
            Some(durable::Body::Answer(answer)) => {
                told.extend(self.end_call(answer, schema, &limits));
            }
            Some(durable::Body::Event(event)) => {
                if let Some(value) = read_event(&event, schema, translator, &limits) {
                    let entity = event.entity.map(Entity::from_bits);
                    self.held
                        .push(Message::new(schema, value, Owner::SERVER, entity));
                }
            }
            _ => {}
        }
    }

    /// `None` if the call has ended already.
    fn end_call(
        &mut self,
        answer: CallAnswer,
        schema: &Schema,
        limits: &Limits,
    ) -> Option<ClientEvent> {
        let at = (self.pending.iter()).position(|pending| pending.number == Some(answer.call))?;
        let Errand::Call { method, .. } = &self.pending[at].errand else {
            return None;
        };
        let result = match answer.outcome {
            Some(Outcome::Reply(reply)) => {
                read_reply(&reply, method, schema, limits).ok_or(CallError::Unknown)
            }
            Some(Outcome::Refusal(CallRefusal { code, text })) => {
                Err(CallError::Refused { code, text })
            }
            None => Err(CallError::Unknown),
        };
        let pending = self.pending.remove(at)?;
        self.size -= pending.size();
        Some(pending.end(result))
    }

    /// Once in an update: gives up what is overdue, and hands over the events if the world
    /// `is_ready`.
    pub fn update(&mut self, now: Duration, is_ready: bool, told: &mut Vec<ClientEvent>) {
        let is_overdue = |pending: &Pending| pending.deadline.is_some_and(|due| due <= now);
        if self.pending.iter().any(is_overdue) {
            for pending in std::mem::take(&mut self.pending) {
                if is_overdue(&pending) {
                    self.size -= pending.size();
                    told.push(pending.give_up());
                } else {
                    self.pending.push_back(pending);
                }
            }
        }
        if is_ready {
            told.extend(self.held.drain(..).map(ClientEvent::Message));
        }
        // What is held stays unacked, so that the server's bound covers it.
        if let Some(channel) = self.id
            && self.is_open
            && self.held.is_empty()
            && self.acked != self.received
        {
            self.acked = self.received;
            let received = self.received;
            self.outbox
                .push(Up::DurableAck(DurableAck { channel, received }));
        }
    }

    /// The player's stay in that world is over.
    pub fn give_up(&mut self, told: &mut Vec<ClientEvent>) {
        let ended = std::mem::take(self);
        told.extend(ended.held.into_iter().map(ClientEvent::Message));
        told.extend(ended.pending.into_iter().map(Pending::give_up));
    }
}

/// `None` if it is not valid, or is of a type that only the server's version has.
fn read_event(
    event: &GameEvent,
    schema: &Schema,
    translator: Option<&Translator>,
    limits: &Limits,
) -> Option<Value> {
    let written_with = translator.map_or(schema, |translator| translator.theirs.schema());
    let ty = written_with.of_kind(event.r#type, Kind::Event)?;
    let value = Value::new(ty, ty.accept(&event.payload, limits).ok()?);
    match translator {
        Some(translator) => translator.to_ours(&value),
        None => Some(value),
    }
}

/// A server of another version may have written fields that this one lacks.
fn read_reply(reply: &[u8], method: &str, schema: &Schema, limits: &Limits) -> Option<Bytes> {
    let (_, method) = schema.method_named(method).ok()?;
    method
        .reply
        .accept(&method.reply.adapt(reply).ok()?, limits)
        .ok()
}
