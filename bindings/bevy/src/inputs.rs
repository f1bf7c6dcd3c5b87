//! Puts each player's input on its body.

use std::ops::Deref;

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use greenroom::{Input, Owner};

use crate::mirror::NetEntities;
use crate::net::Session;

/// Is on each body that this peer simulates: its player's input for the present frame. It reads as
/// a `T`, which is the default while the player gives none of that type.
#[derive(Component, Debug)]
pub struct PlayerInput<T: Input> {
    player: Owner,
    input: T,
}

impl<T: Input> PlayerInput<T> {
    /// Whose input it is.
    pub fn player(&self) -> Owner {
        self.player
    }
}

impl<T: Input> Deref for PlayerInput<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.input
    }
}

/// Runs before each shared step.
pub(crate) fn hand_out<T: Input>(
    session: NonSend<Session>,
    entities: Res<NetEntities>,
    mut bodies: Query<(Entity, &mut PlayerInput<T>)>,
    mut commands: Commands,
) {
    let mut inputs = EntityHashMap::new();
    let mut order = Vec::new();
    for (player, id, input) in session.world().inputs::<T>() {
        if let Some(body) = entities.get(id) {
            inputs.insert(body, PlayerInput { player, input });
            order.push(body);
        }
    }
    for (body, mut held) in &mut bodies {
        if let Some(input) = inputs.remove(&body) {
            *held = input;
        } else {
            commands.entity(body).try_remove::<PlayerInput<T>>();
        }
    }
    for body in order {
        if let Some(input) = inputs.remove(&body) {
            commands.entity(body).try_insert(input);
        }
    }
}
