//! A client's end of its connection: pings, and packs inputs, acks and events into one datagram a frame.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use prost::Message;

use crate::mail::{
    ClientPacket, Down, GameEvent, InputFrames, KillSession, Nothing, OwnerMove, ServerPacket,
    ToClient, ToClientConnection, ToClientReplicator, ToClientSentinel, Up, encode,
};
use crate::post::ClientPost;
use crate::reason::{Cause, Reason};
use crate::settings::Limits;
use crate::time::{ClockSync, PingLog};
use crate::transport::acks::Acks;
use crate::transport::{Closed, End, MAX_DATAGRAM, Path, Wire};

/// A server's message holds one entity's components at most.
pub(crate) const MAX_SERVER_MESSAGE: usize = 64 << 20;
/// How long the last input is repeated on a lossy link while the game makes no newer one.
const REPEAT_INPUT: Duration = Duration::from_millis(250);
/// The moves that are repeated with it. Each counts against the limit `client_messages`.
const MAX_REPEATED_MOVES: usize = 4;
/// The moves of one entity, from one update, that are repeated even if the link has lost nothing lately.
const BATCH: usize = 4;

/// How often a client that waits to be accepted sends an empty packet. Its acks show QUIC at both ends what was
/// lost, which their timers alone would find too late for the limit `handshake_timeout`.
const KNOCK: Duration = Duration::from_millis(100);
/// How much longer than the server a client waits for a step of joining, so that the server's own reason comes first.
const SERVERS_GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct ClientEnd {
    /// What to call the server in a reason.
    server: String,
    limits: Limits,
    /// While joining: when the server must have accepted, and then when the clocks must agree.
    answer_by: Option<Duration>,
    is_accepted: bool,
    /// The time between flushes. Present once the Sentinel has passed on the tick rate.
    frame: Option<Duration>,
    sync: ClockSync,
    /// Present where the transport does not count the packets that it loses.
    pings: Option<PingLog>,
    is_lossy: bool,
    flushed: Duration,
    closing: Option<KillSession>,
    /// The epoch of all that waits below.
    epoch: u32,
    acks: Acks,
    applied: Option<Up>,
    waiting: ClientPacket,
    last_input: Option<(InputFrames, Duration)>,
    /// The newest move of each entity that went with that input.
    last_moves: Vec<OwnerMove>,
    /// It came with many moves of one entity, as from a slow render loop. The loss of so much would show on any link.
    is_batch: bool,
    /// By type, until the server has them.
    latest: BTreeMap<u32, GameEvent>,
}

impl ClientEnd {
    pub fn new(server: String, limits: Limits) -> Self {
        Self {
            server: format!("the server at {server}"),
            limits,
            ..Self::default()
        }
    }

    /// Tells loss from the pings that go unanswered, and not from the transport's counts.
    pub fn counting_pings(self) -> Self {
        Self {
            pings: Some(PingLog::default()),
            ..self
        }
    }

    pub fn is_accepted(&self) -> bool {
        self.is_accepted
    }

    fn expect_answer(&mut self, now: Duration, seconds: f64) {
        self.answer_by = Some(now + Duration::from_secs_f64(seconds) + SERVERS_GRACE);
    }

    /// Returns whether what carries this epoch is current.
    fn enter_epoch(&mut self, epoch: u32) -> bool {
        if epoch > self.epoch {
            (self.acks, self.waiting, self.last_input, self.latest) = Default::default();
            self.epoch = epoch;
        }
        epoch == self.epoch
    }

    fn close(&mut self, why: KillSession, wire: &mut Wire) {
        wire.close = Some((why.code, why.text.clone()));
        self.closing = Some(why);
    }

    fn queue(&mut self, now: Duration, packet: ClientPacket) {
        if let Some(input) = packet.input {
            self.last_input = Some((input.clone(), now + REPEAT_INPUT));
            self.keep_newest_moves(&packet.moves);
            (self.waiting.input, self.waiting.unsure) = (Some(input), packet.unsure);
        }
        self.waiting.moves.extend(packet.moves);
        self.waiting.health = packet.health.or(self.waiting.health);
        for event in packet.events {
            if event.serial == 0 {
                self.waiting.events.push(event)
            } else {
                drop(self.latest.insert(event.r#type, event))
            }
        }
    }

    /// The server bridges the moves that it lacks, so the newest is all that a repeat needs.
    fn keep_newest_moves(&mut self, moves: &[OwnerMove]) {
        self.last_moves.clear();
        self.is_batch = moves
            .iter()
            .filter(|later| later.entity == moves[0].entity)
            .count()
            >= BATCH;
        for newest in moves.iter().rev() {
            if self.last_moves.len() < MAX_REPEATED_MOVES
                && self
                    .last_moves
                    .iter()
                    .all(|kept| kept.entity != newest.entity)
            {
                self.last_moves.push(newest.clone());
            }
        }
    }

    fn repeats_input(&self, now: Duration) -> bool {
        (self.is_lossy || self.is_batch)
            && self
                .last_input
                .as_ref()
                .is_some_and(|(_, until)| now < *until)
    }

    /// Usually one datagram. What does not fit is split field by field.
    fn pack(&self, packet: ClientPacket, datagrams: &mut Vec<Bytes>) {
        let head = ClientPacket {
            epoch: self.epoch,
            ..ClientPacket::default()
        };
        if packet.encoded_len() + head.encoded_len() <= MAX_DATAGRAM {
            return datagrams.extend((packet.encoded_len() > 0).then(|| {
                encode(&ClientPacket {
                    epoch: self.epoch,
                    ..packet
                })
            }));
        }
        let ClientPacket {
            ack,
            input,
            unsure,
            events,
            moves,
            ping,
            ..
        } = packet;
        let parts = [
            ClientPacket {
                input,
                ..Default::default()
            },
            ClientPacket {
                ack,
                unsure,
                ping,
                ..Default::default()
            },
        ]
        .into_iter()
        .chain(events.into_iter().map(|event| ClientPacket {
            events: vec![event],
            ..Default::default()
        }))
        .chain(moves.into_iter().map(|one| ClientPacket {
            moves: vec![one],
            ..Default::default()
        }));
        let mut open = head.encode_to_vec();
        for part in parts {
            if open.len() + part.encoded_len() > MAX_DATAGRAM {
                datagrams.push(std::mem::replace(&mut open, head.encode_to_vec()).into());
            }
            part.encode_raw(&mut open);
        }
        datagrams.push(open.into());
    }
}

impl End for ClientEnd {
    type Mail = ToClientConnection;
    type Post = ClientPost;

    fn on_open(&mut self, now: Duration, _: &mut Wire, out: &mut Vec<ClientPost>) {
        self.expect_answer(now, self.limits.handshake_timeout);
        out.push(ClientPost::Sentinel(ToClientSentinel::Opened(Nothing {})));
    }

    fn on_message(
        &mut self,
        now: Duration,
        message: Bytes,
        wire: &mut Wire,
        out: &mut Vec<ClientPost>,
    ) {
        match ToClient::decode(message) {
            Ok(message) => {
                match message.body {
                    Some(Down::Accept(_)) => {
                        self.is_accepted = true;
                        self.expect_answer(now, self.limits.silence);
                    }
                    Some(Down::ClockSync(_)) => self.answer_by = None,
                    _ => {}
                }
                out.push(ClientPost::Sentinel(ToClientSentinel::Received(message)));
            }
            Err(error) => self.close(
                Reason::new(
                    Cause::Protocol,
                    format!("the server's message cannot be decoded: {error}"),
                )
                .kill_session(),
                wire,
            ),
        }
    }

    fn on_datagram(
        &mut self,
        now: Duration,
        datagram: Bytes,
        path: &Path,
        wire: &mut Wire,
        out: &mut Vec<ClientPost>,
    ) {
        let mut packet = match ServerPacket::decode(datagram) {
            Ok(packet) => packet,
            Err(error) => {
                return self.close(
                    Reason::new(
                        Cause::Protocol,
                        format!("the server's datagram cannot be decoded: {error}"),
                    )
                    .kill_session(),
                    wire,
                );
            }
        };
        self.latest
            .retain(|_, event| !packet.latest_acks.contains(&event.serial));
        if let Some(pong) = packet.pong.take() {
            let was_synced = self.sync.is_synced();
            if let Some(pings) = &mut self.pings {
                pings.on_pong(pong);
                self.sync
                    .count_packets(pings.sent_packets(), pings.lost_packets());
            } else {
                self.sync
                    .count_packets(path.sent_packets, path.lost_packets);
            }
            if let Some(report) = self.sync.on_pong(now, pong) {
                self.is_lossy = report.loss > 0.001;
                out.push(ClientPost::Replicator(ToClientReplicator::Link(report)));
                out.extend(
                    (!was_synced)
                        .then_some(ClientPost::Sentinel(ToClientSentinel::Probed(Nothing {}))),
                );
            }
        }
        if packet.sequence != 0 || packet.hub.is_some() {
            out.push(ClientPost::Replicator(ToClientReplicator::Packet(packet)));
        }
    }

    fn on_mail(
        &mut self,
        now: Duration,
        mail: ToClientConnection,
        wire: &mut Wire,
        _: &mut Vec<ClientPost>,
    ) {
        match mail {
            ToClientConnection::Send(message) => match message.body {
                // Each count covers those before it.
                Some(applied @ Up::Applied(_)) => self.applied = Some(applied),
                _ => {
                    wire.messages.push((0, encode(&message)));
                    wire.flush = true;
                }
            },
            ToClientConnection::Packet(packet) if self.enter_epoch(packet.epoch) => {
                self.queue(now, packet);
                wire.flush = true;
            }
            ToClientConnection::Acked(acked) if self.enter_epoch(acked.epoch) => {
                self.acks.insert(acked.sequence)
            }
            ToClientConnection::Packet(_) | ToClientConnection::Acked(_) => {}
            ToClientConnection::Hub(packets) => wire.write(packets),
            ToClientConnection::Close(why) => self.close(why, wire),
            ToClientConnection::TickRate(rate) => {
                self.frame = Some(Duration::from_secs(1) / rate.max(30))
            }
        }
    }

    fn before_flush(&mut self, now: Duration, _: &Path, wire: &mut Wire, _: &mut Vec<ClientPost>) {
        // QUIC keeps a connection alive for as long as the server's NetThread runs, whatever its Sentinel does.
        if self.answer_by.is_some_and(|deadline| deadline <= now) {
            let reason = match self.frame {
                None => Reason::slow_handshake(),
                Some(_) => Reason::new(Cause::Timeout, "the clocks were not synchronised in time"),
            };
            return self.close(reason.kill_session(), wire);
        }
        let Some(frame) = self.frame else {
            if now >= self.flushed + KNOCK {
                self.flushed = now;
                wire.datagrams.push(Bytes::new());
            }
            return;
        };
        let mut packet = std::mem::take(&mut self.waiting);
        packet.ping = self.sync.poll_ping(now, frame);
        // The probes of joining come so close together that a server answers only some of them.
        if let (Some(pings), Some(ping)) = (&mut self.pings, packet.ping)
            && self.sync.is_synced()
        {
            pings.on_ping(ping);
        }
        // The transport also flushes for its own reasons, which need not cost a datagram.
        if packet.encoded_len() == 0
            && self.latest.is_empty()
            && !self.acks.is_fresh()
            && self.applied.is_none()
            && !self.repeats_input(now)
            || packet.encoded_len() == 0 && now < self.flushed + frame / 2
        {
            return;
        }
        self.flushed = now;
        if packet.input.is_none() && self.repeats_input(now) {
            packet.input = self.last_input.as_ref().map(|(input, _)| input.clone());
            packet.moves.extend(self.last_moves.iter().cloned());
        }
        packet.ack = self.acks.take();
        packet.events.extend(self.latest.values().cloned());
        wire.messages.extend(
            self.applied
                .take()
                .map(|applied| (0, encode(&crate::mail::ToServer::from(applied)))),
        );
        self.pack(packet, &mut wire.datagrams);
    }

    fn on_close(&mut self, _: Duration, why: Closed, out: &mut Vec<ClientPost>) {
        let why = self
            .closing
            .take()
            .unwrap_or_else(|| why.into_reason(&self.server).kill_session());
        out.push(ClientPost::Sentinel(ToClientSentinel::Closed(why)));
    }

    fn deadline(&self) -> Option<Duration> {
        let Some(frame) = self.frame else {
            return Some(self.flushed + KNOCK);
        };
        // A little over a frame, so that the next input is there to ride with if the game makes one.
        let ride = self.flushed + frame.mul_f32(1.25);
        let is_owing = self.acks.is_fresh()
            || self.applied.is_some()
            || !self.latest.is_empty()
            || self.repeats_input(ride);
        let ping = self.sync.next_ping();
        Some(if is_owing && self.sync.is_synced() {
            ride
        } else if self.sync.is_synced() {
            ping.max(ride)
        } else {
            ping
        })
    }

    #[cfg(feature = "runtime")]
    fn flush_interval(&self) -> Duration {
        self.frame.unwrap_or_default()
    }

    fn max_message(&self) -> Option<usize> {
        Some(MAX_SERVER_MESSAGE)
    }
}
