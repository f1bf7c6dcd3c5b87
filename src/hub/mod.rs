//! Hubs: rooms in which clients are the authority, and the server relays payloads that it does not understand.
//!
//! State goes by datagram, newest first, until it is confirmed. Events go by stream, on a lane for each type.
//! Joins and leaves go by the main lane, so a client holds back what overtakes them.

mod client;
mod emotions;
mod modules;
mod rules;
#[cfg(feature = "runtime")]
pub(crate) mod server;
mod transform;

use crate::transport::MAX_LANES;
pub(crate) use client::Factory;
pub use client::{Hub, HubState, LinkState};
pub use emotions::Emotions;
pub use modules::{Module, Modules, Registry};
pub use rules::{HubPayload, HubRules, Verdict};
pub use transform::Transform;

fn type_key(name: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(name.as_bytes())
}

/// Gives each type of event a lane. Past their number, types share them.
#[derive(Default)]
struct EventLanes(Vec<u64>);

impl EventLanes {
    /// Lane 0 is the main one.
    const COUNT: usize = MAX_LANES - 1;

    fn of(&mut self, ty: u64) -> u32 {
        if self.0.len() < Self::COUNT && !self.0.contains(&ty) {
            self.0.push(ty);
        }
        1 + self
            .0
            .iter()
            .position(|&known| known == ty)
            .unwrap_or((ty % Self::COUNT as u64) as usize) as u32
    }
}
