//! The options of a simulation.

use std::{
    collections::{BTreeMap, BinaryHeap},
    time::Duration,
};

use tokio::task::LocalSet;
use xxhash_rust::xxh3::Xxh3;

use super::{SERVER, Sim, machine::Machine, network::Network};
use crate::actors::clock::Clock;
use crate::actors::net::Identity;
use crate::actors::server::{Server, ServerBuilder};
use crate::error::{Error, Result};
use crate::game::Game;
use crate::picture::Picture;
use crate::settings::Settings;

/// The options of a [`Sim`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SimBuilder {
    seed: u64,
    server: ServerBuilder,
    checks_determinism: bool,
    checks_picture: bool,
}

impl SimBuilder {
    pub(super) fn new(game: Game) -> Self {
        Self {
            seed: 0,
            server: Server::builder(game),
            checks_determinism: false,
            checks_picture: false,
        }
    }

    /// Sets the seed, from which the whole run repeats. Default 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the settings of the server and of every client.
    pub fn settings(self, settings: Settings) -> Self {
        self.server(|server| server.settings(settings))
    }

    /// Sets the server's other options, such as its worlds. Its address is the simulator's choice.
    pub fn server(self, options: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Self {
        Self {
            server: options(self.server),
            ..self
        }
    }

    /// Has every client run each predicted frame twice, with a rollback between. If the results
    /// differ, the simulation keeps state that [`Simulation::save`](crate::Simulation::save)
    /// misses, and the next [`Sim::run_until`] or [`Sim::settle`] fails with the first entity and
    /// field that differ.
    pub fn check_determinism(self) -> Self {
        Self {
            checks_determinism: true,
            ..self
        }
    }

    /// Compares what every client draws, after each of its updates, with the server's path. If an
    /// entity steps backwards, jumps or freezes, or changes or despawns before it is drawn where
    /// that happened, the next [`Sim::run_until`] or [`Sim::settle`] fails with the client, the
    /// entity, the time and the size of the fault.
    pub fn check_picture(self) -> Self {
        Self {
            checks_picture: true,
            ..self
        }
    }

    /// Starts the server, and opens its worlds.
    pub fn start(self) -> Result<Sim> {
        if tokio::runtime::Handle::try_current().is_ok() {
            return Err(Error::Runtime(
                "a `Sim` keeps its own time, so it cannot run in a tokio task: use a plain #[test]"
                    .into(),
            ));
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .map_err(|cause| Error::Runtime(format!("cannot start the simulator: {cause}")))?;
        let scheduler = LocalSet::new();
        let network = Network::new(self.seed, runtime.handle().clone());
        let machine = Machine::new(
            SERVER.ip(),
            self.seed,
            1.0,
            &network,
            runtime.handle(),
            &scheduler,
        );
        // The same after a restart, as for a server that keeps its identity in a file.
        let identity = self
            .server
            .identity
            .clone()
            .unwrap_or_else(|| Identity::from_seed(machine.platform.entropy()));
        let options = self.server.identity(identity);
        let mut sim = Sim {
            seed: self.seed,
            checks_determinism: self.checks_determinism,
            checks_picture: self.checks_picture,
            watches: BTreeMap::new(),
            picture: Picture::default(),
            server: options
                .clone()
                .start_on(machine.platform.clone(), SERVER, 0)?,
            options,
            machine,
            worlds: Vec::new(),
            clients: Vec::new(),
            transports: 0,
            updates: BinaryHeap::new(),
            digest: Xxh3::new(),
            failure: None,
            has_returned_failure: false,
            clock: Clock::simulated(runtime.handle().clone(), 1.0, Duration::ZERO),
            network,
            scheduler,
            runtime,
        };
        // The server's actors start, and its worlds open, only while the simulation runs.
        sim.run(Duration::from_millis(1));
        Ok(sim)
    }
}
