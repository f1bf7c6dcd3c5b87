//! What comes and goes on the players' lines: calls, durable events and transfers.

use std::time::Duration;

use super::Authority;
use crate::error::{Error, Result};
use crate::events::{Call, TransferId};
use crate::features::Features;
use crate::ids::{Owner, PeerId};
use crate::mail::{
    CallRequest, Down, Durable, DurableAck, GameEvent, LineMail, ToConnection, TransferMessage, Up,
    Value, durable,
};
use crate::message::Message;
use crate::post::Post;
use crate::schema::Kind;
use crate::transfers::Request;

/// Whether an error is the game's own no, which is for the player to read.
fn is_refusal(error: &Error) -> bool {
    matches!(error, Error::Refused(_) | Error::RefusedWith { .. })
}

impl Authority {
    pub(super) fn connect_line(&mut self, owner: Owner, peer: PeerId, features: Features) {
        let world = &mut self.world;
        let features = Features {
            calls: features.calls && world.schema().needs_channel(),
            ..features
        };
        world
            .lines
            .connect(owner, peer, features, world.guids.prefix);
    }

    /// A player has dropped or left, whether or not it had arrived.
    pub(super) fn cut_line(&mut self, owner: Owner) {
        let lines = &mut self.world.lines;
        if let Some(line) = lines.by_player.get_mut(&owner) {
            line.peer = None;
        }
        let ended = lines
            .exchanges
            .extract_if(.., |_, exchange| exchange.owner == owner);
        for (_, mut exchange) in ended.collect::<Vec<_>>() {
            exchange
                .transfers
                .fail_all("the player has dropped or left");
            for event in exchange.transfers.events {
                self.call("on_transfer", |mode, world| {
                    mode.on_transfer(world, owner, &event)
                });
            }
        }
    }

    pub(super) fn on_line_mail(&mut self, owner: Owner, mail: LineMail, out: &mut Vec<Post>) {
        match mail.message.body {
            Some(Up::Durable(message)) => self.on_durable(owner, message, out),
            Some(Up::DurableAck(ack)) => self.world.lines.on_ack(owner, ack),
            Some(Up::Transfer(message)) => self.on_transfer_message(owner, mail.peer, message),
            _ => {}
        }
    }

    /// Runs a call or delivers an event, unless it is a repeat or was meant for another world.
    fn on_durable(&mut self, owner: Owner, message: Durable, out: &mut Vec<Post>) {
        let Durable {
            channel,
            number,
            body,
        } = message;
        let Some(line) = self.world.lines.by_player.get_mut(&owner) else {
            return;
        };
        if channel != line.channel || number <= line.received {
            return;
        }
        line.received = number;
        if let Some(peer) = line.peer {
            let ack = DurableAck {
                channel,
                received: number,
            };
            self.world.lines.outbox.push((peer, Down::DurableAck(ack)));
        }
        match body {
            Some(durable::Body::Call(request)) => {
                let call = Call {
                    caller: owner,
                    channel,
                    number,
                    method: String::new(),
                    request: request.request.clone(),
                };
                self.run_call(call, &request);
            }
            Some(durable::Body::Event(event)) => match self.read_durable_event(event) {
                Ok(value) => {
                    self.deliver(Message::new(self.world.schema(), value, owner, None), out);
                }
                Err(fault) => self.fault(owner, fault),
            },
            _ => self.fault(
                owner,
                Error::NotAllowed("a client cannot answer a call".into()),
            ),
        }
    }

    fn read_durable_event(&self, event: GameEvent) -> Result<Value> {
        let ty = self.world.schema().of_kind(event.r#type, Kind::Event);
        let Some(ty) = ty.filter(|ty| ty.is_durable) else {
            return Err(Error::NotAllowed(format!(
                "message type {} is not a durable event",
                event.r#type
            )));
        };
        Ok(Value::new(
            ty,
            ty.accept(&event.payload, self.world.limits())?,
        ))
    }

    /// Fills in a call from its request, if that is valid.
    fn read_call(&self, call: &mut Call, request: &CallRequest) -> Result {
        let Some(method) = self.world.schema().method(request.method) else {
            return Err(Error::NotFound(format!(
                "there is no method {}",
                request.method
            )));
        };
        call.method.clone_from(&method.name);
        call.request = method
            .request
            .accept(&request.request, self.world.limits())?;
        Ok(())
    }

    fn run_call(&mut self, mut call: Call, request: &CallRequest) {
        if let Err(fault) = self.read_call(&mut call, request) {
            let refusal = Error::Refused(fault.to_string());
            self.fault(call.caller, fault);
            let result = self.world.refuse(&call, refusal);
            self.world.report("on_fault", result);
            return;
        }
        self.call_about("on_call", call.caller, |mode, world, soul| {
            match mode.on_call(world, soul, &call) {
                Ok(()) => Ok(()),
                Err(error) if is_refusal(&error) => world.refuse(&call, error),
                // The Mode may have done part of it, and its error is not for the player.
                Err(error) => world.answer(&call, None).and(Err(error)),
            }
        });
    }

    fn on_transfer_message(&mut self, owner: Owner, peer: PeerId, message: TransferMessage) {
        let id = TransferId(message.id);
        let limits = *self.world.limits();
        let Some(request) = self
            .world
            .lines
            .transfers(owner, peer, limits)
            .handle(message)
        else {
            return;
        };
        let _span = self.span_about(owner);
        let result = match request {
            Request::Offer { name, size } => self.judge_upload(owner, &name, size).map(|()| {
                let transfers = self.world.lines.transfers(owner, peer, limits);
                transfers.accept(id, name, size);
            }),
            Request::Fetch { name } => self.fetch(owner, &name).and_then(|data| {
                let transfers = self.world.lines.transfers(owner, peer, limits);
                transfers.offer(id, &name, data)
            }),
        };
        if let Err(error) = result {
            let transfers = self.world.lines.transfers(owner, peer, limits);
            transfers.refuse(id, &error.to_string());
        }
    }

    fn judge_upload(&mut self, owner: Owner, name: &str, size: usize) -> Result {
        let Some(soul) = self.world.soul(owner) else {
            return Err(Error::Refused(
                "a player cannot upload before it has joined".into(),
            ));
        };
        self.mode.allow_upload(&self.world, soul, name, size)
    }

    fn fetch(&mut self, owner: Owner, name: &str) -> Result<bytes::Bytes> {
        match self.mode.on_fetch(&self.world, owner, name) {
            Err(error) if !is_refusal(&error) => {
                self.world.report("on_fetch", Err(error));
                Err(Error::Refused("the server has failed to fetch it".into()))
            }
            result => result,
        }
    }

    /// Once a frame: sends more of each transfer, and tells the Mode of their progress.
    pub(super) fn update_transfers(&mut self) {
        let elapsed = Duration::from_secs_f64(self.world.rates.frame_time());
        for exchange in self.world.lines.exchanges.values_mut() {
            // The connection paces what a server sends.
            exchange.transfers.update(elapsed, f64::MAX);
        }
    }

    /// Tells the Mode the news of transfers, and posts all that the lines have to send.
    pub fn flush_lines(&mut self, out: &mut Vec<Post>) {
        let mut news = Vec::new();
        for exchange in self.world.lines.exchanges.values_mut() {
            let events = exchange.transfers.events.drain(..);
            news.extend(events.map(|event| (exchange.owner, event)));
        }
        for (owner, event) in news {
            let _span = self.span_about(owner);
            self.call("on_transfer", |mode, world| {
                mode.on_transfer(world, owner, &event)
            });
        }

        let lines = &mut self.world.lines;
        let mut send = |peer, message: Down| {
            out.push(Post::Connection(peer, ToConnection::Send(message.into())));
        };
        for (peer, message) in lines.outbox.drain(..) {
            send(peer, message);
        }
        lines.exchanges.retain(|&peer, exchange| {
            for message in exchange.transfers.outbox.drain(..) {
                send(peer, Down::Transfer(message));
            }
            !exchange.transfers.is_idle()
        });
    }
}
