//! An in-memory network of UDP sockets, in virtual time.
//!
//! A packet's fate is decided when it is sent, by dice that each host draws from the seed. Packets
//! that are due at the same time arrive in the order in which they were sent, so a run repeats
//! exactly.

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
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::link::Link;
use crate::actors::clock::{Alarm, Clock};
use crate::actors::net::{Arrival, Port, Socket};
use crate::error::{Error, Result};

/// The packets that may be on their way to one socket, or unread in it. More are dropped.
const MAX_PENDING: usize = 1 << 16;
/// The first port that a bind to port 0 may get. Its low 14 bits are zero.
const FIRST_FREE_PORT: u16 = 49152;

#[derive(Clone)]
pub(crate) struct Network {
    clock: Clock,
    state: Arc<Mutex<State>>,
}

struct State {
    /// Each host's dice are seeded from this and from its address.
    seed: u64,
    /// The hosts that have a link. Any other reaches the network with no fault or delay.
    hosts: BTreeMap<IpAddr, Host>,
    /// Each open socket has one.
    inboxes: BTreeMap<SocketAddr, Inbox>,
    /// How many packets have been put into an inbox.
    sent: u64,
    /// How many ports have been tried for binds to port 0. Its low bits pick the port.
    binds: u16,
}

struct Host {
    link: Link,
    /// The dice that decide what the link does to each packet.
    rng: Pcg64Mcg,
    /// Until when the bottleneck is busy, by [`Way`].
    free_at: [Duration; 2],
}

#[derive(Clone, Copy)]
enum Way {
    Up,
    Down,
}

/// A packet's place in an inbox. The order of the fields is the order of delivery.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Due {
    /// When the packet arrives.
    at: Duration,
    /// Its number among all packets, in the order of their sending.
    number: u64,
}

struct Packet {
    from: SocketAddr,
    payload: Bytes,
}

#[derive(Default)]
struct Inbox {
    /// The packets that are on their way to the socket, or unread in it.
    packets: BTreeMap<Due, Packet>,
    /// The task that last polled the socket.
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
        let address = state.free_address(addr).ok_or_else(|| Error::Bind {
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

    /// Sets the link between `host` and the network. A packet crosses its sender's link and its
    /// receiver's.
    pub fn set_link(&self, host: IpAddr, link: Link) {
        let mut state = self.state();
        let seed = xxh3_64_with_seed(host.to_string().as_bytes(), state.seed);
        // A host that is known keeps its dice and its queues.
        let host = state.hosts.entry(host).or_insert_with(|| Host {
            link,
            rng: Pcg64Mcg::seed_from_u64(seed),
            free_at: [Duration::ZERO; 2],
        });
        host.link = link;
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
            let is_first = inbox
                .packets
                .first_key_value()
                .is_none_or(|(first, _)| at < first.at);
            state.sent += 1;
            let due = Due {
                at,
                number: state.sent,
            };
            let payload = payload.clone();
            inbox.packets.insert(due, Packet { from, payload });
            // Otherwise the reader's alarm is already set for an earlier packet.
            if is_first && let Some(reader) = &inbox.reader {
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
        for _ in FIRST_FREE_PORT..=u16::MAX {
            self.binds = self.binds.wrapping_add(1);
            let address = SocketAddr::new(wanted.ip(), FIRST_FREE_PORT | self.binds);
            if !self.inboxes.contains_key(&address) {
                return Some(address);
            }
        }
        None
    }

    /// When each copy of a packet arrives. It is `None` if a bottleneck does not let it in.
    fn cross(
        &mut self,
        now: Duration,
        from: IpAddr,
        to: IpAddr,
        bytes: usize,
    ) -> Option<SmallVec<[Duration; 4]>> {
        // Both bottlenecks come before any jitter, so that each sees packets in the order of their
        // sending.
        let mut at = now;
        for (ip, way) in [(from, Way::Up), (to, Way::Down)] {
            if let Some(host) = self.hosts.get_mut(&ip) {
                let free_at = &mut host.free_at[way as usize];
                at = host.link.pass_bottleneck(at, bytes, free_at)?;
            }
        }
        // Each link in turn loses, doubles and delays every copy that reaches it.
        let mut arrivals: SmallVec<_> = smallvec![at];
        for ip in [from, to] {
            let Some(Host { link, rng, .. }) = self.hosts.get_mut(&ip) else {
                continue;
            };
            for at in std::mem::take(&mut arrivals) {
                for _ in 0..link.copies(rng) {
                    arrivals.push(at + link.delay(rng));
                }
            }
        }
        Some(arrivals)
    }
}

/// One socket's end of the network.
struct MemoryPort {
    network: Network,
    address: SocketAddr,
    /// It wakes the reader when the first packet in the inbox is due.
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
            && let Some(first) = inbox.packets.first_entry()
            && first.key().at <= now
        {
            let (due, packet) = first.remove_entry();
            arrivals.push(Arrival {
                remote: packet.from,
                local: None,
                age: now - due.at,
                payload: packet.payload.into(),
            });
        }
        inbox.reader = task.as_ref().map(|task| task.waker().clone());
        if let Some(task) = task
            && let Some((next, _)) = inbox.packets.first_key_value()
        {
            let at = self.network.clock.instant(next.at);
            self.alarm.borrow_mut().set(at, task);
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
