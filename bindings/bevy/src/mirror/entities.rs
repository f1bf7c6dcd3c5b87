//! Which Bevy entity each networked one is.

use bevy_ecs::prelude::*;
use greenroom::{Error, MessageType, Pose};
use rustc_hash::{FxHashMap, FxHashSet};

/// Finds the Bevy entity for a GUID, such as one in a message.
#[derive(Resource, Default)]
pub struct NetEntities {
    pub(super) links: FxHashMap<greenroom::Entity, Link>,
    /// The entities that have got a [`Replicate`](crate::Replicate), in order.
    pub(crate) to_spawn: Vec<Entity>,
    /// The entities that the game has despawned in Bevy.
    pub(super) to_despawn: Vec<greenroom::Entity>,
    /// The entities that the next pull is to compare, though Greenroom may tell of no change.
    pub(super) stale: FxHashSet<greenroom::Entity>,
    /// What the present push has been refused.
    pub(super) faults: Vec<Error>,
}

pub(super) struct Link {
    pub entity: Entity,
    /// What its `Transform` held after the last pull or push.
    pub shown: Pose,
    /// The types of the schema that it has, or may have, in Bevy.
    pub types: Vec<MessageType>,
    /// [`Spawned`](crate::Spawned) has been triggered for it.
    pub is_announced: bool,
}

impl Link {
    pub fn new(entity: Entity, shown: Pose) -> Self {
        Self {
            entity,
            shown,
            types: Vec::new(),
            is_announced: false,
        }
    }

    pub fn note_type(&mut self, ty: MessageType) {
        if !self.types.contains(&ty) {
            self.types.push(ty);
        }
    }
}

impl NetEntities {
    /// The entity with that GUID, if this peer has it.
    pub fn get(&self, id: greenroom::Entity) -> Option<Entity> {
        self.links.get(&id).map(|link| link.entity)
    }

    /// A pull takes a link away before it despawns the entity, so its despawns are not noted.
    pub(crate) fn note_despawn(&mut self, id: greenroom::Entity, entity: Entity) {
        if self.get(id) == Some(entity) {
            self.links.remove(&id);
            self.to_despawn.push(id);
        }
    }

    /// If a write was refused, has it reported and undone.
    pub(super) fn check(&mut self, id: greenroom::Entity, result: greenroom::Result) {
        if let Err(error) = result {
            self.stale.insert(id);
            self.faults.push(error);
        }
    }
}
