//! Checks a server's options, and starts its actors.

use std::{
    fmt,
    net::SocketAddr,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use super::{
    Server, WorldSpec, Worlds,
    hub::{HubStarter, RulesFactory},
    sentinel::{Admission, AdmissionHook, Sentinel},
    switchboard::{ServerRouter, Switchboard},
    thread_count,
    workers::Pool,
};
use crate::actors::cluster;
use crate::actors::cluster::{Cluster, OnDemand, Postbox};
use crate::actors::net::{Identity, NetHandle, NetThread};
use crate::actors::platform::{Os, Platform};
use crate::actors::quota::Quota;
use crate::actors::reply::Reply;
use crate::error::Result;
use crate::flow::{Applicant, DEFAULT_BIND, Roster, bind_address};
use crate::game::Game;
use crate::hub::HubRules;
use crate::ids::GuidPrefix;
use crate::settings::Settings;

/// The options of a [`Server`].
#[derive(Clone)]
#[must_use]
pub struct ServerBuilder {
    pub(crate) game: Game,
    pub(crate) settings: Settings,
    bind: Option<String>,
    pub(crate) identity: Option<Identity>,
    admission: Option<AdmissionHook>,
    pub(crate) hub_rules: Option<RulesFactory>,
    cluster: Option<Cluster>,
    on_demand: Option<OnDemand>,
    /// `None`: the game's default level.
    worlds: Option<Vec<WorldSpec>>,
}

impl ServerBuilder {
    pub(crate) fn new(game: Game) -> Self {
        Self {
            game,
            settings: Settings::default(),
            bind: None,
            identity: None,
            admission: None,
            hub_rules: None,
            cluster: None,
            on_demand: None,
            worlds: None,
        }
    }

    /// Sets the address to listen on, such as `0.0.0.0:7777`. Port 0 picks a free one. Default `127.0.0.1:7777`.
    pub fn bind(self, address: impl fmt::Display) -> Self {
        Self {
            bind: Some(address.to_string()),
            ..self
        }
    }

    /// Replaces the default settings.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Sets the certificate. Without one the server makes its own, and its [URL](Server::url) changes with each start.
    pub fn identity(self, identity: Identity) -> Self {
        Self {
            identity: Some(identity),
            ..self
        }
    }

    /// Decides who may join: the hook gives the player's verified identity, if it has one, or refuses with an `Err`.
    ///
    /// It runs in a tokio runtime on a thread of its own, and has `handshake_timeout` to answer. A player who
    /// resumes is not asked about again. Without a hook everyone is admitted.
    pub fn admission<F>(self, hook: impl Fn(Applicant) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<String>>> + 'static,
    {
        Self {
            admission: Some(Arc::new(move |applicant| Box::pin(hook(applicant)))),
            ..self
        }
    }

    /// Says how to make the rules of each hub, from its name. Without any, everyone is admitted and everything relayed.
    pub fn hub_rules<R: HubRules>(self, make: impl Fn(&str) -> R + Send + Sync + 'static) -> Self {
        Self {
            hub_rules: Some(Arc::new(move |hub| Box::new(make(hub)))),
            ..self
        }
    }

    /// Opens a world at the start. Clients that name none join the first. Default: one, named after the game's first level.
    pub fn world(mut self, world: impl Into<WorldSpec>) -> Self {
        self.worlds.get_or_insert_default().push(world.into());
        self
    }

    /// Opens a world when a client or a Mode asks for a name that no node has. `describe` says what it is, or gives `None`.
    ///
    /// Such a world closes when it has had no player for ten seconds. Those that begin in one level share it, so it is
    /// loaded again only when none of them is in it any more.
    pub fn worlds_on_demand(
        self,
        describe: impl Fn(&str) -> Option<WorldSpec> + Send + Sync + 'static,
    ) -> Self {
        Self {
            on_demand: Some(Arc::new(describe)),
            ..self
        }
    }

    /// Makes the server a node of a cluster. Without one it has a directory of its own, in memory.
    pub fn cluster(self, cluster: Cluster) -> Self {
        Self {
            cluster: Some(cluster),
            ..self
        }
    }

    /// Starts with no world, for a server that opens or hosts its worlds later, or has only hubs.
    pub fn no_world(self) -> Self {
        Self {
            worlds: Some(Vec::new()),
            ..self
        }
    }

    /// Opens the socket and starts the server on threads of its own. It can be called from any thread or task.
    pub fn start(self) -> Result<Server> {
        let address = self
            .bind
            .as_deref()
            .map_or(Ok(DEFAULT_BIND), bind_address)?;
        self.start_on(Os::platform(), address, 0)
    }

    /// `hosts` is the number of players that need no connection.
    pub(crate) fn start_on(
        self,
        platform: Arc<dyn Platform>,
        address: SocketAddr,
        hosts: u32,
    ) -> Result<Server> {
        let Self {
            game,
            settings,
            identity,
            admission,
            hub_rules,
            cluster,
            on_demand,
            worlds,
            ..
        } = self;
        settings.validate()?;
        game.check(&settings.limits)?;
        let sockets = platform.bind_shared(address, thread_count(settings.net_threads))?;
        let identity = identity.unwrap_or_else(|| Identity::from_seed(platform.entropy()));
        let net_threads = sockets
            .iter()
            .map(|_| platform.thread("net"))
            .collect::<Result<Vec<_>>>()?;
        let (workers, sentinel_thread) = (
            Pool::start(thread_count(settings.replication_threads))?,
            platform.thread("sentinel")?,
        );
        let door_thread = admission
            .as_ref()
            .map(|_| platform.thread("admission"))
            .transpose()?;

        let level_thread = on_demand
            .as_ref()
            .map(|_| platform.thread("levels"))
            .transpose()?;
        let on_demand = on_demand.zip(level_thread.as_ref().map(|thread| thread.place.clone()));

        let hubs = HubStarter {
            platform: platform.clone(),
            settings: settings.clone(),
            rules: hub_rules,
            threads: vec![platform.thread("hubs")?],
        };
        let (directory_thread, (directory, directory_mail)) =
            (platform.thread("directory")?, Postbox::new());
        let (sentinel, unborn) = sentinel_thread.place.address();
        let (entries, subscribers, meters) = Default::default();
        let board = Arc::new(Switchboard {
            nets: sockets.iter().map(|_| OnceLock::new()).collect(),
            sentinel,
            worlds: entries,
            directory,
            hubs: Default::default(),
            subscribers,
            meters,
            failure: OnceLock::new(),
        });
        let patience = Duration::from_secs_f64(settings.limits.handshake_timeout);
        let admission_hook = admission
            .zip(door_thread.as_ref())
            .map(|(hook, thread)| Admission {
                hook,
                place: thread.place.clone(),
                calls: Quota::new(4 * settings.limits.handshakes),
                patience,
            });
        let source = platform.clone();
        let roster = Roster::new(
            game.clone(),
            settings.clone(),
            hosts,
            Box::new(move || source.entropy()),
        );
        let sentinel = Sentinel::new(
            roster,
            board.clone(),
            platform.clock(),
            admission_hook,
            hubs,
        );
        unborn.start(board.ends_with("Sentinel"), || sentinel);

        let (address, fingerprint, directory_place) = (
            sockets[0].local_addr(),
            identity.fingerprint(),
            directory_thread.place.clone(),
        );
        let mut server = Server {
            worlds: Arc::new(Worlds {
                game,
                settings,
                guid_prefix: GuidPrefix::random(platform.entropy()),
                platform,
                board: board.clone(),
                workers,
                pool: Mutex::default(),
                shared_levels: Mutex::default(),
            }),
            board: board.clone(),
            address,
            fingerprint,
            threads: [directory_thread, sentinel_thread]
                .into_iter()
                .chain(door_thread)
                .chain(level_thread)
                .collect(),
        };
        cluster::start(
            cluster.unwrap_or_else(Cluster::in_memory),
            &server,
            on_demand,
            directory_mail,
            directory_place,
        )?;
        let Worlds {
            game,
            settings,
            platform,
            ..
        } = &*server.worlds;

        // Worlds first, so that the very first client finds its own.
        for world in worlds.unwrap_or_else(|| vec![game.default_level().into()]) {
            server.open_world(world)?;
        }
        for (at, (socket, thread)) in sockets.into_iter().zip(net_threads).enumerate() {
            let router = ServerRouter {
                board: board.clone(),
                settings: settings.clone(),
                schema: game.schema().clone(),
                last_peer: at as u64,
            };
            let config = platform.net_config(&settings.limits, board.meters.traffic.clone());
            let ((answer, listening), board, identity) =
                (Reply::channel(), board.clone(), identity.clone());
            thread.place.run(move || {
                answer.finish(
                    NetThread::listen(socket, &identity, config, router)
                        .map(|net| _ = board.nets[at].set(NetHandle::new(net))),
                )
            });
            server.threads.push(thread);
            platform.wait(listening)?;
        }
        tracing::info!(address = %server.address, "the server listens");
        Ok(server)
    }
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder")
            .field("game", &self.game)
            .field("bind", &self.bind)
            .finish_non_exhaustive()
    }
}
