//! What a client tells its game of a hub.

use uuid::Uuid;

use crate::ids::Owner;
use crate::mail::{HubSeat, uuid_of};
use crate::reason::Reason;

/// Something that happened in a hub. Each connection is paired with a disconnection, and the local
/// pair encloses all.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum HubEvent {
    /// This client is in the hub.
    LocalConnected,
    /// This client is out of the hub.
    LocalDisconnected(Reason),
    /// Another member is there, with its modules.
    RemoteConnected(HubMember),
    /// Another member is gone. All its events came before this.
    RemoteDisconnected(HubMember),
    /// This client was not let in.
    ConnectFailed(Reason),
    /// One of this client's payloads was past a limit, and was not relayed. It stays in the hub.
    PayloadRefused(Reason),
}

/// A client in a hub.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HubMember {
    /// The UUID that the client gave. No two members have the same.
    pub client_id: Uuid,
    /// Its id on the server, which is also its id in a world there.
    pub player: Owner,
    /// Whether it is this client.
    pub is_local: bool,
}

impl HubMember {
    pub(crate) fn of(seat: &HubSeat, is_local: bool) -> Self {
        Self {
            client_id: uuid_of(&seat.client),
            player: Owner(seat.player),
            is_local,
        }
    }
}
