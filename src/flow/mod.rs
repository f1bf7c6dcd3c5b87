//! Joining, loading and leaving: the rules of the Sentinel and of a Connection, at both ends.

mod address;
mod bucket;
mod census;
mod client_end;
mod gauge;
mod hubs;
mod intake;
mod joiner;
mod journey;
mod latest;
mod roster;
mod server_end;

pub(crate) use address::{Address, DEFAULT_BIND, Target, bind_address};
pub(crate) use bucket::Bucket;
pub(crate) use client_end::ClientEnd;
use hubs::Hubs;
pub(crate) use hubs::check_name;
pub(crate) use joiner::Joiner;
pub(crate) use journey::Journey;
pub(crate) use roster::{Roster, Standing};
pub(crate) use server_end::ServerEnd;

use std::net::SocketAddr;

use bytes::Bytes;
use uuid::Uuid;

use crate::{Message, Owner, Reason};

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

/// A client that asks to be admitted.
#[derive(Clone)]
#[non_exhaustive]
pub struct Applicant {
    /// The UUID that it claims, which proves nothing.
    pub client_id: Uuid,
    /// What it offers as proof, such as a token.
    pub credential: Bytes,
    /// The world that it asks for. Empty for the default one.
    pub world: String,
    /// Where its connection came from.
    pub address: SocketAddr,
}

// A credential is never logged.
impl std::fmt::Debug for Applicant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Applicant")
            .field("client_id", &self.client_id)
            .field("world", &self.world)
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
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
