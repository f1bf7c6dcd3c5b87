//! What a NetThread and its Connections have in common. They are on one thread, so none of it is locked.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    sync::atomic::Ordering::Relaxed,
    task::Waker,
    time::{Duration, Instant},
};

use quinn_proto::{ConnectionHandle, EndpointEvent, Transmit};

use super::{NetConfig, socket::Port};
use crate::transport::Party;

thread_local! {
    // Per thread, because a thousand clients may share one.
    static PACKETS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Lends the empty buffer that QUIC writes packets into.
pub(super) fn with_buffer<T>(write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let mut buffer = PACKETS.take();
    buffer.clear();
    let result = write(&mut buffer);
    PACKETS.set(buffer);
    result
}

/// Converts between the runtime's clock and the `Instant`s that QUIC wants.
#[derive(Clone, Copy)]
pub(super) struct Epoch(Instant);

impl Epoch {
    pub fn instant(self, at: Duration) -> Instant {
        self.0 + at
    }

    pub fn time(self, instant: Instant) -> Duration {
        instant.saturating_duration_since(self.0)
    }
}

/// Counts the Connections that are in their handshake.
#[derive(Default)]
pub(super) struct Handshakes {
    total: Cell<usize>,
    by_party: RefCell<BTreeMap<Party, usize>>,
}

impl Handshakes {
    pub fn total(&self) -> usize {
        self.total.get()
    }

    pub fn of(&self, party: Party) -> usize {
        self.by_party.borrow().get(&party).copied().unwrap_or(0)
    }

    pub fn begin(&self, party: Party) {
        self.total.update(|total| total + 1);
        *self.by_party.borrow_mut().entry(party).or_default() += 1;
    }

    pub fn end(&self, party: Party) {
        self.total.update(|total| total - 1);
        match self.of(party) {
            0 | 1 => self.by_party.borrow_mut().remove(&party),
            count => self.by_party.borrow_mut().insert(party, count - 1),
        };
    }
}

pub(super) struct Shared {
    pub config: NetConfig,
    pub epoch: Epoch,
    pub port: Box<dyn Port>,
    pub handshakes: Handshakes,
    /// What the Connections want of the endpoint.
    pub requests: RefCell<Vec<(ConnectionHandle, EndpointEvent)>>,
    pub net_thread: RefCell<Waker>,
}

impl Shared {
    pub fn new(config: NetConfig, port: Box<dyn Port>) -> Self {
        Self {
            epoch: Epoch(config.clock.instant(Duration::ZERO).into_std()),
            config,
            port,
            handshakes: Handshakes::default(),
            requests: RefCell::default(),
            net_thread: RefCell::new(Waker::noop().clone()),
        }
    }

    /// The NetThread then runs after every Connection that is already awake, which is what gathers a burst.
    pub fn wake_net_thread(&self) {
        self.net_thread.borrow().wake_by_ref();
    }

    pub fn request(&self, connection: ConnectionHandle, event: EndpointEvent) {
        self.requests.borrow_mut().push((connection, event));
        self.wake_net_thread();
    }

    /// Sends what QUIC wrote into `buffer`, and empties it.
    pub fn send(&self, transmit: &Transmit, buffer: &mut Vec<u8>) {
        buffer.truncate(transmit.size);
        self.port.send(transmit, buffer);
        let packets = transmit.segment_size.map_or(1, |size| buffer.len().div_ceil(size));
        self.config.traffic.sent_packets.fetch_add(packets as u64, Relaxed);
        self.config.traffic.sent_bytes.fetch_add(buffer.len() as u64, Relaxed);
        buffer.clear();
    }
}
