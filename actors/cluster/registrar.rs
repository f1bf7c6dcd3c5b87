//! One node's dealings with the store: it reads and writes what [`Leases`] decides on, and tickets.

use std::{
    cell::RefCell,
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
    OnDemand,
    store::{Bucket, Store},
};
use crate::actors::contain;
use crate::actors::net::hex;
use crate::actors::platform::Place;
use crate::actors::reply::Reply;
use crate::actors::server::{Switchboard, WorldSpec, Worlds};
use crate::cluster::{Leases, Placing, Renewal, Wanted};
use crate::error::{Error, Result};
use crate::mail::{
    Census, Lease, Locate, NodeRecord, Nothing, Ticket, ToSentinel, Venue, encode, located,
};
use crate::post::Post;
use crate::reason::Reason;

/// A write that loses a race reads the winner's next. More tries than this mean a store that is at odds with itself.
const TRIES: usize = 8;
const TICKET_BYTES: usize = 32;

fn key(venue: &Venue) -> String {
    format!(
        "{}.{}",
        if venue.is_hub { "hub" } else { "world" },
        hex(venue.name.as_bytes())
    )
}

pub(super) struct Registrar {
    pub store: Box<dyn Store>,
    pub board: Arc<Switchboard>,
    worlds: Weak<Worlds>,
    on_demand: Option<(OnDemand, Place)>,
    /// Never borrowed across an `await`, as many questions are under way at once.
    leases: RefCell<Leases>,
    started: Instant,
}

impl Registrar {
    /// Enters the node into the directory. The stream is the letters from other nodes.
    pub async fn join(
        store: Box<dyn Store>,
        leases: Leases,
        worlds: Weak<Worlds>,
        on_demand: Option<(OnDemand, Place)>,
        board: Arc<Switchboard>,
    ) -> Result<(Self, LocalBoxStream<'static, Bytes>)> {
        let letters = store.listen(&leases.own().id).await?;
        let registrar = Self {
            store,
            board,
            worlds,
            on_demand,
            leases: leases.into(),
            started: Instant::now(),
        };
        registrar.announce().await?;
        registrar.leases.borrow_mut().on_joined();
        Ok((registrar, letters))
    }

    pub fn id(&self) -> String {
        self.leases.borrow().own().id.clone()
    }

    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    async fn announce(&self) -> Result {
        let record = encode(self.leases.borrow().own());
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
            self.leases.borrow_mut().on_forgotten(self.now());
        }
        self.store
            .put(Bucket::Nodes, &id, record, revision)
            .await
            .map(drop)
    }

    async fn write_lease(&self, venue: &Venue, node: String, revision: u64) -> Result<bool> {
        let lease = Lease {
            is_hub: venue.is_hub,
            name: venue.name.clone(),
            node,
        };
        self.store
            .put(Bucket::Leases, &key(venue), encode(&lease), revision)
            .await
    }

    /// The live node that holds a venue, and the revision of its lease.
    pub async fn holder(&self, venue: &Venue) -> Result<(Option<NodeRecord>, u64)> {
        match self
            .store
            .read::<Lease>(Bucket::Leases, &key(venue))
            .await?
        {
            (Some(lease), revision) if lease.node == self.id() => {
                Ok((Some(self.leases.borrow().own().clone()), revision))
            }
            (Some(lease), revision) => Ok((
                self.store.read(Bucket::Nodes, &lease.node).await?.0,
                revision,
            )),
            (None, revision) => Ok((None, revision)),
        }
    }

    pub fn take_stock(&self, census: &Census) {
        let idle = self.leases.borrow_mut().take_stock(census, self.now());
        for name in idle {
            self.close_world(&name, "nobody is in the world");
        }
    }

    fn close_world(&self, name: &str, why: &'static str) {
        self.board
            .world_named(name)
            .inspect(|world| drop(world.run(move |world| world.close(why))));
    }

    pub async fn renew(&self, census: Census) -> Result {
        if self.announce().await.is_err() {
            self.store.repair().await?;
            self.announce().await?;
        }
        let venues = self.leases.borrow().to_renew(census);
        stream::iter(venues)
            .map(Ok)
            .try_for_each_concurrent(64, |venue| self.renew_lease(venue))
            .await
    }

    async fn renew_lease(&self, venue: Venue) -> Result {
        let (holder, revision) = self.holder(&venue).await?;
        let renewal = self.leases.borrow_mut().renew(&venue, holder.as_ref());
        match renewal {
            Renewal::Write => {
                self.write_lease(&venue, self.id(), revision).await?;
            }
            Renewal::Lost if venue.is_hub => self
                .board
                .deliver(&mut vec![Post::Sentinel(ToSentinel::HubLost(venue.name))]),
            Renewal::Lost => self.close_world(&venue.name, "the world is on another node now"),
            Renewal::Shadowed => {}
        }
        Ok(())
    }

    async fn place(&self, wanted: &Wanted<'_>, holder: Option<NodeRecord>) -> Result<Placing> {
        if let Some(placing) = self.leases.borrow().place(wanted, holder) {
            return Ok(placing);
        }
        if self.leases.borrow().needs_listing(self.now()) {
            let nodes = self.store.nodes().await?;
            self.leases.borrow_mut().on_listing(nodes, self.now());
        }
        self.leases.borrow_mut().choose(wanted, self.now())
    }

    fn describe(&self, name: &str) -> Option<WorldSpec> {
        let (describe, _) = self.on_demand.as_ref()?;
        let mut spec = contain(|| describe(name)).ok()??;
        spec.name = name.into();
        Some(spec)
    }

    pub async fn locate(
        &self,
        Locate {
            venue,
            prefers_here,
        }: &Locate,
    ) -> Result<located::Place> {
        for _ in 0..TRIES {
            let (holder, revision) = self.holder(venue).await?;
            let spec = if venue.is_hub {
                None
            } else {
                self.describe(&venue.name)
            };
            let wanted = Wanted {
                venue,
                prefers_here: *prefers_here,
                can_exist: venue.is_hub || spec.is_some(),
                is_open_here: !venue.is_hub && self.board.world_named(&venue.name).is_some(),
            };
            let node = match self.place(&wanted, holder).await? {
                Placing::Settled(place) => return Ok(place),
                Placing::LeaseTo(node) => node,
            };
            if !self.write_lease(venue, node.id.clone(), revision).await? {
                continue;
            }
            if node.id != self.id() {
                return Ok(located::Place::Elsewhere(node));
            }
            if let Some(spec) = spec
                && let Err(reason) = self.open(spec).await
            {
                return Ok(located::Place::Nowhere(reason.kill_session()));
            }
            return Ok(located::Place::Here(Nothing {}));
        }
        Err(Error::Runtime(format!(
            "the lease of {:?} keeps changing",
            venue.name
        )))
    }

    /// A level can take longer to load than a lease lasts, so that is done on another thread.
    async fn open(&self, spec: WorldSpec) -> Result<(), Reason> {
        let name = spec.name.clone();
        let Some((_, loader)) = &self.on_demand else {
            return Err(Reason::no_world(&name));
        };
        if self.board.world_named(&name).is_some() {
            return Ok(());
        }
        self.leases.borrow_mut().begin_opening(&name)?;
        let (worlds, (answer, opened)) = (self.worlds.clone(), Reply::channel());
        loader.run(move || {
            let open = || {
                worlds
                    .upgrade()
                    .ok_or_else(Reason::shutdown)?
                    .open_on_demand(spec)
            };
            answer.finish(contain(open).unwrap_or_else(|panic| Err(panic.into())));
        });
        let opened = opened.await;
        self.leases
            .borrow_mut()
            .end_opening(&name, opened.is_ok(), self.now());
        if let Err(error) = opened {
            // The cause may hold a path of this machine, which is not for a client.
            tracing::info!(%error, "a world cannot be opened on demand");
            return Err(Reason::no_world(&name));
        }
        Ok(())
    }

    pub async fn issue(&self, ticket: &Ticket) -> Result<Bytes> {
        let id = self
            .worlds
            .upgrade()
            .ok_or_else(Reason::shutdown)?
            .platform
            .entropy();
        self.store
            .put(Bucket::Tickets, &hex(&id), encode(ticket), 0)
            .await
            .map(|_| id.to_vec().into())
    }

    /// Of two who show the same ticket, one empties it.
    pub async fn redeem(&self, id: &[u8]) -> Result<Option<Ticket>> {
        if id.len() != TICKET_BYTES {
            return Ok(None);
        }
        let (Some(ticket), revision) = self.store.read(Bucket::Tickets, &hex(id)).await? else {
            return Ok(None);
        };
        Ok(self
            .store
            .put(Bucket::Tickets, &hex(id), Bytes::new(), revision)
            .await?
            .then_some(ticket))
    }
}
