//! Turns the ids in a server's posts into addresses. It is the only routing state that threads share.

use std::{
    net::SocketAddr,
    sync::{Arc, OnceLock, mpsc},
};

use actix::{Addr, Message, Recipient};
use dashmap::DashMap;

use super::{
    depths::CountedMail,
    events::Subscribers,
    hub::{HubActor, HubMail},
    replicator::{ReplicatorActor, ReplicatorMail},
    sentinel::{Sentinel, SentinelMail},
    stats::Meters,
    world::WorldActor,
};
use crate::actors::net::{Batch, Fanout, Mail, NetHandle, Router};
use crate::actors::quota::{Permit, Quota};
use crate::actors::reply::Reply;
use crate::actors::server::{ConnectionStats, ServerStats, WorldHandle};
use crate::actors::supervisor::OnPanic;
use crate::flow::ServerEnd;
use crate::growth::relax;
#[cfg(feature = "inspector")]
use crate::ids::Owner;
use crate::ids::{HubId, PeerId, WorldId};
use crate::mail::{ToConnection, ToSentinel, ToWorld, WorldClosed};
use crate::post::Post;
use crate::reason::{Cause, Reason};
#[cfg(feature = "inspector")]
use crate::replication::server::Sight;
use crate::schema::Schema;
use crate::settings::Settings;
use crate::world::World;

pub(crate) enum WorldMail {
    Posts(CountedMail<ToWorld>, Vec<Permit>),
    Run(Box<dyn FnOnce(&mut World) + Send>),
    /// The server has given it up, and routes nothing to it any more.
    Close(Reason),
    /// The server waits for as long as this is held.
    ShutDown(Arc<Batch>),
}

impl Message for WorldMail {
    type Result = ();
}

#[derive(Clone)]
pub(super) enum WorldMailbox {
    Actor(Addr<WorldActor>),
    /// The host reads it when it steps its world.
    Host(mpsc::Sender<WorldMail>),
}

impl WorldMailbox {
    /// Mail for a world that has stopped is dropped.
    pub fn send(&self, mail: WorldMail) {
        match self {
            Self::Actor(actor) => actor.do_send(mail),
            Self::Host(host) => drop(host.send(mail)),
        }
    }
}

pub(super) struct WorldEntry {
    pub handle: WorldHandle,
    pub thread: usize,
    pub replicator: Addr<ReplicatorActor>,
    /// For all posts, by number, and for letters from other worlds, in bytes.
    posts: Quota,
    letters: Quota,
}

impl WorldEntry {
    /// Twice what the gauge of one client lets wait.
    const POSTS_PER_CLIENT: usize = 2_048;
    const WORLD_MESSAGE_BYTES: usize = 16 << 20;

    pub fn new(
        handle: WorldHandle,
        thread: usize,
        replicator: Addr<ReplicatorActor>,
        settings: &Settings,
    ) -> Self {
        let posts = Quota::new(Self::POSTS_PER_CLIENT * (settings.max_clients as usize + 64));
        let letters =
            Quota::new(Self::WORLD_MESSAGE_BYTES.max(2 * settings.limits.reliable_message));
        Self {
            handle,
            thread,
            replicator,
            posts,
            letters,
        }
    }
}

pub(crate) struct Switchboard {
    /// A peer's is the one at its id, modulo their number.
    pub(super) nets: Vec<OnceLock<NetHandle<ServerEnd>>>,
    pub(super) sentinel: Addr<Sentinel>,
    pub(super) worlds: DashMap<WorldId, WorldEntry>,
    pub(super) hubs: DashMap<HubId, Addr<HubActor>>,
    pub(super) directory: crate::actors::cluster::Postbox,
    pub(super) subscribers: Subscribers,
    pub(super) meters: Meters,
    /// Why the server has ended by itself.
    pub(crate) failure: OnceLock<Reason>,
}

impl Switchboard {
    /// The worlds that are open, oldest first.
    pub(crate) fn open_worlds(&self) -> Vec<WorldHandle> {
        let mut worlds: Vec<_> = self
            .worlds
            .iter()
            .map(|entry| (*entry.key(), entry.handle.clone()))
            .collect();
        worlds.sort_by_key(|(id, _)| *id);
        worlds.into_iter().map(|(_, handle)| handle).collect()
    }

    pub(crate) fn world_named(&self, name: &str) -> Option<WorldHandle> {
        self.worlds
            .iter()
            .find(|entry| entry.handle.name() == name)
            .map(|entry| entry.handle.clone())
    }

    pub(crate) fn tell_world(&self, name: &str, mail: ToWorld) {
        let id = self
            .worlds
            .iter()
            .find(|entry| entry.handle.name() == name)
            .map(|entry| *entry.key());
        id.into_iter()
            .zip([mail])
            .for_each(|(id, mail)| self.post_to_world(id, vec![mail]));
    }

    /// CountedMail that a world has no room for go back. A world that has none for the rest has hung, and is given up.
    fn post_to_world(&self, id: WorldId, mut mail: Vec<ToWorld>) {
        let Some(entry) = self.worlds.get(&id) else {
            return;
        };
        let (mut permits, mut senders) = (Vec::from_iter(entry.posts.take(mail.len())), Vec::new());
        if permits.is_empty() {
            drop(entry);
            return self.give_up_world(id);
        }
        mail.retain(|mail| {
            let ToWorld::WorldMessage(letter) = mail else {
                return true;
            };
            let permit = entry.letters.take(letter.event.len() + 256);
            senders.extend(
                permit
                    .is_none()
                    .then(|| (letter.from.clone(), letter.to.clone())),
            );
            permit.map(|permit| permits.push(permit)).is_some()
        });
        entry.handle.mailbox.send(WorldMail::Posts(
            CountedMail::new(mail, &self.meters.depths.world),
            permits,
        ));
        drop(entry);
        for (from, to) in senders {
            self.tell_world(
                &from,
                ToWorld::Undelivered(format!("too many events wait for the world {to:?} already")),
            );
        }
    }

    fn give_up_world(&self, id: WorldId) {
        const WHY: &str = "the world has stopped reading its mail";
        let Some((_, entry)) = self.worlds.remove(&id) else {
            return;
        };
        tracing::error!(world = entry.handle.name(), "{WHY}");
        let reason = Reason::new(Cause::WorldClosed, WHY);
        let why = reason.kill_world();
        entry.handle.mailbox.send(WorldMail::Close(reason));
        self.deliver(&mut vec![Post::Sentinel(ToSentinel::WorldClosed(
            WorldClosed { world: id, why },
        ))]);
    }

    pub(crate) fn stats(&self) -> ServerStats {
        ServerStats {
            worlds: self.worlds.len(),
            ..self.meters.read()
        }
    }

    pub(crate) fn connections(&self) -> Reply<Vec<ConnectionStats>> {
        let (answer, reply) = Reply::channel();
        self.sentinel.do_send(SentinelMail::Survey(answer));
        reply
    }

    /// Answered by the Sentinel, when it gets that far.
    #[cfg(feature = "inspector")]
    pub(crate) fn ping(&self) -> Reply<()> {
        let (answer, reply) = Reply::channel();
        self.sentinel.do_send(SentinelMail::Ping(answer));
        reply
    }

    /// What a player has of a world.
    #[cfg(feature = "inspector")]
    pub(crate) fn sight(&self, world: &str, player: Owner) -> Reply<Option<Sight>> {
        let (answer, reply) = Reply::channel();
        if let Some(entry) = self
            .worlds
            .iter()
            .find(|entry| entry.handle.name() == world)
        {
            entry
                .replicator
                .do_send(ReplicatorMail::Sight(player, answer));
        }
        reply
    }

    /// Each receiver gets one batch. The order of the batches keeps a cause ahead of its effect: a client's last
    /// events reach its world before the Sentinel can report it gone, and an approval precedes the first spawns.
    pub fn deliver(&self, posts: &mut Vec<Post>) {
        let (mut connections, mut sentinel, mut worlds, mut replicators, mut hubs): (
            Vec<_>,
            Vec<_>,
            Vec<_>,
            Vec<_>,
            Vec<_>,
        ) = Default::default();
        let count = posts.len();
        for post in posts.drain(..) {
            match post {
                Post::Connection(peer, mail) => connections.push((peer, mail)),
                Post::Sentinel(mail) => sentinel.push(mail),
                Post::World(world, mail) => batch_for(&mut worlds, world).push(mail),
                Post::Replicator(world, mail) => batch_for(&mut replicators, world).push(mail),
                Post::Hub(hub, mail) => batch_for(&mut hubs, hub).push(mail),
                Post::OpenHub(..) | Post::CloseHub(_) => {
                    unreachable!("only the Sentinel posts these, and it keeps them")
                }
                Post::Directory(mail) => self.directory.post(mail, self),
                Post::Announce(event) => self.subscribers.announce(&event),
                Post::Admit(admit) => self.sentinel.do_send(SentinelMail::Admit(Box::new(admit))),
            }
        }
        relax(posts, count);
        let depths = &self.meters.depths;
        if !connections.is_empty() {
            self.fan_out(connections, || ());
        }
        worlds
            .into_iter()
            .for_each(|(world, mail)| self.post_to_world(world, mail));
        for (hub, mail) in hubs {
            self.hubs
                .get(&hub)
                .inspect(|hub| hub.do_send(HubMail::Posts(CountedMail::new(mail, &depths.hub))));
        }
        if !sentinel.is_empty() {
            self.sentinel.do_send(SentinelMail::Posts(CountedMail::new(
                sentinel,
                &depths.sentinel,
            )));
        }
        for (world, mail) in replicators {
            self.worlds.get(&world).inspect(|entry| {
                entry
                    .replicator
                    .do_send(ReplicatorMail::Posts(CountedMail::new(
                        mail,
                        &depths.replicator,
                    )))
            });
        }
    }

    /// All mail for a Connection passes its NetThread's one queue, so it keeps its order whoever sent it.
    pub(super) fn fan_out(
        &self,
        mail: Vec<(PeerId, ToConnection)>,
        done: impl FnOnce() + Send + 'static,
    ) {
        let mut parts: Vec<_> = self.nets.iter().map(|_| Vec::new()).collect();
        match &mut parts[..] {
            [only] => *only = mail,
            parts => mail
                .into_iter()
                .for_each(|mail| parts[(mail.0.0 % parts.len() as u64) as usize].push(mail)),
        }
        let batch = Batch::new(Box::new(done));
        for (net, mail) in self
            .nets
            .iter()
            .zip(parts)
            .filter(|(_, mail)| !mail.is_empty())
        {
            let batch = batch.clone();
            net.get().inspect(|net| {
                net.fanout.do_send(Fanout {
                    mail,
                    done: Box::new(|| drop(batch)),
                })
            });
        }
    }
}

fn batch_for<Id: Copy + Ord, M>(batches: &mut Vec<(Id, Vec<M>)>, id: Id) -> &mut Vec<M> {
    let at = batches
        .binary_search_by_key(&id, |(id, _)| *id)
        .unwrap_or_else(|at| {
            batches.insert(at, (id, Vec::new()));
            at
        });
    &mut batches[at].1
}

pub(super) struct ServerRouter {
    pub board: Arc<Switchboard>,
    pub settings: Settings,
    pub schema: Schema,
    pub last_peer: u64,
}

impl Router for ServerRouter {
    type End = ServerEnd;

    fn attach(
        &mut self,
        _: Recipient<Mail<ToConnection>>,
        remote: SocketAddr,
    ) -> (PeerId, ServerEnd) {
        self.last_peer += self.board.nets.len() as u64;
        tracing::debug!(peer = self.last_peer, %remote, "a connection begins");
        (
            PeerId(self.last_peer),
            ServerEnd::new(PeerId(self.last_peer), remote, &self.settings, &self.schema),
        )
    }

    fn detach(&mut self, peer: PeerId) {
        tracing::debug!(peer = peer.0, "a connection is gone");
    }

    fn deliver(&mut self, posts: &mut Vec<Post>) {
        self.board.deliver(posts);
    }

    fn on_panic(&self) -> OnPanic {
        self.board.ends_with("NetThread")
    }
}
