//! The messages generated from `proto/`: those of the wire, and the mail of the actors.

use std::time::Duration;

use bytes::Bytes;
use uuid::Uuid;

// The cluster's stored format has fixed the name `WorldLetter`.
pub(crate) use generated::{
    WorldLetter as WorldMessage, client_connection_mail::Mail as ToClientConnection,
    client_replicator_mail::Mail as ToClientReplicator,
    client_sentinel_mail::Mail as ToClientSentinel, client_world_mail::Mail as ToClientWorld,
    connection_mail::Mail as ToConnection, directory_mail::Mail as ToDirectory,
    hub_mail::Mail as ToHub, replicator_mail::Mail as ToReplicator,
    sentinel_mail::Mail as ToSentinel, to_client::Body as Down, to_server::Body as Up,
    world_mail::Mail as ToWorld, *,
};
#[cfg(feature = "runtime")]
pub(crate) use generated::{
    hub_signal::Signal as ToHubActor, replicator_signal::Signal as ToReplicatorActor,
    sentinel_signal::Signal as ToSentinelActor,
};

#[allow(
    unused,
    reason = "the envelope of a mailbox is declared for its oneof alone"
)]
#[allow(clippy::large_enum_variant, reason = "prost generates these")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/greenroom.internal.rs"));
}

/// The version of the wire protocol. Peers must have the same.
pub(crate) const PROTOCOL: u32 = 1;

impl From<Up> for ToServer {
    fn from(body: Up) -> Self {
        Self { body: Some(body) }
    }
}

impl From<Down> for ToClient {
    fn from(body: Down) -> Self {
        Self { body: Some(body) }
    }
}

impl From<hub_down::Body> for ToClient {
    fn from(body: hub_down::Body) -> Self {
        Down::Hub(HubDown { body: Some(body) }).into()
    }
}

impl From<[f32; 3]> for Point {
    fn from([x, y, z]: [f32; 3]) -> Self {
        Self { x, y, z }
    }
}

impl From<Point> for [f32; 3] {
    fn from(Point { x, y, z }: Point) -> Self {
        [x, y, z]
    }
}

pub(crate) fn encode(message: &impl prost::Message) -> Bytes {
    message.encode_to_vec().into()
}

pub(crate) fn micros(time: Duration) -> u64 {
    time.as_micros() as u64
}

pub(crate) fn seconds(micros: u64) -> f64 {
    micros as f64 * 1e-6
}

/// A UUID from the wire. Any other length gives the nil UUID, which names nothing.
pub(crate) fn uuid_of(bytes: &[u8]) -> Uuid {
    Uuid::from_slice(bytes).unwrap_or_default()
}

pub(crate) fn uuid_bytes(uuid: Uuid) -> Bytes {
    Bytes::copy_from_slice(uuid.as_bytes())
}
