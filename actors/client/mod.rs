//! A client, as a game holds it: the [`Participant`], and the actors that it talks to.

mod builder;
mod headless;
mod link;
mod sessions;

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use super::{
    clock::Clock,
    contain,
    platform::{Platform, Thread},
    server::WorldMail,
};
use crate::actors::reply::Reply;
use crate::actors::server::{Server, ServerBuilder};
use crate::client::{ClientStats, Participant};
use crate::error::{Error, Result};
use crate::events::{ClientEvent, HubMember, Load};
use crate::flow::check_name;
use crate::game::Game;
use crate::hub::{Hub, Modules};
use crate::mail::{Down, JoinWorld, Up};
use crate::message::AnyMessage;
use crate::pose::Pose;
use crate::reason::Reason;
use crate::roles::NetMode;
use crate::schema::{Event, Input};
use crate::world::{EntityData, World};
pub use builder::ClientBuilder;
pub use headless::{Headless, HeadlessClient};
use link::ServerLink;
use sessions::{Listening, Request, Resumption};

/// One player's end of a game, stepped from the game's own loop: Standalone, as a host, or following a server.
///
/// Call [`update`](Self::update) once for each picture, then read [`events`](Self::events) and draw the
/// [`world`](Self::world). The connection lives on a background thread, so a frozen loop does not drop it.
/// Dropping the client sends what is left of its events and tells the server, which takes a few round trips.
pub struct Client {
    pub(crate) participant: Participant,
    platform: Arc<dyn Platform>,
    clock: Clock,
    hosting: ServerBuilder,
    request: Option<Request>,
    /// To the server that it follows, and to one that has not answered yet.
    link: Option<ServerLink>,
    attempt: Option<ServerLink>,
    listening: Option<Listening>,
    retired: Vec<(Server, Reply<()>)>,
    resumption: Resumption,
    /// The redirects since it was last in a world or a hub.
    hops: u32,
    /// After the links, which must close before it can end.
    thread: Option<Thread>,
}

impl Client {
    /// The options of a client for this game.
    pub fn builder(game: Game) -> ClientBuilder {
        ClientBuilder::new(game)
    }

    /// A client with the default options, which joins a server and asks for a body.
    ///
    /// It returns at once. [`ClientEvent::Connected`] or [`ClientEvent::ConnectFailed`] follows in a later update.
    pub fn connect(game: Game, url: &str) -> Result<Self> {
        Self::builder(game).connect(url)
    }

    /// Takes in the player's input and the server's news, and runs the frames that are due. Any rate will do.
    ///
    /// Give `&()` for no input. An input that is too large or has a NaN is an error, and the update runs without it.
    /// A panic in the game's hooks is an error too, and ends the session.
    pub fn update<T: Input>(&mut self, input: &T) -> Result {
        let now = self.clock.now();
        let taken = self.participant.begin_update(now, &AnyMessage::of(input));
        self.guarded(|client| client.run(now))?;
        self.guarded(|client| {
            client.tidy_up(now);
            client.participant.set_dialling(client.is_dialling());
        })?;
        taken
    }

    fn run(&mut self, now: Duration) {
        self.change_session(now);
        self.participant.set_dialling(self.is_dialling());
        self.link.iter().flat_map(|link| link.mailbox.try_iter()).for_each(|mail| self.participant.handle(mail));
        if let Some((listening, host)) = self.listening.as_ref().zip(self.participant.host()) {
            for mail in listening.mailbox.try_iter() {
                match mail {
                    WorldMail::Posts(posts, _permits) => posts.into_iter().for_each(|mail| host.handle(mail, now)),
                    WorldMail::Run(job) => job(&mut host.stage.world),
                    WorldMail::Close(reason) => host.close(reason, now),
                    WorldMail::ShutDown(_) => {
                        let reason = listening.server.failure().cloned().unwrap_or_else(Reason::shutdown);
                        host.downs.push_back(Down::KillSession(reason.kill_session()))
                    }
                }
            }
        }
        let frames = self.participant.end_update();
        match (self.participant.host(), &self.listening) {
            (Some(host), Some(Listening { wiring, .. })) => {
                wiring.send(&mut host.stage, &mut host.outbox);
                wiring.count(&mut host.stage, frames, now);
            }
            (Some(host), None) => {
                host.stage.forget_changes();
                host.outbox.clear();
            }
            (None, _) => {}
        }
        self.flush();
    }

    fn flush(&mut self) {
        self.link.iter().for_each(|link| link.deliver(&mut self.participant.outbox));
        self.participant.outbox.clear();
    }

    /// Takes what has happened since the last call, in order.
    pub fn events(&mut self) -> Vec<ClientEvent> {
        std::mem::take(&mut self.participant.events)
    }

    /// The world. It is empty until [`ClientEvent::Ready`].
    pub fn world(&self) -> &World {
        self.participant.world()
    }

    /// The world, to change between updates: all of it with the authority, and otherwise what this client writes.
    pub fn world_mut(&mut self) -> &mut World {
        self.participant.world_mut()
    }

    /// The entity that the input controls.
    pub fn body(&self) -> Option<&EntityData> {
        let world = self.world();
        world.entity(world.soul(world.local_player()?)?.body()?)
    }

    /// How the session is networked.
    pub fn net_mode(&self) -> NetMode {
        self.participant.net_mode()
    }

    /// Whether the world is there; see [`ClientEvent::Ready`].
    pub fn is_ready(&self) -> bool {
        self.participant.is_ready()
    }

    /// Whether play has begun in this level; see [`ClientEvent::Playing`].
    pub fn is_playing(&self) -> bool {
        self.participant.is_playing()
    }

    /// Sends an event to the Mode, in the delivery that its schema names.
    ///
    /// After `Ok`, a reliable event reaches the Mode once, or [`ClientEvent::Unconfirmed`] says that it may not have.
    /// It fails before the world is ready, while the client reconnects, over the event's `rate`, and when the limit
    /// `unsent_reliable` of events is unconfirmed.
    pub fn send<T: Event>(&mut self, event: T) -> Result {
        self.hosted(|participant| participant.send(&AnyMessage::of(&event)))??;
        self.flush();
        Ok(())
    }

    /// Asks for a body of a class, or for another one. It is created here at once, under the GUID that is returned.
    ///
    /// The Mode picks the real place, and [`ClientEvent::Playing`] or [`ClientEvent::BodyRefused`] follows.
    pub fn request_body(&mut self, class: &str, wanted: Pose) -> Result<crate::ids::Entity> {
        self.hosted(|participant| participant.request_body(class, wanted))?
    }

    /// Says that a level is loaded; see [`ClientBuilder::manual_loading`]. A load that was overtaken is ignored.
    pub fn finish_load(&mut self, load: Load) -> Result {
        self.hosted(|participant| participant.finish_load(load))
    }

    /// Says that a level cannot be loaded, which ends the session with that reason.
    pub fn fail_load(&mut self, load: Load, why: &str) {
        self.participant.fail_load(load, why);
    }

    /// Asks for a world, when the client is in none. If there is no such world, [`ClientEvent::WorldClosed`] says so.
    pub fn join_world(&mut self, world: &str) -> Result {
        if self.link.is_none() || self.participant.is_in_world() {
            return Err(Error::NotAllowed("only a client that is connected and in no world can ask for one".into()));
        }
        self.participant.post(Up::JoinWorld(JoinWorld { world: world.into() }));
        Ok(())
    }

    /// Joins a hub on the server, after leaving the present one. Without a server yet, it waits for one.
    ///
    /// `factory` instantiates the modules of each member. [`HubEvent::LocalConnected`](crate::HubEvent::LocalConnected) or
    /// [`HubEvent::ConnectFailed`](crate::HubEvent::ConnectFailed) follows.
    pub fn connect_to_hub(&mut self, name: &str, factory: impl FnMut(&HubMember) -> Modules + 'static) -> Result {
        check_name("hub", name).map_err(Error::Invalid)?;
        self.participant.hub.connect(name, Box::new(factory));
        Ok(())
    }

    /// The connection to a hub.
    pub fn hub(&self) -> &Hub {
        &self.participant.hub
    }

    /// The connection to a hub, to change its modules or to leave it.
    pub fn hub_mut(&mut self) -> &mut Hub {
        &mut self.participant.hub
    }

    /// Makes a call that may run the game's hooks. A panic in one ends the session.
    fn guarded<T>(&mut self, call: impl FnOnce(&mut Self) -> T) -> Result<T> {
        contain(|| call(self)).map_err(|panic| {
            self.participant.abandon(panic.clone());
            self.tidy_up(self.clock.now());
            panic.into()
        })
    }

    /// The same for a call of the game's between two updates, which may have asked for a server since the last.
    fn hosted<T>(&mut self, call: impl FnOnce(&mut Participant) -> T) -> Result<T> {
        self.guarded(|client| {
            client.participant.set_dialling(client.is_dialling());
            call(&mut client.participant)
        })
    }

    /// The server that this client hosts, from the call that asked for it: for its URL, events and figures.
    pub fn server(&self) -> Option<&Server> {
        let asked = if let Some(Request::Host(_, listening)) = &self.request { listening.as_ref() } else { None };
        asked.or(self.listening.as_ref()).map(|listening| &listening.server)
    }

    /// The time until an update has a frame to run, for a loop that has nothing to draw.
    pub fn until_next_frame(&self) -> Duration {
        self.participant.next_frame().saturating_sub(self.clock.now())
    }

    /// Its figures, as of the last update.
    pub fn stats(&self) -> ClientStats {
        let traffic = self
            .link
            .as_ref()
            .map(|link| [&link.traffic.received_bytes, &link.traffic.sent_bytes].map(|count| count.load(Relaxed)));
        let [received_bytes, sent_bytes] = traffic.unwrap_or_default();
        ClientStats {
            received_bytes,
            sent_bytes,
            hub_states: self.participant.hub.states_received,
            ..self.participant.stats()
        }
    }

    /// The host of the server that it follows.
    #[cfg(feature = "sim")]
    pub(crate) fn followed_host(&self) -> Option<&str> {
        self.link.as_ref().map(|link| &*link.address.host)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // A panic here has been logged, and there is no session left to end.
        let _ = contain(|| self.leave());
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("net_mode", &self.net_mode())
            .field("ready", &self.is_ready())
            .finish_non_exhaustive()
    }
}
