//! Gives each member of the hub an entity.

use std::ops::Deref;

use bevy_ecs::prelude::*;
use bevy_transform::components::Transform;
use greenroom::{HubMember, Owner};
use rustc_hash::FxHashMap;

use crate::components::Teleport;
use crate::messages::Fault;
use crate::mirror::{pose_of, show_pose};
use crate::net::Session;

/// Is on the entity of each member of the hub, this client included.
///
/// If the member has Greenroom's `Transform` module, the entity has Bevy's `Transform`: write the
/// local member's, and draw the others'. Another member has none until its pose is known.
#[derive(Component, Debug)]
#[component(immutable)]
pub struct Member(HubMember);

impl Deref for Member {
    type Target = HubMember;

    fn deref(&self) -> &HubMember {
        &self.0
    }
}

/// Runs before the client's update.
pub(crate) fn send_pose(
    mut session: NonSendMut<Session>,
    members: Query<(Entity, &Member, Ref<Transform>, Has<Teleport>)>,
    mut commands: Commands,
) {
    let Some(hub) = session.client.as_mut().map(|client| client.hub_mut()) else {
        return;
    };
    let now = hub.time();
    let local = members.iter().find(|(_, member, ..)| member.is_local);
    let (Some((entity, _, transform, jumps)), Some(module)) =
        (local, hub.local::<greenroom::Transform>())
    else {
        return;
    };
    if jumps {
        commands.entity(entity).try_remove::<Teleport>();
    }
    match pose_of(&transform) {
        Ok(pose) if jumps => module.teleport(pose, now),
        Ok(pose) => module.set(pose, now),
        Err(error) if transform.is_changed() => {
            commands.queue(|world: &mut World| Fault(error).report(world));
        }
        Err(_) => {}
    }
}

/// Runs after the client's update.
pub(crate) fn follow_members(
    session: NonSend<Session>,
    mut members: Query<(Entity, &Member, Option<&mut Transform>)>,
    mut own_transform: Local<Transform>,
    mut commands: Commands,
) {
    let Some(hub) = session.client.as_ref().map(|client| client.hub()) else {
        return;
    };
    let pose_in =
        |modules: &greenroom::Modules| modules.get::<greenroom::Transform>()?.pose(hub.time());
    let mut unseen: FxHashMap<Owner, _> = hub
        .members()
        .map(|(member, modules)| (member.player, (member, modules)))
        .collect();
    for (entity, Member(member), transform) in &mut members {
        // It is kept for the entity that the local member gets on resuming.
        if let (true, Some(transform)) = (member.is_local, &transform) {
            *own_transform = **transform;
        }
        let present = unseen.get(&member.player).filter(|(now, _)| *now == member);
        let Some(&(_, modules)) = present else {
            commands.entity(entity).try_despawn();
            continue;
        };
        unseen.remove(&member.player);
        if let Some(pose) = pose_in(modules).filter(|_| !member.is_local) {
            show_pose(pose, entity, transform, &mut commands);
        }
    }
    for (member, modules) in hub.members() {
        if !unseen.contains_key(&member.player) {
            continue;
        }
        let entity = commands.spawn_empty().id();
        if member.is_local && modules.get::<greenroom::Transform>().is_some() {
            commands.entity(entity).insert(*own_transform);
        } else if let Some(pose) = pose_in(modules) {
            show_pose(pose, entity, None, &mut commands);
        }
        commands.entity(entity).try_insert(Member(member.clone()));
    }
}
