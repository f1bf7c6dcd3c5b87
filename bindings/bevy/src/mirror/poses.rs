//! Keeps `Transform` and the local pose in step. Scale is Bevy's alone.

use bevy_ecs::{
    prelude::*,
    system::{SystemParam, SystemState},
};
use bevy_math::Quat;
use bevy_transform::components::Transform;
use greenroom::Pose;

use super::{IS_SET_UP, NetEntities};
use crate::components::{Networked, Teleport};
use crate::net::Session;

/// Is on every networked entity: what its `Transform` held after the last pull or push.
#[derive(Component)]
pub(super) struct Shown(pub Pose);

pub(crate) fn pose_of(transform: &Transform) -> greenroom::Result<Pose> {
    Pose::new(transform.translation, transform.rotation)
}

#[inline]
pub(super) fn transform_of(pose: Pose) -> Transform {
    Transform::from_translation(pose.position().into())
        .with_rotation(Quat::from_array(pose.rotation()))
}

/// A transform that holds that pose already is not marked as changed.
#[inline]
pub(crate) fn show_pose(
    pose: Pose,
    entity: Entity,
    transform: Option<Mut<Transform>>,
    commands: &mut Commands,
) {
    let new = transform_of(pose);
    match transform {
        Some(mut transform) => _ = transform.set_if_neq(new.with_scale(transform.scale)),
        None => commands.queue(move |world: &mut World| {
            // It may have been given one meanwhile, and with a scale.
            if let Ok(mut entity) = world.get_entity_mut(entity) {
                let scale = entity.get::<Transform>().map_or(new.scale, |it| it.scale);
                entity.insert(new.with_scale(scale));
            }
        }),
    }
}

type All<'w, 's> = Query<'w, 's, (&'static mut Transform, &'static mut Shown)>;
type Written<'w, 's> =
    Query<'w, 's, (&'static Networked, &'static Transform, &'static mut Shown), Changed<Transform>>;

#[derive(SystemParam)]
struct Params<'w, 's> {
    session: NonSendMut<'w, Session>,
    entities: ResMut<'w, NetEntities>,
    transforms: ParamSet<'w, 's, (All<'static, 'static>, Written<'static, 'static>)>,
    jumpers: Query<'w, 's, (Entity, &'static Networked), With<Teleport>>,
    commands: Commands<'w, 's>,
}

pub(super) struct Poses(SystemState<Params<'static, 'static>>);

impl Poses {
    pub fn new(world: &mut World) -> Self {
        Self(SystemState::new(world))
    }

    pub fn pull(&mut self, world: &mut World, poses: &[(Entity, Pose)]) {
        let mut params = self.0.get_mut(world).expect(IS_SET_UP);
        let mut transforms = params.transforms.p0();
        for &(entity, pose) in poses {
            if let Ok((transform, mut shown)) = transforms.get_mut(entity) {
                shown.bypass_change_detection().0 = pose;
                show_pose(pose, entity, Some(transform), &mut params.commands);
            } else {
                // It is new, or has had no pose.
                params.commands.entity(entity).try_insert(Shown(pose));
                show_pose(pose, entity, None, &mut params.commands);
            }
        }
    }

    pub fn apply(&mut self, world: &mut World) {
        self.0.apply(world);
    }

    pub fn push(&mut self, world: &mut World) {
        let mut params = self.0.get_mut(world).expect(IS_SET_UP);
        let net = params.session.world_mut();
        for (networked, transform, mut shown) in &mut params.transforms.p1() {
            let result = write_pose(net, networked.id(), transform, &mut shown.0);
            params.entities.check(networked.id(), result);
        }
        for (entity, networked) in &params.jumpers {
            let id = networked.id();
            let result = net.entity_mut(id).map(|mut it| it.teleport(it.pose()));
            params.entities.check(id, result);
            params.commands.entity(entity).try_remove::<Teleport>();
        }
        self.apply(world);
    }
}

/// Only the part that the game has changed is written. Between steps the other part is as it is
/// drawn, which trails the simulation.
fn write_pose(
    net: &mut greenroom::World,
    id: greenroom::Entity,
    transform: &Transform,
    shown: &mut Pose,
) -> greenroom::Result {
    let has_moved = transform.translation.to_array() != shown.position();
    let has_turned = transform.rotation.to_array() != shown.rotation();
    if !(has_moved || has_turned) || net.entity(id).is_none() {
        return Ok(());
    }
    let mut entity = net.entity_mut(id)?;
    let mut pose = entity.local_pose();
    if has_moved {
        pose = pose.with_position(transform.translation)?;
    }
    if has_turned {
        pose = pose.with_rotation(transform.rotation)?;
    }
    if entity.parent().is_some() {
        entity.set_local_pose(pose);
    } else {
        entity.set_pose(pose);
    }
    *shown = pose_of(transform)?;
    Ok(())
}
