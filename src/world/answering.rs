//! The calls by which an authority's code answers a player's call, and sends it large data.

use bytes::Bytes;

use super::{World, no_player};
use crate::error::{Error, Result};
use crate::events::{Call, TransferId};
use crate::ids::Owner;
use crate::mail::call_answer::Outcome;
use crate::mail::{CallAnswer, CallRefusal, durable, encode};
use crate::schema::Method;

impl World {
    /// Answers a call, from [`Mode::on_call`](crate::Mode::on_call) or at any time after it. Of
    /// several answers, the caller gets the first.
    ///
    /// The reply waits for a caller who has dropped. It fails if the caller has left the world.
    pub fn reply<Request, Reply: prost::Message>(
        &mut self,
        call: &Call,
        method: Method<Request, Reply>,
        reply: Reply,
    ) -> Result {
        if call.method != method.name() {
            return Err(Error::Invalid(format!(
                "the call is of `{}`, and the reply is for `{}`",
                call.method,
                method.name()
            )));
        }
        self.reply_any(call, encode(&reply))
    }

    /// As [`reply`](Self::reply), with protobuf bytes.
    pub fn reply_any(&mut self, call: &Call, reply: impl Into<Bytes>) -> Result {
        let (_, method) = self.schema().method_named(&call.method)?;
        let reply = method.reply.accept(&reply.into(), self.limits())?;
        self.check_room_for(call.caller, reply.len())?;
        self.answer(call, Some(Outcome::Reply(reply)))
    }

    /// Answers a call with an error, as returning it from [`Mode::on_call`](crate::Mode::on_call)
    /// would have. The caller gets its sentence, and the code of an [`Error::RefusedWith`].
    pub fn refuse(&mut self, call: &Call, error: Error) -> Result {
        let code = match error {
            Error::RefusedWith { code, .. } => Some(code),
            _ => None,
        };
        let text = format!("{:.500}", error.to_string());
        self.answer(call, Some(Outcome::Refusal(CallRefusal { code, text })))
    }

    /// With no outcome, the caller is told that it is unknown.
    pub(crate) fn answer(&mut self, call: &Call, outcome: Option<Outcome>) -> Result {
        let line = self.lines.by_player.get(&call.caller);
        if line.is_none_or(|line| line.channel != call.channel) {
            return Err(no_player(call.caller));
        }
        let answer = CallAnswer {
            call: call.number,
            outcome,
        };
        self.push_durable(call.caller, durable::Body::Answer(answer));
        Ok(())
    }

    /// Begins to send a player large data, which holds up neither events, inputs nor state.
    ///
    /// [`Mode::on_transfer`](crate::Mode::on_transfer) hears how it goes. It carries on through
    /// travel, and fails when the player drops. This call fails while the player is dropped, and
    /// when its open transfers would pass the limit `transfer`.
    pub fn transfer(
        &mut self,
        player: Owner,
        name: &str,
        data: impl Into<Bytes>,
    ) -> Result<TransferId> {
        self.check_player(player)?;
        let peer = self.lines.peer_for_transfer(player)?;
        let id = self.lines.next_transfer(self.guids.prefix);
        let limits = *self.limits();
        self.lines
            .transfers(player, peer, limits)
            .offer(id, name, data.into())?;
        Ok(id)
    }

    /// Ends a transfer to or from a player. It fails if that has ended already.
    pub fn cancel_transfer(&mut self, player: Owner, id: TransferId) -> Result {
        let mut exchanges = self.lines.exchanges.values_mut();
        match exchanges.find(|exchange| exchange.owner == player) {
            Some(exchange) => exchange.transfers.cancel(id),
            None => Err(Error::NotFound(format!(
                "player {player} has no open transfer"
            ))),
        }
    }
}
