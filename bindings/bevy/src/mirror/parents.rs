//! Keeps `ChildOf` and Greenroom's parents in step. A parent that is not networked counts as none.

use bevy_ecs::{
    prelude::*,
    system::{SystemParam, SystemState},
};
use bevy_transform::components::Transform;
use greenroom::Pose;

use super::poses::Shown;
use super::{IS_SET_UP, NetEntities, Pair, pose_of};
use crate::components::Networked;
use crate::net::Session;

type Adopted = (With<ChildOf>, Or<(Changed<ChildOf>, Added<Networked>)>);

#[derive(SystemParam)]
struct Params<'w, 's> {
    session: NonSendMut<'w, Session>,
    entities: ResMut<'w, NetEntities>,
    family: Family<'w, 's>,
    transforms: Query<'w, 's, &'static Transform>,
    shown: Query<'w, 's, &'static mut Shown>,
    adopted: Query<'w, 's, Entity, (With<Networked>, Adopted)>,
    orphaned: RemovedComponents<'w, 's, ChildOf>,
    commands: Commands<'w, 's>,
}

#[derive(SystemParam)]
struct Family<'w, 's> {
    ids: Query<'w, 's, &'static Networked>,
    links: Query<'w, 's, &'static ChildOf>,
}

impl Family<'_, '_> {
    fn id(&self, entity: Entity) -> Option<greenroom::Entity> {
        self.ids.get(entity).ok().map(Networked::id)
    }

    fn networked_parent(&self, child: Entity) -> Option<Entity> {
        let parent = self.links.get(child).ok()?.parent();
        self.ids.contains(parent).then_some(parent)
    }
}

pub(super) struct Parents(SystemState<Params<'static, 'static>>);

impl Parents {
    pub fn new(world: &mut World) -> Self {
        Self(SystemState::new(world))
    }

    pub fn pull(&mut self, world: &mut World, changed: &[Pair]) {
        let mut params = self.0.get_mut(world).expect(IS_SET_UP);
        for &Pair { entity, id } in changed {
            let data = params.session.world().entity(id);
            let parent = data.and_then(|data| params.entities.get(data.parent()?));
            if parent == params.family.networked_parent(entity) {
                continue;
            }
            let mut child = params.commands.entity(entity);
            match parent {
                Some(parent) => child.try_insert(ChildOf(parent)),
                None => child.try_remove::<ChildOf>(),
            };
        }
    }

    pub fn apply(&mut self, world: &mut World) {
        self.0.apply(world);
    }

    pub fn push(&mut self, world: &mut World) {
        let mut params = self.0.get_mut(world).expect(IS_SET_UP);
        let net = params.session.world_mut();
        for child in params.orphaned.read().chain(&params.adopted) {
            let Some(id) = params.family.id(child) else {
                continue;
            };
            let parent = params.family.networked_parent(child);
            let parent = parent.and_then(|parent| params.family.id(parent));
            if net.entity(id).is_none_or(|data| data.parent() == parent) {
                continue;
            }
            // As in Bevy, the transform keeps its numbers, which are now in another space.
            let transform = params.transforms.get(child).unwrap_or(&Transform::IDENTITY);
            let result = pose_of(transform).and_then(|local| {
                if let Ok(mut shown) = params.shown.get_mut(child) {
                    shown.0 = local;
                }
                reparent(net, id, parent, local)
            });
            params.entities.check(id, result);
        }
    }
}

fn reparent(
    net: &mut greenroom::World,
    child: greenroom::Entity,
    parent: Option<greenroom::Entity>,
    local: Pose,
) -> greenroom::Result {
    if let Some(parent) = parent {
        return net.attach_at(child, parent, local);
    }
    net.detach(child)?;
    net.entity_mut(child)?.set_pose(local);
    Ok(())
}
