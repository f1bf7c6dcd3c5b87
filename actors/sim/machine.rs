//! One simulated machine: an address, a clock, and a thread that can be paused or killed.

use std::{
    cell::Cell,
    future::poll_fn,
    io,
    net::{IpAddr, SocketAddr},
    pin::Pin,
    rc::Rc,
    sync::{Arc, Mutex, PoisonError},
    task::Poll,
    time::Duration,
};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use tokio::{
    runtime::Handle,
    task::{JoinHandle, LocalSet},
    time::Instant,
};

use super::network::Network;
use crate::actors::clock::{Alarm, Clock};
use crate::actors::net::{Socket, Tap};
use crate::actors::platform::{Lookup, Place, Platform, Thread};
use crate::error::Result;

pub(super) struct Machine {
    pub ip: IpAddr,
    pub platform: Arc<dyn Platform>,
    pub paused_until: Rc<Cell<Option<Instant>>>,
    tasks: JoinHandle<()>,
}

impl Machine {
    /// Its clock runs `rate` times as fast as the simulator's, from an arbitrary start.
    pub fn new(
        ip: IpAddr,
        seed: u64,
        rate: f64,
        network: &Network,
        handle: &Handle,
        scheduler: &LocalSet,
    ) -> Self {
        let mut dice = Pcg64Mcg::seed_from_u64(xxhash_rust::xxh3::xxh3_64_with_seed(
            ip.to_string().as_bytes(),
            !seed,
        ));
        let clock = Clock::simulated(
            handle.clone(),
            rate,
            Duration::from_millis(dice.random_range(0..100_000)),
        );
        let ((place, jobs), paused_until) = (Place::new(), Rc::new(Cell::new(None)));
        let (mut tasks, mut alarm, pause) =
            (LocalSet::new(), Alarm::default(), paused_until.clone());
        tasks.spawn_local(jobs);
        let tasks = scheduler.spawn_local(poll_fn(move |task| {
            match pause.get().filter(|&until| until > Instant::now()) {
                Some(until) => {
                    alarm.set(until, task);
                    Poll::Pending
                }
                None => Pin::new(&mut tasks).poll(task),
            }
        }));
        let platform = Arc::new(Simulated {
            ip,
            clock,
            network: network.clone(),
            place,
            dice: Mutex::new(dice),
            tap: Tap::default(),
        });
        Self {
            ip,
            platform,
            paused_until,
            tasks,
        }
    }

    /// Its actors and sockets vanish, with no word to anyone.
    pub fn kill(&self) {
        self.tasks.abort();
    }
}

struct Simulated {
    ip: IpAddr,
    clock: Clock,
    network: Network,
    place: Place,
    dice: Mutex<Pcg64Mcg>,
    tap: Tap,
}

impl Platform for Simulated {
    fn clock(&self) -> Clock {
        self.clock.clone()
    }

    fn bind(&self, address: SocketAddr) -> Result<Socket> {
        self.network.bind(SocketAddr::new(self.ip, address.port()))
    }

    fn look_up(&self, host: String, port: u16) -> Lookup {
        let found = host
            .parse()
            .map_err(|_| io::Error::other("a simulated network has no names"));
        Box::pin(std::future::ready(
            found.map(|ip| SocketAddr::new(ip, port)),
        ))
    }

    fn thread(&self, _: &str) -> Result<Thread> {
        Ok(self.place.clone().into())
    }

    fn entropy(&self) -> [u8; 32] {
        self.dice
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .random()
    }

    fn tap(&self) -> Option<Tap> {
        Some(self.tap.clone())
    }

    fn is_simulated(&self) -> bool {
        true
    }
}
