//! Begins and ends a client's sessions. A call does all that can fail, and the change waits for the next update.
//!
//! A session goes on until the next one has begun: a connection takes its place only when the server accepts.

use std::{net::SocketAddr, sync::mpsc, time::Duration};

use bytes::Bytes;

use super::{Client, link::ServerLink};
use crate::actors::server::{Server, Wiring, WorldMail, WorldSpec};
use crate::client::HOST;
use crate::error::{Error, Result};
use crate::events::ClientEvent;
use crate::flow::{Address, DEFAULT_BIND, Target};
use crate::mail::{Down, KillSession, Redirect, ToClient, ToClientWorld};
use crate::reason::Reason;
use crate::roles::NetMode;
use crate::server::Setup;

/// The least time between two attempts to resume.
const RETRY: Duration = Duration::from_millis(500);
/// The most redirects in a row. Nodes that agree need one, or two while one of them drains.
const MAX_HOPS: u32 = 8;

pub(super) enum Request {
    Connect(Address, Bytes),
    Host(Box<Setup>, Option<Listening>),
    Disconnect,
}

/// The server around a world that this client hosts.
pub(super) struct Listening {
    pub wiring: Wiring,
    pub mailbox: mpsc::Receiver<WorldMail>,
    pub server: Server,
    /// As it was asked for.
    bind: SocketAddr,
}

pub(super) struct Resumption {
    token: Bytes,
    /// The server that gave the token. `None` for a token from the game.
    server: Option<Address>,
    /// While it tries by itself: when to try next, and when to give up.
    retry: Option<(Duration, Duration)>,
}

impl Resumption {
    pub fn new(token: Bytes) -> Self {
        Self { token, server: None, retry: None }
    }
}

impl Client {
    /// Begins the session that a URL names.
    ///
    /// | URL | Session |
    /// |---|---|
    /// | `arena` | the level, Standalone |
    /// | `arena?listen`, `0.0.0.0:7777/arena?listen` | a listen server |
    /// | `arena?dedicated&port=7000` | a dedicated server that [`update`](Self::update) steps |
    /// | `greenroom://host:port/world`, `host:port`, `10.0.0.5`, `[::1]:7777` | a client |
    ///
    /// A bad URL, a missing level or a taken port is an error here, and the running session goes on. A host that
    /// opens another level on the same address travels, and keeps its clients.
    pub fn open_level(&mut self, url: &str) -> Result {
        self.open(Target::parse(url, true)?)
    }

    /// Hosts a level as a listen server, on loopback. To let other machines in, give [`open_level`](Self::open_level) an address.
    pub fn host_level(&mut self, level: &str, port: u16) -> Result {
        self.open(Target::Level {
            level: level.into(),
            mode: NetMode::ListenServer,
            bind: (DEFAULT_BIND.ip(), port).into(),
        })
    }

    /// As [`host_level`](Self::host_level), with no local player.
    pub fn host_dedicated_level(&mut self, level: &str, port: u16) -> Result {
        self.open(Target::Level {
            level: level.into(),
            mode: NetMode::DedicatedServer,
            bind: (DEFAULT_BIND.ip(), port).into(),
        })
    }

    /// Joins a server. A bare word is a host. [`ClientEvent::Connected`] or [`ClientEvent::ConnectFailed`] follows.
    pub fn connect_to_server(&mut self, url: &str) -> Result {
        self.open(Target::parse(url, false)?)
    }

    /// Joins the last server again, as the same player if its grace has not ended.
    pub fn resume(&mut self) -> Result {
        let server = self
            .resumption
            .server
            .clone()
            .ok_or_else(|| Error::NotAllowed("no server has accepted this client yet".into()))?;
        self.ask(Request::Connect(server, self.resumption.token.clone()));
        Ok(())
    }

    /// The secret by which another process can resume as this player; see [`ClientBuilder::resume_token`](crate::ClientBuilder::resume_token).
    pub fn resume_token(&self) -> Option<&[u8]> {
        self.resumption.server.as_ref().map(|_| &*self.resumption.token)
    }

    /// Ends the session. A client carries on Standalone with what it has, and a host's world closes.
    pub fn disconnect(&mut self) {
        self.ask(Request::Disconnect);
    }

    fn open(&mut self, target: Target) -> Result {
        let options = &self.participant.options;
        let request = match target {
            Target::Server(address) => {
                if self.thread.is_none() {
                    self.thread = Some(self.platform.thread("client")?);
                }
                let token = if self.resumption.server.is_none() { self.resumption.token.clone() } else { Bytes::new() };
                Request::Connect(address, token)
            }
            Target::Level { level, mode: NetMode::Standalone, .. } => Request::Host(
                Box::new(Setup::new(&level, &level, &options.game, options.settings.clone(), NetMode::Standalone)?),
                None,
            ),
            Target::Level { level, mode, bind } => {
                let is_here = self.listening.as_ref().is_some_and(|it| it.bind == bind || it.server.address() == bind);
                if let Some(host) =
                    self.participant.host().filter(|host| is_here && host.stage.world.net_mode() == mode)
                {
                    host.stage.world.travel(&level)?;
                    self.withdraw_request();
                    return Ok(());
                }
                // Before the port is taken, so that a wrong level leaves it free.
                Setup::new(
                    &level,
                    &level,
                    &self.participant.options.game,
                    self.participant.options.settings.clone(),
                    mode,
                )?;
                let server = self.hosting.clone().start_on(self.platform.clone(), bind, HOST.get())?;
                let (setup, wiring, mailbox) = server.worlds.wire_for_host(&WorldSpec::from(&*level), mode)?;
                Request::Host(Box::new(setup), Some(Listening { wiring, mailbox, server, bind }))
            }
        };
        self.ask(request);
        Ok(())
    }

    /// Whether it is trying to reach a server, or is about to.
    pub(super) fn is_dialling(&self) -> bool {
        self.attempt.is_some() || self.resumption.retry.is_some() || matches!(self.request, Some(Request::Connect(..)))
    }

    /// The last request before an update counts.
    fn ask(&mut self, request: Request) {
        self.withdraw_request();
        (self.request, self.hops) = (Some(request), 0);
    }

    fn withdraw_request(&mut self) {
        if let Some(Request::Host(_, Some(listening))) = self.request.take() {
            self.retire(listening);
        }
        (self.attempt, self.resumption.retry) = (None, None);
    }

    /// At the frame boundary: carries out the request, and hears how an attempt to connect went.
    pub(super) fn change_session(&mut self, now: Duration) {
        self.retired.retain_mut(|(_, stopped)| stopped.try_take().is_none());
        if let (Some((next, until)), Some(server)) = (self.resumption.retry, &self.resumption.server)
            && self.attempt.is_none()
            && next <= now
        {
            self.request = Some(Request::Connect(server.clone(), self.resumption.token.clone()));
            self.resumption.retry = Some((now + RETRY, until));
        }
        match (self.request.take(), &self.thread) {
            (Some(Request::Connect(address, token)), Some(thread)) => {
                self.attempt =
                    Some(ServerLink::open(&self.platform, &thread.place, &self.participant.options, address, token));
            }
            (Some(Request::Host(setup, listening)), _) => {
                self.leave();
                self.listening = listening;
                self.participant.host_world(*setup);
            }
            (Some(Request::Disconnect), _) => {
                self.leave();
                self.participant.disconnect(Reason::left());
            }
            _ => {}
        }
        if let Some(ToClientWorld::Flow(ToClient { body: Some(answer) })) =
            self.attempt.as_ref().and_then(|link| link.mailbox.try_recv().ok())
        {
            self.on_answer(answer, now);
        }
    }

    fn on_answer(&mut self, answer: Down, now: Duration) {
        match (answer, self.attempt.take()) {
            (Down::Accept(accept), Some(link)) => {
                self.leave();
                self.resumption =
                    Resumption { token: accept.resume_token.clone(), server: Some(link.address.clone()), retry: None };
                self.link = Some(link);
                self.participant.follow(accept);
            }
            (Down::KillSession(KillSession { redirect: Some(redirect), .. }), _) => self.follow(redirect),
            (Down::KillSession(why), _) => {
                let reason = Reason::from_code(why.code, &why.text);
                self.resumption.retry.take_if(|(_, until)| *until <= now || !reason.is_outage());
                if self.resumption.retry.is_none() {
                    self.give_up(reason);
                }
            }
            _ => {}
        }
    }

    fn give_up(&mut self, reason: Reason) {
        self.participant.hub.give_up(&reason);
        self.participant.events.push(ClientEvent::ConnectFailed(reason));
    }

    fn follow(&mut self, redirect: Redirect) {
        self.hops += 1;
        match Address::of(redirect) {
            Ok(address) if self.hops <= MAX_HOPS => {
                _ = self.request.get_or_insert(Request::Connect(address, Bytes::new()))
            }
            Ok(_) => {
                self.give_up(Reason::new(crate::reason::Cause::Moved, "the cluster's nodes keep sending the client on"))
            }
            Err(error) => self.give_up(Reason::new(crate::reason::Cause::Protocol, error.to_string())),
        }
    }

    /// After an update: lets go of a link or a server whose session has ended.
    pub(super) fn tidy_up(&mut self, now: Duration) {
        if self.participant.is_in_world() || self.participant.hub.state() == crate::hub::HubState::Connected {
            self.hops = 0;
        }
        if let Some(redirect) = self.participant.redirect.take() {
            self.follow(redirect);
        }
        let Some(reason) = self.participant.ended.take() else { return };
        let patience = Duration::from_secs_f64(self.participant.options.settings.client.reconnect_for);
        if let Some(link) = &mut self.link {
            if reason.is_outage() && !patience.is_zero() && self.attempt.is_none() {
                self.resumption.retry = Some((now, now + patience));
            }
            link.farewell = reason;
        } else if let Some(listening) =
            self.listening.as_ref().filter(|_| reason.cause() == crate::reason::Cause::Panic)
        {
            listening.wiring.close(&reason);
        }
        self.leave();
    }

    /// Sends what is left of the session, and closes its link or its server.
    pub(super) fn leave(&mut self) {
        if let Some(link) = self.link.take() {
            link.deliver(&mut self.participant.outbox);
        }
        if let Some(listening) = self.listening.take() {
            if let Some(host) = self.participant.host() {
                host.stage.shut_down(Reason::shutdown(), &mut host.outbox);
                listening.wiring.send(&mut host.stage, &mut host.outbox);
            }
            self.retire(listening);
        }
    }

    /// A server takes a round trip to stop, which an update does not wait for.
    fn retire(&mut self, Listening { server, .. }: Listening) {
        let stopped = server.shut_down();
        self.retired.push((server, stopped));
    }
}
