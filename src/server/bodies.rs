//! A player's request for a body, and the word on which body it has.

use super::{Authority, players::Presence};
use crate::error::{Error, Result};
use crate::hooks::BeginRequest;
use crate::ids::{Entity, Owner};
use crate::mail::{PlayerBeginConfirm, PlayerBeginReject, PlayerBeginRequest, decision};
use crate::pose::Pose;
use crate::post::Post;
use crate::world::{BodyRequest, Soul};

/// The prediction id of a body that the client has not created ahead of the server.
pub(super) const NOT_PREDICTED: u32 = 0;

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
            let confirm = PlayerBeginConfirm {
                epoch: player.epoch,
                body: body.map(|body| body.id().to_bits()),
                frame: self.world.frame,
                position: body.map(|body| body.pose().position().into()),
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
        let PlayerBeginRequest {
            epoch, prediction, ..
        } = request;
        let (Some(player), Some(soul)) = (self.players.get_mut(&owner), self.world.soul(owner))
        else {
            return;
        };
        // The request that comes with joining never replaces a body.
        if player.playing && prediction == NOT_PREDICTED {
            return;
        }
        if player.playing && request.is_join {
            self.confirm_play(owner, prediction, out);
            return;
        }
        // A prediction id that does not rise could bring back a GUID that has been used.
        let guid = (prediction > player.last_prediction)
            .then(|| Entity::predicted(soul.spawner, prediction.into(), Entity::BODY_ORDINAL));
        player.last_prediction = player.last_prediction.max(prediction);
        match self.give_body(owner, request, guid) {
            Ok(()) => self.confirm_play(owner, prediction, out),
            Err(error) => {
                let code = match error {
                    Error::RefusedWith { code, .. } => Some(code),
                    _ => None,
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

    /// Asks the Mode for a body, and puts it in place of the player's last. `guid` is the one that
    /// the client has predicted.
    pub(super) fn give_body(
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

        // While the Mode decides, the spawn that looks like the body gets the predicted GUID.
        self.world.guids.body_request = Some(BodyRequest {
            owner,
            guid,
            prefab,
            expects_own_blueprint: self.mode_has_own_blueprint,
            own_first: None,
            has_spawned: false,
        });
        let body = self
            .mode
            .on_player_begin_request(&mut self.world, &soul, &request);
        // The request ends whether or not the Mode has failed.
        let decided = self.world.guids.body_request.take();
        let own_first = decided.and_then(|request| request.own_first);
        let body = body?;
        self.mode_has_own_blueprint = own_first == Some(body);

        self.world.entity_mut(body)?.set_owner(owner)?;
        self.world.soul_mut(owner)?.body = Some(body);
        // The last body goes, unless the Mode has handed it to someone else.
        if let Some(old) = soul.body()
            && old != body
            && self
                .world
                .entity(old)
                .is_some_and(|old| old.owner() == owner)
        {
            self.world.store.disown(old);
        }
        Ok(())
    }
}
