//! Opens a server's worlds, and spreads them over its threads.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError, Weak, mpsc},
};

use super::{
    Runner, Wiring, WorldHandle, WorldMail, WorldSpec,
    replicator::ReplicatorActor,
    switchboard::{Switchboard, WorldEntry, WorldMailbox},
    thread_count,
    world::WorldActor,
};
use crate::actors::platform::{Place, Platform, Thread};
use crate::error::{Error, Result};
use crate::game::Game;
use crate::ids::{GuidPrefix, WorldId};
use crate::level::{Level, LevelLoader};
use crate::mail::{ToSentinel, WorldStatus};
use crate::post::Post;
use crate::replication::server::{Replicator, Workers};
use crate::roles::NetMode;
use crate::server::Setup;
use crate::settings::Settings;

pub(crate) struct Worlds {
    pub game: Game,
    pub settings: Settings,
    pub platform: Arc<dyn Platform>,
    pub board: Arc<Switchboard>,
    pub(super) workers: Option<Arc<dyn Workers>>,
    pub(super) pool: Mutex<WorldThreads>,
    pub(super) guid_prefix: GuidPrefix,
    /// By name: the levels that worlds on demand are in.
    pub(super) shared_levels: Mutex<BTreeMap<String, Weak<Level>>>,
}

/// The threads that worlds are spread over, each started when it is first needed.
#[derive(Default)]
pub(super) struct WorldThreads {
    /// For Worlds, and for their Replicators.
    threads: Vec<[Thread; 2]>,
    last_world: u32,
    is_shut_down: bool,
}

impl Worlds {
    /// No world opens after this.
    pub(super) fn shut_down(&self) {
        self.pool
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_shut_down = true;
    }

    pub fn open(&self, spec: WorldSpec) -> Result<WorldHandle> {
        let level = self.game.load_level(&spec.level, &self.settings.limits)?;
        self.open_in(spec, level)
    }

    /// Clients decide how many such worlds there are, so their level is loaded once for all of them.
    pub fn open_on_demand(&self, spec: WorldSpec) -> Result<WorldHandle> {
        let mut levels = self
            .shared_levels
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let level = match levels.get(&spec.level).and_then(Weak::upgrade) {
            Some(level) => level,
            None => self.game.load_level(&spec.level, &self.settings.limits)?,
        };
        levels.retain(|_, level| level.strong_count() > 0);
        levels.insert(spec.level.clone(), Arc::downgrade(&level));
        self.open_in(spec, level)
    }

    fn open_in(&self, spec: WorldSpec, level: Arc<Level>) -> Result<WorldHandle> {
        let mut unborn = None;
        let (setup, wiring, handle) =
            self.wire(&spec, level, NetMode::DedicatedServer, |place| {
                let (address, actor) = place.address();
                unborn = Some(actor);
                WorldMailbox::Actor(address)
            })?;
        unborn.expect("`wire` has asked for the mailbox").start(
            self.board.ends_with("World"),
            move || {
                let (clock, game) = (wiring.clock.clone(), &setup.game);
                let make = || {
                    (
                        game.make_simulation(),
                        spec.mode.map_or_else(|| game.make_mode(), |make| make()),
                    )
                };
                WorldActor::new(Runner::open(&setup, wiring, make), clock)
            },
        );
        Ok(handle)
    }

    pub fn wire_for_host(
        &self,
        spec: &WorldSpec,
        net_mode: NetMode,
    ) -> Result<(Setup, Wiring, mpsc::Receiver<WorldMail>)> {
        let (sender, mailbox) = mpsc::channel();
        let level = self.game.load_level(&spec.level, &self.settings.limits)?;
        self.wire(spec, level, net_mode, |_| WorldMailbox::Host(sender))
            .map(|(setup, wiring, _)| (setup, wiring, mailbox))
    }

    /// Does all that can fail in opening a world, starts its Replicator, and makes it known.
    fn wire(
        &self,
        spec: &WorldSpec,
        level: Arc<Level>,
        net_mode: NetMode,
        mailbox: impl FnOnce(&Place) -> WorldMailbox,
    ) -> Result<(Setup, Wiring, WorldHandle)> {
        let name = &spec.name;
        crate::flow::check_name("world", name).map_err(Error::Invalid)?;
        let settings = Settings {
            world: spec
                .settings
                .as_ref()
                .unwrap_or(&self.settings.world)
                .clone(),
            ..self.settings.clone()
        };
        let mut setup = Setup::with_level(name, level, &self.game, settings, net_mode)?;

        let mut pool = self.pool.lock().unwrap_or_else(PoisonError::into_inner);
        if pool.is_shut_down || self.board.failure.get().is_some() {
            return Err(Error::Runtime("the server has shut down".into()));
        } else if self.board.world_named(name).is_some() {
            return Err(Error::NotAllowed(format!(
                "the server has a world {name:?} already"
            )));
        }
        let thread = self.least_busy(&mut pool)?;
        pool.last_world += 1;
        setup.id = WorldId(pool.last_world);
        setup.guid_prefix = self.guid_prefix.nth(pool.last_world);
        let [for_world, for_replicator] = &pool.threads[thread];
        let (handle, (replicator, unborn)) = (
            WorldHandle::new(name, mailbox(&for_world.place)),
            for_replicator.place.address(),
        );
        // A host that steps its world seldom misses sends too, and is not overloaded.
        let overload = if let WorldMailbox::Host(_) = handle.mailbox {
            1.0
        } else {
            self.settings.overload as f32
        };
        let mut rules = Replicator::new(
            setup.id,
            self.game.schema().clone(),
            self.settings.rates(),
            overload,
        );
        rules.workers = self.workers.clone();
        let actor = ReplicatorActor::new(rules, self.board.clone());
        unborn.start(self.board.ends_with("Replicator"), || actor);

        self.board.worlds.insert(
            setup.id,
            WorldEntry::new(handle.clone(), thread, replicator.clone(), &self.settings),
        );
        let opening = WorldStatus {
            world: setup.id,
            name: name.clone(),
            ..WorldStatus::default()
        };
        self.board
            .deliver(&mut vec![Post::Sentinel(ToSentinel::WorldStatus(opening))]);
        let wiring = Wiring {
            id: setup.id,
            board: self.board.clone(),
            replicator,
            clock: self.platform.clock(),
            shutdown: None,
        };
        Ok((setup, wiring, handle))
    }

    fn least_busy(&self, pool: &mut WorldThreads) -> Result<usize> {
        let most = thread_count(self.settings.world_threads);
        let mut loads = vec![0; most.max(pool.threads.len())];
        self.board
            .worlds
            .iter()
            .for_each(|entry| loads[entry.thread] += 1);
        let thread = (0..most).min_by_key(|&thread| loads[thread]).unwrap_or(0);
        if thread == pool.threads.len() {
            pool.threads.push([
                self.platform.thread("world")?,
                self.platform.thread("replicator")?,
            ]);
        }
        Ok(thread)
    }
}
