//! A client's figures.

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
    /// UDP payload received, in bytes. A [`ClientCore`](crate::ClientCore) counts its messages and
    /// datagrams alone.
    pub received_bytes: u64,
    /// UDP payload sent, in bytes.
    pub sent_bytes: u64,
}
