//! The public client with no I/O, clock or thread.

use std::{fmt, time::Duration};

use bytes::Bytes;

use super::inline::{Arrival, Inline};
use super::{ClientBuilder, ClientStats, Driver};
use crate::error::Result;
use crate::events::{CallId, ClientEvent, HubMember, Load, TransferId};
use crate::flow::{BareWord, Target};
use crate::game::Game;
use crate::hooks::LentSimulation;
use crate::hub::{Hub, Modules};
use crate::ids::Entity;
use crate::level::Level;
use crate::mail::encode;
use crate::message::AnyMessage;
use crate::pose::Pose;
use crate::replay::{Playback, Replay};
use crate::roles::NetMode;
use crate::save::Save;
use crate::schema::{Event, Input, Method};
use crate::transport::Closed;
use crate::world::{EntityData, World};

/// Names one connection of a [`ClientCore`]. An attempt and a live link can be there at once, and
/// no id is used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub(super) u64);

/// What a [`ClientCore`] wants of its transport.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientOutput {
    /// Connect to a server, and answer with `handle_open` or `handle_closed`.
    #[non_exhaustive]
    Dial {
        /// The new link.
        link: LinkId,
        /// A name, or an IP address without brackets.
        host: String,
        /// The server's port.
        port: u16,
        /// The SHA-256 of the only certificate to accept, if the URL pins one.
        fingerprint: Option<[u8; 32]>,
        /// The URL says to accept any certificate.
        insecure: bool,
        /// For a browser: the SHA-256 of each certificate that WebTransport may accept. With none,
        /// an authority must have signed it.
        pins: Vec<[u8; 32]>,
        /// For a browser: the TCP port or the whole URL of the server's WebSocket, if that is not
        /// at the same host and port.
        websocket: Option<String>,
    },
    /// Send a message reliably and whole.
    Message {
        /// The link to send it on.
        link: LinkId,
        /// Messages of one lane keep their order. Lane 0 goes before the others.
        lane: u32,
        /// The message, without framing.
        bytes: Bytes,
    },
    /// Send a datagram, or drop it rather than let it wait.
    Datagram {
        /// The link to send it on.
        link: LinkId,
        /// From 0 to 1,150 bytes.
        bytes: Bytes,
    },
    /// Close a link once its messages have arrived, or stop dialling it. The core needs no answer.
    Close {
        /// The link to close.
        link: LinkId,
        /// For the server.
        code: u32,
        /// For the server.
        text: String,
    },
}

/// Why a transport has lost a link, or could not open it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkEnd {
    /// The server has closed it.
    ByServer {
        /// The server's code.
        code: u32,
        /// The server's sentence.
        text: String,
    },
    /// Nothing answered at the server's address.
    Unreachable,
    /// The server fell silent.
    TimedOut,
    /// The server's certificate was not accepted. The text says why.
    Certificate(String),
    /// It failed in another way. The text says how.
    Failed(String),
}

/// A whole client with no I/O, clock or thread, for a platform or an engine that brings its own
/// transport.
///
/// It joins, predicts, travels, resumes and follows redirects by the same code as a native
/// `Client`. Its driver has three duties:
///
/// 1. Hand it what arrives: [`handle_open`](Self::handle_open),
///    [`handle_message`](Self::handle_message), [`handle_datagram`](Self::handle_datagram) and
///    [`handle_closed`](Self::handle_closed).
/// 2. Call [`update`](Self::update) for each picture, and between pictures
///    [`handle_timeout`](Self::handle_timeout) at the time that
///    [`poll_timeout`](Self::poll_timeout) gives.
/// 3. After any call, carry out all that [`poll_output`](Self::poll_output) has.
///
/// Every `now` is the time since any fixed moment, on a clock that never jumps. One that is earlier
/// than the last counts as the last.
///
/// ```
/// use std::time::Duration;
/// use greenroom::{ClientCore, ClientEvent, ClientOutput, Game, LinkEnd, Schema};
///
/// # let random_bytes = [7; 32];
/// let mut core = ClientCore::builder(Game::new("game", "1", Schema::default())).build_core(random_bytes)?;
/// core.connect_to_server("greenroom://example.org:7777")?;
/// core.update(Duration::ZERO, &())?;
/// let Some(ClientOutput::Dial { link, port: 7777, .. }) = core.poll_output() else { panic!() };
///
/// core.handle_closed(link, Duration::from_millis(10), LinkEnd::Unreachable);
/// core.update(Duration::from_millis(16), &())?;
/// assert!(matches!(core.events()[..], [ClientEvent::ConnectFailed(_)]));
/// # Ok::<(), greenroom::Error>(())
/// ```
pub struct ClientCore {
    pub(super) driver: Driver<Inline>,
}

/// The transport's side.
impl ClientCore {
    /// A link that was dialled is open.
    pub fn handle_open(&mut self, link: LinkId, now: Duration) {
        self.driver.shell.handle(link, now, Arrival::Opened);
    }

    /// A whole reliable message has arrived, on any lane. One of over 64 MiB ends the link, so a
    /// transport need never gather more.
    pub fn handle_message(&mut self, link: LinkId, now: Duration, message: impl Into<Bytes>) {
        self.driver
            .shell
            .handle(link, now, Arrival::Message(message.into()));
    }

    /// A datagram has arrived. The nearer `now` is to its arrival, the better the clocks agree.
    pub fn handle_datagram(&mut self, link: LinkId, now: Duration, datagram: impl Into<Bytes>) {
        self.driver
            .shell
            .handle(link, now, Arrival::Datagram(datagram.into()));
    }

    /// A link has ended, or could not be opened. Hand over the messages that came before that
    /// first.
    pub fn handle_closed(&mut self, link: LinkId, now: Duration, end: LinkEnd) {
        let closed = match end {
            LinkEnd::ByServer { code, text } => Closed::ByPeer { code, text },
            LinkEnd::Unreachable => Closed::Unreachable,
            LinkEnd::TimedOut => Closed::TimedOut,
            LinkEnd::Certificate(text) => Closed::Certificate(text),
            LinkEnd::Failed(text) => Closed::Failed(text),
        };
        self.driver.shell.handle(link, now, Arrival::Closed(closed));
    }

    /// Pings, acks, and gives up on a silent server. This keeps a link alive while the game does
    /// not update.
    pub fn handle_timeout(&mut self, now: Duration) {
        self.driver.shell.handle_timeout(now);
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due. Any other call may change it.
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.driver.shell.poll_timeout()
    }

    /// The next thing for the transport to do.
    pub fn poll_output(&mut self) -> Option<ClientOutput> {
        self.driver.shell.poll_output()
    }
}

/// The game's side.
impl ClientCore {
    /// The options of a client for this game. End with [`build_core`](ClientBuilder::build_core).
    pub fn builder(game: Game) -> ClientBuilder {
        ClientBuilder::new(game)
    }

    /// Joins a server, from the next update on. [`ClientEvent::Connected`] or
    /// [`ClientEvent::ConnectFailed`] follows.
    pub fn connect_to_server(&mut self, url: &str) -> Result {
        self.driver.open(Target::parse(url, BareWord::Host)?)
    }

    /// Begins the session that a URL names: a bare word is a level, played Standalone. A core
    /// cannot host a server.
    pub fn open_level(&mut self, url: &str) -> Result {
        self.driver.open(Target::parse(url, BareWord::Level)?)
    }

    /// Plays a replay from the next update on, in place of the present session. It may be of another
    /// version of the game.
    ///
    /// The game is told of levels, entities and events as a spectator is, and can send nothing.
    pub fn play_replay(&mut self, replay: &Replay) -> Result {
        self.driver.play_replay(replay)
    }

    /// The controls of the replay that it plays.
    pub fn playback(&mut self) -> Option<&mut Playback> {
        self.driver.playback()
    }

    /// As [`open_level`](Self::open_level), with the world of a save in place of the URL's level.
    pub fn restore(&mut self, url: &str, save: &Save) -> Result {
        self.driver
            .restore(Target::parse(url, BareWord::Level)?, save)
    }

    /// Takes in the player's input and the server's news, and runs the frames that are due. Any
    /// rate will do.
    ///
    /// Give `&()` for no input. An input that is too large or has a NaN is an error, and the update
    /// runs without it. A panic in the game's hooks is an error too, and ends the session.
    pub fn update<T: Input>(&mut self, now: Duration, input: &T) -> Result {
        self.update_any(now, &AnyMessage::of(input))
    }

    /// As [`update`](Self::update), with an input whose type is known only at run time.
    pub fn update_any(&mut self, now: Duration, input: &AnyMessage) -> Result {
        let now = self.driver.shell.advance(now);
        let result = self.driver.update(now, input);
        self.handle_timeout(now);
        result
    }

    /// As [`update_any`](Self::update_any), with a simulation that is lent for this call.
    pub fn update_with(
        &mut self,
        now: Duration,
        input: &AnyMessage,
        simulation: &mut impl LentSimulation,
    ) -> Result {
        let now = self.driver.shell.advance(now);
        let result = self.driver.update_with(now, input, simulation);
        self.handle_timeout(now);
        result
    }

    /// When an update will next have a frame to run, for a loop that has nothing to draw.
    pub fn next_frame(&self) -> Duration {
        self.driver.session.next_frame()
    }

    /// Takes what has happened since the last call, in order.
    pub fn events(&mut self) -> Vec<ClientEvent> {
        self.driver.session.take_events()
    }

    /// The world. It is empty until [`ClientEvent::Ready`].
    pub fn world(&self) -> &World {
        self.driver.session.world()
    }

    /// The world, to change between updates: all of it with the authority, and otherwise what this
    /// client writes.
    pub fn world_mut(&mut self) -> &mut World {
        self.driver.session.world_mut()
    }

    /// The entity that the input controls.
    pub fn body(&self) -> Option<&EntityData> {
        self.driver.body()
    }

    /// How the session is networked.
    pub fn net_mode(&self) -> NetMode {
        self.driver.session.net_mode()
    }

    /// Whether the world is there; see [`ClientEvent::Ready`].
    pub fn is_ready(&self) -> bool {
        self.driver.session.is_ready()
    }

    /// Whether play has begun in this level; see [`ClientEvent::Playing`].
    pub fn is_playing(&self) -> bool {
        self.driver.session.is_playing()
    }

    /// Sends an event to the Mode, in the delivery that its schema names.
    ///
    /// After `Ok`, a reliable event reaches the Mode once, or [`ClientEvent::Unconfirmed`] says
    /// that it may not have. It fails before the world is ready, while the client reconnects, over
    /// the event's `rate`, and when the limit `unsent_reliable` of events is unconfirmed. A
    /// `(greenroom.durable)` event waits through travel and reconnecting instead.
    pub fn send<T: Event>(&mut self, event: T) -> Result {
        self.send_any(&AnyMessage::of(&event))
    }

    /// As [`send`](Self::send), for a type that is known only at run time.
    pub fn send_any(&mut self, event: &AnyMessage) -> Result {
        self.driver.send(event)
    }

    /// Calls a method of the Mode. It runs at most once, and one [`ClientEvent::Answer`] follows
    /// within `timeout`.
    ///
    /// The call and its answer survive travel and resuming, and it can be made during either. It
    /// fails before the player is in a world, and when the limit `unsent_reliable` is waiting.
    pub fn call<Request: prost::Message, Reply>(
        &mut self,
        method: Method<Request, Reply>,
        request: Request,
        timeout: Duration,
    ) -> Result<CallId> {
        self.call_any(method.name(), encode(&request), timeout)
    }

    /// As [`call`](Self::call), with a method's full name and protobuf bytes.
    pub fn call_any(
        &mut self,
        method: &str,
        request: impl Into<Bytes>,
        timeout: Duration,
    ) -> Result<CallId> {
        self.driver.call(method, request.into(), timeout)
    }

    /// Begins to send the Mode large data, if it [allows](crate::Mode::allow_upload) that. It holds
    /// up neither events, inputs nor state, and [`ClientEvent::Transfer`] tells how it goes.
    ///
    /// It fails while the client reconnects, and when the open uploads would pass the limit
    /// `transfer`.
    pub fn upload(&mut self, name: &str, data: impl Into<Bytes>) -> Result<TransferId> {
        self.driver.upload(name, data.into())
    }

    /// Asks [the Mode](crate::Mode::on_fetch) for large data by a name, also while a level is
    /// waiting to be loaded. [`ClientEvent::Transfer`] brings it.
    pub fn fetch(&mut self, name: &str) -> Result<TransferId> {
        self.driver.fetch(name)
    }

    /// Ends an upload, a download or a fetch. It fails if that has ended already.
    pub fn cancel_transfer(&mut self, id: TransferId) -> Result {
        self.driver.cancel_transfer(id)
    }

    /// Asks for a body of a class, or for another one. It is created here at once, under the GUID
    /// that is returned.
    ///
    /// The Mode picks the real place, and [`ClientEvent::Playing`] or [`ClientEvent::BodyRefused`]
    /// follows.
    pub fn request_body(&mut self, class: &str, wanted: Pose) -> Result<Entity> {
        self.driver.request_body(class, wanted)
    }

    /// Says that a level is loaded; see [`ClientBuilder::manual_loading`]. A load that was
    /// overtaken is ignored.
    pub fn finish_load(&mut self, load: Load) -> Result {
        self.driver.finish_load(load)
    }

    /// As [`finish_load`](Self::finish_load), with a level that the client lacked. If that is not
    /// the server's, this fails and the load stays open.
    pub fn finish_load_with(&mut self, load: Load, level: Level) -> Result {
        self.driver.finish_load_with(load, level)
    }

    /// Says that a level cannot be loaded, which ends the session with that reason.
    pub fn fail_load(&mut self, load: Load, why: &str) {
        self.driver.session.fail_load(load, why);
    }

    /// Asks for a world, when the client is in none. If there is no such world,
    /// [`ClientEvent::WorldClosed`] says so.
    pub fn join_world(&mut self, world: &str) -> Result {
        self.driver.join_world(world)
    }

    /// Joins a hub on the server, after leaving the present one. Without a server yet, it waits for
    /// one.
    ///
    /// `factory` instantiates the modules of each member.
    /// [`HubEvent::LocalConnected`](crate::HubEvent::LocalConnected) or
    /// [`HubEvent::ConnectFailed`](crate::HubEvent::ConnectFailed) follows.
    pub fn connect_to_hub(
        &mut self,
        name: &str,
        factory: impl FnMut(&HubMember) -> Modules + 'static,
    ) -> Result {
        self.driver.connect_to_hub(name, Box::new(factory))
    }

    /// The connection to a hub.
    pub fn hub(&self) -> &Hub {
        &self.driver.session.hub
    }

    /// The connection to a hub, to change its modules or to leave it.
    pub fn hub_mut(&mut self) -> &mut Hub {
        &mut self.driver.session.hub
    }

    /// Joins the last server again, as the same player if its grace has not ended.
    pub fn resume(&mut self) -> Result {
        self.driver.resume()
    }

    /// Whether it is trying by itself to resume after an outage; see
    /// [`reconnect_for`](crate::ClientSettings::reconnect_for).
    pub fn is_reconnecting(&self) -> bool {
        self.driver.is_reconnecting()
    }

    /// The secret by which another process can resume as this player; see
    /// [`ClientBuilder::resume_token`].
    pub fn resume_token(&self) -> Option<&[u8]> {
        self.driver.resume_token()
    }

    /// Ends the session, in the next update. A client carries on Standalone with what it has, and a
    /// host's world closes.
    ///
    /// An attempt to connect or to resume ends too, with [`ClientEvent::ConnectFailed`].
    pub fn disconnect(&mut self) {
        self.driver.disconnect();
    }

    /// Its figures, as of the last update.
    pub fn stats(&self) -> ClientStats {
        self.driver.stats()
    }
}

impl fmt::Debug for ClientCore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientCore")
            .field("net_mode", &self.net_mode())
            .field("ready", &self.is_ready())
            .finish_non_exhaustive()
    }
}
