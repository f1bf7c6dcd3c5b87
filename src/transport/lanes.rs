//! Reliable messages on a carrier's streams of bytes.
//!
//! A lane is one unidirectional stream, opened on first use. On it, each message follows its length
//! as four bytes, big-endian. The lane's number is not sent: it only decides which messages keep
//! their order.

use std::collections::{BTreeMap, VecDeque};

use bytes::{Buf, Bytes, BytesMut};
use tokio_util::codec::{Decoder, Encoder, LengthDelimitedCodec};

use super::gate::{Class, Scope};
use super::{Closed, MAX_LANES, RECEIPT_LANE, TRANSFER_LANE};

/// A buffer that grew past this is given up once it is empty.
const KEPT_CAPACITY: usize = 2048;
/// A message of this size is bulk data.
const LARGE: usize = 32 << 10;
/// The unfinished messages of all lanes may be as long as this many of the largest.
const PARTIAL_MESSAGES: usize = 5;

/// The one-way streams of a carrier.
pub(crate) trait Streams {
    type Id;

    /// `None` while the peer allows no more. The main lane's stream goes before the others.
    fn open(&mut self, is_main: bool) -> Option<Self::Id>;

    /// Says how many of the bytes it has taken.
    fn write(&mut self, stream: Self::Id, bytes: &[u8]) -> usize;

    fn finish(&mut self, stream: Self::Id);

    /// Up to `max` of the next bytes on one of the peer's streams.
    fn read(&mut self, stream: Self::Id, max: usize) -> Chunk;
}

/// What a read finds.
pub(crate) enum Chunk {
    Bytes(Bytes),
    /// Nothing for now.
    Blocked,
    /// The peer has ended the stream in good order.
    Finished,
    /// The peer has broken it off.
    Reset,
    /// It has ended before, and the carrier has forgotten it.
    Gone,
}

/// No rate counts what never becomes a message, so it ends the connection.
fn cut_short() -> Closed {
    Closed::Failed("the peer broke off a lane in the middle of a message".into())
}

/// The sending side. The carrier is handed bytes only when they can leave, so what waits here is
/// exactly what is unsent.
pub(crate) struct Writer<Id> {
    /// The lanes, in the order of their first use.
    lanes: Vec<Lane<Id>>,
    /// The index of the lane whose turn is next, when lane 0 has nothing.
    turn: usize,
    /// The bytes that wait on all lanes together.
    unsent: usize,
}

struct Lane<Id> {
    /// The number by which the End names this lane.
    number: u32,
    /// The carrier's stream, from when it is opened until it is finished.
    stream: Option<Id>,
    /// The messages that the carrier has not taken yet, each after its length.
    waiting: BytesMut,
    /// How many of those bytes lead up to the end of the last large message.
    large: usize,
}

impl<Id> Default for Writer<Id> {
    fn default() -> Self {
        Self {
            lanes: Vec::new(),
            turn: 0,
            unsent: 0,
        }
    }
}

impl<Id: Copy> Writer<Id> {
    pub fn unsent(&self) -> usize {
        self.unsent
    }

    pub fn has_unsent(&self, class: Class) -> bool {
        let waits = |lane: &Lane<Id>| !lane.waiting.is_empty() && lane.class() == class;
        self.unsent > 0 && self.lanes.iter().any(waits)
    }

    /// Queues a message on the lane with this number.
    pub fn push(&mut self, number: u32, message: Bytes, max_unsent: usize) -> Result<(), Closed> {
        let unsent = self.unsent + message.len();
        if unsent > max_unsent {
            return Err(Closed::Backlog { unsent });
        }
        let index = self
            .lanes
            .iter()
            .position(|lane| lane.number == number)
            .unwrap_or(self.lanes.len());
        if index == MAX_LANES {
            return Err(Closed::Failed(format!(
                "more than {MAX_LANES} lanes are in use"
            )));
        }
        if index == self.lanes.len() {
            self.lanes.push(Lane {
                number,
                stream: None,
                waiting: BytesMut::new(),
                large: 0,
            });
        }
        let Lane { waiting, large, .. } = &mut self.lanes[index];
        let before = waiting.len();
        let mut codec = LengthDelimitedCodec::builder()
            .max_frame_length(usize::MAX)
            .new_codec();
        codec
            .encode(message, waiting)
            .map_err(|_| Closed::Backlog { unsent })?;
        self.unsent += waiting.len() - before;
        if waiting.len() - before >= LARGE {
            *large = waiting.len();
        }
        Ok(())
    }

    /// Hands the carrier up to `max` bytes of one lane, and says of which class and how many.
    pub fn write(
        &mut self,
        streams: &mut impl Streams<Id = Id>,
        scope: Scope,
        max: usize,
    ) -> Option<(Class, usize)> {
        let main = self.lanes.iter().position(|lane| lane.number == 0);
        // The main lane goes first, and the others take turns.
        let in_turn = (self.turn..self.lanes.len()).chain(0..self.turn);
        for index in main.into_iter().chain(in_turn) {
            let class = self.lanes[index].class();
            if !scope.has(class) {
                continue;
            }
            let written = self.lanes[index].write(streams, max);
            if written > 0 {
                if Some(index) != main {
                    self.turn = index + 1;
                }
                self.unsent -= written;
                return Some((class, written));
            }
        }
        None
    }

    /// Ends the streams that have nothing left to write, which makes the carrier report when all of
    /// them have arrived.
    pub fn finish(&mut self, streams: &mut impl Streams<Id = Id>) {
        for lane in self.lanes.iter_mut().filter(|lane| lane.waiting.is_empty()) {
            if let Some(stream) = lane.stream.take() {
                streams.finish(stream);
            }
        }
    }
}

impl<Id: Copy> Lane<Id> {
    /// The class of its next bytes.
    fn class(&self) -> Class {
        match self.number {
            0 if self.large == 0 => Class::Main,
            RECEIPT_LANE => Class::Main,
            0 | TRANSFER_LANE => Class::Bulk,
            _ => Class::Side,
        }
    }

    fn write(&mut self, streams: &mut impl Streams<Id = Id>, max: usize) -> usize {
        if self.waiting.is_empty() {
            return 0;
        }
        if self.stream.is_none() {
            self.stream = streams.open(self.number == 0);
        }
        let Some(stream) = self.stream else { return 0 };
        let written = streams.write(stream, &self.waiting[..max.min(self.waiting.len())]);
        self.waiting.advance(written);
        self.large = self.large.saturating_sub(written);
        // `try_reclaim` tells how large the buffer is, with the part that has been advanced over.
        if self.waiting.is_empty() && self.waiting.try_reclaim(KEPT_CAPACITY) {
            self.waiting = BytesMut::new();
        }
        written
    }
}

/// The receiving side. It holds at most one unfinished message for each of the peer's lanes.
pub(crate) struct Reader<Id> {
    /// The streams that may have bytes to read. They take turns, a message at a time.
    readable: VecDeque<Id>,
    /// What has been read of each stream's next message.
    partial: BTreeMap<Id, Partial>,
}

/// A message that has not all arrived.
#[derive(Default)]
struct Partial {
    /// The codec remembers the message's length, once it has read that.
    codec: LengthDelimitedCodec,
    /// The bytes that the codec has not taken yet.
    buffer: BytesMut,
}

impl<Id> Default for Reader<Id> {
    fn default() -> Self {
        Self {
            readable: VecDeque::new(),
            partial: BTreeMap::new(),
        }
    }
}

impl<Id: Copy + Ord> Reader<Id> {
    pub fn on_readable(&mut self, stream: Id) {
        if !self.readable.contains(&stream) {
            self.readable.push_back(stream);
        }
    }

    /// The next whole message. A length over `max` fails as soon as it is read.
    pub fn next(
        &mut self,
        streams: &mut impl Streams<Id = Id>,
        max: usize,
    ) -> Result<Option<Bytes>, Closed> {
        while let Some(&stream) = self.readable.front() {
            let Partial { codec, buffer } = self.partial.entry(stream).or_default();
            codec.set_max_frame_length(max);
            match codec.decode(buffer) {
                Ok(Some(message)) => {
                    // The message shares the buffer's memory, which the lane must not keep alive.
                    if message.len() > KEPT_CAPACITY {
                        *buffer = BytesMut::from(&buffer[..]);
                    }
                    self.readable.rotate_left(1);
                    return Ok(Some(message.freeze()));
                }
                // The codec reserves all that a length announces, which costs the peer only four
                // bytes.
                Ok(None) if buffer.capacity() > 4 * buffer.len().max(KEPT_CAPACITY) => {
                    *buffer = BytesMut::from(&buffer[..]);
                }
                Ok(None) => {}
                Err(_) => {
                    return Err(Closed::Oversized {
                        length: buffer.try_get_u32().unwrap_or(0) as usize,
                        max,
                    });
                }
            }

            // No whole message is buffered, so read on.
            match streams.read(stream, KEPT_CAPACITY) {
                Chunk::Bytes(bytes) => {
                    buffer.extend_from_slice(&bytes);
                    let length: usize = self
                        .partial
                        .values()
                        .map(|partial| partial.buffer.len())
                        .sum();
                    if length > PARTIAL_MESSAGES * max {
                        return Err(Closed::Oversized { length, max });
                    }
                }
                Chunk::Reset => return Err(cut_short()),
                Chunk::Finished if !buffer.is_empty() => return Err(cut_short()),
                Chunk::Blocked => {
                    self.readable.pop_front();
                }
                Chunk::Finished | Chunk::Gone => {
                    self.partial.remove(&stream);
                    self.readable.pop_front();
                }
            }
        }
        Ok(None)
    }
}
