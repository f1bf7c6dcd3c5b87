//! The background half of a client: the NetThread, Connection, Sentinel and Replicator of one connection.
//!
//! They keep the link alive and ack while the game does not update. They stop by themselves when it ends.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, OnceLock, mpsc},
};

use actix::{
    Actor, ActorContext, ActorFutureExt, Addr, AsyncContext, Context, Handler, Recipient,
    WrapFuture,
};

use crate::actors::net::{Mail, NetConfig, NetThread, Router, Traffic, Trust};
use crate::actors::platform::{Place, Platform};
use crate::actors::supervisor::OnPanic;
use crate::client::Options;
use crate::error::Result;
use crate::flow::{Address, ClientEnd, Handshake};
use crate::ids::PeerId;
use crate::mail::{
    Down, HandshakeRequest, ToClient, ToClientConnection, ToClientReplicator, ToClientSentinel,
    ToClientWorld,
};
use crate::post::ClientPost;
use crate::reason::{Cause, Reason};
use crate::replication::client::ClientReplicator;
use crate::settings::Limits;

struct Switchboard {
    connection: OnceLock<Recipient<Mail<ToClientConnection>>>,
    sentinel: Addr<Sentinel>,
    replicator: Addr<Replicator>,
    world: mpsc::Sender<ToClientWorld>,
}

impl Switchboard {
    /// The session ends if one of the link's actors dies. The World is told directly, as any of them may be the one.
    fn ends_with(self: &Arc<Self>, actor: &'static str) -> OnPanic {
        let board = self.clone();
        Box::new(move |message| {
            let why = Reason::new(
                Cause::Panic,
                format!("the client's {actor} panicked: {message}"),
            )
            .kill_session();
            board.deliver([
                ClientPost::Connection(ToClientConnection::Close(why.clone())),
                ClientPost::World(ToClientWorld::Flow(Down::KillSession(why).into())),
            ]);
        })
    }

    fn deliver(&self, posts: impl IntoIterator<Item = ClientPost>) {
        for post in posts {
            match post {
                ClientPost::Connection(mail) => {
                    _ = self
                        .connection
                        .get()
                        .inspect(|connection| connection.do_send(Mail(mail)))
                }
                ClientPost::Sentinel(mail) => self.sentinel.do_send(Mail(mail)),
                ClientPost::Replicator(mail) => self.replicator.do_send(Mail(mail)),
                ClientPost::World(mail) => _ = self.world.send(mail),
            }
        }
    }
}

/// The game's end of a link. Dropping it closes the link.
pub(crate) struct ServerLink {
    board: Arc<Switchboard>,
    pub mailbox: mpsc::Receiver<ToClientWorld>,
    pub traffic: Arc<Traffic>,
    /// What the server is told when this is dropped.
    pub farewell: Reason,
}

impl ServerLink {
    /// Whatever goes wrong from here on arrives in the mailbox, as a `KillSession`.
    pub fn open(
        platform: &Arc<dyn Platform>,
        place: &Place,
        options: &Options,
        address: &Address,
        request: HandshakeRequest,
    ) -> Self {
        let ((sentinel, unborn_sentinel), (replicator, unborn_replicator)) =
            (place.address(), place.address());
        let ((world, mailbox), traffic) = (mpsc::channel(), Arc::<Traffic>::default());
        let board = Arc::new(Switchboard {
            connection: OnceLock::new(),
            sentinel,
            replicator,
            world,
        });

        let rules = ClientReplicator::new(options.game.catalog().clone(), options.settings.limits);
        let replicator = Replicator {
            rules,
            board: board.clone(),
            posts: Vec::new(),
        };
        unborn_replicator.start(board.ends_with("Replicator"), || replicator);
        let handshake = Handshake::new(request, options.game.catalog().fingerprints());
        let router = ClientRouter {
            board: board.clone(),
            address: address.clone(),
            limits: options.settings.limits,
            _place: place.clone(),
        };
        let dial = Dial {
            platform: platform.clone(),
            config: NetConfig {
                tap: platform.tap(),
                ..platform.net_config(&options.settings.limits, traffic.clone())
            },
            router,
        };
        let sentinel = Sentinel {
            handshake,
            board: board.clone(),
            dial: Some(dial),
        };
        unborn_sentinel.start(board.ends_with("Sentinel"), || sentinel);
        Self {
            board,
            mailbox,
            traffic,
            farewell: Reason::left(),
        }
    }

    pub fn deliver(&self, posts: impl Iterator<Item = ClientPost>) {
        self.board.deliver(posts);
    }
}

impl Drop for ServerLink {
    fn drop(&mut self) {
        self.board
            .sentinel
            .do_send(Mail(ToClientSentinel::Closed(self.farewell.kill_session())));
    }
}

struct ClientRouter {
    board: Arc<Switchboard>,
    address: Address,
    limits: Limits,
    /// Keeps the thread running until the server has heard the farewell.
    _place: Place,
}

impl Router for ClientRouter {
    type End = ClientEnd;

    fn attach(
        &mut self,
        connection: Recipient<Mail<ToClientConnection>>,
        _: SocketAddr,
    ) -> (PeerId, ClientEnd) {
        self.board.connection.get_or_init(|| connection);
        (
            PeerId::default(),
            ClientEnd::new(self.address.to_string(), self.limits),
        )
    }

    fn detach(&mut self, _: PeerId) {}

    fn deliver(&mut self, posts: &mut Vec<ClientPost>) {
        self.board.deliver(posts.drain(..));
    }

    fn on_panic(&self) -> OnPanic {
        self.board.ends_with("NetThread")
    }
}

/// What it takes to start the NetThread, once the server's name is looked up.
struct Dial {
    platform: Arc<dyn Platform>,
    config: NetConfig,
    router: ClientRouter,
}

impl Dial {
    fn connect(self, server: SocketAddr) -> Result {
        let local: IpAddr = match server.ip() {
            IpAddr::V4(ip) => if ip.is_loopback() {
                Ipv4Addr::LOCALHOST
            } else {
                Ipv4Addr::UNSPECIFIED
            }
            .into(),
            IpAddr::V6(ip) => if ip.is_loopback() {
                Ipv6Addr::LOCALHOST
            } else {
                Ipv6Addr::UNSPECIFIED
            }
            .into(),
        };
        let Address {
            host,
            fingerprint,
            insecure,
            ..
        } = self.router.address.clone();
        let socket = self.platform.bind((local, 0).into())?;
        NetThread::connect(
            socket,
            server,
            Trust {
                host,
                fingerprint,
                insecure,
            },
            self.config,
            self.router,
        )
        .map(drop)
    }
}

struct Sentinel {
    handshake: Handshake,
    board: Arc<Switchboard>,
    dial: Option<Dial>,
}

impl Actor for Sentinel {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let Some(dial) = self.dial.take() else { return };
        let Address { host, port, .. } = dial.router.address.clone();
        let found = tokio::time::timeout(
            dial.config.handshake_timeout,
            dial.platform.look_up(host.clone(), port),
        );
        context.spawn(found.into_actor(self).map(move |found, this, context| {
            let reason = match found
                .unwrap_or_else(|late| Err(late.into()))
                .map(|server| dial.connect(server))
            {
                Ok(Ok(())) => return,
                Ok(Err(error)) => Reason::new(Cause::Transport, error.to_string()),
                Err(cause) => Reason::new(
                    Cause::Unreachable,
                    format!("the host {host:?} cannot be found: {cause}"),
                ),
            };
            this.handle(
                Mail(ToClientSentinel::Closed(reason.kill_session())),
                context,
            );
        }));
    }
}

impl Handler<Mail<ToClientSentinel>> for Sentinel {
    type Result = ();

    fn handle(&mut self, Mail(mail): Mail<ToClientSentinel>, context: &mut Context<Self>) {
        let mut posts = Vec::new();
        self.handshake.handle(mail, &mut posts);
        self.board.deliver(posts);
        if self.handshake.has_ended() {
            context.terminate();
        }
    }
}

struct Replicator {
    rules: ClientReplicator,
    board: Arc<Switchboard>,
    posts: Vec<ClientPost>,
}

impl Actor for Replicator {
    type Context = Context<Self>;
}

impl Handler<Mail<ToClientReplicator>> for Replicator {
    type Result = ();

    fn handle(&mut self, Mail(mail): Mail<ToClientReplicator>, context: &mut Context<Self>) {
        if matches!(
            mail,
            ToClientReplicator::Flow(ToClient {
                body: Some(Down::KillSession(_))
            })
        ) {
            context.stop();
        }
        self.rules.handle(mail, &mut self.posts);
        self.board.deliver(self.posts.drain(..));
    }
}
