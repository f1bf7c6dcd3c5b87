//! What a server tells its subscribers.

use crate::ids::Owner;
use crate::message::Message;
use crate::reason::Reason;

/// How far a client has come, as its server sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum JoinState {
    /// The transport is up, and nothing is known.
    PendingHandshake,
    /// Clock probes are exchanged.
    Synchronizing,
    /// It is in no world: it wants hubs only, or its world was closed.
    Connected,
    /// It has been told to load a level.
    Loading,
    /// It is loading.
    LevelLoading,
    /// The Mode decides whether to let it in.
    LevelLoaded,
    /// It is replicated to, and may ask for a body. A spectator stays here.
    Loaded,
    /// Inputs and corrections flow.
    Playing,
}

/// Something that happened on a server, for its own actors and tasks.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ServerEvent {
    /// A player was accepted, or has resumed.
    #[non_exhaustive]
    Joined {
        /// The player.
        player: Owner,
        /// Who the admission hook found it to be.
        identity: Option<String>,
        /// Whether it was here before.
        resumed: bool,
    },
    /// A player moved on to another state or world.
    #[non_exhaustive]
    StateChanged {
        /// The player.
        player: Owner,
        /// Its new state.
        state: JoinState,
        /// The world that it is in, or is joining.
        world: Option<String>,
    },
    /// A player's link failed. It may still resume.
    #[non_exhaustive]
    Dropped {
        /// The player.
        player: Owner,
        /// What happened.
        reason: Reason,
    },
    /// A player is gone for good.
    #[non_exhaustive]
    Left {
        /// The player.
        player: Owner,
        /// Why.
        reason: Reason,
    },
    /// A player sent an event to a world.
    #[non_exhaustive]
    Message {
        /// The world.
        world: String,
        /// The event.
        message: Message,
    },
    /// This many events were dropped here, as the subscriber did not keep up.
    Missed(u64),
    /// One of the server's own actors has died, and the server has ended. No event follows.
    Failed(Reason),
    /// A world has closed.
    #[non_exhaustive]
    WorldClosed {
        /// The world.
        world: String,
        /// Why.
        reason: Reason,
    },
}
