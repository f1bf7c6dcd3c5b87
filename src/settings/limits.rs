//! The sizes, counts and times that peers and local calls are held to.

use serde::{Deserialize, Serialize};

/// Past a limit, a local call returns an error that names it, and a peer is throttled or
/// disconnected.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes in an input, or an unreliable or latest-only event. Default 1,000, which is also the
    /// most.
    pub unreliable_message: usize,
    /// Bytes in a reliable event. Default 1 MiB.
    pub reliable_message: usize,
    /// Bytes in a component. Default 64 KiB.
    pub component: usize,
    /// Bytes of reliable data that may wait for one peer. Default 4 MiB.
    pub unsent_reliable: usize,
    /// Bytes in the open transfers to one peer, and again from it. Default 64 MiB.
    pub transfer: usize,
    /// Messages a second from one client. Default 2,000.
    pub client_messages: usize,
    /// Bytes a second from one client. Default 1,000,000.
    pub client_bytes: usize,
    /// Bytes from a client before its handshake is accepted. Default 8 KiB.
    pub handshake_bytes: usize,
    /// The time for connecting, and again for the handshake to be accepted. Default 5.
    pub handshake_timeout: f64,
    /// Connections whose handshake is not accepted yet. Default 1,024.
    pub handshakes: usize,
    /// The same from one address, and never over half of `handshakes`. Loopback has no such limit.
    /// Default 256.
    pub handshakes_per_address: usize,
    /// Players who joined from one address, counting those who may still resume. 0, the default: no
    /// limit.
    pub clients_per_address: usize,
    /// The time for loading a level. Default 120.
    pub load_timeout: f64,
    /// The silence after which a peer counts as dropped. Default 10.
    pub silence: f64,
    /// Distinct exported names in a world, from one travel to the next. Default 65,536.
    pub names: usize,
    /// Bytes in an exported name. Default 256.
    pub name_length: usize,
    /// Entities in a world. Default 1,000,000.
    pub entities: usize,
    /// Worlds on a server that were opened on demand. Default 1,000.
    pub worlds: usize,
    /// Those of them that one address has asked for, and that nobody is in. Default 16.
    pub empty_worlds_per_address: usize,
    /// Hubs on a server. Default 10,000.
    pub hubs: usize,
    /// Bytes in a hub's event. Default 64 KiB.
    pub hub_event: usize,
    /// Bytes in one state of a hub's member. Default 1,000, which is also the most.
    pub hub_state: usize,
    /// Types of state for each member of a hub. Default 64.
    pub hub_types: usize,
    /// Bytes in a level file. Default 256 MiB.
    pub file: usize,
}

impl Limits {
    /// One address never gets all of `handshakes`, however low that is set.
    #[cfg(feature = "runtime")]
    pub(crate) fn handshakes_of_one_address(&self) -> usize {
        self.handshakes_per_address.min(self.handshakes.div_ceil(2))
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            unreliable_message: 1_000,
            reliable_message: 1 << 20,
            component: 64 << 10,
            unsent_reliable: 4 << 20,
            transfer: 64 << 20,
            client_messages: 2_000,
            client_bytes: 1_000_000,
            handshake_bytes: 8 << 10,
            handshake_timeout: 5.0,
            handshakes: 1_024,
            handshakes_per_address: 256,
            clients_per_address: 0,
            load_timeout: 120.0,
            silence: 10.0,
            names: 65_536,
            name_length: 256,
            entities: 1_000_000,
            worlds: 1_000,
            empty_worlds_per_address: 16,
            hubs: 10_000,
            hub_event: 64 << 10,
            hub_state: 1_000,
            hub_types: 64,
            file: 256 << 20,
        }
    }
}
