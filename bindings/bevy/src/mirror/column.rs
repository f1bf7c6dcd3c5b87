//! Keeps the components of one type in step.

use bevy_ecs::{
    component::Mutable,
    prelude::*,
    system::{SystemParam, SystemState},
};
use greenroom::{AnyMessage, MessageType};

use super::{IS_SET_UP, NetEntities, Pair};
use crate::components::Networked;
use crate::net::Session;

/// A component of both Bevy and Greenroom.
pub trait Replicated:
    greenroom::Component + Component<Mutability = Mutable> + Clone + PartialEq
{
}

impl<T> Replicated for T where
    T: greenroom::Component + Component<Mutability = Mutable> + Clone + PartialEq
{
}

/// The part of the mirror for one type, which is out of sight.
pub(crate) trait Column: Send + Sync {
    fn message_type(&self) -> MessageType;
    fn read(&self, world: &World, entity: Entity) -> Option<AnyMessage>;
    fn push(&mut self, world: &mut World);
    fn pull(&mut self, world: &mut World, pairs: &[Pair]);
    /// Makes the insertions and removals of the last pull.
    fn apply(&mut self, world: &mut World);
}

pub(crate) fn column_of<T: Replicated>(world: &mut World) -> Box<dyn Column> {
    Box::new(Typed::<T>(SystemState::new(world)))
}

type Written<T> = Query<'static, 'static, (&'static Networked, &'static T), Changed<T>>;

#[derive(SystemParam)]
struct Params<'w, 's, T: Replicated> {
    session: NonSendMut<'w, Session>,
    entities: ResMut<'w, NetEntities>,
    values: ParamSet<'w, 's, (Query<'static, 'static, &'static mut T>, Written<T>)>,
    removed: RemovedComponents<'w, 's, T>,
    lacking: Query<'w, 's, &'static Networked, Without<T>>,
    commands: Commands<'w, 's>,
}

struct Typed<T: Replicated>(SystemState<Params<'static, 'static, T>>);

impl<T: Replicated> Column for Typed<T> {
    fn message_type(&self) -> MessageType {
        MessageType::of::<T>()
    }

    fn read(&self, world: &World, entity: Entity) -> Option<AnyMessage> {
        world.get::<T>(entity).map(AnyMessage::of)
    }

    fn push(&mut self, world: &mut World) {
        let mut params = self.0.get_mut(world).expect(IS_SET_UP);
        let net = params.session.world_mut();
        for networked in params.lacking.iter_many(params.removed.read()) {
            write::<T>(net, &mut params.entities, networked.id(), None);
        }
        for (networked, value) in &params.values.p1() {
            write(net, &mut params.entities, networked.id(), Some(value));
        }
    }

    fn pull(&mut self, world: &mut World, pairs: &[Pair]) {
        let mut params = self.0.get_mut(world).expect(IS_SET_UP);
        let net = params.session.world();
        let mut values = params.values.p0();
        for &Pair { entity, id } in pairs {
            let truth = net.entity(id).and_then(|data| data.get_ref::<T>());
            match (truth, values.get_mut(entity)) {
                (Some(truth), Ok(mut value)) => {
                    if *value != *truth {
                        value.clone_from(truth);
                    }
                }
                (Some(truth), Err(_)) => {
                    params.commands.entity(entity).try_insert(truth.clone());
                }
                (None, Ok(_)) => {
                    params.commands.entity(entity).try_remove::<T>();
                }
                (None, Err(_)) => {}
            }
        }
    }

    fn apply(&mut self, world: &mut World) {
        self.0.apply(world);
    }
}

/// Sets a component, or with `None` removes it.
fn write<T: Replicated>(
    net: &mut greenroom::World,
    entities: &mut NetEntities,
    id: greenroom::Entity,
    value: Option<&T>,
) {
    if net.entity(id).is_none_or(|data| data.get_ref() == value) {
        return;
    }
    let result = net.entity_mut(id).and_then(|mut entity| match value {
        Some(value) => entity.set(value.clone()),
        None => entity.remove::<T>(),
    });
    entities.check(id, result);
    if let Some(notes) = entities.notes(id) {
        notes.note_type(MessageType::of::<T>());
    }
    // A client's write to a type that is not predicted is no error, and is undone all the same.
    if !net.is_authority() {
        entities.stale.insert(id);
    }
}
