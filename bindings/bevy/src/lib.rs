//! Greenroom in Bevy: networked entities are Bevy's entities, and the shared step is a schedule.
//!
//! Call [`include_schema!`], add its `greenroom_plugin(game)`, and begin a session with
//! [`Net::client`]. One app can be Standalone, a host, a dedicated server or a client.
//!
//! | To | See |
//! |---|---|
//! | Give the player's input | [`ReadInput`], [`Net::set_input`] |
//! | Move things, with prediction | [`SharedStep`], [`PlayerInput`], [`Simulated`] |
//! | Decide things | [`AuthorityStep`], [`FromClient`], [`PlayerEvent`], [`Called`] |
//! | Spawn | [`Replicate`] |
//! | Dress what has spawned | [`Spawned`], [`Networked`], [`LocalBody`] |
//! | Hear the server | [`FromServer`], [`Effect`], [`NetEvent`] |
//! | Meet in a hub | [`Net::join_hub`], [`Member`] |
//! | Roll back Bevy's own state, or test in a `Sim` | [`GreenroomApp`] |

#![warn(missing_docs, clippy::too_many_lines)]

mod components;
mod hub;
mod inputs;
mod messages;
mod mirror;
mod mode;
mod net;
mod plugin;
mod rollback;
mod schema;
mod update;

pub use components::{LocalBody, Networked, Replicate, Simulated, Spawned, Teleport};
pub use hub::Member;
pub use inputs::PlayerInput;
pub use messages::{
    Called, Effect, Fault, FromClient, FromServer, LevelLoaded, LevelUnloaded, NetEvent,
    PlayerEvent,
};
pub use mirror::NetEntities;
pub use net::Net;
pub use plugin::{AuthorityStep, GreenroomApp, GreenroomPlugin, ReadInput, SharedStep};

#[doc(hidden)]
pub use bevy_ecs::component as __component;

/// All of this crate, and those of Greenroom's names that most games need and Bevy does not have.
pub mod prelude {
    pub use greenroom::{Blueprint, ClientEvent, Game, Owner, Pose, To, Uuid};

    pub use crate::{
        AuthorityStep, Called, Effect, Fault, FromClient, FromServer, GreenroomApp,
        GreenroomPlugin, LevelLoaded, LevelUnloaded, LocalBody, Member, Net, NetEntities, NetEvent,
        Networked, PlayerEvent, PlayerInput, ReadInput, Replicate, SharedStep, Simulated, Spawned,
        Teleport,
    };
}
