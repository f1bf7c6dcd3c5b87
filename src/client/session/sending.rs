//! What a session sends to its authority: flow messages, and the game's events.

use bytes::Bytes;

use super::{ClientSession, Session};
use crate::error::{Error, Result};
use crate::events::ClientEvent;
use crate::ids::Owner;
use crate::mail::{ClientPacket, GameEvent, ToClientConnection, Up, Value};
use crate::message::{AnyMessage, Message};
use crate::post::ClientPost;
use crate::schema::{Delivery, Kind, Type};
use crate::world::World;

impl ClientSession {
    /// Sends a message by the stream, or hands it to the hosted world.
    pub fn post(&mut self, message: Up) {
        match &mut self.session {
            Session::Hosting(host) => host.send(message, self.now),
            Session::Following(replica) if replica.is_replay => {
                if let Up::LoadFailed(failure) = message {
                    self.load_failure = Some(failure.text);
                }
            }
            Session::Following(_) => {
                let send = ToClientConnection::Send(message.into());
                self.outbox.push(ClientPost::Connection(send));
            }
            Session::None => {}
        }
    }

    /// An event's type and its payload, as `encode` writes that for the Mode's version of the game.
    /// `None` if that lacks the type.
    pub(super) fn for_mode(
        &self,
        event: &Value,
        encode: impl Fn(&Type, &Bytes) -> Bytes,
    ) -> Option<(u32, Bytes)> {
        let (event, schema) = match self.translator_to_mode() {
            Some(translator) => (translator.to_theirs(event)?, translator.theirs.schema()),
            None => (event.clone(), self.options.game.schema()),
        };
        Some((event.r#type, encode(event.ty(schema), &event.bytes)))
    }

    pub(super) fn own_message(&self, event: Value) -> Message {
        let sender = self.real_world().and_then(World::local_player);
        Message::new(
            self.options.game.schema(),
            event,
            sender.unwrap_or(Owner::SERVER),
            None,
        )
    }

    /// Tells the game of a reliable event that the server's version does not know.
    pub(super) fn give_back(&mut self, event: Value) {
        let message = self.own_message(event);
        self.events.push(ClientEvent::Unconfirmed(message));
    }

    /// Sends an event of the game's to the Mode, in the delivery that its type names.
    pub fn send(&mut self, event: &AnyMessage) -> Result {
        let schema = self.options.game.schema();
        let value = Value::from_any(schema, event, Kind::Event)?;
        let ty = value.ty(schema);
        value.check(schema, &self.options.settings.limits, |_| Ok(()))?;
        if ty.is_durable {
            return self.send_durable(value);
        }
        if !self.stay.ready {
            return Err(Error::NotAllowed(format!(
                "`{}` cannot be sent before the world is `Ready`",
                ty.name
            )));
        }
        if self.is_reconnecting() {
            return Err(Error::NotAllowed(format!(
                "`{}` cannot be sent while the client reconnects",
                ty.name
            )));
        }

        let Some((index, payload)) =
            self.for_mode(&value, |ty, bytes| ty.to_wire(bytes, &mut |_| None))
        else {
            if ty.delivery == Delivery::Reliable {
                self.give_back(value);
            }
            return Ok(());
        };
        self.serial += 1;
        let serial = if ty.delivery == Delivery::Latest {
            self.serial
        } else {
            0
        };
        let mut event = GameEvent {
            r#type: index,
            payload,
            serial,
            ..GameEvent::default()
        };

        // A reliable event is kept until its outcome comes. A hosted world has it within this call.
        let is_following = matches!(self.session, Session::Following(_));
        let is_kept = ty.delivery == Delivery::Reliable && is_following;
        if is_kept && self.features.outcomes {
            let lines = &self.lines;
            let size = lines.remote.size() + lines.transfers.room_needed() + event.payload.len();
            self.sent.check_room(size, &self.options.settings.limits)?;
        }
        self.sent.pay(ty, self.now)?;
        if is_kept {
            let message = self.own_message(value.clone());
            let number = self.sent.keep(message, event.payload.len(), self.now);
            if self.features.outcomes {
                event.number = number;
            }
        }

        // An event that is too large for a datagram goes by the stream, whatever its delivery.
        let max_unreliable = self.options.settings.limits.unreliable_message + 100;
        let is_reliable = ty.delivery == Delivery::Reliable || event.payload.len() > max_unreliable;
        let packet = ClientPacket {
            epoch: self.stay.epoch,
            events: vec![event],
            ..ClientPacket::default()
        };
        if is_following && !is_reliable {
            self.outbox
                .push(ClientPost::Connection(ToClientConnection::Packet(packet)));
        } else {
            self.post(Up::Packet(packet));
        }
        Ok(())
    }
}
