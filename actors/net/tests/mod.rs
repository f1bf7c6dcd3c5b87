//! The transport by itself, under an End that sends what it is told to and records what it gets.

#[cfg(feature = "sim")]
mod carriers;
#[cfg(feature = "sim")]
mod congestion;
#[cfg(feature = "sim")]
mod connections;
mod identity;
mod loopback;
#[cfg(feature = "sim")]
mod rig;

use std::{cell::RefCell, net::SocketAddr, rc::Rc, time::Duration};

use bytes::{Buf, BufMut, Bytes};

use super::*;
use crate::transport::{Closed, MAX_DATAGRAM, Path, Wire};

const FRAME: Duration = Duration::from_nanos(33_333_333);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn config(clock: Clock, seed: Option<u64>) -> NetConfig {
    NetConfig {
        clock,
        seed,
        handshake_timeout: ms(5000),
        silence: ms(10_000),
        max_unsent: 4 << 20,
        max_handshakes: 1024,
        max_handshakes_per_address: 1024,
        traffic: Arc::default(),
        tap: None,
        #[cfg(feature = "web")]
        browsers: None,
    }
}

fn trust(pin: Option<[u8; 32]>) -> Trust {
    Trust {
        host: "localhost".into(),
        fingerprint: pin,
        insecure: false,
    }
}

/// `length` bytes that begin with the time.
fn stamped(now: Duration, length: usize) -> Bytes {
    let mut bytes = Vec::with_capacity(length);
    bytes.put_u64(now.as_nanos() as u64);
    bytes.resize(length.max(8), 0);
    bytes.into()
}

enum Order {
    Send(u32, usize),
    Datagram(usize),
    /// At this period, send as many of these bytes of datagrams as the allowance covers.
    Offer(Duration, usize),
    Close(u32, &'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Got {
    /// When it arrived.
    at: Duration,
    /// How long before that it was written.
    age: Duration,
    /// Its length in bytes.
    length: usize,
}

impl Got {
    fn new(at: Duration, mut bytes: Bytes) -> Self {
        Self {
            at,
            length: bytes.len(),
            age: at.saturating_sub(Duration::from_nanos(bytes.get_u64())),
        }
    }
}

enum Note {
    Opened,
    Message(Got),
    Datagram(Got),
    Flushed(Path),
    Closed(Closed),
}

struct Probe {
    /// The period and the bytes of the latest [`Order::Offer`].
    offer: Option<(Duration, usize)>,
    /// When the offer is next due.
    next: Duration,
}

impl End for Probe {
    type Mail = Order;
    type Post = Note;

    fn on_open(&mut self, _: Duration, _: &mut Wire, out: &mut Vec<Note>) {
        out.push(Note::Opened);
    }

    fn on_message(&mut self, now: Duration, message: Bytes, _: &mut Wire, out: &mut Vec<Note>) {
        out.push(Note::Message(Got::new(now, message)));
    }

    fn on_datagram(
        &mut self,
        now: Duration,
        datagram: Bytes,
        _: &Path,
        _: &mut Wire,
        out: &mut Vec<Note>,
    ) {
        out.push(Note::Datagram(Got::new(now, datagram)));
    }

    fn on_mail(&mut self, now: Duration, order: Order, wire: &mut Wire, _: &mut Vec<Note>) {
        wire.flush = true;
        match order {
            Order::Send(lane, length) => wire.messages.push((lane, stamped(now, length))),
            Order::Datagram(length) => wire.datagrams.push(stamped(now, length)),
            Order::Offer(period, bytes) => {
                self.offer = Some((period, bytes));
                self.next = now;
            }
            Order::Close(code, text) => wire.close = Some((code, text.into())),
        }
    }

    fn before_flush(&mut self, now: Duration, path: &Path, wire: &mut Wire, out: &mut Vec<Note>) {
        out.push(Note::Flushed(*path));
        let Some((period, bytes)) = self.offer else {
            return;
        };
        if now < self.next {
            return;
        }
        self.next = (self.next + period).max(now);
        let mut left = bytes.min(path.allowance(period));
        while left > 0 {
            let length = left.min(MAX_DATAGRAM);
            wire.datagrams.push(stamped(now, length));
            left -= length;
        }
    }

    fn on_close(&mut self, _: Duration, why: Closed, out: &mut Vec<Note>) {
        out.push(Note::Closed(why));
    }

    fn deadline(&self) -> Option<Duration> {
        self.offer.map(|_| self.next)
    }

    fn flush_interval(&self) -> Duration {
        FRAME
    }

    fn max_message(&self) -> Option<usize> {
        Some(1 << 20)
    }
}

#[derive(Default)]
struct Log {
    connections: Vec<Recipient<Mail<Order>>>,
    opened: usize,
    detached: usize,
    deliveries: usize,
    flushes: usize,
    path: Path,
    messages: Vec<Got>,
    datagrams: Vec<Got>,
    closed: Vec<Closed>,
}

#[derive(Clone, Default)]
struct Recorder(Rc<RefCell<Log>>);

impl Recorder {
    fn log(&self) -> std::cell::Ref<'_, Log> {
        self.0.borrow()
    }

    /// Gives an order to the first connection.
    fn order(&self, order: Order) {
        self.log().connections[0].do_send(Mail(order));
    }

    fn lengths(&self) -> Vec<usize> {
        self.log().messages.iter().map(|got| got.length).collect()
    }
}

impl Router for Recorder {
    type End = Probe;

    fn attach(&mut self, connection: Recipient<Mail<Order>>, _: SocketAddr) -> (PeerId, Probe) {
        let connections = &mut self.0.borrow_mut().connections;
        connections.push(connection);
        (
            PeerId(connections.len() as u64),
            Probe {
                offer: None,
                next: Duration::ZERO,
            },
        )
    }

    fn detach(&mut self, _: PeerId) {
        let mut log = self.0.borrow_mut();
        log.detached += 1;
        assert!(
            log.closed.len() >= log.detached,
            "a close is delivered before its detach"
        );
    }

    fn deliver(&mut self, posts: &mut Vec<Note>) {
        let mut log = self.0.borrow_mut();
        log.deliveries += 1;
        for note in posts.drain(..) {
            match note {
                Note::Opened => log.opened += 1,
                Note::Message(got) => log.messages.push(got),
                Note::Datagram(got) => log.datagrams.push(got),
                Note::Flushed(path) => {
                    log.path = path;
                    log.flushes += 1;
                }
                Note::Closed(why) => log.closed.push(why),
            }
        }
    }
}

/// Packets that are not QUIC, and some that begin like it.
fn garbage() -> impl Iterator<Item = Vec<u8>> {
    use rand::{Rng, RngExt, SeedableRng};
    let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(1);
    (0..600).map(move |index| {
        let looks_like_quic = index % 3 == 0;
        let length = if looks_like_quic {
            1200
        } else {
            rng.random_range(0..1500)
        };
        let mut packet = vec![0; length];
        rng.fill_bytes(&mut packet);
        if looks_like_quic {
            packet[..6].copy_from_slice(&[0xc0, 0, 0, 0, 1, 8]);
            packet[14..18].copy_from_slice(&[0, 0, 0x44, 0x9e]);
        }
        packet
    })
}
