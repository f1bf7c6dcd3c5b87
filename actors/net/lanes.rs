//! Reliable messages on QUIC's streams.
//!
//! A lane is one unidirectional stream, opened on first use. On it, each message follows its length as four bytes,
//! big-endian. The lane's number is not sent: it only decides which messages keep their order.

use std::collections::{BTreeMap, VecDeque};

use bytes::{Buf, Bytes, BytesMut};
use quinn_proto::{Connection, Dir, StreamId, WriteError};
use tokio_util::codec::{Decoder, Encoder, LengthDelimitedCodec};

use crate::transport::gate::Scope;
use crate::transport::{Closed, MAX_LANES};

/// A buffer that grew past this is given up once it is empty.
const KEPT_CAPACITY: usize = 2048;
/// The unfinished messages of all lanes may be as long as this many of the largest.
const PARTIAL_MESSAGES: usize = 5;

/// No rate counts what never becomes a message, so it ends the connection.
fn cut_short() -> Closed {
    Closed::Failed("the peer broke off a lane in the middle of a message".into())
}

/// The sending side. QUIC is handed bytes only when they can leave, so what waits here is exactly what is unsent.
#[derive(Default)]
pub(super) struct Writer {
    lanes: Vec<Lane>,
    /// The index of the lane whose turn is next, when lane 0 has nothing.
    turn: usize,
    unsent: usize,
}

struct Lane {
    number: u32,
    stream: Option<StreamId>,
    waiting: BytesMut,
}

impl Writer {
    pub fn unsent(&self) -> usize {
        self.unsent
    }

    pub fn has_unsent(&self, scope: Scope) -> bool {
        match scope {
            Scope::MainLane => self.lanes.iter().any(|lane| lane.number == 0 && !lane.waiting.is_empty()),
            Scope::AllLanes => self.unsent > 0,
        }
    }

    pub fn push(&mut self, number: u32, message: Bytes, max_unsent: usize) -> Result<(), Closed> {
        let unsent = self.unsent + message.len();
        if unsent > max_unsent {
            return Err(Closed::Backlog { unsent });
        }
        let index = self.lanes.iter().position(|lane| lane.number == number).unwrap_or(self.lanes.len());
        if index == MAX_LANES {
            return Err(Closed::Failed(format!("more than {MAX_LANES} lanes are in use")));
        } else if index == self.lanes.len() {
            self.lanes.push(Lane { number, stream: None, waiting: BytesMut::new() });
        }
        let waiting = &mut self.lanes[index].waiting;
        let before = waiting.len();
        let mut codec = LengthDelimitedCodec::builder().max_frame_length(usize::MAX).new_codec();
        codec.encode(message, waiting).map_err(|_| Closed::Backlog { unsent })?;
        self.unsent += waiting.len() - before;
        Ok(())
    }

    /// Hands QUIC up to `max` bytes of one lane, and says how many.
    pub fn write(&mut self, quic: &mut Connection, scope: Scope, max: usize) -> usize {
        let (first, count) = (self.lanes.iter().position(|lane| lane.number == 0), self.lanes.len());
        let in_turn = (self.turn..count).chain(0..self.turn).filter(|_| scope == Scope::AllLanes);
        for index in first.into_iter().chain(in_turn) {
            let written = self.lanes[index].write(quic, max);
            if written > 0 {
                if Some(index) != first {
                    self.turn = index + 1;
                }
                self.unsent -= written;
                return written;
            }
        }
        0
    }

    /// Ends the streams that have nothing left to write, which makes QUIC report when all of them has arrived.
    pub fn finish(&mut self, quic: &mut Connection) {
        for lane in self.lanes.iter_mut().filter(|lane| lane.waiting.is_empty()) {
            if let Some(stream) = lane.stream.take() {
                // It fails only if the peer stopped the stream, and that ends the connection anyway.
                let _ = quic.send_stream(stream).finish();
            }
        }
    }
}

impl Lane {
    fn write(&mut self, quic: &mut Connection, max: usize) -> usize {
        if self.waiting.is_empty() {
            return 0;
        }
        self.stream = self.stream.or_else(|| {
            let stream = quic.streams().open(Dir::Uni)?;
            quic.send_stream(stream).set_priority(i32::from(self.number == 0)).ok()?;
            Some(stream)
        });
        let Some(stream) = self.stream else { return 0 };
        let written = match quic.send_stream(stream).write(&self.waiting[..max.min(self.waiting.len())]) {
            Ok(written) => written,
            Err(WriteError::Blocked | WriteError::Stopped(_) | WriteError::ClosedStream) => return 0,
        };
        self.waiting.advance(written);
        if self.waiting.is_empty() && self.waiting.try_reclaim(KEPT_CAPACITY) {
            self.waiting = BytesMut::new();
        }
        written
    }
}

/// The receiving side. It holds at most one unfinished message for each of the peer's lanes.
#[derive(Default)]
pub(super) struct Reader {
    readable: VecDeque<StreamId>,
    partial: BTreeMap<StreamId, (LengthDelimitedCodec, BytesMut)>,
}

impl Reader {
    pub fn on_readable(&mut self, stream: StreamId) {
        if !self.readable.contains(&stream) {
            self.readable.push_back(stream);
        }
    }

    /// The next whole message. A length over `max` fails as soon as it is read.
    pub fn next(&mut self, quic: &mut Connection, max: usize) -> Result<Option<Bytes>, Closed> {
        while let Some(&stream) = self.readable.front() {
            let (codec, buffer) = self.partial.entry(stream).or_default();
            codec.set_max_frame_length(max);
            match codec.decode(buffer) {
                Ok(Some(message)) => {
                    // The message shares the buffer's memory, which the lane must not keep alive.
                    if message.len() > KEPT_CAPACITY {
                        *buffer = BytesMut::from(&buffer[..]);
                    }
                    return Ok(Some(message.freeze()));
                }
                // The codec reserves all that a length announces, which costs the peer only four bytes.
                Ok(None) if buffer.capacity() > 4 * buffer.len().max(KEPT_CAPACITY) => {
                    *buffer = BytesMut::from(&buffer[..])
                }
                Ok(None) => {}
                Err(_) => return Err(Closed::Oversized { length: buffer.try_get_u32().unwrap_or(0) as usize, max }),
            }
            let mut receiver = quic.recv_stream(stream);
            let chunk = receiver.read(true).ok().map(|mut chunks| {
                let chunk = chunks.next(KEPT_CAPACITY);
                // The packet that brought the data has already scheduled a flush.
                let _ = chunks.finalize();
                chunk
            });
            match chunk {
                Some(Ok(Some(chunk))) => {
                    buffer.extend_from_slice(&chunk.bytes);
                    let length: usize = self.partial.values().map(|(_, buffer)| buffer.len()).sum();
                    if length > PARTIAL_MESSAGES * max {
                        return Err(Closed::Oversized { length, max });
                    }
                }
                Some(Err(quinn_proto::ReadError::Reset(_))) => return Err(cut_short()),
                Some(Ok(None)) if !buffer.is_empty() => return Err(cut_short()),
                Some(Err(quinn_proto::ReadError::Blocked)) => drop(self.readable.pop_front()),
                // The stream has ended.
                _ => {
                    self.partial.remove(&stream);
                    self.readable.pop_front();
                }
            }
        }
        Ok(None)
    }
}
