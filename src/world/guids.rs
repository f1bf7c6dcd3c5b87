//! Which GUID a spawn gets.

use uuid::Uuid;

use super::World;
use crate::blueprint::Blueprint;
use crate::error::Result;
use crate::ids::{Entity, GuidPrefix, Owner};

/// What a world needs to name its spawns.
#[derive(Default)]
pub(crate) struct Guids {
    /// Tells this world's GUIDs from those of other worlds and other runs.
    pub prefix: GuidPrefix,
    /// Counts the spawns that were not predicted.
    spawned: u64,
    /// The request for a body that the Mode is deciding at this moment.
    pub body_request: Option<BodyRequest>,
    /// On a client: what the simulation has spawned ahead of the server in this frame.
    pub predicted: Vec<Entity>,
}

/// A request for a body, while the Mode decides it.
///
/// The client has made its body already, under a GUID that the Mode's must get. But the Mode may
/// spawn more for the player, such as a weapon, and says which is the body only when all have their
/// GUIDs.
pub(crate) struct BodyRequest {
    /// The player who asks.
    pub owner: Owner,
    /// The GUID that the client has predicted for the body, until a spawn has taken it.
    pub guid: Option<Entity>,
    /// The prefab of the class that was asked for.
    pub prefab: Option<Uuid>,
    /// The Mode's last body was the first thing that it spawned for the player, from a blueprint of
    /// its own.
    pub expects_own_blueprint: bool,
    /// The first spawn for the player, unless that was from the request's blueprint.
    pub own_first: Option<Entity>,
    /// The Mode has spawned something for the player during this request.
    pub has_spawned: bool,
}

impl BodyRequest {
    /// Whether a spawn from this blueprint is taken to be the body.
    fn is_for(&self, blueprint: &Blueprint) -> bool {
        let has_the_class = self.prefab.is_some() && blueprint.prefab == self.prefab;
        blueprint.is_requested_body
            || has_the_class
            || (self.expects_own_blueprint && !self.has_spawned)
    }
}

impl World {
    /// The GUID for a spawn: the one that its player has predicted for a body, or else a new one.
    pub(super) fn next_guid(&mut self, blueprint: &Blueprint) -> Result<Entity> {
        let promised = match &mut self.guids.body_request {
            Some(request) if request.owner == blueprint.owner && request.is_for(blueprint) => {
                request.guid.take()
            }
            _ => None,
        };
        let entity = match promised {
            Some(guid) if self.store.slot(guid).is_none() => guid,
            _ => self.new_guid(blueprint)?,
        };
        if let Some(request) = &mut self.guids.body_request
            && request.owner == blueprint.owner
            && !request.has_spawned
        {
            request.has_spawned = true;
            request.own_first = (!blueprint.is_requested_body).then_some(entity);
        }
        Ok(entity)
    }

    fn new_guid(&mut self, blueprint: &Blueprint) -> Result<Entity> {
        // Nobody predicts for a bot.
        if blueprint.predicted
            && !blueprint.owner.is_bot()
            && let Some(soul) = self.store.shared.souls.get_mut(&blueprint.owner)
        {
            let entity = Entity::predicted(soul.spawner, self.frame, soul.next_ordinal()?);
            // If the GUID is taken, the authority names the entity as it does any other spawn.
            if self.store.slot(entity).is_none() || !self.is_authority() {
                return Ok(entity);
            }
        }
        // A restored entity may have the next GUID, if it is from a simulation with the same seed.
        loop {
            self.guids.spawned += 1;
            let entity = Entity::spawned(self.guids.prefix, self.guids.spawned);
            if self.store.slot(entity).is_none() {
                return Ok(entity);
            }
        }
    }
}
