//! Pushes the spawns and despawns that the game has made in Bevy.

use bevy_ecs::prelude::*;
use bevy_transform::components::Transform;
use greenroom::{Blueprint, Pose};
use rustc_hash::FxHashSet;

use super::entities::{NetEntities, Notes};
use super::poses::Shown;
use super::{Column, pose_of};
use crate::components::{Networked, Replicate};
use crate::net::Session;

pub(super) fn push_spawns(world: &mut World, columns: &[Box<dyn Column>]) {
    // Without a world they wait. In a step there is one, and no client.
    let client = &world.non_send::<Session>().client;
    if client.as_ref().is_some_and(|client| !client.is_ready()) {
        return;
    }
    for entity in std::mem::take(&mut world.resource_mut::<NetEntities>().to_spawn) {
        let Ok(mut asking) = world.get_entity_mut(entity) else {
            continue;
        };
        let Some(Replicate(blueprint)) = asking.take() else {
            continue;
        };
        // An observer of that removal may have despawned it.
        let asking = world.get_entity(entity);
        if !asking.is_ok_and(|asking| !asking.contains::<Networked>()) {
            continue;
        }
        if let Err(error) = spawn(world, entity, blueprint, columns) {
            world.despawn(entity);
            world.resource_mut::<NetEntities>().faults.push(error);
        }
    }
}

fn spawn(
    world: &mut World,
    entity: Entity,
    mut blueprint: Blueprint,
    columns: &[Box<dyn Column>],
) -> greenroom::Result {
    let mut notes = Notes::default();
    let mut pose = Pose::IDENTITY;
    if let Some(transform) = world.get::<Transform>(entity) {
        pose = pose_of(transform)?;
        blueprint = blueprint.pose(pose);
    }
    for component in columns
        .iter()
        .filter_map(|column| column.read(world, entity))
    {
        notes.note_type(component.message_type());
        blueprint = blueprint.with_any(component);
    }

    let mut session = world.non_send_mut::<Session>();
    let net = session.world_mut();
    let id = net.spawn(blueprint)?;
    let networked = net.entity(id).map(|data| Networked::of(data, net));

    let mut entities = world.resource_mut::<NetEntities>();
    // The pull must see it even if a rollback takes it away before then.
    entities.stale.insert(id);
    match networked {
        Some(networked) if entities.get(id).is_none() => {
            entities.link(id, entity, notes);
            world.entity_mut(entity).insert((networked, Shown(pose)));
        }
        // A replay has made again what this client has from the server.
        _ => _ = world.despawn(entity),
    }
    Ok(())
}

pub(super) fn push_despawns(world: &mut World) {
    let gone = std::mem::take(&mut world.resource_mut::<NetEntities>().to_despawn);
    if gone.is_empty() {
        return;
    }
    // Bevy has despawned their children too, but Greenroom may set one down, as it does a player's
    // body. So only the topmost are despawned here, and the pull brings back what is left.
    let mut session = world.non_send_mut::<Session>();
    let net = session.world_mut();
    let all = FxHashSet::from_iter(&gone);
    let topmost: Vec<_> = gone
        .iter()
        .filter_map(|&id| net.entity(id))
        .filter(|data| data.parent().is_none_or(|parent| !all.contains(&parent)))
        .map(|data| data.id())
        .collect();
    let mut faults = Vec::new();
    for id in topmost {
        if net.entity(id).is_some() {
            faults.extend(net.despawn(id).err());
        }
    }
    let mut entities = world.resource_mut::<NetEntities>();
    entities.stale.extend(&gone);
    entities.faults.append(&mut faults);
}
