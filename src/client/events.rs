//! What a client tells its game.

use uuid::Uuid;

use crate::{Entity, Message, MessageType, Owner, Reason, Role};

/// Something that happened in an update. A Standalone player, a host and a remote client get the same ones.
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
    /// A level is to be loaded. A main level replaces every other, and overtakes the loads before it.
    #[non_exhaustive]
    LoadLevel {
        /// For [`finish_load`](crate::Client::finish_load), if the game loads by hand.
        load: Load,
        /// The level's name.
        name: String,
        /// The level's UUID.
        uuid: Uuid,
        /// Whether it is loaded beside the others.
        additive: bool,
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
    /// A reliable event that this client sent may not have reached the server's Mode. It is not sent again.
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
    Hub(crate::HubEvent),
    /// Both times have jumped to where they should be.
    Resynchronised,
}

/// One load of one level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Load {
    pub(crate) session: u32,
    pub(crate) epoch: u32,
}

/// A client's figures. Times are in frames, and counts are over the session.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ClientStats {
    /// The round trip, in seconds.
    pub round_trip: f64,
    /// The mean deviation of the round trip, in seconds.
    pub jitter: f64,
    /// The share of this client's packets that are lost.
    pub loss: f64,
    /// The server's time, as estimated.
    pub server_time: f64,
    /// The time at which proxies are shown.
    pub replica_time: f64,
    /// How far replica time should trail the server.
    pub replica_delay: f64,
    /// The time up to which the client has simulated.
    pub input_time: f64,
    /// How far input time should lead the server.
    pub input_lead: f64,
    /// How far input time is from its lead; positive when it is ahead.
    pub drift: f64,
    /// Extra frames that were run to catch up.
    pub fast_forwarded_frames: u64,
    /// Frames that were put off.
    pub stalled_frames: u64,
    /// How often the drift left its window.
    pub drifts: u64,
    /// Resimulations.
    pub rollbacks: u64,
    /// The frames that they ran.
    pub replayed_frames: u64,
    /// Poses received.
    pub pose_updates: u64,
    /// States of other members of hubs received, of the types that modules take.
    pub hub_states: u64,
    /// UDP payload received, in bytes.
    pub received_bytes: u64,
    /// UDP payload sent, in bytes.
    pub sent_bytes: u64,
}
