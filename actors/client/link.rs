//! The background half of a client: the NetThread, Connection, Sentinel and Replicator of one
//! connection.
//!
//! They keep the link alive and ack while the game does not update. They stop by themselves when it
//! ends.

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

/// Turns a client's posts into mail for the actors of one link.
struct LinkSwitchboard {
    /// The Connection, once its handshake has begun. Mail for it is dropped until then.
    connection: OnceLock<Recipient<Mail<ToClientConnection>>>,
    /// The actor that runs the [`Handshake`].
    sentinel: Addr<ClientSentinel>,
    /// The actor that decodes the server's state.
    replicator: Addr<ClientReplicatorActor>,
    /// The queue that the client reads in its updates.
    world: mpsc::Sender<ToClientWorld>,
}

impl LinkSwitchboard {
    /// The session ends if one of the link's actors dies. The World is told directly, as any of
    /// them may be the one.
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
                    if let Some(connection) = self.connection.get() {
                        connection.do_send(Mail(mail));
                    }
                }
                ClientPost::Sentinel(mail) => self.sentinel.do_send(Mail(mail)),
                ClientPost::Replicator(mail) => self.replicator.do_send(Mail(mail)),
                ClientPost::World(mail) => {
                    // This fails only once the game has dropped the link.
                    let _ = self.world.send(mail);
                }
            }
        }
    }
}

/// The game's end of a link. Dropping it closes the link.
pub(crate) struct ServerLink {
    /// Reaches the link's actors.
    board: Arc<LinkSwitchboard>,
    /// What those actors have posted to the World.
    pub mailbox: mpsc::Receiver<ToClientWorld>,
    /// The packets and bytes that the link has carried.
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
        let (sentinel, unborn_sentinel) = place.address();
        let (replicator, unborn_replicator) = place.address();
        let (world, mailbox) = mpsc::channel();
        let traffic = Arc::<Traffic>::default();
        let board = Arc::new(LinkSwitchboard {
            connection: OnceLock::new(),
            sentinel,
            replicator,
            world,
        });

        let rules = ClientReplicator::new(options.game.catalog().clone(), options.settings.limits);
        let replicator = ClientReplicatorActor {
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
        let sentinel = ClientSentinel {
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

/// Ties a client's NetThread, which has one Connection, to the rest of its link.
struct ClientRouter {
    /// Reaches the link's actors.
    board: Arc<LinkSwitchboard>,
    /// The server, as the URL names it.
    address: Address,
    /// The limits that the Connection keeps to.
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
        let end = ClientEnd::new(self.address.to_string(), self.limits);
        (PeerId::default(), end)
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
    /// The machine that looks the name up and binds the socket.
    platform: Arc<dyn Platform>,
    /// The settings of the NetThread.
    config: NetConfig,
    /// The NetThread's way to the other actors.
    router: ClientRouter,
}

impl Dial {
    fn connect(self, server: SocketAddr) -> Result {
        let local: IpAddr = match server.ip() {
            IpAddr::V4(ip) if ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(ip) if ip.is_loopback() => Ipv6Addr::LOCALHOST.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let Address {
            host,
            fingerprint,
            insecure,
            ..
        } = self.router.address.clone();
        let socket = self.platform.bind((local, 0).into())?;
        let trust = Trust {
            host,
            fingerprint,
            insecure,
        };
        // Nothing needs the NetThread's address: it stops by itself after its connection.
        NetThread::connect(socket, server, trust, self.config, self.router)?;
        Ok(())
    }
}

/// The actor that dials the server, and then runs the [`Handshake`].
struct ClientSentinel {
    /// The state machine that it runs.
    handshake: Handshake,
    /// Reaches the link's other actors.
    board: Arc<LinkSwitchboard>,
    /// What it dials with. The actor takes it when it starts.
    dial: Option<Dial>,
}

impl Actor for ClientSentinel {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let Some(dial) = self.dial.take() else { return };
        let Address { host, port, .. } = dial.router.address.clone();
        let lookup = tokio::time::timeout(
            dial.config.handshake_timeout,
            dial.platform.look_up(host.clone(), port),
        );
        context.spawn(lookup.into_actor(self).map(move |found, this, context| {
            let found = found.unwrap_or_else(|late| Err(late.into()));
            let reason = match found {
                Ok(server) => match dial.connect(server) {
                    Ok(()) => return,
                    Err(error) => Reason::new(Cause::Transport, error.to_string()),
                },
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

impl Handler<Mail<ToClientSentinel>> for ClientSentinel {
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

/// The actor that runs the [`ClientReplicator`].
struct ClientReplicatorActor {
    /// The state machine that it runs.
    rules: ClientReplicator,
    /// Reaches the link's other actors.
    board: Arc<LinkSwitchboard>,
    /// The buffer for what the rules post. It is empty between mails.
    posts: Vec<ClientPost>,
}

impl Actor for ClientReplicatorActor {
    type Context = Context<Self>;
}

impl Handler<Mail<ToClientReplicator>> for ClientReplicatorActor {
    type Result = ();

    fn handle(&mut self, Mail(mail): Mail<ToClientReplicator>, context: &mut Context<Self>) {
        let ends_session = matches!(
            mail,
            ToClientReplicator::Flow(ToClient {
                body: Some(Down::KillSession(_))
            })
        );
        if ends_session {
            // The actor stops only after this handler, so the rules still get the mail.
            context.stop();
        }
        self.rules.handle(mail, &mut self.posts);
        self.board.deliver(self.posts.drain(..));
    }
}
