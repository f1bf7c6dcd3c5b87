//! Which Bevy entity each networked one is.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, Hasher};

use bevy_ecs::prelude::*;
use greenroom::{Error, MessageType};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// Finds the Bevy entity for a GUID, such as one in a message.
#[derive(Resource, Default)]
pub struct NetEntities {
    /// It is asked about each entity that moves, so it holds no more, and stays small.
    by_id: HashMap<greenroom::Entity, Entity, BuildHasherDefault<RunHasher>>,
    /// The rest of what is known of those entities.
    notes: FxHashMap<greenroom::Entity, Notes>,
    /// The entities that have got a [`Replicate`](crate::Replicate), in order.
    pub(crate) to_spawn: Vec<Entity>,
    /// The entities that the game has despawned in Bevy.
    pub(super) to_despawn: Vec<greenroom::Entity>,
    /// The entities that the next pull is to compare, though Greenroom may tell of no change.
    pub(super) stale: FxHashSet<greenroom::Entity>,
    /// What the present push has been refused.
    pub(super) faults: Vec<Error>,
}

#[derive(Default)]
pub(super) struct Notes {
    /// The types of the schema that it has, or may have, in Bevy.
    pub types: Vec<MessageType>,
    /// [`Spawned`](crate::Spawned) has been triggered for it.
    pub is_announced: bool,
}

impl Notes {
    pub fn note_type(&mut self, ty: MessageType) {
        if !self.types.contains(&ty) {
            self.types.push(ty);
        }
    }
}

impl NetEntities {
    /// The entity with that GUID, if this peer has it.
    #[inline]
    pub fn get(&self, id: greenroom::Entity) -> Option<Entity> {
        self.by_id.get(&id).copied()
    }

    pub(super) fn link(&mut self, id: greenroom::Entity, entity: Entity, notes: Notes) {
        self.by_id.insert(id, entity);
        self.notes.insert(id, notes);
    }

    pub(super) fn unlink(&mut self, id: greenroom::Entity) -> Option<Entity> {
        self.notes.remove(&id);
        self.by_id.remove(&id)
    }

    pub(super) fn notes(&mut self, id: greenroom::Entity) -> Option<&mut Notes> {
        self.notes.get_mut(&id)
    }

    /// A pull takes a link away before it despawns the entity, so its despawns are not noted.
    pub(crate) fn note_despawn(&mut self, id: greenroom::Entity, entity: Entity) {
        if self.get(id) == Some(entity) {
            self.unlink(id);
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

/// Keeps each run of 64 GUIDs side by side in a table. Entities are mostly visited in the order of
/// their GUIDs, and then a look-up does not wait for memory.
#[derive(Default)]
struct RunHasher(u64);

impl Hasher for RunHasher {
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.0 = self.0.rotate_left(8) ^ u64::from(byte);
        }
    }

    #[inline]
    fn write_u64(&mut self, guid: u64) {
        self.0 = guid;
    }

    #[inline]
    fn finish(&self) -> u64 {
        // The table finds the place by the low bits, and tells neighbours apart by the top seven.
        let (run, offset) = (self.0 / 64, self.0 % 64);
        FxBuildHasher.hash_one(run) ^ offset ^ (offset << 57)
    }
}
