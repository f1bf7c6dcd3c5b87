//! One node's dealings with the store: its leases, placing what is new, and tickets.
//!
//! A lease is never given back. It ends when its holder leaves or stops renewing it, and until then that holder opens
//! the world or hub again for whoever asks.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, LocalBoxStream},
};
use tokio::time::Instant;

use super::{
    LEASE, OnDemand,
    store::{Bucket, Store},
};
use crate::actors::contain;
use crate::actors::net::hex;
use crate::actors::platform::Place;
use crate::actors::reply::Reply;
use crate::actors::server::{Switchboard, WorldSpec, Worlds};
use crate::error::{Error, Result};
use crate::mail::{Census, Lease, Locate, NodeRecord, Nothing, Ticket, ToSentinel, Venue, encode, located};
use crate::post::Post;
use crate::reason::Reason;

/// How long the list of nodes is trusted for placing.
const NODES_LIFE: Duration = Duration::from_millis(500);
/// A write that loses a race reads the winner's next. More tries than this mean a store that is at odds with itself.
const TRIES: usize = 8;
const TICKET_BYTES: usize = 32;

fn key(venue: &Venue) -> String {
    format!("{}.{}", if venue.is_hub { "hub" } else { "world" }, hex(venue.name.as_bytes()))
}

pub(super) struct Keeper {
    pub store: Box<dyn Store>,
    pub board: Arc<Switchboard>,
    worlds: Weak<Worlds>,
    on_demand: Option<(OnDemand, Place)>,
    own: RefCell<NodeRecord>,
    /// The nodes as last listed, each with what has been placed on it from here since.
    nodes: RefCell<Option<(Instant, Vec<NodeRecord>)>>,
    /// The worlds that were opened on demand, and when each last had a player.
    demanded: RefCell<BTreeMap<String, Instant>>,
    /// Those whose levels are still loading.
    opening: RefCell<BTreeSet<String>>,
    /// When this node's record was last found missing. The leases of other live nodes may be missing as well.
    forgotten: Cell<Option<Instant>>,
}

impl Keeper {
    /// Enters the node into the directory. The stream is the letters from other nodes.
    pub async fn join(
        store: Box<dyn Store>,
        own: NodeRecord,
        worlds: Weak<Worlds>,
        on_demand: Option<(OnDemand, Place)>,
        board: Arc<Switchboard>,
    ) -> Result<(Self, LocalBoxStream<'static, Bytes>)> {
        let letters = store.listen(&own.id).await?;
        let keeper = Self {
            store,
            board,
            worlds,
            on_demand,
            own: own.into(),
            nodes: RefCell::default(),
            demanded: RefCell::default(),
            opening: RefCell::default(),
            forgotten: Cell::default(),
        };
        keeper.announce().await?;
        keeper.forgotten.take();
        Ok((keeper, letters))
    }

    pub fn id(&self) -> String {
        self.own.borrow().id.clone()
    }

    async fn announce(&self) -> Result {
        let record = encode(&*self.own.borrow());
        self.write_record(record).await
    }

    /// Empties the node's record, which ends its leases at once.
    pub async fn leave(&self) -> Result {
        self.write_record(Bytes::new()).await
    }

    async fn write_record(&self, record: Bytes) -> Result {
        let id = self.id();
        let (_, revision) = self.store.get(Bucket::Nodes, &id).await?;
        if revision == 0 {
            self.forgotten.set(Some(Instant::now()));
        }
        self.store.put(Bucket::Nodes, &id, record, revision).await.map(drop)
    }

    async fn write_lease(&self, venue: &Venue, node: String, revision: u64) -> Result<bool> {
        let lease = Lease { is_hub: venue.is_hub, name: venue.name.clone(), node };
        self.store.put(Bucket::Leases, &key(venue), encode(&lease), revision).await
    }

    /// The live node that holds a venue, and the revision of its lease.
    pub async fn holder(&self, venue: &Venue) -> Result<(Option<NodeRecord>, u64)> {
        match self.store.read::<Lease>(Bucket::Leases, &key(venue)).await? {
            (Some(lease), revision) if lease.node == self.id() => Ok((Some(self.own.borrow().clone()), revision)),
            (Some(lease), revision) => Ok((self.store.read(Bucket::Nodes, &lease.node).await?.0, revision)),
            (None, revision) => Ok((None, revision)),
        }
    }

    /// Takes in what needs no store, so that it holds even while the store is away.
    pub fn take_stock(&self, census: &Census) {
        let (mut own, now) = (self.own.borrow_mut(), Instant::now());
        (own.load, own.is_draining) = (census.players + census.venues.len() as u32, census.is_draining);
        let mut demanded = self.demanded.borrow_mut();
        for entry in census.venues.iter().filter(|entry| !entry.venue.is_hub && entry.players > 0) {
            demanded.entry(entry.venue.name.clone()).and_modify(|used| *used = now);
        }
        for (name, _) in demanded.extract_if(.., |_, used| *used + LEASE < now) {
            self.close_world(&name, "nobody is in the world");
        }
        drop(demanded);
        own.is_full = self.check_room().is_err();
    }

    fn close_world(&self, name: &str, why: &'static str) {
        self.board.world_named(name).inspect(|world| drop(world.run(move |world| world.close(why))));
    }

    pub async fn renew(&self, census: Census) -> Result {
        if self.announce().await.is_err() {
            self.store.repair().await?;
            self.announce().await?;
        }
        let opening = self.opening.borrow().clone().into_iter().map(|name| Venue { is_hub: false, name });
        let venues = census.venues.into_iter().map(|entry| entry.venue).chain(opening);
        stream::iter(venues).map(Ok).try_for_each_concurrent(64, |venue| self.renew_lease(venue)).await
    }

    /// What was placed here and has since gone to another node closes. A world that the game opened itself stays.
    async fn renew_lease(&self, venue: Venue) -> Result {
        match self.holder(&venue).await? {
            (Some(holder), _) if holder.id != self.id() => {
                if venue.is_hub {
                    self.board.deliver(&mut vec![Post::Sentinel(ToSentinel::HubLost(venue.name))]);
                } else if self.demanded.borrow_mut().remove(&venue.name).is_some() {
                    self.close_world(&venue.name, "the world is on another node now");
                }
                Ok(())
            }
            (_, revision) => self.write_lease(&venue, self.id(), revision).await.map(drop),
        }
    }

    /// The live nodes, this one first.
    async fn list_nodes(&self) -> Result {
        let is_stale = || self.nodes.borrow().as_ref().is_none_or(|(listed, _)| listed.elapsed() > NODES_LIFE);
        if is_stale() {
            let (mut nodes, id) = (self.store.nodes().await?, self.id());
            nodes.sort_by_key(|node| node.id != id);
            if nodes.first().is_none_or(|node| node.id != id) {
                self.forgotten.set(Some(Instant::now()));
            }
            // In a burst another listing ends first, and has counted what was placed since.
            if is_stale() {
                self.nodes.replace(Some((Instant::now(), nodes)));
            }
        }
        // To place a name now could take it from a holder that has not yet renewed, and so close a live game.
        match self.forgotten.get() {
            Some(when) if when.elapsed() < LEASE => Err(Error::Runtime("the leases are still being renewed".into())),
            _ => Ok(()),
        }
    }

    /// The node for something new. Among equals it is this one, which saves a redirect.
    async fn choose(&self, venue: &Venue, prefers_here: bool) -> Result<Option<NodeRecord>> {
        self.list_nodes().await?;
        let (mut nodes, id) = (self.nodes.borrow_mut(), self.id());
        let open = nodes.iter_mut().flat_map(|(_, nodes)| nodes).filter(|node| match node.id == id {
            true => self.can_take(venue).is_ok(),
            false => !node.is_draining && (venue.is_hub || !node.is_full),
        });
        Ok(open.min_by_key(|node| (!(prefers_here && node.id == id), node.load)).map(|node| {
            node.load += 1;
            node.clone()
        }))
    }

    fn can_take(&self, venue: &Venue) -> Result<(), Reason> {
        match self.own.borrow().is_draining {
            true => Err(Reason::draining()),
            false if venue.is_hub || self.board.world_named(&venue.name).is_some() => Ok(()),
            false => self.check_room(),
        }
    }

    fn check_room(&self) -> Result<(), Reason> {
        let limit = self.worlds.upgrade().ok_or_else(Reason::shutdown)?.settings.limits.worlds;
        let count = self.demanded.borrow().len() + self.opening.borrow().len();
        Error::check_limit("the number of worlds", "worlds", limit, count + 1)
            .map_err(|error| Reason::new(crate::reason::Cause::Full, error.to_string()))
    }

    fn describe(&self, name: &str) -> Option<WorldSpec> {
        let (describe, _) = self.on_demand.as_ref()?;
        let mut spec = contain(|| describe(name)).ok()??;
        spec.name = name.into();
        Some(spec)
    }

    pub async fn locate(&self, Locate { venue, prefers_here }: &Locate) -> Result<located::Place> {
        let nowhere = |reason: Reason| Ok(located::Place::Nowhere(reason.kill_session()));
        for _ in 0..TRIES {
            let (holder, revision) = self.holder(venue).await?;
            let spec = (!venue.is_hub).then(|| self.describe(&venue.name));
            let node = match holder {
                Some(holder) if holder.id != self.id() => return Ok(located::Place::Elsewhere(holder)),
                _ if matches!(spec, Some(None)) => return nowhere(Reason::no_world(&venue.name)),
                Some(own) if self.can_take(venue).is_ok() => own,
                _ => match self.choose(venue, *prefers_here).await? {
                    Some(node) => node,
                    None => return nowhere(self.can_take(venue).err().unwrap_or_else(Reason::draining)),
                },
            };
            // A lease that is this node's already is written too, so that it cannot lapse before its first renewal.
            if self.write_lease(venue, node.id.clone(), revision).await? {
                return match spec.flatten() {
                    _ if node.id != self.id() => Ok(located::Place::Elsewhere(node)),
                    Some(spec) => self.open(spec).await.map_or_else(nowhere, |()| Ok(located::Place::Here(Nothing {}))),
                    None => Ok(located::Place::Here(Nothing {})),
                };
            }
        }
        Err(Error::Runtime(format!("the lease of {:?} keeps changing", venue.name)))
    }

    /// A level can take longer to load than a lease lasts, so that is done on another thread.
    async fn open(&self, spec: WorldSpec) -> Result<(), Reason> {
        let name = spec.name.clone();
        let Some((_, loader)) = &self.on_demand else { return Err(Reason::no_world(&name)) };
        if self.board.world_named(&name).is_some() {
            return Ok(());
        }
        self.check_room()?;
        let (worlds, (answer, opened)) = (self.worlds.clone(), Reply::channel());
        loader.run(move || {
            let open = || worlds.upgrade().ok_or_else(Reason::shutdown)?.open_on_demand(spec);
            answer.finish(contain(open).unwrap_or_else(|panic| Err(panic.into())));
        });
        self.opening.borrow_mut().insert(name.clone());
        let opened = opened.await;
        self.opening.borrow_mut().remove(&name);
        if let Err(error) = opened {
            // The cause may hold a path of this machine, which is not for a client.
            tracing::info!(%error, "a world cannot be opened on demand");
            return Err(Reason::no_world(&name));
        }
        self.demanded.borrow_mut().insert(name, Instant::now());
        Ok(())
    }

    pub async fn issue(&self, ticket: &Ticket) -> Result<Bytes> {
        let id = self.worlds.upgrade().ok_or_else(Reason::shutdown)?.platform.entropy();
        self.store.put(Bucket::Tickets, &hex(&id), encode(ticket), 0).await.map(|_| id.to_vec().into())
    }

    /// Of two who show the same ticket, one empties it.
    pub async fn redeem(&self, id: &[u8]) -> Result<Option<Ticket>> {
        if id.len() != TICKET_BYTES {
            return Ok(None);
        }
        let (Some(ticket), revision) = self.store.read(Bucket::Tickets, &hex(id)).await? else { return Ok(None) };
        Ok(self.store.put(Bucket::Tickets, &hex(id), Bytes::new(), revision).await?.then_some(ticket))
    }
}
