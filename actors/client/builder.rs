//! The options of a client.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use uuid::Uuid;

use super::Client;
use crate::actors::platform::{Os, Place, Platform};
use crate::actors::server::ServerBuilder;
use crate::client::{Options, Participant};
use crate::error::Result;
use crate::game::Game;
use crate::ids::GuidPrefix;
use crate::pose::Pose;
use crate::prediction::DriftAction;
use crate::settings::Settings;

/// The options of a [`Client`].
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    options: Options,
    resume_token: Bytes,
    hosting: ServerBuilder,
}

impl ClientBuilder {
    pub(crate) fn new(game: Game) -> Self {
        Self { hosting: ServerBuilder::new(game.clone()), options: Options::new(game), resume_token: Bytes::new() }
    }

    /// Replaces the default settings. While it follows a server, that server's rates and world settings hold.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.options.settings = settings;
        self
    }

    /// Sets the UUID that the client gives. Store one to be known again. Default: a random one.
    pub fn client_id(mut self, id: Uuid) -> Self {
        self.options.client_id = id;
        self
    }

    /// Sets what a server's admission hook is given, such as a token.
    pub fn credential(mut self, credential: impl Into<Vec<u8>>) -> Self {
        self.options.credential = credential.into().into();
        self
    }

    /// Offers a token from [`Client::resume_token`] to the first server that accepts this client.
    pub fn resume_token(self, token: impl Into<Vec<u8>>) -> Self {
        Self { resume_token: token.into().into(), ..self }
    }

    /// Sets the class of the body that is asked for whenever a level is ready. Default: the class with no name.
    pub fn class(mut self, class: &str) -> Self {
        self.options.class = Some(class.into());
        self
    }

    /// Says where that body is wanted. It is then there as soon as the level is ready, as after
    /// [`Client::request_body`]. A player who has a body already, by resuming or from the Mode, keeps that.
    pub fn wanted_pose(mut self, pose: Pose) -> Self {
        self.options.wanted_pose = Some(pose);
        self
    }

    /// Asks for no body by itself: the player watches until the game calls [`Client::request_body`].
    pub fn spectator(mut self) -> Self {
        self.options.class = None;
        self
    }

    /// Joins no world, only hubs. Such a client can use a server of any game and schema.
    pub fn hubs_only(mut self) -> Self {
        self.options.hubs_only = true;
        self
    }

    /// Leaves each load open until the game calls [`Client::finish_load`], so that it can take many frames.
    pub fn manual_loading(mut self) -> Self {
        self.options.manual_loading = true;
        self
    }

    /// Decides what to do about a drift beyond the window. It is given the seconds; positive is ahead.
    pub fn drift_policy(mut self, policy: impl Fn(f64) -> DriftAction + Send + Sync + 'static) -> Self {
        self.options.drift_policy = Arc::new(policy);
        self
    }

    /// Sets the identity and the admission hook for when this client hosts. The rest comes from its URL and settings.
    pub fn hosting(self, options: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Self {
        Self { hosting: options(self.hosting), ..self }
    }

    /// A client with no session yet.
    pub fn build(self) -> Result<Client> {
        self.build_on(Os::platform(), None)
    }

    /// [`build`](Self::build), then [`Client::connect_to_server`].
    pub fn connect(self, url: &str) -> Result<Client> {
        let mut client = self.build()?;
        client.connect_to_server(url).map(|()| client)
    }

    pub(super) fn check(&self) -> Result {
        self.options.settings.validate()?;
        self.options.game.check(&self.options.settings.limits)
    }

    /// Without a `place`, the client starts a thread when it first connects.
    pub(crate) fn build_on(self, platform: Arc<dyn Platform>, place: Option<Place>) -> Result<Client> {
        self.check()?;
        let Self { mut options, resume_token, hosting } = self;
        if options.client_id.is_nil() {
            let entropy = platform.entropy();
            options.client_id = uuid::Builder::from_random_bytes(std::array::from_fn(|at| entropy[at])).into_uuid();
        }
        options.guid_prefix = GuidPrefix::random(platform.entropy());
        Ok(Client {
            hosting: hosting.settings(options.settings.clone()).no_world(),
            participant: Participant::new(options),
            clock: platform.clock(),
            platform,
            request: None,
            link: None,
            attempt: None,
            listening: None,
            retired: Vec::new(),
            hops: 0,
            resumption: super::sessions::Resumption::new(resume_token),
            thread: place.map(Into::into),
        })
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("game", &self.options.game).finish_non_exhaustive()
    }
}
