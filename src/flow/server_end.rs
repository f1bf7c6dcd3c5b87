//! A server's end of one connection: decodes, answers pings, holds the client to its rate, and routes.

use std::{net::SocketAddr, time::Duration};

use bytes::Bytes;
use prost::Message;

use super::{backpressure::Backpressure, census::count_items, intake::Intake, latest::Latest};
use crate::ids::{HubId, PeerId};
use crate::mail::receipt::Receiver;
use crate::mail::{
    Actions, ClientHealth, ClientPacket, Connected, Disconnected, Down, EventOutcome, Feedback,
    Flow, FromMember, HubUp, KillSession, LinkLoad, PlayerMail, PongProbe, Receipt, Route,
    ServerPacket, ToClient, ToConnection, ToHub, ToReplicator, ToSentinel, ToServer, ToWorld, Up,
    encode, hub_up, micros, player_mail,
};
use crate::post::Post;
use crate::reason::{Cause, Reason};
use crate::schema::Schema;
use crate::settings::{Limits, Settings};
use crate::transport::{Closed, End, Path, Wire};

/// What a reliable event may take beyond its payload.
const MESSAGE_ENVELOPE: usize = 256;
/// The most items in one message: more moves than a message of the usual limit holds.
const MAX_ITEMS: usize = 1 << 15;
/// The unsent bytes at which a link is full, for its hub.
const FULL_LINK: usize = 128 << 10;
/// How long after `handshake_timeout` this end waits for the Sentinel's own word.
const SENTINEL_GRACE: Duration = Duration::from_millis(500);

pub(crate) struct ServerEnd {
    pub peer: PeerId,
    pub health: ClientHealth,
    address: SocketAddr,
    limits: Limits,
    /// How many the schema has.
    types: usize,
    round: Duration,
    /// Present once the handshake is accepted.
    route: Option<Route>,
    /// Until then: when it must be, and the bytes that have come.
    accept_by: Option<Duration>,
    handshake_bytes: usize,
    hub: Option<HubId>,
    hub_flush: Duration,
    /// In bytes a second.
    hub_budget: f64,
    /// As last told to the hub.
    is_link_full: bool,
    intake: Intake,
    /// By [`Receiver`].
    gauges: [Backpressure; 4],
    /// Why this end closed.
    closing: Option<KillSession>,
    pong: Option<PongProbe>,
    latest: Latest,
    round_trip: Duration,
    /// As last told to the Replicator.
    allowance: Option<u32>,
}

impl ServerEnd {
    pub fn new(peer: PeerId, address: SocketAddr, settings: &Settings, schema: &Schema) -> Self {
        let (limits, rates) = (settings.limits, settings.rates());
        Self {
            peer,
            health: ClientHealth::default(),
            address,
            limits,
            types: schema.types().len(),
            round: Duration::from_secs_f64(rates.send().recip()),
            route: None,
            accept_by: None,
            handshake_bytes: 0,
            hub: None,
            hub_flush: Duration::from_secs_f64(settings.hub.flush_interval),
            hub_budget: settings.hub.byte_budget.into(),
            is_link_full: false,
            intake: Intake::new(&limits, schema),
            gauges: Default::default(),
            closing: None,
            pong: None,
            latest: Latest::default(),
            round_trip: Duration::ZERO,
            allowance: None,
        }
    }

    fn close(&mut self, why: KillSession, wire: &mut Wire) {
        // QUIC's own close is not sent again if it is lost, so the reason goes by the stream first.
        wire.messages
            .push((0, encode(&ToClient::from(Down::KillSession(why.clone())))));
        wire.close = Some((why.code, why.text.clone()));
        self.closing = Some(why);
    }

    fn violation(&mut self, text: impl AsRef<str>, wire: &mut Wire) {
        self.close(Reason::new(Cause::Protocol, text).kill_session(), wire);
    }

    /// Counts what a stranger has sent. Returns false if the connection has ended.
    fn count_handshake(&mut self, bytes: usize, wire: &mut Wire) -> bool {
        if self.route.is_none() {
            self.handshake_bytes += bytes;
            if self.handshake_bytes > self.limits.handshake_bytes {
                let text =
                    "the client sent more than the limit `handshake_bytes` before it was accepted";
                self.close(Reason::new(Cause::Limit, text).kill_session(), wire);
            }
        }
        self.closing.is_none()
    }

    fn is_full(&self, receiver: Receiver) -> bool {
        self.gauges[receiver as usize].is_full()
    }

    /// Counts mail that has just been posted.
    fn weigh(&mut self, receiver: Receiver, letters: usize, bytes: usize, out: &mut Vec<Post>) {
        let receipt = Receipt {
            peer: self.peer,
            receiver: receiver as i32,
        };
        let world = self.route.and_then(|route| route.world);
        let post = || match receiver {
            Receiver::Sentinel => Some(Post::Sentinel(ToSentinel::Receipt(receipt))),
            Receiver::World => world.map(|world| Post::World(world, ToWorld::Receipt(receipt))),
            Receiver::Replicator => {
                world.map(|world| Post::Replicator(world, ToReplicator::Receipt(receipt)))
            }
            Receiver::Hub => self.hub.map(|hub| Post::Hub(hub, ToHub::Receipt(receipt))),
        };
        if post().is_some() {
            out.extend(
                (0..self.gauges[receiver as usize].post(letters, bytes)).filter_map(|_| post()),
            );
        }
    }

    fn feedback(&mut self, epoch: u32, fill: impl FnOnce(&mut Feedback), out: &mut Vec<Post>) {
        if let Some(Route {
            owner,
            world: Some(world),
            ..
        }) = self.route.filter(|route| route.epoch == epoch)
        {
            let mut feedback = Feedback {
                owner,
                epoch,
                ..Feedback::default()
            };
            fill(&mut feedback);
            let bytes = feedback.encoded_len();
            out.push(Post::Replicator(world, ToReplicator::Feedback(feedback)));
            self.weigh(Receiver::Replicator, 1, bytes, out);
        }
    }

    /// Passes on what has been paid for of the last message from the stream, unless a receiver has enough to read.
    fn pass_on(&mut self, now: Duration, wire: &mut Wire, out: &mut Vec<Post>) {
        if self.closing.is_some() || self.gauges.iter().any(|gauge| gauge.is_full()) {
            return;
        }
        match self.intake.take() {
            None => {}
            Some(Up::Packet(packet)) if self.route.is_some() => {
                self.on_stream_packet(now, packet, wire, out)
            }
            Some(Up::Applied(applied)) if self.route.is_some() => {
                self.feedback(
                    applied.epoch,
                    |feedback| feedback.applied = Some(applied.packets),
                    out,
                );
            }
            Some(Up::Hub(message))
                if self.route.is_some()
                    && !matches!(message.body, Some(hub_up::Body::Connect(_))) =>
            {
                self.on_hub(message, None, out)
            }
            Some(message) => self.tell_sentinel(message.into(), out),
        }
    }

    fn tell_sentinel(&mut self, message: ToServer, out: &mut Vec<Post>) {
        let bytes = message.encoded_len();
        out.push(Post::Sentinel(ToSentinel::Flow(Flow {
            peer: self.peer,
            message,
        })));
        // The Sentinel passes some of these on to the world.
        self.weigh(Receiver::Sentinel, 1, bytes, out);
        self.weigh(Receiver::World, 1, bytes, out);
    }

    /// Its epoch may be stale. Only the World knows whether its events still count.
    fn on_stream_packet(
        &mut self,
        now: Duration,
        mut packet: ClientPacket,
        wire: &mut Wire,
        out: &mut Vec<Post>,
    ) {
        packet.events.retain(|event| {
            let is_news = self.latest.is_news(event);
            self.latest.ack(event, self.types);
            is_news
        });
        if self.route.is_some_and(|route| route.world.is_some()) {
            return self.tell_world(now, packet, out);
        }
        for event in packet.events.iter().filter(|event| event.number != 0) {
            let outcome = EventOutcome {
                number: event.number,
                is_heard: false,
            };
            wire.messages
                .push((0, encode(&ToClient::from(Down::EventOutcome(outcome)))));
        }
    }

    fn on_datagram_packet(&mut self, now: Duration, mut packet: ClientPacket, out: &mut Vec<Post>) {
        self.health = packet.health.unwrap_or(self.health);
        let Some(route) = self.route else { return };
        if let Some(ping) = packet.ping {
            self.pong = Some(PongProbe {
                ping_sent: ping.sent,
                received: micros(now),
                held: 0,
            });
        }
        // A latest-only event that is over its rate gets no ack, so the client offers it again.
        packet.events.retain(|event| {
            let is_news = self.latest.is_news(event);
            let passes = is_news && self.intake.pay_for_event(event.r#type);
            if passes || !is_news {
                self.latest.ack(event, self.types);
            }
            passes
        });
        let (ack, unsure) = (packet.ack.take(), std::mem::take(&mut packet.unsure));
        if (ack.is_some() || !unsure.is_empty()) && !self.is_full(Receiver::Replicator) {
            // With every ack, as the view may be newer than the last change.
            let allowance = self.allowance;
            self.feedback(
                packet.epoch,
                |feedback| {
                    *feedback = Feedback {
                        ack,
                        unsure,
                        allowance,
                        ..*feedback
                    }
                },
                out,
            );
        }
        if packet.epoch == route.epoch {
            self.tell_world(now, packet, out);
        }
    }

    fn tell_world(&mut self, now: Duration, packet: ClientPacket, out: &mut Vec<Post>) {
        let ClientPacket {
            epoch,
            input,
            events,
            moves,
            ..
        } = packet;
        if let Some(Route {
            owner,
            world: Some(world),
            ..
        }) = self.route
            && (input.is_some() || !events.is_empty() || !moves.is_empty())
        {
            let (arrived, round_trip) = (micros(now), micros(self.round_trip));
            let actions = Actions {
                input,
                events,
                moves,
                arrived,
                round_trip,
                peer: self.peer,
            };
            let (letters, bytes) = (
                1 + actions.events.len() + actions.moves.len(),
                actions.encoded_len(),
            );
            let mail = PlayerMail {
                owner,
                epoch,
                what: Some(player_mail::What::Actions(actions)),
            };
            out.push(Post::World(world, ToWorld::Player(mail)));
            self.weigh(Receiver::World, letters, bytes, out);
        }
    }

    /// What comes while the client is in no hub is stale.
    fn on_hub(&mut self, message: HubUp, path: Option<&Path>, out: &mut Vec<Post>) {
        let payloads = match &message.body {
            Some(hub_up::Body::Events(events)) => events.payloads.len(),
            Some(hub_up::Body::Update(update)) => update.states.len(),
            _ => 0,
        };
        let (allowance, bytes) = (
            path.map(|path| path.allowance(self.hub_flush) as u32),
            message.encoded_len(),
        );
        out.extend(self.hub.map(|hub| {
            Post::Hub(
                hub,
                ToHub::Member(FromMember {
                    peer: self.peer,
                    message,
                    allowance,
                }),
            )
        }));
        self.weigh(Receiver::Hub, payloads.max(1), bytes, out);
    }

    /// Tells the hub when to hold back this member's events, and when the link has taken half of what waited.
    fn report_link_load(&mut self, unsent: usize, out: &mut Vec<Post>) {
        let full = FULL_LINK.min(self.limits.unsent_reliable / 4);
        let is_full = unsent > if self.is_link_full { full / 2 } else { full };
        if let Some(hub) = self.hub.filter(|_| is_full != self.is_link_full) {
            self.is_link_full = is_full;
            out.push(Post::Hub(
                hub,
                ToHub::LinkLoad(LinkLoad {
                    peer: self.peer,
                    is_full,
                }),
            ));
        }
    }
}

impl End for ServerEnd {
    type Mail = ToConnection;
    type Post = Post;

    fn on_open(&mut self, now: Duration, _: &mut Wire, out: &mut Vec<Post>) {
        self.accept_by =
            Some(now + Duration::from_secs_f64(self.limits.handshake_timeout) + SENTINEL_GRACE);
        let connected = Connected {
            peer: self.peer,
            address: self.address.to_string(),
        };
        out.push(Post::Sentinel(ToSentinel::Connected(connected)));
    }

    fn on_message(&mut self, now: Duration, message: Bytes, wire: &mut Wire, out: &mut Vec<Post>) {
        let bytes = message.len();
        if !self.count_handshake(bytes, wire) {
            return;
        }
        // A client puts as many events into a message for its hub as the limit `hub_event` has room for, at 8 bytes each.
        let most = MAX_ITEMS.max(self.limits.hub_event / 8 + 1);
        let items = count_items(&message);
        if items > most {
            let text =
                format!("the client sent a message of {items} items, over the limit of {most}");
            return self.close(Reason::new(Cause::Limit, text).kill_session(), wire);
        }
        match ToServer::decode(message) {
            Ok(ToServer {
                body: Some(message),
            }) => {
                self.intake.refill(now);
                self.intake.hold(message, bytes);
                self.pass_on(now, wire, out);
            }
            Ok(ToServer { body: None }) => {
                self.violation("a message is empty, or of no known kind", wire)
            }
            Err(error) => self.violation(format!("a message cannot be decoded: {error}"), wire),
        }
    }

    fn on_datagram(
        &mut self,
        now: Duration,
        datagram: Bytes,
        path: &Path,
        wire: &mut Wire,
        out: &mut Vec<Post>,
    ) {
        self.intake.refill(now);
        if !self.intake.pay_for_datagram(datagram.len())
            || !self.count_handshake(datagram.len(), wire)
        {
            return;
        }
        let mut packet = match ClientPacket::decode(datagram) {
            Ok(packet) => packet,
            Err(error) => {
                return self.violation(format!("a datagram cannot be decoded: {error}"), wire);
            }
        };
        self.intake.trim(&mut packet);
        match packet {
            ClientPacket { hub: Some(_), .. } if self.is_full(Receiver::Hub) => {}
            ClientPacket {
                hub: Some(update), ..
            } => self.on_hub(
                HubUp {
                    stint: update.stint,
                    body: Some(hub_up::Body::Update(update)),
                },
                Some(path),
                out,
            ),
            ClientPacket {
                epoch, ack, ping, ..
            } if self.is_full(Receiver::World) => self.on_datagram_packet(
                now,
                ClientPacket {
                    epoch,
                    ack,
                    ping,
                    ..ClientPacket::default()
                },
                out,
            ),
            packet => self.on_datagram_packet(now, packet, out),
        }
    }

    fn on_mail(&mut self, _: Duration, mail: ToConnection, wire: &mut Wire, _: &mut Vec<Post>) {
        // An event's outcome is not worth a packet of its own.
        wire.flush = !matches!(
            mail,
            ToConnection::Send(ToClient {
                body: Some(Down::EventOutcome(_))
            })
        );
        match mail {
            ToConnection::Send(message) => wire.messages.push((0, encode(&message))),
            ToConnection::Route(route) => {
                // A world that has closed returns no receipts.
                if self.route.is_none_or(|old| old.world != route.world) {
                    self.gauges[Receiver::World as usize..=Receiver::Replicator as usize]
                        .fill(Backpressure::default());
                }
                // A large event of a hub is spread out for a player, so that it does not hold up the world's state.
                wire.side_rate = route.world.map(|_| self.hub_budget);
                self.route = Some(route);
                self.allowance = None;
                self.accept_by = None;
            }
            ToConnection::Receipt(receipt) => self.gauges[receipt.receiver() as usize].on_receipt(),
            ToConnection::HubRoute(route) => {
                self.hub = route.hub;
                self.gauges[Receiver::Hub as usize] = Backpressure::default();
                self.is_link_full = false;
            }
            ToConnection::Packets(packets) => wire.write(packets),
            ToConnection::Kill(why) => self.close(why, wire),
        }
    }

    fn before_flush(&mut self, now: Duration, path: &Path, wire: &mut Wire, out: &mut Vec<Post>) {
        if self.accept_by.is_some_and(|deadline| deadline <= now) {
            return self.close(Reason::slow_handshake().kill_session(), wire);
        }
        self.round_trip = path.rtt;
        self.intake.refill(now);
        self.pass_on(now, wire, out);
        self.report_link_load(path.unsent, out);
        let allowance = path.allowance(self.round) as u32;
        if self
            .allowance
            .is_none_or(|told| told.abs_diff(allowance) > told / 8)
        {
            self.allowance = Some(allowance);
            self.feedback(
                self.route.map_or(0, |route| route.epoch),
                |feedback| feedback.allowance = Some(allowance),
                out,
            );
        }
        if self.pong.is_some() || !self.latest.acks.is_empty() {
            let pong = self.pong.take().map(|pong| PongProbe {
                held: (micros(now) - pong.received) as u32,
                ..pong
            });
            wire.datagrams.push(encode(&ServerPacket {
                pong,
                latest_acks: std::mem::take(&mut self.latest.acks),
                ..ServerPacket::default()
            }));
        }
    }

    fn on_close(&mut self, _: Duration, why: Closed, out: &mut Vec<Post>) {
        let why = self
            .closing
            .take()
            .unwrap_or_else(|| why.into_reason("the client").kill_session());
        out.push(Post::Sentinel(ToSentinel::Disconnected(Disconnected {
            peer: self.peer,
            why,
        })));
    }

    fn deadline(&self) -> Option<Duration> {
        let pong = self
            .pong
            .map(|pong| Duration::from_micros(pong.received) + self.flush_interval().mul_f32(1.25));
        [pong, self.intake.solvent_at(), self.accept_by]
            .into_iter()
            .flatten()
            .min()
    }

    fn flush_interval(&self) -> Duration {
        self.round.min(Duration::from_millis(40))
    }

    /// A client over its rate is not read, and QUIC's flow control then slows it down.
    fn max_message(&self) -> Option<usize> {
        let is_ready = self.intake.is_ready() && !self.gauges.iter().any(|gauge| gauge.is_full());
        is_ready.then_some(if self.route.is_some() {
            self.limits.reliable_message.max(self.limits.hub_event) + MESSAGE_ENVELOPE
        } else {
            self.limits.handshake_bytes
        })
    }
}
