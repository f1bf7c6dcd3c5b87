//! Saves and restores the state that a game keeps in Bevy alone.

use std::rc::Rc;

use bevy_ecs::prelude::*;
use rustc_hash::FxHashMap;

use crate::components::{Networked, Simulated};

/// Puts one type back as it was.
type Restore = Box<dyn Fn(&mut World)>;

/// What saves each type that the game has asked for.
#[derive(Resource, Default)]
pub(crate) struct Savers(pub Vec<fn(&World) -> Restore>);

#[derive(Clone, Default)]
pub(crate) struct Snapshot(Rc<[Restore]>);

impl Snapshot {
    pub fn of(world: &World) -> Self {
        let Savers(savers) = world.resource();
        Self(savers.iter().map(|save| save(world)).collect())
    }

    pub fn restore(&self, world: &mut World) {
        for restore in &*self.0 {
            restore(world);
        }
    }
}

pub(crate) fn save_resource<R: Resource + Clone>(world: &World) -> Restore {
    let saved = world.get_resource::<R>().cloned();
    Box::new(move |world| {
        if let Some(saved) = &saved {
            world.insert_resource(saved.clone());
        } else {
            world.remove_resource::<R>();
        }
    })
}

/// Entities are known by their GUIDs, as a rollback may bring one back as another Bevy entity.
pub(crate) fn save_component<C: Component + Clone>(world: &World) -> Restore {
    let mut saved = FxHashMap::default();
    if let Some(mut query) = world.try_query_filtered::<(&Networked, Option<&C>), With<Simulated>>()
    {
        for (networked, component) in query.iter(world) {
            saved.insert(networked.id(), component.cloned());
        }
    }
    Box::new(move |world| {
        let mut query = world.query_filtered::<(Entity, &Networked), With<Simulated>>();
        let restored: Vec<_> = query
            .iter(world)
            .filter_map(|(entity, networked)| Some((entity, saved.get(&networked.id())?)))
            .collect();
        for (entity, component) in restored {
            let Ok(mut entity) = world.get_entity_mut(entity) else {
                continue;
            };
            if let Some(component) = component {
                entity.insert(component.clone());
            } else {
                entity.remove::<C>();
            }
        }
    })
}
