//! The shell of a [`ClientCore`](super::ClientCore): each link's parts joined by a loop, in place
//! of actors.
//!
//! It also does the two jobs of QUIC that not every transport has: it gives up on a server that
//! does not answer or has fallen silent, and it tells loss from the pings that go unanswered.

use std::{
    collections::{BTreeMap, VecDeque},
    net::SocketAddr,
    time::Duration,
};

use bytes::Bytes;

use super::shell::Traffic;
use super::{ClientOutput, Host, LinkId, Listener, Options, Shell};
use crate::error::{Error, Result};
use crate::flow::{Address, ClientEnd, Handshake};
use crate::mail::{HandshakeRequest, ToClientSentinel, ToClientWorld};
use crate::post::{ClientPost, Post};
use crate::reason::{CODE_FAILED, Reason};
use crate::replication::client::ClientReplicator;
use crate::roles::NetMode;
use crate::server::Setup;
use crate::settings::Limits;
use crate::transport::{Closed, End, Path, Wire};

/// The least time between two flushes by the clock, so that a deadline which stays in the past
/// spins no loop.
const MIN_SLEEP: Duration = Duration::from_millis(1);

/// What the transport has to tell of a link.
pub(super) enum Arrival {
    Opened,
    Message(Bytes),
    Datagram(Bytes),
    Closed(Closed),
}

#[derive(Default)]
pub(super) struct Inline {
    /// The links that the driver holds: an attempt and a live link at most.
    links: BTreeMap<LinkId, InlineLink>,
    /// The id of the last link that was dialled.
    last_link: LinkId,
    /// The latest time that the core was given.
    now: Duration,
    /// What the transport is still to do, oldest first.
    outputs: VecDeque<ClientOutput>,
}

impl Inline {
    /// Returns the time to use, which never runs backwards.
    pub fn advance(&mut self, now: Duration) -> Duration {
        self.now = self.now.max(now);
        self.now
    }

    /// News of a link that the client has let go is dropped.
    pub fn handle(&mut self, link: LinkId, now: Duration, arrival: Arrival) {
        let now = self.advance(now);
        if let Some(link) = self.links.get_mut(&link) {
            link.handle(now, arrival);
            link.run(now, &mut self.outputs);
        }
    }

    pub fn handle_timeout(&mut self, now: Duration) {
        let now = self.advance(now);
        for link in self.links.values_mut() {
            link.handle_timeout(now, &mut self.outputs);
        }
    }

    pub fn poll_timeout(&self) -> Option<Duration> {
        self.links
            .values()
            .filter_map(InlineLink::poll_timeout)
            .min()
    }

    pub fn poll_output(&mut self) -> Option<ClientOutput> {
        self.outputs.pop_front()
    }
}

impl Shell for Inline {
    type Link = LinkId;
    type Listener = NoListener;

    fn prepare_to_dial(&mut self) -> Result {
        Ok(())
    }

    fn dial(&mut self, options: &Options, server: &Address, request: HandshakeRequest) -> LinkId {
        self.last_link.0 += 1;
        let link = self.last_link;
        self.links.insert(
            link,
            InlineLink::new(link, options, server, request, self.now),
        );
        let pins = server.web.pins.iter();
        self.outputs.push_back(ClientOutput::Dial {
            link,
            host: server.host.clone(),
            port: server.port,
            fingerprint: server.fingerprint,
            insecure: server.insecure,
            pins: pins.filter_map(|pin| pin[..].try_into().ok()).collect(),
            websocket: Some(server.web.websocket.clone()).filter(|text| !text.is_empty()),
        });
        link
    }

    fn receive(&mut self, link: &LinkId) -> Option<ToClientWorld> {
        self.links.get_mut(link)?.mailbox.pop_front()
    }

    fn deliver(&mut self, link: &LinkId, posts: impl Iterator<Item = ClientPost>) {
        if let Some(link) = self.links.get_mut(link) {
            link.posts.extend(posts);
            link.run(self.now, &mut self.outputs);
        }
    }

    fn hang_up(&mut self, link: LinkId, farewell: Reason) {
        if let Some(mut link) = self.links.remove(&link) {
            let closed = ToClientSentinel::Closed(farewell.kill_session());
            link.posts.push(ClientPost::Sentinel(closed));
            link.run(self.now, &mut self.outputs);
        }
    }

    fn traffic(&self, link: &LinkId) -> Traffic {
        self.links
            .get(link)
            .map(|link| link.traffic)
            .unwrap_or_default()
    }

    fn listen(&mut self, _: &str, _: NetMode, _: SocketAddr) -> Result<(Setup, NoListener)> {
        Err(Error::NotAllowed(
            "a `ClientCore` has no socket to host on; use a `Client`, or open the level Standalone"
                .into(),
        ))
    }

    fn retire(&mut self, listener: NoListener) {
        match listener {}
    }
}

/// A core cannot host a server, so there is no such value.
pub(super) enum NoListener {}

impl Listener for NoListener {
    fn is_on(&self, _: SocketAddr) -> bool {
        match *self {}
    }

    fn read_mail(&self, _: &mut Host, _: Duration) {
        match *self {}
    }

    fn send_update(&self, _: &mut Host, _: u32, _: Duration) {
        match *self {}
    }

    fn deliver(&self, _: &mut Vec<Post>) {
        match *self {}
    }

    fn close_world(&self, _: &Reason) {
        match *self {}
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Dialling,
    Open,
    Closed,
}

/// The parts that the native client runs as its Connection, Sentinel and Replicator.
struct InlineLink {
    /// What the transport knows the link by.
    id: LinkId,
    /// How far the transport has come with it.
    phase: Phase,
    /// The part of the Connection: pings and packing.
    end: ClientEnd,
    /// The part of the Sentinel.
    handshake: Handshake,
    /// The part of the Replicator: baselines and decoding.
    replicator: ClientReplicator,
    /// What the parts have posted to each other.
    posts: Vec<ClientPost>,
    /// What the end has written for the transport.
    wire: Wire,
    /// The mail that the session reads in its next update.
    mailbox: VecDeque<ToClientWorld>,
    /// When the link was dialled, and then when the server was last heard.
    heard: Duration,
    limits: Limits,
    /// When the end was last flushed.
    flushed: Duration,
    /// The bytes that have passed.
    traffic: Traffic,
}

impl InlineLink {
    fn new(
        id: LinkId,
        options: &Options,
        server: &Address,
        request: HandshakeRequest,
        now: Duration,
    ) -> Self {
        let limits = options.settings.limits;
        let catalog = options.game.catalog();
        Self {
            id,
            phase: Phase::Dialling,
            end: ClientEnd::new(server.to_string(), limits).counting_pings(),
            handshake: Handshake::new(request, catalog.fingerprints()),
            replicator: ClientReplicator::new(catalog.clone(), limits),
            posts: Vec::new(),
            wire: Wire::default(),
            mailbox: VecDeque::new(),
            heard: now,
            limits,
            flushed: now,
            traffic: Traffic::default(),
        }
    }

    fn handle(&mut self, now: Duration, arrival: Arrival) {
        match (self.phase, arrival) {
            (Phase::Dialling, Arrival::Opened) => {
                self.phase = Phase::Open;
                self.end.on_open(now, &mut self.wire, &mut self.posts);
            }
            (Phase::Open, Arrival::Message(message)) => {
                self.traffic.received += message.len() as u64;
                let length = message.len();
                if let Some(max) = self.end.max_message()
                    && length > max
                {
                    self.fail(now, Closed::Oversized { length, max });
                } else {
                    self.end
                        .on_message(now, message, &mut self.wire, &mut self.posts);
                }
            }
            (Phase::Open, Arrival::Datagram(datagram)) => {
                self.traffic.received += datagram.len() as u64;
                self.end.on_datagram(
                    now,
                    datagram,
                    &Path::default(),
                    &mut self.wire,
                    &mut self.posts,
                );
            }
            (Phase::Dialling | Phase::Open, Arrival::Closed(why)) => self.close(now, why),
            _ => return,
        }
        self.heard = now;
    }

    /// When the link is given up, unless the server is heard first.
    fn hear_by(&self) -> Option<Duration> {
        let patience = match self.phase {
            Phase::Dialling => self.limits.handshake_timeout,
            Phase::Open if self.end.is_accepted() => self.limits.silence,
            // Until it accepts, a server has nothing to say, and the end keeps the time for that
            // step itself.
            Phase::Open | Phase::Closed => return None,
        };
        Some(self.heard + Duration::from_secs_f64(patience))
    }

    fn handle_timeout(&mut self, now: Duration, outputs: &mut VecDeque<ClientOutput>) {
        if self.hear_by().is_some_and(|due| due <= now) {
            let why = if self.phase == Phase::Open {
                Closed::TimedOut
            } else {
                Closed::Unreachable
            };
            self.fail(now, why);
        }
        if self.next_flush().is_some_and(|due| due <= now) {
            self.wire.flush = true;
        }
        self.run(now, outputs);
    }

    fn next_flush(&self) -> Option<Duration> {
        if self.phase != Phase::Open {
            return None;
        }
        let deadline = self.end.deadline()?;
        Some(deadline.max(self.flushed + MIN_SLEEP))
    }

    fn poll_timeout(&self) -> Option<Duration> {
        self.next_flush().into_iter().chain(self.hear_by()).min()
    }

    /// Ends the link for a fault that the transport does not know of, and has that close too.
    fn fail(&mut self, now: Duration, why: Closed) {
        self.close(now, why);
        self.wire.close = Some((CODE_FAILED, String::new()));
    }

    fn close(&mut self, now: Duration, why: Closed) {
        self.phase = Phase::Closed;
        self.wire = Wire::default();
        self.end.on_close(now, why, &mut self.posts);
    }

    /// Delivers posts until none is left, and then hands the transport what has been written.
    fn run(&mut self, now: Duration, outputs: &mut VecDeque<ClientOutput>) {
        self.deliver_posts(now);
        // After the posts, so that an input and the acks that came with it leave in one datagram.
        let wants_flush = std::mem::take(&mut self.wire.flush);
        if wants_flush && self.phase == Phase::Open {
            self.flushed = now;
            self.end
                .before_flush(now, &Path::default(), &mut self.wire, &mut self.posts);
        }
        let link = self.id;
        for (lane, bytes) in self.wire.messages.drain(..) {
            self.traffic.sent += bytes.len() as u64;
            outputs.push_back(ClientOutput::Message { link, lane, bytes });
        }
        for bytes in self.wire.datagrams.drain(..) {
            self.traffic.sent += bytes.len() as u64;
            outputs.push_back(ClientOutput::Datagram { link, bytes });
        }
        if let Some((code, text)) = self.wire.close.take() {
            outputs.push_back(ClientOutput::Close { link, code, text });
            if self.phase != Phase::Closed {
                self.close(now, Closed::Local);
                self.deliver_posts(now);
            }
        }
    }

    fn deliver_posts(&mut self, now: Duration) {
        while !self.posts.is_empty() {
            for post in std::mem::take(&mut self.posts) {
                match post {
                    // An end that has asked to close takes no more mail.
                    ClientPost::Connection(_)
                        if self.phase == Phase::Closed || self.wire.close.is_some() => {}
                    ClientPost::Connection(mail) => {
                        self.end.on_mail(now, mail, &mut self.wire, &mut self.posts);
                    }
                    ClientPost::Sentinel(mail) => self.handshake.handle(mail, &mut self.posts),
                    ClientPost::Replicator(mail) => self.replicator.handle(mail, &mut self.posts),
                    ClientPost::World(mail) => self.mailbox.push_back(mail),
                }
            }
        }
    }
}
