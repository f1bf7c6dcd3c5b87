//! Targets for what browsers' carriers read: a WebTransport session's streams, and a WebSocket's
//! frames.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use web_transport_proto::{ConnectRequest, http::header::ORIGIN};

use super::{Target, items, list};
use crate::transport::Closed;
use crate::transport::lanes::{Chunk, Reader, Streams};
use crate::transport::origins::Origins;
use crate::transport::tunnel::{MAX_FRAME, Tunnel};
use crate::transport::webtransport::Session;

/// The streams and datagrams of a faulty browser.
pub const WEBTRANSPORT: Target = Target {
    run: |data| drop(play_session(items(data))),
    seeds: || vec![list(&honest_session())],
};
/// The frames of one.
pub const WEBSOCKET: Target = Target {
    run: websocket,
    seeds: websocket_seeds,
};

const MAX_MESSAGE: usize = 1_000;
const ALLOWED: &str = "https://game.example";
pub(super) const REQUEST: u32 = 0;
const DATAGRAMS: u32 = 1;

/// What arrives next.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Piece {
    /// For WebTransport: `REQUEST`, `DATAGRAMS`, or any other for a one-way stream.
    #[prost(uint32, tag = "1")]
    pub stream: u32,
    #[prost(bytes = "bytes", tag = "2")]
    pub bytes: Bytes,
    /// The stream then ends, in good order or not. On a WebSocket this makes it a pong.
    #[prost(bool, optional, tag = "3")]
    pub ends_well: Option<bool>,
}

pub(super) fn piece(stream: u32, bytes: &[u8]) -> Piece {
    Piece {
        stream,
        bytes: Bytes::copy_from_slice(bytes),
        ends_well: None,
    }
}

/// Streams whose flow control takes a few bytes at a time.
#[derive(Default)]
pub(super) struct Pipes {
    arrived: Piece,
    pub written: BTreeMap<u32, Vec<u8>>,
    pub finished: Vec<u32>,
    opened: u32,
}

impl Streams for Pipes {
    type Id = u32;

    fn open(&mut self, _: bool) -> Option<u32> {
        self.opened += 1;
        Some(u32::MAX - self.opened)
    }

    fn write(&mut self, stream: u32, bytes: &[u8]) -> usize {
        let taken = &bytes[..bytes.len().min(32)];
        self.written.entry(stream).or_default().extend(taken);
        taken.len()
    }

    fn finish(&mut self, stream: u32) {
        self.finished.push(stream);
    }

    fn read(&mut self, stream: u32, max: usize) -> Chunk {
        let arrived = &mut self.arrived;
        if stream != arrived.stream {
            return Chunk::Blocked;
        }
        if !arrived.bytes.is_empty() {
            return Chunk::Bytes(arrived.bytes.split_to(max.min(arrived.bytes.len())));
        }
        match arrived.ends_well.take() {
            Some(true) => Chunk::Finished,
            Some(false) => Chunk::Reset,
            None => Chunk::Blocked,
        }
    }
}

/// What a session has made of its input.
#[derive(Default)]
pub(super) struct Outcome {
    pub openings: usize,
    /// Its messages and datagrams.
    pub payloads: Vec<Bytes>,
    pub end: Option<Closed>,
    pub pipes: Pipes,
}

pub(super) fn play_session(pieces: impl Iterator<Item = Piece>) -> Outcome {
    let mut outcome = Outcome::default();
    let origins = Origins::parse(&[ALLOWED.into()]).expect("it is an origin");
    let mut session = Session::new(origins, &mut outcome.pipes);
    session.on_request_stream(REQUEST, 0);
    let mut reader = Reader::default();
    for piece in pieces {
        if let Err(end) = take_piece(&mut session, &mut reader, piece, &mut outcome) {
            outcome.end = Some(end);
            break;
        }
    }
    assert!(outcome.openings <= 1);
    session.close(&mut outcome.pipes, 2, &"€".repeat(400));
    for _ in 0..64 {
        session.flush(&mut outcome.pipes);
    }
    let is_closed = outcome.pipes.finished.contains(&REQUEST);
    assert_eq!(is_closed, session.is_established());
    outcome
}

fn take_piece(
    session: &mut Session<u32>,
    reader: &mut Reader<u32>,
    piece: Piece,
    outcome: &mut Outcome,
) -> Result<(), Closed> {
    let stream = piece.stream;
    if stream == DATAGRAMS {
        outcome
            .payloads
            .extend(session.unwrap_datagram(piece.bytes));
        return Ok(());
    }
    outcome.pipes.arrived = piece;
    if stream == REQUEST {
        outcome.openings += usize::from(session.read_request(&mut outcome.pipes)?);
        return Ok(());
    }
    reader.on_readable(stream);
    while let Some(message) = reader.next(&mut session.lanes(&mut outcome.pipes), MAX_MESSAGE)? {
        assert!(message.len() <= MAX_MESSAGE);
        outcome.payloads.push(message);
    }
    Ok(())
}

pub(super) fn honest_session() -> Vec<Piece> {
    let url = url::Url::parse("https://127.0.0.1:7777/").expect("it is a URL");
    let origin = ALLOWED.parse().expect("it is a header");
    let mut request = Vec::new();
    let connect = ConnectRequest::new(url).with_header(ORIGIN, origin);
    connect.encode(&mut request).expect("it is short");
    vec![
        // HTTP/3's control stream, with empty settings.
        piece(2, &[0, 4, 0]),
        piece(REQUEST, &request),
        Piece {
            ends_well: Some(true),
            ..piece(3, b"\x40\x54\x00\x00\x00\x00\x04lane")
        },
        piece(DATAGRAMS, b"\x00datagram"),
        // A frame of an unknown kind, and then a close capsule with code 1 in two DATA frames.
        piece(REQUEST, b"\x0d\x01?\x00\x03\x68\x43\x07"),
        piece(REQUEST, b"\x00\x07\x00\x00\x00\x01bye"),
    ]
}

fn websocket(data: &[u8]) {
    let mut tunnel = Tunnel::default();
    let mut now = Duration::ZERO;
    for piece in items::<Piece>(data) {
        now += Duration::from_millis((piece.stream % 256).into());
        if piece.ends_well.is_some() {
            tunnel.handle_pong(now, &piece.bytes);
        } else if piece.bytes.len() <= MAX_FRAME && tunnel.has_room() {
            // Whatever comes is sent back, which gives the pongs something to answer.
            match tunnel.handle_binary(piece.bytes) {
                Ok(Some(datagram)) => tunnel.gate.push(now, datagram),
                Ok(None) => {}
                Err(_) => return,
            }
        }
        while let Some(message) = tunnel.next_message(MAX_MESSAGE).transpose() {
            let Ok(message) = message else { return };
            assert!(message.len() <= MAX_MESSAGE);
            assert_eq!(tunnel.writer.push(0, message, usize::MAX), Ok(()));
        }
        tunnel.release(now, false);
        while tunnel.poll_frame().is_some() {}
        assert!(tunnel.path().rtt <= now.max(Duration::from_millis(100)));
    }
}

fn websocket_seeds() -> Vec<Vec<u8>> {
    let pong = Piece {
        ends_well: Some(true),
        ..piece(30, &[0, 0, 0, 1])
    };
    let frames = [
        piece(0, b"\x00\x00\x00\x00\x04la"),
        piece(10, b"\xffdatagram"),
        piece(10, b"\x00ne"),
        pong,
    ];
    vec![list(&frames)]
}
