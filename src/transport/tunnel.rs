//! Lanes and datagrams through the ordered frames of a WebSocket, at the server's end.
//!
//! ```text
//! 0..=81  bytes     the next bytes of that stream, which are as on QUIC
//! 254     u32       from the server: how many binary frames it has read, modulo 2^32
//! 255     bytes     a datagram
//! ```
//!
//! TCP takes far more than the path carries, and delivers it however late. So nothing is given to
//! it beyond the window of the same controller and gate as on QUIC. A ping follows each release,
//! and its pong stands for an ack: a browser answers even while its page is busy.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use bytes::{Buf, Bytes};

use super::congestion::Congestion;
use super::gate::{Class, Gate, Outlet, STALE, Scope};
use super::lanes::{Chunk, Reader, Streams, Writer};
use super::{Closed, MAX_DATAGRAM, MAX_LANES, Path};

const RECEIPT: u8 = 254;
const DATAGRAM: u8 = 255;
/// The longest frame that a client may send.
pub(crate) const MAX_FRAME: usize = 1 + (16 << 10);
/// With this many bytes of lanes unread the socket is left alone, and TCP slows the peer down.
const MAX_UNREAD: usize = 64 << 10;
/// What an unread frame counts for beyond its bytes, so that tiny ones are bounded too.
const FRAME_COST: usize = 64;
/// The round trip until one has been measured.
const FIRST_RTT: Duration = Duration::from_millis(100);

/// What the WebSocket is to send.
pub(crate) enum Frame {
    Binary(Bytes),
    Ping(Bytes),
}

/// A ping that has no pong yet.
struct Mark {
    number: u32,
    sent: Duration,
    /// The bytes between the ping before and this one.
    bytes: u64,
}

#[derive(Default)]
pub(crate) struct Tunnel {
    /// Holds data back from TCP until the window has room for it.
    pub gate: Gate,
    congestion: Congestion,
    /// The messages that wait to be written to their lanes.
    pub writer: Writer<u8>,
    reader: Reader<u8>,
    frames: Frames,
    /// The pings on their way, oldest first.
    marks: VecDeque<Mark>,
    /// The number of the last ping.
    last_mark: u32,
    /// When that was sent.
    marked_at: Duration,
    /// The smoothed round trip, once there is one.
    rtt: Option<Duration>,
    /// The binary frames that have come, and how many of them the peer has been told of.
    received: u32,
    receipted: u32,
    sent_bytes: u64,
    received_bytes: u64,
}

/// The frames in both directions, which lanes see as streams.
#[derive(Default)]
struct Frames {
    /// What is to be sent, oldest first.
    outgoing: VecDeque<Frame>,
    /// The bytes of binary frames since the last ping.
    unmarked: u64,
    /// How many streams this end has opened.
    opened: u8,
    /// What has come on each of the peer's streams and is not read yet.
    unread: BTreeMap<u8, VecDeque<Bytes>>,
    /// What all that counts for.
    unread_cost: usize,
}

impl Frames {
    fn send(&mut self, kind: u8, payload: &[u8]) {
        self.unmarked += 1 + payload.len() as u64;
        let frame = [&[kind], payload].concat();
        self.outgoing.push_back(Frame::Binary(frame.into()));
    }
}

impl Streams for Frames {
    type Id = u8;

    fn open(&mut self, _: bool) -> Option<u8> {
        self.opened += 1;
        Some(self.opened - 1)
    }

    fn write(&mut self, stream: u8, bytes: &[u8]) -> usize {
        self.send(stream, bytes);
        bytes.len()
    }

    fn finish(&mut self, _: u8) {}

    fn read(&mut self, stream: u8, _: usize) -> Chunk {
        let Some(bytes) = self.unread.get_mut(&stream).and_then(VecDeque::pop_front) else {
            return Chunk::Blocked;
        };
        self.unread_cost -= bytes.len() + FRAME_COST;
        Chunk::Bytes(bytes)
    }
}

/// Frames what the gate lets through.
struct Feed<'a> {
    frames: &'a mut Frames,
    writer: &'a mut Writer<u8>,
}

impl Outlet for Feed<'_> {
    fn datagram(&mut self, datagram: Bytes) {
        self.frames.send(DATAGRAM, &datagram);
    }

    fn stream(&mut self, scope: Scope, max: usize) -> Option<(Class, usize)> {
        self.writer.write(self.frames, scope, max)
    }

    fn has_stream_data(&self, class: Class) -> bool {
        self.writer.has_unsent(class)
    }
}

/// Receiving.
impl Tunnel {
    /// Whether another frame should be read from the socket.
    pub fn has_room(&self) -> bool {
        self.frames.unread_cost < MAX_UNREAD
    }

    /// Takes in a binary frame, and returns it if it is a datagram.
    pub fn handle_binary(&mut self, mut frame: Bytes) -> Result<Option<Bytes>, Closed> {
        self.received = self.received.wrapping_add(1);
        self.received_bytes += frame.len() as u64;
        match frame.try_get_u8() {
            // No path would have carried a longer one.
            Ok(DATAGRAM) => Ok((frame.len() <= MAX_DATAGRAM).then_some(frame)),
            Ok(stream) if usize::from(stream) < MAX_LANES => {
                self.frames.unread_cost += frame.len() + FRAME_COST;
                // A copy, as the frame would keep the socket's whole buffer alive.
                let unread = self.frames.unread.entry(stream).or_default();
                unread.push_back(Bytes::copy_from_slice(&frame));
                self.reader.on_readable(stream);
                Ok(None)
            }
            _ => Err(Closed::Failed("a frame is of no known kind".into())),
        }
    }

    /// The next whole message. A length over `max` fails as soon as it is read.
    pub fn next_message(&mut self, max: usize) -> Result<Option<Bytes>, Closed> {
        self.reader.next(&mut self.frames, max)
    }

    /// All up to that ping has arrived. A pong that answers none is ignored.
    pub fn handle_pong(&mut self, now: Duration, payload: &[u8]) {
        let answers = |mark: &Mark| mark.number.to_be_bytes() == payload;
        let Some(last) = self.marks.iter().position(answers) else {
            return;
        };
        let sample = now.saturating_sub(self.marks[last].sent);
        let rtt = self.rtt.map_or(sample, |rtt| (7 * rtt + sample) / 8);
        self.rtt = Some(rtt);
        let mut in_flight = self.congestion.in_flight();
        for mark in self.marks.drain(..=last) {
            in_flight -= mark.bytes;
            self.congestion.on_delivered(now, mark.sent, mark.bytes);
        }
        self.congestion.on_ack_end(now, in_flight, rtt);
    }
}

/// Sending.
impl Tunnel {
    fn rtt(&self) -> Duration {
        self.rtt.unwrap_or(FIRST_RTT)
    }

    pub fn path(&self) -> Path {
        Path {
            rtt: self.rtt(),
            window: self.congestion.window(),
            datagrams_queued: self.gate.holds_datagrams(),
            unsent: self.writer.unsent(),
            sent_packets: self.last_mark.into(),
            lost_packets: 0,
            sent_bytes: self.sent_bytes,
            received_bytes: self.received_bytes,
        }
    }

    /// Frames what may leave now. `is_socket_full` says that the last frames have not all left.
    pub fn release(&mut self, now: Duration, is_socket_full: bool) {
        // While TCP repairs a loss nothing behind it arrives. A light flow would take seconds to
        // fill the window, and all of that would be stale.
        let is_stalled =
            (self.marks.front()).is_some_and(|mark| now > mark.sent + self.rtt() + STALE);
        if is_stalled || is_socket_full {
            self.gate.hold(now);
            return;
        }
        let rtt = self.rtt();
        let mut feed = Feed {
            frames: &mut self.frames,
            writer: &mut self.writer,
        };
        self.gate.release(now, &mut self.congestion, rtt, &mut feed);
        let has_released = self.frames.unmarked > 0;
        if self.receipted != self.received {
            self.receipted = self.received;
            self.frames.send(RECEIPT, &self.received.to_be_bytes());
        }
        if has_released {
            self.mark(now);
        }
    }

    /// When a ping is due to show that the peer is still there. None is while one is on its way.
    pub fn keep_alive_at(&self, interval: Duration) -> Option<Duration> {
        self.marks.is_empty().then_some(self.marked_at + interval)
    }

    /// Sends a ping.
    pub fn mark(&mut self, now: Duration) {
        let bytes = std::mem::take(&mut self.frames.unmarked);
        self.sent_bytes += bytes;
        self.congestion.on_sent(bytes);
        self.last_mark = self.last_mark.wrapping_add(1);
        self.marked_at = now;
        self.marks.push_back(Mark {
            number: self.last_mark,
            sent: now,
            bytes,
        });
        let payload = Bytes::copy_from_slice(&self.last_mark.to_be_bytes());
        self.frames.outgoing.push_back(Frame::Ping(payload));
    }

    pub fn poll_frame(&mut self) -> Option<Frame> {
        self.frames.outgoing.pop_front()
    }

    /// Whether the peer has every message.
    pub fn is_delivered(&self) -> bool {
        self.writer.unsent() == 0 && self.marks.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME: Duration = Duration::from_millis(33);
    const ONE_WAY: Duration = Duration::from_millis(25);

    /// Sends a frame's state of up to `offer` bytes for 20 s, through a TCP connection with an
    /// endless buffer that carries `rate` bytes a second and nothing during `outage`. Returns how
    /// old each datagram was when it arrived.
    fn ages(offer: usize, rate: f64, outage: std::ops::Range<Duration>) -> Vec<Duration> {
        let mut tunnel = Tunnel::default();
        let mut pongs = VecDeque::<(Duration, Bytes)>::new();
        let mut ages = Vec::new();
        let mut busy_until = Duration::ZERO;
        for millis in 0..20_000 {
            let now = Duration::from_millis(millis);
            while let Some((_, payload)) = pongs.pop_front_if(|(at, _)| *at <= now) {
                tunnel.handle_pong(now, &payload);
            }
            if millis.is_multiple_of(FRAME.as_millis() as u64) {
                for _ in 0..offer.min(tunnel.path().allowance(FRAME)) / 100 {
                    let mut datagram = millis.to_be_bytes().to_vec();
                    datagram.resize(100, 0);
                    tunnel.gate.push(now, datagram.into());
                }
            }
            tunnel.release(now, false);
            while let Some(frame) = tunnel.poll_frame() {
                busy_until = busy_until.max(now);
                if outage.contains(&busy_until) {
                    busy_until = outage.end;
                }
                match frame {
                    Frame::Ping(payload) => pongs.push_back((busy_until + 2 * ONE_WAY, payload)),
                    Frame::Binary(bytes) => {
                        busy_until += Duration::from_secs_f64(bytes.len() as f64 / rate);
                        let made = Duration::from_millis((&bytes[1..]).get_u64());
                        ages.push(busy_until + ONE_WAY - made);
                    }
                }
            }
        }
        ages
    }

    #[test]
    fn state_is_not_queued_behind_a_stall() {
        let outage = Duration::from_secs(5)..Duration::from_secs(8);
        let ages = ages(100, 1e6, outage);
        // Of the 90 frames in the outage, only those that left before it showed.
        let late = ages.iter().filter(|&&age| age > ONE_WAY + STALE).count();
        assert!((1..=6).contains(&late), "{late} came late");
        assert!(ages.len() > 500, "{} came", ages.len());
    }

    #[test]
    fn state_stays_fresh_on_a_link_that_is_too_slow_for_it() {
        let mut ages = ages(10_000, 50e3, Duration::ZERO..Duration::ZERO);
        let carried = ages.len() as f64 * 100.0 / 20.0;
        assert!(carried > 30e3, "{carried} bytes a second");
        ages.sort();
        let age = ages[ages.len() * 9 / 10];
        assert!(age < Duration::from_millis(200), "{age:?}");
    }

    #[test]
    fn lanes_that_are_not_read_stop_the_socket() {
        let mut tunnel = Tunnel::default();
        let mut frames = 0;
        while tunnel.has_room() {
            let one_byte_message = Bytes::from_static(&[3, 0, 0, 0, 1, 9]);
            assert_eq!(tunnel.handle_binary(one_byte_message), Ok(None));
            frames += 1;
        }
        let read = std::iter::from_fn(|| tunnel.next_message(10).unwrap());
        assert_eq!(read.filter(|message| message[..] == [9]).count(), frames);
        assert!(frames < 1_000 && tunnel.has_room());
    }
}
