//! Mail with its address.
//!
//! No state machine knows another. Each pushes posts, and whoever runs it delivers them.

use crate::events::ServerEvent;
use crate::ids::{HubId, PeerId, WorldId};
use crate::mail::{
    Admit, OpenHub, Receipt, ToClientConnection, ToClientReplicator, ToClientSentinel,
    ToClientWorld, ToConnection, ToDirectory, ToHub, ToReplicator, ToSentinel, ToWorld,
};

/// A message between the actors of a server.
#[derive(Debug)]
#[cfg_attr(
    not(feature = "runtime"),
    expect(dead_code, reason = "a Standalone world posts to few of these")
)]
pub(crate) enum Post {
    Connection(PeerId, ToConnection),
    Sentinel(ToSentinel),
    World(WorldId, ToWorld),
    Replicator(WorldId, ToReplicator),
    Hub(HubId, ToHub),
    Directory(ToDirectory),
    /// For the Sentinel's own shell, which starts the Hub actor.
    OpenHub(OpenHub),
    /// For the Sentinel's own shell, which stops the Hub actor.
    CloseHub(HubId),
    /// For the admission hook, which answers the Sentinel.
    Admit(Admit),
    /// For the server's subscribers.
    Announce(ServerEvent),
}

/// A message between the actors of a client.
#[derive(Debug)]
pub(crate) enum ClientPost {
    Connection(ToClientConnection),
    Sentinel(ToClientSentinel),
    Replicator(ToClientReplicator),
    World(ToClientWorld),
}

impl Receipt {
    /// The post that takes this receipt back to the Connection that sent it.
    pub fn returned(self) -> Post {
        Post::Connection(self.peer, ToConnection::Receipt(self))
    }
}
