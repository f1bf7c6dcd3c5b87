//! An in-memory network of UDP sockets, in virtual time.
//!
//! A packet's fate is decided when it is sent, by dice that each host draws from the seed. Packets that are due at the
//! same time arrive in the order in which they were sent, so a run repeats exactly.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    io,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Waker},
    time::Duration,
};

use bytes::Bytes;
use quinn_proto::Transmit;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use smallvec::{SmallVec, smallvec};
use tokio::runtime::Handle;

use super::link::Link;
use crate::actors::clock::{Alarm, Clock};
use crate::actors::net::{Arrival, Port, Socket};
use crate::error::{Error, Result};

/// The packets that may be on their way to one socket, or unread in it. More are dropped.
const MAX_PENDING: usize = 1 << 16;
const FIRST_FREE_PORT: u16 = 49152;

#[derive(Clone)]
pub(crate) struct Network {
    clock: Clock,
    state: Arc<Mutex<State>>,
}

struct State {
    seed: u64,
    hosts: BTreeMap<IpAddr, Host>,
    inboxes: BTreeMap<SocketAddr, Inbox>,
    sent: u64,
    binds: u16,
}

struct Host {
    link: Link,
    rng: Pcg64Mcg,
    /// Until when the bottleneck is busy, by [`Way`].
    free_at: [Duration; 2],
}

#[derive(Clone, Copy)]
enum Way {
    Up,
    Down,
}

#[derive(Default)]
struct Inbox {
    /// By time of arrival, then order of sending.
    packets: BTreeMap<(Duration, u64), (SocketAddr, Bytes)>,
    reader: Option<Waker>,
}

impl Network {
    pub fn new(seed: u64, handle: Handle) -> Self {
        let state = State {
            seed,
            hosts: BTreeMap::new(),
            inboxes: BTreeMap::new(),
            sent: 0,
            binds: 0,
        };
        Self {
            clock: Clock::simulated(handle, 1.0, Duration::ZERO),
            state: Arc::new(Mutex::new(state)),
        }
    }

    /// Opens a socket, which holds its port until it is dropped. Port 0 picks a free one.
    pub fn bind(&self, addr: SocketAddr) -> Result<Socket> {
        let mut state = self.state();
        let address = state.free_address(addr);
        let address = address.ok_or_else(|| Error::Bind {
            address: addr,
            cause: io::ErrorKind::AddrInUse.into(),
        })?;
        state.inboxes.insert(address, Inbox::default());
        Ok(Socket::in_memory(
            address,
            MemoryPort {
                network: self.clone(),
                address,
                alarm: RefCell::default(),
            },
        ))
    }

    /// Sets the link between `host` and the network. A packet crosses its sender's link and its receiver's.
    pub fn set_link(&self, host: IpAddr, link: Link) {
        let mut state = self.state();
        let seed = xxhash_rust::xxh3::xxh3_64_with_seed(host.to_string().as_bytes(), state.seed);
        let new = || Host {
            link,
            rng: Pcg64Mcg::seed_from_u64(seed),
            free_at: [Duration::ZERO; 2],
        };
        state.hosts.entry(host).or_insert_with(new).link = link;
    }

    /// Sends a packet as if a socket at `from` had.
    pub fn inject(&self, from: SocketAddr, to: SocketAddr, payload: Bytes) {
        let now = self.clock.now();
        let state = &mut *self.state();
        let arrivals = state
            .cross(now, from.ip(), to.ip(), payload.len())
            .unwrap_or_default();
        let Some(inbox) = state.inboxes.get_mut(&to) else {
            return;
        };
        for at in arrivals.into_iter().take(MAX_PENDING - inbox.packets.len()) {
            // Otherwise the reader's alarm is already set for an earlier packet.
            let is_first = inbox
                .packets
                .first_key_value()
                .is_none_or(|((first, _), _)| at < *first);
            state.sent += 1;
            inbox
                .packets
                .insert((at, state.sent), (from, payload.clone()));
            if let Some(reader) = inbox.reader.as_ref().filter(|_| is_first) {
                reader.wake_by_ref();
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn free_address(&mut self, wanted: SocketAddr) -> Option<SocketAddr> {
        if wanted.port() != 0 {
            return (!self.inboxes.contains_key(&wanted)).then_some(wanted);
        }
        // Ports take turns, so that a new socket does not get the stragglers of the one before.
        (FIRST_FREE_PORT..=u16::MAX).find_map(|_| {
            self.binds = self.binds.wrapping_add(1);
            let address = SocketAddr::new(wanted.ip(), FIRST_FREE_PORT | self.binds);
            (!self.inboxes.contains_key(&address)).then_some(address)
        })
    }

    /// When each copy of a packet arrives.
    fn cross(
        &mut self,
        now: Duration,
        from: IpAddr,
        to: IpAddr,
        bytes: usize,
    ) -> Option<SmallVec<[Duration; 4]>> {
        // Both bottlenecks come before any jitter, so that each sees packets in the order of their sending.
        let mut at = now;
        for (ip, way) in [(from, Way::Up), (to, Way::Down)] {
            if let Some(host) = self.hosts.get_mut(&ip) {
                at = host
                    .link
                    .squeeze(at, bytes, &mut host.free_at[way as usize])?;
            }
        }
        let mut arrivals: SmallVec<_> = smallvec![at];
        for ip in [from, to] {
            let Some(Host { link, rng, .. }) = self.hosts.get_mut(&ip) else {
                continue;
            };
            for at in std::mem::take(&mut arrivals) {
                arrivals.extend((0..link.copies(rng)).map(|_| at + link.delay(rng)));
            }
        }
        Some(arrivals)
    }
}

struct MemoryPort {
    network: Network,
    address: SocketAddr,
    alarm: RefCell<Alarm>,
}

impl Port for MemoryPort {
    fn receive(&self, task: Option<&mut Context<'_>>, limit: usize, arrivals: &mut Vec<Arrival>) {
        let now = self.network.clock.now();
        let mut state = self.network.state();
        let Some(inbox) = state.inboxes.get_mut(&self.address) else {
            return;
        };
        while arrivals.len() < limit
            && let Some(first) = inbox
                .packets
                .first_entry()
                .filter(|first| first.key().0 <= now)
        {
            let ((at, _), (remote, payload)) = first.remove_entry();
            arrivals.push(Arrival {
                remote,
                local: None,
                age: now - at,
                payload: payload.into(),
            });
        }
        inbox.reader = task.as_ref().map(|task| task.waker().clone());
        if let Some((task, ((at, _), _))) = task.zip(inbox.packets.first_key_value()) {
            self.alarm
                .borrow_mut()
                .set(self.network.clock.instant(*at), task);
        }
    }

    fn send(&self, transmit: &Transmit, payload: &[u8]) {
        self.network.inject(
            self.address,
            transmit.destination,
            Bytes::copy_from_slice(payload),
        );
    }

    fn max_segments(&self) -> usize {
        1
    }
}

impl Drop for MemoryPort {
    fn drop(&mut self) {
        self.network.state().inboxes.remove(&self.address);
    }
}
