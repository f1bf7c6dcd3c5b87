//! What a peer is to a world, and to each entity in it.

/// How a world is networked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NetMode {
    /// A local player and no socket.
    #[default]
    Standalone,
    /// A server whose host plays too.
    ListenServer,
    /// A server with no local player.
    DedicatedServer,
    /// Follows a server.
    Client,
}

/// What a peer is to an entity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// There is no copy at that end, or it is not known yet.
    #[default]
    None,
    /// An interpolated copy, which only presents.
    SimulatedProxy,
    /// A copy that is simulated here: predicted, or written by this, its owner.
    AutonomousProxy,
    /// The truth.
    Authority,
}

impl Role {
    /// Whether the simulation runs on it here. If not, its physics body should be kinematic.
    pub fn decides(self) -> bool {
        matches!(self, Self::Authority | Self::AutonomousProxy)
    }
}
