//! Takes a bot through the steps that a client takes itself.

use super::{Authority, NOT_PREDICTED, players::Presence};
use crate::ids::{Owner, PeerId};
use crate::mail::{Arrival, PlayerBeginRequest, SoulRecord};
use crate::post::Post;
use crate::world::Soul;

impl Authority {
    /// A bot has nothing to load, so it arrives at once.
    pub(super) fn admit_bot(&mut self, owner: Owner, out: &mut Vec<Post>) {
        let is_away = (self.players.get(&owner)).is_none_or(|bot| bot.presence == Presence::Away);
        if !is_away || !self.world.bots.by_owner.contains_key(&owner) {
            return;
        }
        let arrival = Arrival {
            soul: SoulRecord {
                owner,
                ..SoulRecord::default()
            },
            peer: PeerId::HOST,
            generation: self.generation,
            ..Arrival::default()
        };
        self.on_arrival(arrival, out);
    }

    /// After travel.
    pub(super) fn admit_bots(&mut self, out: &mut Vec<Post>) {
        let bots: Vec<_> = self.world.bots.by_owner.keys().copied().collect();
        for bot in bots {
            self.admit_bot(bot, out);
        }
    }

    /// The Mode has let a bot in. It asks for a body, unless it has been given one.
    pub(super) fn begin_bot(&mut self, owner: Owner, out: &mut Vec<Post>) {
        let Some(bot) = self.world.bots.by_owner.get(&owner) else {
            return;
        };
        let request = PlayerBeginRequest {
            class: bot.class.clone(),
            ..PlayerBeginRequest::default()
        };
        if self.world.soul(owner).and_then(Soul::body).is_none()
            && let Err(refusal) = self.give_body(owner, request, None)
        {
            self.fault(owner, refusal);
            return;
        }
        self.confirm_play(owner, NOT_PREDICTED, out);
    }
}
