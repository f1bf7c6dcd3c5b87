//! Several servers as one: a directory of which node holds each world and hub.
//!
//! The store decides every race, by writes that succeed only on the revision that was read. Nodes keep no shared state
//! of their own, and game traffic never passes the store.

mod directory;
mod memory;
#[cfg(feature = "cluster")]
mod nats;
mod registrar;
mod store;

use std::{fmt, sync::Arc};

use prost::Message;

use super::{
    net::hex,
    platform::{Os, Place},
};
use crate::actors::reply::Reply;
use crate::actors::server::{Server, WorldSpec};
use crate::cluster::Leases;
use crate::error::{Error, Result};
use crate::flow::Address;
use crate::mail::{Lease, NodeRecord, Redirect};
pub(crate) use directory::Postbox;
use store::{Bucket, Store};

pub(crate) type OnDemand = Arc<dyn Fn(&str) -> Option<WorldSpec> + Send + Sync>;

#[derive(Clone)]
enum Backend {
    Memory(memory::Memory),
    #[cfg(feature = "cluster")]
    Nats(nats::Options),
}

/// Where the directory of a cluster is, and how this node appears in it.
#[derive(Clone)]
#[must_use]
pub struct Cluster {
    backend: Backend,
    advertised: Option<String>,
}

/// A live node of a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// Where clients reach it, as `HOST:PORT`.
    pub address: String,
    /// The fingerprint of its certificate.
    pub fingerprint: String,
    /// Its players, worlds and hubs, summed.
    pub load: u32,
    /// Whether it takes nothing new.
    pub is_draining: bool,
    /// The worlds whose leases it holds.
    pub worlds: Vec<String>,
    /// The hubs whose leases it holds. A lease outlasts its hub by up to ten seconds.
    pub hubs: Vec<String>,
}

impl Cluster {
    /// A directory in this process, which the servers that are given clones of it share.
    pub fn in_memory() -> Self {
        Self {
            backend: Backend::Memory(memory::Memory::default()),
            advertised: None,
        }
    }

    /// Says under which `HOST:PORT` clients reach this node. Default: the address that it listens on.
    pub fn advertise(self, address: &str) -> Self {
        Self {
            advertised: Some(address.into()),
            ..self
        }
    }

    /// The live nodes, by address. It blocks until the directory has answered.
    pub fn nodes(&self) -> Result<Vec<Node>> {
        let (thread, (answer, reply), backend) = (
            Os::platform().thread("directory")?,
            Reply::channel(),
            self.backend.clone(),
        );
        thread.place.run(move || {
            drop(tokio::task::spawn_local(async move {
                answer.finish(list(backend).await)
            }))
        });
        reply.wait()
    }
}

impl Backend {
    async fn open(self) -> Result<Box<dyn Store>> {
        match self {
            Self::Memory(memory) => Ok(Box::new(memory)),
            #[cfg(feature = "cluster")]
            Self::Nats(options) => Ok(Box::new(options.connect().await?)),
        }
    }
}

async fn list(backend: Backend) -> Result<Vec<Node>> {
    let store = backend.open().await?;
    let mut leases: Vec<_> = store
        .values(Bucket::Leases)
        .await?
        .into_iter()
        .filter_map(|value| Lease::decode(value).ok())
        .collect();
    leases.sort_by(|a, b| a.name.cmp(&b.name));
    let describe = |NodeRecord {
                        id,
                        address,
                        fingerprint,
                        load,
                        is_draining,
                        ..
                    }| {
        let held = |is_hub| {
            leases
                .iter()
                .filter(|it| (&it.node, it.is_hub) == (&id, is_hub))
                .map(|it| it.name.clone())
                .collect()
        };
        Node {
            worlds: held(false),
            hubs: held(true),
            address,
            fingerprint,
            load,
            is_draining,
        }
    };
    let mut nodes: Vec<_> = store.nodes().await?.into_iter().map(describe).collect();
    nodes.sort_by(|a, b| a.address.cmp(&b.address));
    Ok(nodes)
}

/// Starts a server's Directory on `place`, and returns once it has reached the store. Worlds on demand come with the
/// thread that loads their levels.
pub(crate) fn start(
    cluster: Cluster,
    server: &Server,
    on_demand: Option<(OnDemand, Place)>,
    mail: directory::Mail,
    place: Place,
) -> Result {
    let (platform, fingerprint) = (&server.worlds.platform, server.fingerprint.clone());
    let is_alone = matches!(cluster.backend, Backend::Memory(_));
    let address = match cluster.advertised {
        Some(address) => Address::of(Redirect {
            address,
            fingerprint: fingerprint.clone(),
            ..Redirect::default()
        })?
        .to_string(),
        None if server.address().ip().is_unspecified() && !is_alone => {
            return Err(Error::Invalid(format!(
                "a node that listens on {} must advertise an address",
                server.address()
            )));
        }
        None => server.address().to_string(),
    };
    let own = NodeRecord {
        id: hex(&platform.entropy()[..8]),
        address,
        fingerprint,
        ..NodeRecord::default()
    };
    let leases = Leases::new(own, server.worlds.settings.limits.worlds);
    let ((answer, started), worlds, board) = (
        Reply::channel(),
        Arc::downgrade(&server.worlds),
        server.board.clone(),
    );
    place.run(move || {
        tokio::task::spawn_local(async move {
            let registrar = async {
                registrar::Registrar::join(
                    cluster.backend.open().await?,
                    leases,
                    worlds,
                    on_demand,
                    board,
                )
                .await
            };
            answer.finish(
                registrar.await.map(|(registrar, letters)| {
                    directory::Directory::run(registrar, mail, letters)
                }),
            );
        });
    });
    platform.wait(started)
}

// A NATS URL may hold a password.
impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster")
            .field("advertised", &self.advertised)
            .finish_non_exhaustive()
    }
}
