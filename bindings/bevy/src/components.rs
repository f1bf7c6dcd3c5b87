//! The components by which a game sees and asks for networked entities.

use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};
use greenroom::{Blueprint, EntityData, Owner, Role, Uuid};

use crate::mirror::NetEntities;

/// Is on every networked entity. Despawning such an entity despawns it for all.
#[derive(Component, Debug, PartialEq)]
#[component(immutable, on_remove = note_despawn)]
pub struct Networked {
    id: greenroom::Entity,
    owner: Owner,
    role: Role,
    prefab: Option<Uuid>,
}

impl Networked {
    pub(crate) fn of(data: &EntityData, world: &greenroom::World) -> Self {
        Self {
            id: data.id(),
            owner: data.owner(),
            role: data.role(),
            prefab: world.prefab_of(data.id()),
        }
    }

    /// Its GUID, which is the same on every peer. Messages refer to it by this.
    pub fn id(&self) -> greenroom::Entity {
        self.id
    }

    /// The player who owns it, or [`Owner::SERVER`].
    pub fn owner(&self) -> Owner {
        self.owner
    }

    /// This peer's role.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The prefab that it was made from.
    pub fn prefab(&self) -> Option<Uuid> {
        self.prefab
    }
}

fn note_despawn(mut world: DeferredWorld, context: HookContext) {
    let id = world.get::<Networked>(context.entity).map(Networked::id);
    if let (Some(id), Some(mut entities)) = (id, world.get_resource_mut::<NetEntities>()) {
        entities.note_despawn(id, context.entity);
    }
}

/// Asks for an entity to be networked, with its `Transform`, its parent and its components of the
/// schema. The blueprint says the rest, such as its prefab and owner.
///
/// [`Networked`] takes its place, as soon as there is a world. If the spawn is refused, the entity
/// despawns with a [`Fault`](crate::Fault).
#[derive(Component, Clone, Debug, Default)]
#[component(on_add = note_spawn)]
pub struct Replicate(pub Blueprint);

/// Predicted spawns get their GUIDs in order, so the order is kept.
fn note_spawn(mut world: DeferredWorld, context: HookContext) {
    if let Some(mut entities) = world.get_resource_mut::<NetEntities>() {
        entities.to_spawn.push(context.entity);
    }
}

/// Is on the entities that this peer's [`SharedStep`](crate::SharedStep) is to move: on a client
/// those that it predicts or writes, and on an authority all but those that other players write.
#[derive(Component, Debug)]
#[non_exhaustive]
pub struct Simulated;

/// Is on the entity that the local player's input controls.
#[derive(Component, Debug)]
#[non_exhaustive]
pub struct LocalBody;

/// Insert it with a change of `Transform`, and others draw a jump and not a slide. It is then
/// removed.
#[derive(Component, Clone, Copy, Debug, Default)]
#[component(storage = "SparseSet")]
pub struct Teleport;

/// Is triggered once for each networked entity, when it has all its components and its parent.
#[derive(EntityEvent, Debug)]
#[non_exhaustive]
pub struct Spawned {
    /// The new entity.
    pub entity: Entity,
}
