//! The options of a client.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use uuid::Uuid;

use super::inline::Inline;
use super::{ClientCore, Driver, Options, Shell};
use crate::error::Result;
use crate::game::Game;
use crate::ids::GuidPrefix;
use crate::pose::Pose;
use crate::prediction::DriftAction;
use crate::settings::Settings;

/// The options of a `Client` or a [`ClientCore`].
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    /// What holds for every session.
    pub(crate) options: Options,
    /// The token to offer until a server has accepted. It is empty if there is none.
    resume_token: Bytes,
    /// What only a shell knows the type of: the native client's options for hosting.
    #[cfg(feature = "runtime")]
    pub(crate) shell_options: Option<Arc<dyn std::any::Any + Send + Sync>>,
}

impl ClientBuilder {
    pub(crate) fn new(game: Game) -> Self {
        Self {
            options: Options::new(game),
            resume_token: Bytes::new(),
            #[cfg(feature = "runtime")]
            shell_options: None,
        }
    }

    /// Replaces the default settings. While it follows a server, that server's rates and world
    /// settings hold.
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

    /// Offers a token from [`resume_token`](ClientCore::resume_token) to the first server that
    /// accepts this client.
    pub fn resume_token(self, token: impl Into<Vec<u8>>) -> Self {
        Self {
            resume_token: token.into().into(),
            ..self
        }
    }

    /// Sets the class of the body that is asked for whenever a level is ready. Default: the class
    /// with no name.
    pub fn class(mut self, class: &str) -> Self {
        self.options.class = Some(class.into());
        self
    }

    /// Says where that body is wanted. It is then there as soon as the level is ready, as after
    /// [`request_body`](ClientCore::request_body). A player who has a body already, by resuming or
    /// from the Mode, keeps that.
    pub fn wanted_pose(mut self, pose: Pose) -> Self {
        self.options.wanted_pose = Some(pose);
        self
    }

    /// Asks for no body by itself: the player watches until the game calls
    /// [`request_body`](ClientCore::request_body).
    pub fn spectator(mut self) -> Self {
        self.options.class = None;
        self
    }

    /// Joins no world, only hubs. Such a client can use a server of any game and schema.
    pub fn hubs_only(mut self) -> Self {
        self.options.hubs_only = true;
        self
    }

    /// Leaves each load open until the game calls [`finish_load`](ClientCore::finish_load), so that
    /// it can take many frames.
    pub fn manual_loading(mut self) -> Self {
        self.options.manual_loading = true;
        self
    }

    /// Decides what to do about a drift beyond the window. It is given the seconds; positive is
    /// ahead.
    pub fn drift_policy(
        mut self,
        policy: impl Fn(f64) -> DriftAction + Send + Sync + 'static,
    ) -> Self {
        self.options.drift_policy = Arc::new(policy);
        self
    }

    /// A client with no I/O and no session yet. Its id and the GUIDs of its own worlds come from
    /// `random_bytes`, which must differ from one client to the next.
    pub fn build_core(self, random_bytes: [u8; 32]) -> Result<ClientCore> {
        Ok(ClientCore {
            driver: self.build_driver(Inline::default(), || random_bytes)?,
        })
    }

    pub(crate) fn check(&self) -> Result {
        self.options.settings.validate()?;
        self.options.game.check(&self.options.settings.limits)
    }

    pub(crate) fn build_driver<S: Shell>(
        self,
        shell: S,
        mut entropy: impl FnMut() -> [u8; 32],
    ) -> Result<Driver<S>> {
        self.check()?;
        let mut options = self.options;
        if options.client_id.is_nil() {
            let random = entropy();
            options.client_id =
                uuid::Builder::from_random_bytes(std::array::from_fn(|at| random[at])).into_uuid();
        }
        options.guid_prefix = GuidPrefix::random(entropy());
        Ok(Driver::new(options, self.resume_token, shell))
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("game", &self.options.game)
            .finish_non_exhaustive()
    }
}
