//! A game, as the runtime knows it: its schema, its code, its prefabs and its levels.

use std::{collections::BTreeMap, fmt, sync::Arc};

use uuid::Uuid;

use crate::{
    Blueprint, Error, Level, LevelSource, Limits, Mode, Pose, Result, Schema, Simulation,
    hooks::AnySimulation,
    level::Fingerprinter,
    mail::{EntityState, Fingerprint},
    panics::contain,
};

pub(crate) type Factory<T> = Arc<dyn Fn() -> Box<T> + Send + Sync>;

/// Everything that a server and its clients share. Cloning it is cheap.
#[derive(Clone)]
#[must_use]
pub struct Game(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    name: String,
    version: String,
    schema: Schema,
    simulation: Factory<dyn AnySimulation>,
    mode: Factory<dyn Mode>,
    /// Sorted by UUID, so that the order of declaration does not count.
    prefabs: Vec<(Uuid, EntityState)>,
    classes: BTreeMap<String, Uuid>,
    levels: Vec<Level>,
    source: Option<Arc<dyn LevelSource>>,
    /// The first mistake in the calls that built it, which starting a server or a client reports.
    mistake: Option<String>,
}

impl Game {
    /// A game with no code yet. A server refuses clients of another name or version.
    pub fn new(name: &str, version: &str, schema: Schema) -> Self {
        Self(Arc::new(Parts {
            name: name.into(),
            version: version.into(),
            schema,
            simulation: Arc::new(|| Box::new(())),
            mode: Arc::new(|| Box::new(())),
            prefabs: Vec::new(),
            classes: BTreeMap::new(),
            levels: Vec::new(),
            source: None,
            mistake: None,
        }))
    }

    /// Says how to make the simulation. Each world, on the server and on each client, makes its own.
    pub fn simulation<S: Simulation>(self, make: impl Fn() -> S + Send + Sync + 'static) -> Self {
        self.edit(|parts| parts.simulation = Arc::new(move || Box::new(make())))
    }

    /// Says how to make the Mode of each world that has the authority.
    pub fn mode<M: Mode>(self, make: impl Fn() -> M + Send + Sync + 'static) -> Self {
        self.edit(|parts| parts.mode = Arc::new(move || Box::new(make())))
    }

    /// Declares a prefab: default components and flags, which both ends know and which are never sent.
    pub fn prefab(self, uuid: Uuid, blueprint: Blueprint) -> Self {
        let resolved =
            Blueprint { pose: Some(Pose::IDENTITY), owner: crate::Owner::SERVER, ..blueprint }.resolve(&self);
        self.edit(|parts| {
            match (resolved, parts.prefabs.binary_search_by_key(&uuid, |(uuid, _)| *uuid)) {
                (Ok(state), Err(at)) => parts.prefabs.insert(at, (uuid, state)),
                (Ok(_), Ok(_)) => _ = parts.mistake.get_or_insert(format!("the prefab {uuid} is declared twice")),
                (Err(error), _) => _ = parts.mistake.get_or_insert(format!("the prefab {uuid}: {error}")),
            }
            (1..).zip(&mut parts.prefabs).for_each(|(index, (_, state))| state.traits.prefab = index);
        })
    }

    /// Declares a player class: a name under which a client asks for a body of that prefab.
    ///
    /// A client that names no class asks for the class `""`.
    pub fn class(self, name: &str, prefab: Uuid) -> Self {
        self.edit(|parts| _ = parts.classes.insert(name.into(), prefab))
    }

    /// Adds a level. The first one is the default.
    ///
    /// In a game with no levels and no source, every name is an empty level, and the default is `default`.
    pub fn level(self, level: Level) -> Self {
        self.edit(|parts| parts.levels.push(level))
    }

    /// Sets where levels come from that were not added by [`level`](Self::level).
    pub fn level_source(self, source: impl LevelSource) -> Self {
        self.edit(|parts| parts.source = Some(Arc::new(source)))
    }

    fn edit(mut self, edit: impl FnOnce(&mut Parts)) -> Self {
        edit(Arc::make_mut(&mut self.0));
        self
    }

    /// The game's messages.
    pub fn schema(&self) -> &Schema {
        &self.0.schema
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn version(&self) -> &str {
        &self.0.version
    }

    pub(crate) fn check(&self, limits: &Limits) -> Result {
        if let Some(mistake) = &self.0.mistake {
            return Err(Error::Invalid(mistake.clone()));
        }
        self.0.classes.values().try_for_each(|&prefab| self.prefab_by_uuid(prefab).map(drop))?;
        let mut defaults = self.0.prefabs.iter().flat_map(|(_, state)| &state.components);
        defaults.try_for_each(|value| value.check(self.schema(), limits, |_| Ok(())))
    }

    pub(crate) fn make_simulation(&self) -> Box<dyn AnySimulation> {
        (self.0.simulation)()
    }

    pub(crate) fn make_mode(&self) -> Box<dyn Mode> {
        (self.0.mode)()
    }

    pub(crate) fn prefab_by_uuid(&self, uuid: Uuid) -> Result<&EntityState> {
        match self.0.prefabs.binary_search_by_key(&uuid, |(uuid, _)| *uuid) {
            Ok(at) => Ok(&self.0.prefabs[at].1),
            Err(_) => Err(Error::NotFound(format!("the game declares no prefab {uuid}"))),
        }
    }

    pub(crate) fn prefab_by_index(&self, index: u32) -> Option<&EntityState> {
        self.0.prefabs.get(index.checked_sub(1)? as usize).map(|(_, state)| state)
    }

    pub(crate) fn prefab_uuid(&self, index: u32) -> Option<Uuid> {
        self.0.prefabs.get(index.checked_sub(1)? as usize).map(|(uuid, _)| *uuid)
    }

    /// The prefab of a class. The class "" has none, unless the game gave it one.
    pub(crate) fn prefab_of_class(&self, class: &str) -> Result<Option<Uuid>> {
        match self.0.classes.get(class) {
            None if !class.is_empty() => Err(Error::NotFound(format!("the game has no player class {class:.64?}"))),
            prefab => Ok(prefab.copied()),
        }
    }

    pub(crate) fn default_level(&self) -> &str {
        self.0.levels.first().map_or("default", Level::name)
    }

    pub(crate) fn load_level(&self, name: &str, limits: &Limits) -> Result<Arc<Level>> {
        self.get_level(None, name, limits)
    }

    /// The level that a server has named.
    pub(crate) fn find_level(&self, uuid: Uuid, name: &str, limits: &Limits) -> Result<Arc<Level>> {
        self.get_level(Some(uuid), name, limits)
    }

    fn get_level(&self, uuid: Option<Uuid>, name: &str, limits: &Limits) -> Result<Arc<Level>> {
        let mut level = match (self.0.levels.iter().find(|level| level.name() == name), &self.0.source) {
            (Some(level), _) => level.clone(),
            (None, Some(source)) => contain(|| match uuid {
                Some(uuid) => source.find(uuid, name, self, limits),
                None => source.load(name, self, limits),
            })??,
            (None, None) if self.0.levels.is_empty() => Level::named(name),
            (None, None) => {
                let known: Vec<_> = self.0.levels.iter().map(Level::name).collect();
                return Err(Error::NotFound(format!("there is no level {name:?}; the game has: {}", known.join(", "))));
            }
        };
        level.prepare(name, self, limits)?;
        Ok(Arc::new(level))
    }

    /// One for each message and prefab that peers in a world must agree on.
    pub(crate) fn fingerprints(&self) -> Vec<Fingerprint> {
        let prefabs = self.0.prefabs.iter().map(|(uuid, state)| {
            let mut hash = Fingerprinter::default();
            hash.state(state);
            (format!("prefab {uuid}"), hash.finish())
        });
        self.schema().fingerprints().into_iter().chain(prefabs).map(|(name, hash)| Fingerprint { name, hash }).collect()
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        let mut hash = Fingerprinter::default();
        self.fingerprints().iter().for_each(|fingerprint| hash.message(fingerprint));
        hash.finish()
    }
}

impl fmt::Debug for Game {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Game").field("name", &self.0.name).field("version", &self.0.version).finish_non_exhaustive()
    }
}
