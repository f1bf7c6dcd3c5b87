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
    pub body_request: Option<BodyRequest>,
    /// On a client: what the simulation has spawned ahead of the server in this frame.
    pub predicted: Vec<Entity>,
}

/// A request for a body, while the Mode decides it.
///
/// The client has made its body already, under a GUID that the Mode's must get. But the Mode may spawn more for the
/// player, such as a weapon, and says which is the body only when all have their GUIDs.
pub(crate) struct BodyRequest {
    pub owner: Owner,
    /// Until a spawn has taken it.
    pub guid: Option<Entity>,
    /// That of the class.
    pub prefab: Option<Uuid>,
    /// The Mode's last body was the first thing that it spawned for the player, from a blueprint of its own.
    pub expects_own_blueprint: bool,
    /// The first spawn for the player, unless that was from the request's blueprint.
    pub own_first: Option<Entity>,
    pub has_spawned: bool,
}

impl BodyRequest {
    fn is_for(&self, blueprint: &Blueprint) -> bool {
        let has_the_class = self.prefab.is_some() && blueprint.prefab == self.prefab;
        blueprint.is_requested_body
            || has_the_class
            || self.expects_own_blueprint && !self.has_spawned
    }
}

impl World {
    pub(super) fn next_guid(&mut self, blueprint: &Blueprint) -> Result<Entity> {
        let request = self
            .guids
            .body_request
            .as_mut()
            .filter(|request| request.owner == blueprint.owner);
        let promised = request
            .filter(|request| request.is_for(blueprint))
            .and_then(|request| request.guid.take());
        let entity = match promised.filter(|&guid| self.store.slot(guid).is_none()) {
            Some(guid) => guid,
            None => self.new_guid(blueprint)?,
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
        if let Some(soul) = self
            .store
            .shared
            .souls
            .get_mut(&blueprint.owner)
            .filter(|_| blueprint.predicted)
        {
            let entity = Entity::predicted(soul.spawner, self.frame, soul.next_ordinal()?);
            if self.store.slot(entity).is_none() || !self.is_authority() {
                return Ok(entity);
            }
        }
        self.guids.spawned += 1;
        Ok(Entity::spawned(self.guids.prefix, self.guids.spawned))
    }
}
