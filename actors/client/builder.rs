//! The options of a client that only the native one has, and building it.

use std::sync::Arc;

use super::{Client, shell::Actors};
use crate::actors::platform::{Os, Place, Platform};
use crate::actors::server::ServerBuilder;
use crate::client::ClientBuilder;
use crate::error::Result;

impl ClientBuilder {
    /// Sets the identity and the admission hook for when this client hosts. The rest comes from its
    /// URL and settings.
    pub fn hosting(mut self, options: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Self {
        self.shell_options = Some(Arc::new(options(self.hosting_options())));
        self
    }

    fn hosting_options(&self) -> ServerBuilder {
        let chosen = self
            .shell_options
            .as_ref()
            .and_then(|options| options.downcast_ref::<ServerBuilder>());
        match chosen {
            Some(options) => options.clone(),
            None => ServerBuilder::new(self.options.game.clone()),
        }
    }

    /// A client with no session yet.
    pub fn build(self) -> Result<Client> {
        self.build_on(Os::platform(), None)
    }

    /// [`build`](Self::build), then [`Client::connect_to_server`].
    pub fn connect(self, url: &str) -> Result<Client> {
        let mut client = self.build()?;
        client.connect_to_server(url)?;
        Ok(client)
    }

    /// Without a `place`, the client starts a thread when it first connects.
    pub(crate) fn build_on(
        self,
        platform: Arc<dyn Platform>,
        place: Option<Place>,
    ) -> Result<Client> {
        let hosting = self
            .hosting_options()
            .settings(self.options.settings.clone())
            .no_world();
        let shell = Actors::new(platform.clone(), hosting, place.map(Into::into));
        Ok(Client {
            driver: self.build_driver(shell, || platform.entropy())?,
            clock: platform.clock(),
            viewfinders: Vec::new(),
        })
    }
}
