//! A game, as the runtime knows it: its schema, its code, its prefabs and its levels.

mod levels;

use std::{fmt, sync::Arc};

use uuid::Uuid;

use crate::blueprint::Blueprint;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::hooks::{AnySimulation, Mode, Simulation};
use crate::ids::Owner;
use crate::level::Level;
use crate::pose::Pose;
use crate::roles::NetMode;
use crate::schema::Schema;
use crate::settings::{Limits, Settings};
use crate::world::World;

pub use levels::LevelSource;

/// Makes a world its own instance of some of the game's code.
pub(crate) type Factory<T> = Arc<dyn Fn() -> Box<T> + Send + Sync>;

type VersionFilter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// Everything that a server and its clients share. Cloning it is cheap.
#[derive(Clone)]
#[must_use]
pub struct Game(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    name: String,
    version: String,
    /// This says which versions a server lets in beside its own.
    accepts: Option<VersionFilter>,
    catalog: Catalog,
    simulation: Factory<dyn AnySimulation>,
    mode: Factory<dyn Mode>,
    /// These levels were added in code. The first is the default.
    levels: Vec<Level>,
    /// This is asked for any level that is not among `levels`.
    source: Option<Arc<dyn LevelSource>>,
    /// This is the first mistake in the calls that built the game, which starting a server or a
    /// client reports.
    mistake: Option<String>,
}

impl Parts {
    /// An `Err` describes the mistake.
    fn add_prefab(&mut self, uuid: Uuid, blueprint: &Blueprint) -> Result<(), String> {
        if blueprint.parent.is_some() {
            return Err(format!(
                "the prefab {uuid} has a parent, which only a spawn can have"
            ));
        }
        let state = blueprint
            .resolve(&self.catalog)
            .map_err(|error| format!("the prefab {uuid}: {error}"))?;
        if !self.catalog.add_prefab(uuid, state) {
            return Err(format!("the prefab {uuid} is declared twice"));
        }
        Ok(())
    }
}

impl Game {
    /// A game with no code yet. A server refuses clients of another name, and unless it
    /// [accepts them](Self::accept_versions), of another version.
    pub fn new(name: &str, version: &str, schema: Schema) -> Self {
        Self(Arc::new(Parts {
            name: name.into(),
            version: version.into(),
            accepts: None,
            catalog: Catalog::new(schema),
            simulation: Arc::new(|| Box::new(())),
            mode: Arc::new(|| Box::new(())),
            levels: Vec::new(),
            source: None,
            mistake: None,
        }))
    }

    /// A game with no code, for showing a replay that is all there is of it.
    #[cfg(feature = "inspector")]
    pub(crate) fn of_catalog(name: &str, catalog: Catalog) -> Self {
        Self::new(name, "", catalog.schema().clone()).edit(|parts| parts.catalog = catalog)
    }

    /// Has a server let in the clients whose version `accepts` says yes to, older or newer.
    ///
    /// Their schemas, prefabs and levels may then differ from the server's, and each side ignores
    /// what it does not know. A client whose schema has a [conflict](Schema::conflicts) is refused.
    pub fn accept_versions(self, accepts: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.edit(|parts| parts.accepts = Some(Arc::new(accepts)))
    }

    /// Says how to make the simulation. Each world, on the server and on each client, makes its
    /// own.
    pub fn simulation<S: Simulation>(self, make: impl Fn() -> S + Send + Sync + 'static) -> Self {
        self.edit(|parts| parts.simulation = Arc::new(move || Box::new(make())))
    }

    /// Says how to make the Mode of each world that has the authority.
    pub fn mode<M: Mode>(self, make: impl Fn() -> M + Send + Sync + 'static) -> Self {
        self.edit(|parts| parts.mode = Arc::new(move || Box::new(make())))
    }

    /// Puts a Mode around the one that the game has, as an engine does to hear what that is told.
    pub fn wrap_mode<M: Mode>(
        self,
        wrap: impl Fn(Box<dyn Mode>) -> M + Send + Sync + 'static,
    ) -> Self {
        let make_inner = self.0.mode.clone();
        self.mode(move || wrap(make_inner()))
    }

    /// Declares a prefab: default components and flags, which both ends know and which are never
    /// sent.
    pub fn prefab(self, uuid: Uuid, blueprint: Blueprint) -> Self {
        let blueprint = Blueprint {
            pose: Some(Pose::IDENTITY),
            owner: Owner::SERVER,
            ..blueprint
        };
        self.edit(|parts| {
            if let Err(mistake) = parts.add_prefab(uuid, &blueprint) {
                parts.mistake.get_or_insert(mistake);
            }
        })
    }

    /// Declares a player class: a name under which a client asks for a body of that prefab.
    ///
    /// A client that names no class asks for the class `""`.
    pub fn class(self, name: &str, prefab: Uuid) -> Self {
        self.edit(|parts| parts.catalog.add_class(name, prefab))
    }

    /// Adds a level. The first one is the default.
    ///
    /// In a game with no levels and no source, every name is an empty level, and the default is
    /// `default`.
    pub fn level(self, level: Level) -> Self {
        self.edit(|parts| parts.levels.push(level))
    }

    /// Sets where levels come from that were not added by [`level`](Self::level).
    pub fn level_source(self, source: impl LevelSource) -> Self {
        self.edit(|parts| parts.source = Some(Arc::new(source)))
    }

    /// Changes this game, and none of its clones.
    fn edit(mut self, edit: impl FnOnce(&mut Parts)) -> Self {
        edit(Arc::make_mut(&mut self.0));
        self
    }

    /// The game's messages.
    pub fn schema(&self) -> &Schema {
        self.0.catalog.schema()
    }

    /// An empty world that no session runs. An engine whose systems cannot borrow swaps it with the
    /// world that a hook is given, and back before the hook returns.
    pub fn blank_world(&self) -> World {
        self.make_world(&Settings::default(), NetMode::Standalone)
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn version(&self) -> &str {
        &self.0.version
    }

    pub(crate) fn accepts_other_versions(&self) -> bool {
        self.0.accepts.is_some()
    }

    /// The version is a client's word, so a panic over it is a no.
    #[cfg(feature = "runtime")]
    pub(crate) fn accepts(&self, version: &str) -> bool {
        let ask =
            |accepts: &VersionFilter| crate::panics::contain(|| accepts(version)).unwrap_or(false);
        self.0.accepts.as_ref().is_some_and(ask)
    }

    /// Fails if the game was built with a mistake, or its catalog is not valid under these limits.
    pub(crate) fn check(&self, limits: &Limits) -> Result {
        if let Some(mistake) = &self.0.mistake {
            return Err(Error::Invalid(mistake.clone()));
        }
        self.0.catalog.check(limits)
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.0.catalog
    }

    /// An empty world of this game.
    pub(crate) fn make_world(&self, settings: &Settings, net_mode: NetMode) -> World {
        let loader = Box::new(self.clone());
        let mut world = World::new(self.catalog().clone(), loader, settings, net_mode);
        world.saving.game.clone_from(&self.0.name);
        world.saving.game_version.clone_from(&self.0.version);
        world
    }

    pub(crate) fn make_simulation(&self) -> Box<dyn AnySimulation> {
        (self.0.simulation)()
    }

    pub(crate) fn make_mode(&self) -> Box<dyn Mode> {
        (self.0.mode)()
    }
}

impl fmt::Debug for Game {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Game")
            .field("name", &self.0.name)
            .field("version", &self.0.version)
            .finish_non_exhaustive()
    }
}
