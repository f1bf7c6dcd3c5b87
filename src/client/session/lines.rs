//! A session's calls, durable events and transfers.
//!
//! There are two channels. The one to a server outlasts an outage, even while the client plays on
//! alone, so that a player who resumes gets its answers. The other is to a world that is hosted
//! here.

use std::time::Duration;

use bytes::Bytes;

use super::channel::{Channel, Errand};
use super::{ClientSession, Session};
use crate::error::{Error, Result};
use crate::events::{CallId, ClientEvent, TransferId};
use crate::mail::{CallRequest, Down, GameEvent, TransferMessage, Up, Value, durable};
use crate::settings::Limits;
use crate::transfers::{Request, Transfers};
use crate::translator::Translator;

/// The share of the limit `client_bytes` that uploads take. The rest is for inputs and events.
const UPLOAD_SHARE: f64 = 0.75;

pub(super) struct Lines {
    /// The channel to the last server's world.
    pub remote: Channel,
    /// The channel to the hosted world.
    pub local: Channel,
    pub transfers: Transfers,
    /// Counts the calls and transfers that this client has begun.
    count: u64,
}

impl Lines {
    pub fn new(limits: Limits) -> Self {
        Self {
            remote: Channel::default(),
            local: Channel::default(),
            transfers: Transfers::new(limits),
            count: 0,
        }
    }

    /// An odd number, as a server's are even.
    fn next_id(&mut self) -> u64 {
        self.count += 1;
        2 * self.count - 1
    }
}

impl ClientSession {
    /// Whether the Mode that is to hear the player is in a world that is hosted here.
    fn has_local_mode(&self) -> bool {
        matches!(self.session, Session::Hosting(_)) && !self.is_reconnecting()
    }

    /// It is there if that Mode is of another version of the game.
    pub(super) fn translator_to_mode(&self) -> Option<&Translator> {
        self.translator.as_ref().filter(|_| !self.has_local_mode())
    }

    fn channel_to_mode(&mut self) -> &mut Channel {
        if self.has_local_mode() {
            &mut self.lines.local
        } else {
            &mut self.lines.remote
        }
    }

    /// Fails unless a durable message of this size can be sent, now or after a resume.
    fn check_channel(&mut self, name: &str, payload: usize) -> Result {
        let limits = self.options.settings.limits;
        let has_session = !matches!(self.session, Session::None) || self.is_dialling;
        let unconfirmed = self.sent.size();
        let channel = self.channel_to_mode();
        if !has_session || !channel.exists() {
            return Err(Error::NotAllowed(format!(
                "`{name}` cannot be sent before the player is in a world"
            )));
        }
        Error::check_limit(
            "the size of the unanswered calls and unconfirmed events",
            "unsent_reliable",
            limits.unsent_reliable,
            channel.size() + payload + unconfirmed + self.lines.transfers.room_needed(),
        )
    }

    pub fn call(&mut self, name: &str, request: Bytes, timeout: Duration) -> Result<CallId> {
        let (mut index, method) = self.options.game.schema().method_named(name)?;
        let mut request = method
            .request
            .accept(&request, &self.options.settings.limits)?;
        if let Some(translator) = self.translator_to_mode() {
            let Ok((their_index, theirs)) = translator.theirs.schema().method_named(name) else {
                return Err(Error::NotFound(format!(
                    "the server's version of the game has no method `{name}`"
                )));
            };
            index = their_index;
            request = theirs
                .request
                .adapt(&request)
                .map_err(|error| Error::Invalid(error.to_string()))?;
        }
        self.check_channel(name, request.len())?;
        let id = CallId(self.lines.next_id());
        let errand = Errand::Call {
            id,
            method: name.into(),
        };
        let body = durable::Body::Call(CallRequest {
            method: index,
            request,
        });
        let deadline = self.now.saturating_add(timeout);
        self.channel_to_mode().push(errand, body, Some(deadline));
        self.flush_lines();
        Ok(id)
    }

    /// `event` has been checked.
    pub(super) fn send_durable(&mut self, event: Value) -> Result {
        let schema = self.options.game.schema().clone();
        let ty = event.ty(&schema);
        let Some((index, payload)) = self.for_mode(&event, |_, bytes| bytes.clone()) else {
            self.give_back(event);
            return Ok(());
        };
        self.check_channel(&ty.name, payload.len())?;
        self.sent.pay(ty, self.now)?;
        let body = durable::Body::Event(GameEvent {
            r#type: index,
            payload,
            ..GameEvent::default()
        });
        let message = self.own_message(event);
        let grace_ends = self.grace_ends();
        let channel = self.channel_to_mode();
        let deadline = (!channel.is_open()).then_some(grace_ends);
        channel.push(Errand::Event(message), body, deadline);
        self.flush_lines();
        Ok(())
    }

    /// When a server that is lost now has forgotten the player, as far as the client can tell.
    fn grace_ends(&self) -> Duration {
        let settings = &self.options.settings;
        let grace = settings.resume_grace.max(settings.client.reconnect_for);
        self.now + Duration::from_secs_f64(grace)
    }

    /// Takes an id for a transfer, if one can begin.
    fn begin_transfer(&mut self) -> Result<TransferId> {
        if !self.is_in_world() || self.is_reconnecting() {
            return Err(Error::NotAllowed(
                "a transfer can begin only while the client is in a world, or loads one".into(),
            ));
        }
        if !self.features.transfers {
            return Err(Error::NotAllowed(
                "the server has a release of Greenroom with no transfers".into(),
            ));
        }
        Ok(TransferId(self.lines.next_id()))
    }

    pub fn upload(&mut self, name: &str, data: Bytes) -> Result<TransferId> {
        let id = self.begin_transfer()?;
        self.lines.transfers.offer(id, name, data)?;
        self.flush_lines();
        Ok(id)
    }

    pub fn fetch(&mut self, name: &str) -> Result<TransferId> {
        let id = self.begin_transfer()?;
        self.lines.transfers.fetch(id, name)?;
        self.flush_lines();
        Ok(id)
    }

    pub fn cancel_transfer(&mut self, id: TransferId) -> Result {
        self.lines.transfers.cancel(id)?;
        self.flush_lines();
        Ok(())
    }

    /// Acts on a message of the session's authority.
    pub(super) fn on_line_message(&mut self, message: Down) {
        let (channel, translator) = match self.session {
            Session::Following(_) => (&mut self.lines.remote, self.translator.as_ref()),
            _ => (&mut self.lines.local, None),
        };
        match message {
            Down::ChannelOpen(open) => channel.on_open(open, &mut self.events),
            Down::DurableAck(ack) => channel.on_ack(ack),
            Down::Durable(message) => {
                channel.on_message(
                    message,
                    self.options.game.schema(),
                    translator,
                    &mut self.events,
                );
            }
            Down::Transfer(message) => self.on_transfer_message(message),
            _ => {}
        }
    }

    fn on_transfer_message(&mut self, message: TransferMessage) {
        let id = TransferId(message.id);
        let transfers = &mut self.lines.transfers;
        // An offer under an id of the client's answers a fetch, which may have been cancelled.
        let is_wanted = id.0.is_multiple_of(2) || transfers.is_asked_for(id);
        match transfers.handle(message) {
            Some(Request::Offer { name, size }) if is_wanted => transfers.accept(id, name, size),
            Some(_) => transfers.refuse(id, "the other end has cancelled it"),
            None => {}
        }
    }

    /// Once in an update, after its mail.
    pub(super) fn update_lines(&mut self) {
        let is_following = matches!(self.session, Session::Following(_));
        let rate = if is_following {
            UPLOAD_SHARE * self.options.settings.limits.client_bytes as f64
        } else {
            f64::MAX
        };
        let lines = &mut self.lines;
        lines.transfers.update(self.elapsed, rate);
        if let Session::Following(replica) = &mut self.session {
            replica.set_uploading(lines.transfers.is_sending());
        }
        let is_ready = self.stay.ready;
        lines
            .remote
            .update(self.now, is_ready && is_following, &mut self.events);
        lines.local.update(self.now, is_ready, &mut self.events);
        self.flush_lines();
    }

    fn flush_lines(&mut self) {
        let lines = &mut self.lines;
        let news = lines.transfers.events.drain(..);
        self.events.extend(news.map(ClientEvent::Transfer));
        let mut messages = std::mem::take(&mut lines.remote.outbox);
        messages.append(&mut lines.local.outbox);
        messages.extend(lines.transfers.outbox.drain(..).map(Up::Transfer));
        for message in messages {
            self.post(message);
        }
    }

    /// The connection or the hosted world is gone. A server's channel may yet open again.
    pub(super) fn cut_lines(&mut self, why: &str) {
        self.lines.remote.on_lost(self.grace_ends());
        self.lines.local.give_up(&mut self.events);
        self.lines.transfers.fail_all(why);
        self.flush_lines();
    }

    /// The player's stay in a world is over for good.
    pub(super) fn end_lines(&mut self, why: &str) {
        self.lines.remote.give_up(&mut self.events);
        self.cut_lines(why);
    }
}
