//! A client's session, given time and mail from outside: its world, its hub and its events.
//!
//! It either follows a server or hosts a world. Both speak to it in the same flow messages, which
//! [`flow`] turns into events, so a game cannot tell the net modes apart by what it is told.

mod flow;
mod sent;

use std::time::Duration;

use super::host::{HOST, Host};
use super::replica::Replica;
use super::{ClientStats, Options};
use crate::error::{Error, Result};
use crate::events::ClientEvent;
use crate::features::Features;
use crate::hooks::Lent;
use crate::ids::Owner;
use crate::mail::{
    ClientPacket, Down, GameEvent, HandshakeAccept, Packets, Redirect, ToClientConnection,
    ToClientReplicator, ToClientWorld, Up, Value,
};
use crate::message::{AnyMessage, Message};
use crate::post::ClientPost;
use crate::prediction::Sampler;
use crate::reason::{Cause, Reason};
use crate::replication::client::weight;
use crate::roles::NetMode;
use crate::schema::{Delivery, Kind};
use crate::server::Setup;
use crate::world::World;
use flow::Stay;
use sent::SentEvents;

/// The events from earlier updates that are kept for a game that does not take them.
const MAX_OLD_EVENTS: usize = 1 << 16;

enum Session {
    None,
    Hosting(Box<Host>),
    Following(Box<Replica>),
}

/// How a session has ended, for whoever holds its link or its server.
pub(super) struct Ending {
    pub reason: Reason,
    /// Where the server has sent the client.
    pub redirect: Option<Redirect>,
}

pub(crate) struct ClientSession {
    pub options: Options,
    session: Session,
    sessions: u32,
    /// What the session's authority can do.
    features: Features,
    /// The server knew the player, which so has a body already. It holds until the first level is ready.
    has_resumed: bool,
    stay: Stay,
    pub hub: crate::hub::Hub,
    /// What the game sees until the real world is ready.
    blank: World,
    sampler: Sampler,
    /// Of the last latest-only event.
    serial: u64,
    sent: SentEvents,
    now: Duration,
    /// The weight of the mail that the Replicator does not know to be read.
    read: u64,
    /// For the game.
    events: Vec<ClientEvent>,
    /// For the link to the server.
    outbox: Vec<ClientPost>,
    ending: Option<Ending>,
}

impl ClientSession {
    pub fn new(options: Options) -> Self {
        let blank = options
            .game
            .make_world(&options.settings, NetMode::Standalone);
        let (stay, sampler, now, events, outbox) = Default::default();
        Self {
            hub: crate::hub::Hub::new(options.client_id, &options.settings),
            options,
            session: Session::None,
            sessions: 0,
            features: Features::ALL,
            has_resumed: false,
            stay,
            blank,
            sampler,
            serial: 0,
            sent: SentEvents::default(),
            now,
            read: 0,
            events,
            ending: None,
            outbox,
        }
    }

    /// What has happened since the last [`take_events`](Self::take_events).
    #[cfg(feature = "sim")]
    pub fn events(&self) -> &[ClientEvent] {
        &self.events
    }

    pub fn take_events(&mut self) -> Vec<ClientEvent> {
        std::mem::take(&mut self.events)
    }

    /// How the session has ended, if it has since the last call.
    pub(super) fn take_ending(&mut self) -> Option<Ending> {
        self.ending.take()
    }

    /// Takes the posts for the link that the session follows.
    pub(super) fn drain_posts(&mut self) -> impl Iterator<Item = ClientPost> {
        self.outbox.drain(..)
    }

    /// A server could not be reached, and will not be tried again.
    pub(super) fn on_connect_failed(&mut self, reason: Reason) {
        self.hub.give_up(&reason);
        self.events.push(ClientEvent::ConnectFailed(reason));
    }

    pub fn net_mode(&self) -> NetMode {
        self.real_world()
            .map_or(NetMode::Standalone, World::net_mode)
    }

    pub fn real_world(&self) -> Option<&World> {
        match &self.session {
            Session::None => None,
            Session::Hosting(host) => Some(&host.authority.world),
            Session::Following(replica) => Some(&replica.world),
        }
    }

    fn real_world_mut(&mut self) -> Option<&mut World> {
        self.session.world_mut()
    }

    /// The first error of the game's hooks since the last call.
    #[cfg(feature = "sim")]
    pub fn take_failure(&mut self) -> Option<String> {
        self.real_world_mut()?.first_failure.take()
    }

    pub fn is_ready(&self) -> bool {
        self.stay.ready || self.net_mode() == NetMode::DedicatedServer
    }

    /// Whether it is in a world, or loading one.
    pub fn is_in_world(&self) -> bool {
        self.stay.epoch != 0
    }

    pub fn world(&self) -> &World {
        self.real_world()
            .filter(|_| self.is_ready())
            .unwrap_or(&self.blank)
    }

    pub fn world_mut(&mut self) -> &mut World {
        let is_ready = self.is_ready();
        self.session
            .world_mut()
            .filter(|_| is_ready)
            .unwrap_or(&mut self.blank)
    }

    pub fn host(&mut self) -> Option<&mut Host> {
        if let Session::Hosting(host) = &mut self.session {
            Some(host)
        } else {
            None
        }
    }

    pub fn stats(&self) -> ClientStats {
        match &self.session {
            Session::Following(replica) => replica.stats(),
            _ => {
                let frame = self.world().frame() as f64;
                ClientStats {
                    server_time: frame,
                    replica_time: frame,
                    input_time: frame,
                    ..ClientStats::default()
                }
            }
        }
    }

    /// When an update will next run a frame.
    pub fn next_frame(&self) -> Duration {
        let unsynchronised = Duration::from_secs_f64(self.blank.rates.frame_time().min(0.05));
        match &self.session {
            Session::Hosting(host) => host.authority.next_due(),
            Session::Following(replica) => {
                self.now + replica.until_next_frame().unwrap_or(unsynchronised)
            }
            Session::None => self.now + unsynchronised,
        }
    }

    /// Takes in the local input, first of all in an update. A bad one counts as the one before.
    pub fn begin_update(&mut self, now: Duration, input: &AnyMessage) -> Result {
        self.now = now;
        self.hub.set_time(now);
        if self.events.len() > MAX_OLD_EVENTS {
            tracing::warn!(
                events = self.events.len(),
                "the game does not take its client's events; the oldest are dropped"
            );
            self.events.drain(..self.events.len() - MAX_OLD_EVENTS / 2);
        }
        if let Some(world) = self.real_world_mut() {
            world.store.forget_touched();
        }
        let (schema, limits) = (self.options.game.schema(), &self.options.settings.limits);
        let value = (!input.message_type().is::<()>())
            .then(|| Value::from_any(schema, input, Kind::Input))
            .transpose()?;
        value
            .as_ref()
            .map(|value| value.check(schema, limits, |_| Ok(())))
            .transpose()?;
        if !self.stay.ready {
            self.sampler = Sampler::default();
        }
        let view_time = match &self.session {
            Session::Following(replica) => replica.view_time(),
            Session::Hosting(host) => host.view_time,
            Session::None => 0.0,
        };
        self.sampler.push(schema, limits, value, view_time);
        Ok(())
    }

    /// Mail from the link that the session follows.
    pub fn handle(&mut self, mail: ToClientWorld) {
        self.read += weight(&mail);
        match (mail, &mut self.session) {
            (ToClientWorld::Flow(flow), Session::Following(_)) => flow
                .body
                .into_iter()
                .for_each(|message| self.on_flow(message)),
            (ToClientWorld::Update(update), Session::Following(replica)) => replica.receive(update),
            (ToClientWorld::Hub(packet), Session::Following(_)) => self.hub.on_packet(packet),
            (ToClientWorld::Link(link), Session::Following(replica)) => {
                replica.set_link(link);
                if !self.features.outcomes {
                    self.sent.presume_heard(self.now);
                }
            }
            _ => {}
        }
    }

    /// Runs the frames that are due, and tells the game what changed. Returns the frames that a host ran.
    pub fn end_update(&mut self, lent: &mut Lent<'_>) -> u32 {
        let _span = self.real_world().map(|world| {
            let owner = world.local_player().unwrap_or(Owner::SERVER);
            tracing::error_span!("update", world = world.name(), %owner, frame = world.frame())
                .entered()
        });
        self.read_host();
        let mut frames = 0;
        match &mut self.session {
            Session::Hosting(host) => frames = host.update(self.now, &mut self.sampler, lent),
            Session::Following(replica) => {
                if !replica.update(
                    self.now,
                    &mut self.sampler,
                    &self.options.drift_policy,
                    lent,
                    &mut self.outbox,
                ) {
                    self.disconnect(Reason::new(
                        Cause::Drift,
                        "the client's clock drifted too far from the server's",
                    ));
                }
            }
            Session::None => {}
        }
        self.read_host();
        lent.tell_levels(self.session.world_mut().unwrap_or(&mut self.blank));
        self.choose_body();
        self.tell();
        self.hub.update();
        self.events.append(&mut self.hub.events);
        if self.hub.packets != Packets::default() {
            self.outbox
                .push(ClientPost::Connection(ToClientConnection::Hub(
                    std::mem::take(&mut self.hub.packets),
                )));
        }
        if self.read > 1 << 18 {
            self.outbox
                .push(ClientPost::Replicator(ToClientReplicator::Read(
                    std::mem::take(&mut self.read),
                )));
        }
        frames
    }

    fn read_host(&mut self) {
        while let Some(message) = self.host().and_then(|host| host.downs.pop_front()) {
            self.on_flow(message);
        }
    }

    /// Sends a message by the stream, or hands it to the hosted world.
    pub fn post(&mut self, message: Up) {
        match &mut self.session {
            Session::Hosting(host) => host.send(message, self.now),
            Session::Following(_) => {
                self.outbox
                    .push(ClientPost::Connection(ToClientConnection::Send(
                        message.into(),
                    )))
            }
            Session::None => {}
        }
    }

    pub fn send(&mut self, event: &AnyMessage) -> Result {
        let schema = self.options.game.schema();
        let value = Value::from_any(schema, event, Kind::Event)?;
        let ty = value.ty(schema);
        value.check(schema, &self.options.settings.limits, |_| Ok(()))?;
        if !self.stay.ready {
            return Err(Error::NotAllowed(format!(
                "`{}` cannot be sent before the world is `Ready`",
                ty.name
            )));
        } else if self.is_reconnecting() {
            return Err(Error::NotAllowed(format!(
                "`{}` cannot be sent while the client reconnects",
                ty.name
            )));
        }
        self.serial += 1;
        let serial = if ty.delivery == Delivery::Latest {
            self.serial
        } else {
            0
        };
        let mut event = GameEvent {
            r#type: value.r#type,
            payload: ty.to_wire(&value.bytes, &mut |_| None),
            serial,
            ..GameEvent::default()
        };
        // A hosted world has the event within this call.
        let is_kept =
            ty.delivery == Delivery::Reliable && matches!(self.session, Session::Following(_));
        if is_kept && self.features.outcomes {
            self.sent
                .check_room(event.payload.len(), &self.options.settings.limits)?;
        }
        self.sent.pay(ty, self.now)?;
        if is_kept {
            let sender = self
                .real_world()
                .and_then(World::local_player)
                .unwrap_or(Owner::SERVER);
            let number = self.sent.keep(
                Message::new(schema, value.clone(), sender, None),
                event.payload.len(),
                self.now,
            );
            event.number = if self.features.outcomes { number } else { 0 };
        }
        let is_reliable = ty.delivery == Delivery::Reliable
            || event.payload.len() > self.options.settings.limits.unreliable_message + 100;
        let packet = ClientPacket {
            epoch: self.stay.epoch,
            events: vec![event],
            ..ClientPacket::default()
        };
        match self.session {
            Session::Following(_) if !is_reliable => self
                .outbox
                .push(ClientPost::Connection(ToClientConnection::Packet(packet))),
            _ => self.post(Up::Packet(packet)),
        }
        Ok(())
    }

    /// Begins a session with a server that has accepted.
    pub fn follow(&mut self, accept: HandshakeAccept) {
        let mut replica = Replica::new(
            &self.options.game,
            &self.options.settings,
            &accept,
            self.options.client_id,
        );
        replica.predictor.checks_determinism = self.options.checks_determinism;
        let connected = ClientEvent::Connected {
            player: Owner(accept.owner),
            resumed: accept.resumed,
        };
        self.replace_session(Session::Following(Box::new(replica)));
        self.features = Features::named(&accept.features);
        self.has_resumed = accept.resumed;
        self.read = weight(&ToClientWorld::Flow(Down::Accept(accept).into()));
        self.events.push(connected);
        self.hub.on_accepted();
    }

    /// Begins a session in a world of this client's own.
    pub fn host_world(&mut self, mut setup: Setup) {
        self.replace_session(Session::None);
        if setup.net_mode == NetMode::Standalone {
            setup.guid_prefix = self.options.guid_prefix.nth(self.sessions);
        }
        self.events
            .extend((setup.net_mode != NetMode::DedicatedServer).then_some(
                ClientEvent::Connected {
                    player: HOST,
                    resumed: false,
                },
            ));
        self.session = Session::Hosting(Box::new(Host::open(
            setup,
            self.options.client_id,
            self.now,
        )));
    }

    /// Whether the client tries to resume by itself after a session that ends for this reason.
    pub(super) fn will_resume(&self, reason: &Reason) -> bool {
        reason.is_outage() && self.options.settings.client.reconnect_for > 0.0
    }

    /// The hub goes with the server, and so does any word on the events that were sent to it.
    fn leave_server(&mut self, reason: &Reason) {
        self.sent.give_up(&mut self.events);
        self.features = Features::ALL;
        self.has_resumed = false;
        self.hub.on_server_lost(reason, self.will_resume(reason));
        self.events.append(&mut self.hub.events);
    }

    fn is_reconnecting(&self) -> bool {
        matches!(&self.session, Session::Hosting(host) if host.is_waiting())
    }

    /// Says whether a server is being dialled. What is left of a lost server's world has no Mode while one is, as that
    /// would answer in the server's name.
    pub fn set_dialling(&mut self, is_dialling: bool) {
        let takes_over = self.options.settings.client.take_over;
        let Session::Hosting(host) = &mut self.session else {
            return;
        };
        if !host.is_adopted() {
            return;
        }
        if is_dialling {
            host.wait();
        } else if takes_over {
            host.take_over(&self.options.game);
        } else {
            self.replace_session(Session::None);
        }
    }

    fn replace_session(&mut self, session: Session) {
        self.leave_server(&Reason::left());
        self.leave_level();
        self.outbox.clear();
        (self.session, self.stay) = (session, Stay::default());
        self.sessions += 1;
    }

    /// Ends the session as travel ends a level: another follows, so the game is not told of a disconnection.
    fn move_on(&mut self, reason: Reason, redirect: Redirect) {
        self.hub.on_redirect();
        self.leave_server(&reason);
        self.replace_session(Session::None);
        self.ending = Some(Ending {
            reason,
            redirect: Some(redirect),
        });
    }

    /// Ends the session after a panic in the game's code, none of which runs again in it.
    pub fn abandon(&mut self, reason: Reason) {
        self.hub.abandon();
        self.leave_server(&reason);
        if let Some(world) = self.session.world_mut() {
            world.clear();
            self.tell();
        }
        (self.session, self.stay) = (Session::None, Stay::default());
        self.events.push(ClientEvent::Disconnected(reason.clone()));
        self.ending = Some(Ending {
            reason,
            redirect: None,
        });
    }

    /// Ends the session. A host's world closes. A follower carries on Standalone with what it has, and with no Mode
    /// until [`set_dialling`](Self::set_dialling) says that no server is coming.
    pub fn disconnect(&mut self, reason: Reason) {
        self.leave_server(&reason);
        let keeps_world = self.stay.ready
            && (self.options.settings.client.take_over || self.will_resume(&reason));
        match std::mem::replace(&mut self.session, Session::None) {
            Session::None => return,
            Session::Following(mut replica) if keeps_world => {
                replica.apply_backlog();
                let (
                    Replica {
                        mut world,
                        simulation,
                        ..
                    },
                    settings,
                ) = (*replica, self.options.settings.clone());
                world.take_authority(self.options.guid_prefix.nth(self.sessions));
                let host = Host::adopt(
                    world,
                    simulation,
                    settings,
                    self.stay.epoch,
                    self.stay.playing,
                    self.now,
                );
                self.session = Session::Hosting(Box::new(host));
                self.stay.drop_open_loads();
            }
            session => {
                self.session = session;
                self.replace_session(Session::None);
            }
        }
        tracing::info!(cause = ?reason.cause(), %reason, "the session has ended");
        self.events.push(ClientEvent::Disconnected(reason.clone()));
        self.ending = Some(Ending {
            reason,
            redirect: None,
        });
    }
}

impl Session {
    fn world_mut(&mut self) -> Option<&mut World> {
        match self {
            Self::None => None,
            Self::Hosting(host) => Some(&mut host.authority.world),
            Self::Following(replica) => Some(&mut replica.world),
        }
    }
}
