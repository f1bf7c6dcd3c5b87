//! A server's side of one WebTransport session, on the streams of a QUIC connection.
//!
//! ```text
//! control stream    SETTINGS
//! request stream    CONNECT, answered by 200; at the end a DATA frame with a close capsule
//! a lane            0x54, the session's id, then as on plain QUIC
//! a datagram        a quarter of the session's id, then as on plain QUIC
//! ```
//!
//! The session's id is that of the request stream, and a client may open only one of those.
//!
//! A page cannot learn that a stream has arrived, and loses the rest of it by closing. So each lane
//! that has been read to its end is answered by one that ends after a single byte.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes, BytesMut};
use web_transport_proto::{
    Capsule, CapsuleError, ConnectError, ConnectRequest, ConnectResponse, Frame, Setting, Settings,
    StreamUni, VarInt, http::header::ORIGIN,
};

use super::lanes::{Chunk, Streams};
use super::origins::Origins;
use super::{Closed, MAX_LANES};

/// HTTP/3's own one-way streams: control, and two for QPACK.
pub(crate) const HTTP_STREAMS: usize = 3;
/// The most that a peer may send outside its lanes, over the whole connection.
const MAX_HTTP_BYTES: usize = 32 << 10;
/// The longest reason in a close capsule.
const MAX_REASON: usize = 1024;
/// How later drafts name the number of sessions. Safari is reported to want it.
const WT_MAX_SESSIONS: Setting = Setting(VarInt::from_u32(0x14e9_cd29));

/// How far the request stream has come.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Requesting,
    Open,
    /// This end has sent its close capsule.
    Closing,
}

/// What is known of one of the peer's one-way streams.
enum Incoming {
    /// These are the bytes so far of what says its kind.
    Header(Vec<u8>),
    Lane,
    /// It is HTTP/3's, and says nothing that a single session needs.
    Ignored,
}

pub(crate) struct Session<Id> {
    origins: Origins,
    phase: Phase,
    /// The request stream, once the peer has opened it.
    request: Option<Id>,
    /// Its number, which names the session.
    id: VarInt,
    /// What has come on it and is not a whole frame yet.
    frames: BytesMut,
    /// What its DATA frames have brought that is not a whole capsule yet.
    capsules: BytesMut,
    incoming: BTreeMap<Id, Incoming>,
    /// What flow control has held back of this layer's own bytes, by stream.
    owed: BTreeMap<Id, Bytes>,
    /// The bytes that the peer has sent outside its lanes.
    http_bytes: usize,
    /// The streams that the peer has broken off.
    resets: usize,
}

fn broken(text: impl Into<String>) -> Closed {
    Closed::Failed(text.into())
}

impl<Id: Copy + Ord> Session<Id> {
    /// Opens the control stream.
    pub fn new(origins: Origins, streams: &mut impl Streams<Id = Id>) -> Self {
        let mut session = Self {
            origins,
            phase: Phase::Requesting,
            request: None,
            id: VarInt::default(),
            frames: BytesMut::new(),
            capsules: BytesMut::new(),
            incoming: BTreeMap::new(),
            owed: BTreeMap::new(),
            http_bytes: 0,
            resets: 0,
        };
        let mut settings = Settings::default();
        settings.enable_webtransport(1);
        settings.insert(WT_MAX_SESSIONS, VarInt::from_u32(1));
        let mut bytes = Vec::new();
        settings.encode(&mut bytes);
        // A peer that allows no stream never hears that it may ask, and its handshake times out.
        if let Some(control) = streams.open(true) {
            session.write_own(streams, control, &bytes);
        }
        session
    }

    /// Whether the request has been answered, so that a close capsule can reach the page.
    pub fn is_established(&self) -> bool {
        self.phase != Phase::Requesting
    }

    /// The peer has opened a two-way stream. Only the first counts.
    pub fn on_request_stream(&mut self, stream: Id, number: u64) {
        if self.request.is_none() {
            self.request = Some(stream);
            self.id = VarInt::from_u64(number).unwrap_or_default();
        }
    }

    /// Reads what has come on the request stream. Returns whether the session has opened just now.
    pub fn read_request(&mut self, streams: &mut impl Streams<Id = Id>) -> Result<bool, Closed> {
        let Some(stream) = self.request else {
            return Ok(false);
        };
        let has_ended = loop {
            match streams.read(stream, MAX_HTTP_BYTES) {
                Chunk::Bytes(bytes) if self.count_http(bytes.len()) => self.frames.extend(bytes),
                Chunk::Bytes(_) => return Err(broken("its HTTP/3 request is too long")),
                Chunk::Blocked => break false,
                Chunk::Finished | Chunk::Reset | Chunk::Gone => break true,
            }
        };
        let has_opened = self.phase == Phase::Requesting && self.answer(streams, stream)?;
        if self.is_established() {
            self.read_capsules()?;
        }
        if has_ended {
            // As when a tab is closed. The player may come back.
            return Err(broken("the browser has ended the session"));
        }
        Ok(has_opened)
    }

    /// Returns false while the request is not whole.
    fn answer(&mut self, streams: &mut impl Streams<Id = Id>, stream: Id) -> Result<bool, Closed> {
        let mut rest = &self.frames[..];
        let request = match ConnectRequest::decode(&mut rest) {
            Ok(request) => request,
            Err(ConnectError::UnexpectedEnd) => return Ok(false),
            Err(cause) => return Err(broken(format!("it asks for no WebTransport: {cause}"))),
        };
        self.frames.advance(self.frames.len() - rest.len());

        // A page is never shown a status, so even one that is refused gets a session, and then the
        // reason in a capsule.
        let mut response = Vec::new();
        ConnectResponse::OK
            .encode(&mut response)
            .map_err(|cause| broken(cause.to_string()))?;
        self.write_own(streams, stream, &response);
        self.phase = Phase::Open;
        let origin = request.headers.get(ORIGIN);
        self.origins.check(origin.map(|it| it.as_bytes()))?;
        Ok(true)
    }

    /// Fails with the peer's reason if it has closed the session.
    fn read_capsules(&mut self) -> Result<(), Closed> {
        let mut rest = &self.frames[..];
        let mut left = rest.len();
        while let Ok((frame, payload)) = Frame::read(&mut rest) {
            let length = payload.limit();
            if frame == Frame::DATA {
                self.capsules.extend_from_slice(&rest[..length]);
            }
            rest.advance(length);
            left = rest.len();
        }
        self.frames.advance(self.frames.len() - left);

        loop {
            let mut rest = &self.capsules[..];
            match Capsule::decode(&mut rest) {
                Ok(Capsule::CloseWebTransportSession { code, reason }) => {
                    return Err(Closed::ByPeer { code, text: reason });
                }
                Ok(_) => self.capsules.advance(self.capsules.len() - rest.len()),
                Err(CapsuleError::UnexpectedEnd | CapsuleError::VarInt(_)) => return Ok(()),
                Err(cause) => return Err(broken(format!("a capsule cannot be read: {cause}"))),
            }
        }
    }

    /// Gives the page a reason, which QUIC's own close would lose.
    pub fn close(&mut self, streams: &mut impl Streams<Id = Id>, code: u32, text: &str) {
        let (Phase::Open, Some(stream)) = (self.phase, self.request) else {
            return;
        };
        let reason = text[..text.floor_char_boundary(MAX_REASON)].into();
        let mut capsule = Vec::new();
        Capsule::CloseWebTransportSession { code, reason }.encode(&mut capsule);
        let mut frame = Vec::new();
        Frame::DATA.encode(&mut frame);
        VarInt::from_u32(capsule.len() as u32).encode(&mut frame);
        frame.extend(capsule);
        self.phase = Phase::Closing;
        self.write_own(streams, stream, &frame);
    }

    /// Tries again to write what flow control has held back.
    pub fn flush(&mut self, streams: &mut impl Streams<Id = Id>) {
        for (stream, bytes) in std::mem::take(&mut self.owed) {
            self.write_own(streams, stream, &bytes);
        }
    }

    /// Writes bytes of this layer, or keeps them ahead of all else on their stream.
    fn write_own(&mut self, streams: &mut impl Streams<Id = Id>, stream: Id, bytes: &[u8]) {
        let earlier = self.owed.remove(&stream).unwrap_or_default();
        let mut bytes = Bytes::from([&earlier, bytes].concat());
        bytes.advance(streams.write(stream, &bytes));
        if !bytes.is_empty() {
            self.owed.insert(stream, bytes);
        } else if self.phase == Phase::Closing && self.request == Some(stream) {
            streams.finish(stream);
        }
    }

    /// Returns whether the peer is still within its limit.
    fn count_http(&mut self, bytes: usize) -> bool {
        self.http_bytes += bytes;
        self.http_bytes <= MAX_HTTP_BYTES
    }

    pub fn wrap_datagram(&self, datagram: &[u8]) -> Bytes {
        let mut bytes = Vec::with_capacity(1 + datagram.len());
        self.quarter_id().encode(&mut bytes);
        bytes.extend_from_slice(datagram);
        bytes.into()
    }

    /// `None` for one that is not of this session.
    pub fn unwrap_datagram(&self, mut datagram: Bytes) -> Option<Bytes> {
        (VarInt::decode(&mut datagram).ok()? == self.quarter_id()).then_some(datagram)
    }

    fn quarter_id(&self) -> VarInt {
        VarInt::from_u64(self.id.into_inner() / 4).unwrap_or_default()
    }

    /// The streams as lanes see them: with no header, and without HTTP/3's own.
    pub fn lanes<'a, S>(&'a mut self, streams: &'a mut S) -> Lanes<'a, S, Id> {
        Lanes {
            session: self,
            streams,
        }
    }
}

/// What a stream is, once `header` has enough of its first bytes to tell.
fn kind_of(mut header: &[u8], session: VarInt) -> Option<Incoming> {
    if StreamUni::decode(&mut header).ok()? != StreamUni::WEBTRANSPORT {
        return Some(Incoming::Ignored);
    }
    if VarInt::decode(&mut header).ok()? == session {
        Some(Incoming::Lane)
    } else {
        Some(Incoming::Ignored)
    }
}

pub(crate) struct Lanes<'a, S, Id> {
    session: &'a mut Session<Id>,
    streams: &'a mut S,
}

impl<S: Streams<Id = Id>, Id: Copy + Ord> Streams for Lanes<'_, S, Id> {
    type Id = Id;

    fn open(&mut self, is_main: bool) -> Option<Id> {
        let stream = self.streams.open(is_main)?;
        let mut header = Vec::new();
        StreamUni::WEBTRANSPORT.encode(&mut header);
        self.session.id.encode(&mut header);
        self.session.write_own(self.streams, stream, &header);
        Some(stream)
    }

    fn write(&mut self, stream: Id, bytes: &[u8]) -> usize {
        if self.session.owed.contains_key(&stream) {
            return 0;
        }
        self.streams.write(stream, bytes)
    }

    fn finish(&mut self, stream: Id) {
        self.streams.finish(stream);
    }

    fn read(&mut self, stream: Id, max: usize) -> Chunk {
        let session = &mut *self.session;
        loop {
            let incoming = session.incoming.entry(stream);
            let incoming = incoming.or_insert(Incoming::Header(Vec::new()));
            // A header is read a byte at a time, so that none of the lane comes with it.
            let is_header = matches!(incoming, Incoming::Header(_));
            let bytes = match self.streams.read(stream, if is_header { 1 } else { max }) {
                Chunk::Bytes(bytes) => bytes,
                Chunk::Blocked => return Chunk::Blocked,
                // A browser breaks off its lanes as it closes, and that may overtake its capsule.
                Chunk::Reset if session.resets < MAX_LANES => {
                    session.resets += 1;
                    session.incoming.remove(&stream);
                    return Chunk::Gone;
                }
                end => {
                    let was = session.incoming.remove(&stream);
                    if let (Chunk::Finished, Some(Incoming::Lane)) = (&end, was)
                        && let Some(answer) = self.open(false)
                    {
                        // Firefox ends the connection on a stream that has only its header.
                        self.write(answer, &[0]);
                        self.finish(answer);
                    }
                    return end;
                }
            };
            match incoming {
                Incoming::Lane => return Chunk::Bytes(bytes),
                Incoming::Ignored => {}
                Incoming::Header(header) => {
                    header.extend_from_slice(&bytes);
                    if let Some(kind) = kind_of(header, session.id) {
                        *incoming = kind;
                    }
                }
            }
            if !session.count_http(bytes.len()) {
                return Chunk::Reset;
            }
        }
    }
}
