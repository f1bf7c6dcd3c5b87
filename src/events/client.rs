//! What a client tells its game.

use uuid::Uuid;

use super::{Answer, HubEvent, TransferEvent};
use crate::ids::{Entity, Owner};
use crate::message::{Message, MessageType};
use crate::reason::Reason;
use crate::roles::Role;

/// Something that happened in an update. A Standalone player, a host and a remote client get the
/// same ones.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ClientEvent {
    /// A session has begun, in place of the one before.
    #[non_exhaustive]
    Connected {
        /// The local player.
        player: Owner,
        /// Whether the server knew the player from before an outage.
        resumed: bool,
    },
    /// A session could not begin. The one before goes on.
    ConnectFailed(Reason),
    /// The session has ended. A client that was in a world carries on in it, Standalone, unless
    /// [`take_over`](crate::ClientSettings::take_over) is off.
    Disconnected(Reason),
    /// A level is to be loaded. A main level replaces every other, and overtakes the loads before
    /// it.
    #[non_exhaustive]
    LoadLevel {
        /// For [`finish_load`](crate::ClientCore::finish_load), if the game loads by hand.
        load: Load,
        /// The level's name.
        name: String,
        /// The level's UUID.
        uuid: Uuid,
        /// Whether it is loaded beside the others.
        additive: bool,
        /// The client lacks the server's copy of it. This is only ever so with manual loading: get
        /// the level, as by [`fetch`](crate::ClientCore::fetch), before finishing the load.
        is_missing: bool,
    },
    /// An additive level is gone.
    #[non_exhaustive]
    UnloadLevel {
        /// The level's name.
        name: String,
        /// The level's UUID.
        uuid: Uuid,
    },
    /// The world is there. Its first entities spawn in this same update.
    Ready,
    /// The world has closed, or could not be joined. The connection stays.
    WorldClosed(Reason),
    /// The player has begun to play, or has another body, or none.
    Playing(Option<Entity>),
    /// The Mode refused a request for a body, in these words.
    BodyRefused(String),
    /// Follows `BodyRefused` if the Mode's error was [`RefusedWith`](crate::Error::RefusedWith).
    #[non_exhaustive]
    BodyRefusedWith {
        /// The game's own code.
        code: u32,
        /// The words again.
        text: String,
    },
    /// An entity has appeared, whole.
    Spawned(Entity),
    /// A component was added, changed or removed.
    #[non_exhaustive]
    Changed {
        /// The entity.
        entity: Entity,
        /// The component's type.
        component: MessageType,
        /// The frame of the change. Where states were skipped, as between two sends of a slow tier,
        /// it is the frame of the state that brought it.
        frame: u64,
    },
    /// An entity's role here, or its owner, has changed.
    #[non_exhaustive]
    RoleChanged {
        /// The entity.
        entity: Entity,
        /// Its role now.
        role: Role,
        /// Its owner now.
        owner: Owner,
    },
    /// An entity is gone, or out of view.
    Despawned(Entity),
    /// The server did not make a spawn that was predicted here, or it did not answer in time.
    SpawnRejected(Entity),
    /// An event from the server.
    Message(Message),
    /// A reliable event that this client sent may not have reached the server's Mode. It is not
    /// sent again.
    Unconfirmed(Message),
    /// An effect that the simulation [raised](crate::World::raise).
    #[non_exhaustive]
    Effect {
        /// The effect.
        effect: Message,
        /// The frame that raised it.
        frame: u64,
        /// That frame has been simulated before, so its sound has most likely played.
        replayed: bool,
    },
    /// Something happened in the client's [hub](crate::Hub).
    Hub(HubEvent),
    /// Both times have jumped to where they should be.
    Resynchronised,
    /// One of this client's [calls](crate::ClientCore::call) has ended.
    Answer(Answer),
    /// News of a download, an [upload](crate::ClientCore::upload) or a
    /// [fetch](crate::ClientCore::fetch).
    Transfer(TransferEvent),
}

/// One load of one level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Load {
    /// This tells the client's sessions apart, as epochs can repeat from one to the next.
    pub(crate) session: u32,
    /// This is the epoch under which the level was asked for.
    pub(crate) epoch: u32,
}

impl Load {
    /// The load as a number, for bindings.
    pub const fn to_bits(self) -> u64 {
        ((self.session as u64) << 32) | self.epoch as u64
    }

    /// The load that [`to_bits`](Self::to_bits) came from.
    pub const fn from_bits(bits: u64) -> Self {
        Self {
            session: (bits >> 32) as u32,
            epoch: bits as u32,
        }
    }
}
