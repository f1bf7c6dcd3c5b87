//! A player's request for a body, and the word on which body it has.

use super::{Authority, players::Presence};
use crate::error::{Error, Result};
use crate::hooks::BeginRequest;
use crate::ids::{Entity, Owner};
use crate::mail::{PlayerBeginConfirm, PlayerBeginReject, PlayerBeginRequest, decision};
use crate::pose::Pose;
use crate::post::Post;
use crate::world::{BodyRequest, Soul};

impl Authority {
    /// Tells a player which body it has, as soon as it has entered.
    pub(super) fn confirm_play(&mut self, owner: Owner, prediction: u32, out: &mut Vec<Post>) {
        let Some(player) = self.players.get_mut(&owner) else {
            return;
        };
        player.playing = true;
        self.stale_viewers.insert(owner);
        if player.presence == Presence::Entered {
            let body = self
                .world
                .soul(owner)
                .and_then(Soul::body)
                .and_then(|body| self.world.entity(body));
            let (position, body) = (
                body.map(|body| body.pose().position().into()),
                body.map(|body| body.id().to_bits()),
            );
            let confirm = PlayerBeginConfirm {
                epoch: player.epoch,
                body,
                frame: self.world.frame,
                position,
                prediction,
            };
            self.decide(owner, decision::What::Began(confirm), out);
        }
    }

    pub(super) fn on_begin_request(
        &mut self,
        owner: Owner,
        request: PlayerBeginRequest,
        out: &mut Vec<Post>,
    ) {
        let (epoch, prediction) = (request.epoch, request.prediction);
        let Some((player, soul)) = self.players.get_mut(&owner).zip(self.world.soul(owner)) else {
            return;
        };
        // The request that comes with joining never replaces a body.
        if player.playing && prediction == 0 {
            return;
        } else if player.playing && request.is_join {
            return self.confirm_play(owner, prediction, out);
        }
        // A prediction id that does not rise could bring back a GUID that has been used.
        let guid = (prediction > player.last_prediction)
            .then(|| Entity::predicted(soul.spawner, prediction.into(), Entity::BODY_ORDINAL));
        player.last_prediction = player.last_prediction.max(prediction);
        match self.give_body(owner, request, guid) {
            Ok(()) => self.confirm_play(owner, prediction, out),
            Err(error) => {
                let code = if let Error::RefusedWith { code, .. } = error {
                    Some(code)
                } else {
                    None
                };
                let reject = PlayerBeginReject {
                    epoch,
                    reason: error.to_string(),
                    prediction,
                    code,
                };
                self.decide(owner, decision::What::Rejected(reject), out);
            }
        }
    }

    fn give_body(
        &mut self,
        owner: Owner,
        request: PlayerBeginRequest,
        guid: Option<Entity>,
    ) -> Result {
        let _span = self.span_about(owner);
        let soul = self.world.soul_mut(owner)?.clone();
        let wanted = Pose::at(request.position.unwrap_or_default())?;
        let prefab = self.world.catalog().prefab_of_class(&request.class)?;
        let request = BeginRequest {
            class: request.class,
            wanted,
            prefab,
            owner,
        };

        let expects_own_blueprint = self.mode_has_own_blueprint;
        self.world.guids.body_request = Some(BodyRequest {
            owner,
            guid,
            prefab,
            expects_own_blueprint,
            own_first: None,
            has_spawned: false,
        });
        let body = self
            .mode
            .on_player_begin_request(&mut self.world, &soul, &request);
        let own_first = self
            .world
            .guids
            .body_request
            .take()
            .and_then(|request| request.own_first);
        let body = body?;
        self.mode_has_own_blueprint = own_first == Some(body);

        self.world.entity_mut(body)?.set_owner(owner)?;
        self.world.soul_mut(owner)?.body = Some(body);
        if let Some(old) = soul.body()
            && old != body
            && self
                .world
                .entity(old)
                .is_some_and(|old| old.owner() == owner)
        {
            self.world.store.remove(old);
        }
        Ok(())
    }
}
