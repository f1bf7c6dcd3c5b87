//! A server and its clients on the simulated network.

use std::net::{IpAddr, Ipv4Addr};

use tokio::{runtime::Runtime, task::LocalSet};

use super::*;
pub(super) use crate::actors::sim::link::Link;
use crate::actors::sim::network::Network;

pub(super) const SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1)), 7777);
pub(super) const CLIENTS: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 2));

/// Accepts any certificate.
pub(super) fn insecure() -> Trust {
    Trust {
        insecure: true,
        ..trust(None)
    }
}

pub(super) fn awful() -> Link {
    Link::rtt_ms(200)
        .jitter_ms(40)
        .loss(0.2)
        .duplicate(0.05)
        .reorder(0.1)
}

pub(super) struct Rig {
    pub network: Network,
    pub clock: Clock,
    pub server: Recorder,
    pub net_thread: Addr<NetThread<Recorder>>,
    pub traffic: Arc<Traffic>,
    seed: u64,
    tasks: LocalSet,
    runtime: Runtime,
}

impl Rig {
    pub fn new(seed: u64, link: Link) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        let network = Network::new(seed, runtime.handle().clone());
        network.set_link(CLIENTS, link);
        let clock = Clock::simulated(runtime.handle().clone(), 1.0, Duration::ZERO);
        let tasks = LocalSet::new();
        let server = Recorder::default();
        let config = config(clock.clone(), Some(seed));
        let socket = network.bind(SERVER).unwrap();
        let traffic = config.traffic.clone();
        let listen = async {
            NetThread::listen(
                socket,
                &Identity::from_seed([7; 32]),
                config,
                server.clone(),
            )
        };
        let net_thread = tasks.block_on(&runtime, listen).unwrap();
        Self {
            network,
            clock,
            server,
            net_thread,
            traffic,
            seed,
            tasks,
            runtime,
        }
    }

    /// With one open connection, whose client sends a small datagram each frame as a game's does.
    pub fn playing(seed: u64, link: Link) -> (Self, Recorder) {
        let rig = Self::new(seed, link);
        let client = rig.connect(insecure());
        rig.until(ms(5000), || rig.server.log().opened == 1);
        client.order(Order::Offer(FRAME, 30));
        // The seed also decides how the frames of the two ends lie to each other.
        rig.run(ms(seed * 7 % 33));
        (rig, client)
    }

    pub fn connect(&self, trust: Trust) -> Recorder {
        let client = Recorder::default();
        let socket = self.network.bind((CLIENTS, 0).into()).unwrap();
        let config = config(self.clock.clone(), Some(self.seed));
        let connect = async { NetThread::connect(socket, SERVER, trust, config, client.clone()) };
        self.tasks.block_on(&self.runtime, connect).unwrap();
        client
    }

    pub fn run(&self, time: Duration) {
        self.tasks
            .block_on(&self.runtime, async { tokio::time::sleep(time).await });
    }

    /// Says how long it took.
    #[track_caller]
    pub fn until(&self, limit: Duration, done: impl Fn() -> bool) -> Duration {
        let start = self.clock.now();
        while !done() {
            assert!(
                self.clock.now() - start < limit,
                "not done in {limit:?} with seed {}",
                self.seed
            );
            self.run(ms(5));
        }
        self.clock.now() - start
    }

    /// Runs for `time`, and returns the datagrams that `client` got meanwhile.
    pub fn watch(&self, client: &Recorder, time: Duration) -> Seen {
        let before = client.log().datagrams.len();
        self.run(time);
        let got = &client.log().datagrams[before..];
        let mut ages: Vec<_> = got.iter().map(|got| got.age).collect();
        ages.sort();
        let rate = got.iter().map(|got| got.length).sum::<usize>() as f64 / time.as_secs_f64();
        Seen {
            rate: rate as usize,
            p99_age: ages
                .get(ages.len() * 99 / 100)
                .copied()
                .unwrap_or(Duration::MAX),
        }
    }
}

#[derive(Debug)]
pub(super) struct Seen {
    /// The bytes that arrived each second.
    pub rate: usize,
    /// The age that 99% of the datagrams did not exceed.
    pub p99_age: Duration,
}
