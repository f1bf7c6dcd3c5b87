//! Greenroom's events, as Bevy's messages.

use bevy_ecs::prelude::*;
use greenroom::{Call, ClientEvent, Level, Owner};
use rustc_hash::FxHashMap;

use crate::mirror::NetEntities;

/// Each of the client's events, as it is. A dedicated server has no player, and gets none about
/// entities or levels.
#[derive(Message, Clone, Debug)]
pub struct NetEvent(pub ClientEvent);

/// An event from the server.
#[derive(Message, Clone, Debug)]
#[non_exhaustive]
pub struct FromServer<T> {
    /// The event.
    pub event: T,
    /// The entity that it is addressed to, unless that has despawned in the same update.
    pub entity: Option<Entity>,
}

/// An effect that a step has [raised](greenroom::World::raise).
#[derive(Message, Clone, Debug)]
#[non_exhaustive]
pub struct Effect<T> {
    /// The effect.
    pub effect: T,
    /// The frame that raised it.
    pub frame: u64,
    /// That frame has been simulated before, so its sound has most likely played.
    pub replayed: bool,
}

/// On the authority: an event from a player.
#[derive(Message, Clone, Debug)]
#[non_exhaustive]
pub struct FromClient<T> {
    /// The event.
    pub event: T,
    /// Who sent it, as stamped by the server.
    pub player: Owner,
}

/// On the authority: a player has come or gone.
#[derive(Message, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PlayerEvent {
    /// It has loaded the level, on joining or after travel, and the Mode has not refused it.
    Loaded(Owner),
    /// Its link has failed. It may still resume.
    Dropped(Owner),
    /// It is back.
    Resumed(Owner),
    /// It has left this world for good.
    Left(Owner),
}

/// On the authority: a call of a method that the app [answers](crate::GreenroomApp::answer_calls).
#[derive(Message, Clone, Debug)]
pub struct Called(pub Call);

/// Something was refused, such as a write to a proxy, and has been undone. It is logged too.
#[derive(Message, Debug)]
pub struct Fault(pub greenroom::Error);

impl Fault {
    pub(crate) fn report(self, world: &mut World) {
        tracing::warn!("{}", self.0);
        world.write_message(self);
    }
}

/// Is triggered on every peer when a level is loaded, before its first step.
#[derive(Event, Clone, Debug)]
pub struct LevelLoaded(pub Level);

/// Is triggered on every peer when a level is gone.
#[derive(Event, Clone, Debug)]
pub struct LevelUnloaded(pub Level);

/// The way in which an event of the schema has come.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Server,
    Client,
    Step { frame: u64, replayed: bool },
}

type Route = fn(&mut World, &greenroom::Message, Origin);

/// Turns each event of the schema into a message of its type.
#[derive(Clone, Default)]
pub(crate) struct Routes(FxHashMap<&'static str, Route>);

impl Routes {
    pub fn add<T: greenroom::Event>(&mut self) {
        self.0.insert(T::NAME, write_typed::<T>);
    }

    pub fn write(&self, world: &mut World, message: &greenroom::Message, origin: Origin) {
        if let Some(route) = self.0.get(message.name()) {
            route(world, message, origin);
        }
    }

    pub fn write_client_event(&self, world: &mut World, event: ClientEvent) {
        match event {
            ClientEvent::Message(ref message) => self.write(world, message, Origin::Server),
            ClientEvent::Effect {
                ref effect,
                frame,
                replayed,
                ..
            } => self.write(world, effect, Origin::Step { frame, replayed }),
            _ => {}
        }
        world.write_message(NetEvent(event));
    }
}

fn write_typed<T: greenroom::Event>(
    world: &mut World,
    message: &greenroom::Message,
    origin: Origin,
) {
    let Some(event) = message.get::<T>() else {
        return;
    };
    match origin {
        Origin::Server => {
            let entities = world.resource::<NetEntities>();
            let entity = message.entity().and_then(|id| entities.get(id));
            world.write_message(FromServer { event, entity });
        }
        Origin::Client => {
            let player = message.sender();
            world.write_message(FromClient { event, player });
        }
        Origin::Step { frame, replayed } => {
            world.write_message(Effect {
                effect: event,
                frame,
                replayed,
            });
        }
    }
}
