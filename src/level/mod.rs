//! Levels: a UUID, a name, world settings and placed entities.
//!
//! A placed entity's GUID is its level's key and its index there, so every peer finds the same one
//! whatever else it has loaded.

mod census;
mod file;

use std::collections::BTreeMap;

use uuid::Uuid;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::{
    Blueprint, Entity, Error, Game, Limits, Owner, Result, WorldSettings,
    ids::LevelKey,
    mail::{EntityState, LevelRef, uuid_bytes},
    settings::file::{overridden, table_of},
};
pub(crate) use census::count_entities;

/// Where a game's levels come from. Both the server and each client ask it.
pub trait LevelSource: Send + Sync + 'static {
    /// The level of that name. On a client the name is the server's word: do not trust it as a path.
    fn load(&self, name: &str, game: &Game, limits: &Limits) -> Result<Level>;

    /// On a client: the level that the server has named, with its UUID. The default goes by the name.
    fn find(&self, uuid: Uuid, name: &str, game: &Game, limits: &Limits) -> Result<Level> {
        let _ = uuid;
        self.load(name, game, limits)
    }
}

/// A level. Build one in code, or read one with [`from_toml`](Self::from_toml).
#[derive(Clone, Debug)]
#[must_use]
pub struct Level {
    uuid: Uuid,
    name: String,
    /// The keys of the world's settings that it overrides.
    settings: toml::Table,
    blueprints: Vec<Blueprint>,
    labels: BTreeMap<String, u32>,
    /// The blueprints, resolved once the level is loaded.
    placed: Vec<EntityState>,
    digest: u64,
}

impl Level {
    /// An empty level.
    pub fn new(uuid: Uuid, name: &str) -> Self {
        let (settings, blueprints, labels, placed) = Default::default();
        Self { uuid, name: name.into(), settings, blueprints, labels, placed, digest: 0 }
    }

    /// An empty level whose UUID follows from its name.
    pub fn named(name: &str) -> Self {
        Self::new(Uuid::from_u128(xxh3_128(name.as_bytes())), name)
    }

    /// Gives a world these settings while this is its main level.
    pub fn settings(self, settings: &WorldSettings) -> Self {
        Self { settings: table_of(settings).expect("every world setting fits TOML"), ..self }
    }

    /// Places an entity.
    pub fn place(mut self, blueprint: impl Into<Blueprint>) -> Self {
        self.blueprints.push(Blueprint { owner: Owner::SERVER, ..blueprint.into() });
        self
    }

    /// Places an entity that [`find`](Self::find) can find.
    pub fn place_named(mut self, name: &str, blueprint: impl Into<Blueprint>) -> Self {
        self.labels.insert(name.into(), self.blueprints.len() as u32);
        self.place(blueprint)
    }

    /// The level's UUID.
    pub fn uuid(&self) -> Uuid {
        self.uuid
    }

    /// The name under which it is loaded.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The GUID of the entity placed under that name. It is the same on every peer.
    pub fn find(&self, name: &str) -> Option<Entity> {
        self.labels.get(name).map(|&index| Entity::placed(self.key(), index))
    }

    pub(crate) fn key(&self) -> LevelKey {
        LevelKey::of(self.uuid)
    }

    pub(crate) fn len(&self) -> usize {
        self.blueprints.len()
    }

    pub(crate) fn reference(&self) -> LevelRef {
        LevelRef { uuid: uuid_bytes(self.uuid), name: self.name.clone(), digest: self.digest }
    }

    pub(crate) fn placed(&self) -> impl Iterator<Item = (Entity, &EntityState, &Blueprint)> {
        let key = self.key();
        (0..)
            .zip(&self.placed)
            .zip(&self.blueprints)
            .map(move |((index, state), blueprint)| (Entity::placed(key, index), state, blueprint))
    }

    /// What a client knows of a placed entity without being told.
    pub(crate) fn template(&self, index: usize) -> Option<&EntityState> {
        self.placed.get(index).filter(|state| state.traits.load_on_client)
    }

    /// A world's settings while this is its main level.
    pub(crate) fn world_settings(&self, base: &WorldSettings) -> Result<WorldSettings> {
        let settings: WorldSettings = overridden(base, &self.settings)?;
        settings
            .check("")
            .map_err(|mistake| Error::Invalid(format!("in the level `{}`, the setting {mistake}", self.name)))?;
        Ok(settings)
    }

    /// Resolves and checks the entities, and takes the digest that peers compare.
    pub(crate) fn prepare(&mut self, name: &str, game: &Game, limits: &Limits) -> Result {
        Error::check_limit(
            format_args!("the number of entities in `{name}`"),
            "entities",
            limits.entities,
            self.len(),
        )?;
        let resolve = |(index, blueprint): (usize, &Blueprint)| {
            let state = blueprint.resolve(game).and_then(|state| {
                state.traits.check()?;
                crate::world::check_rules(&blueprint.rules)?;
                state.components.iter().try_for_each(|value| value.check(game.schema(), limits, |_| Ok(())))?;
                Ok(state)
            });
            state.map_err(|error| Error::Invalid(format!("entity {} of the level `{name}`: {error}", index + 1)))
        };
        self.placed = self.blueprints.iter().enumerate().map(resolve).collect::<Result<_>>()?;
        self.name = name.into();
        let mut hash = Fingerprinter::default();
        hash.0.update(self.uuid.as_bytes());
        self.placed.iter().for_each(|state| hash.state(state));
        self.digest = hash.finish();
        Ok(())
    }
}

/// Hashes what peers must agree on, the same way on every platform and in every release.
#[derive(Default)]
pub(crate) struct Fingerprinter(Xxh3);

impl Fingerprinter {
    pub fn message(&mut self, message: &impl prost::Message) {
        self.0.update(&message.encode_length_delimited_to_vec());
    }

    pub fn state(&mut self, state: &EntityState) {
        // Rotations come from sines and cosines, whose last bits differ between platforms.
        let pose = state.pose.get();
        pose.position().iter().for_each(|axis| self.0.update(&axis.to_le_bytes()));
        pose.rotation().iter().for_each(|part| self.0.update(&((part * 997.0).round() as i16).to_le_bytes()));
        let mut traits = crate::bits::BitWriter::default();
        crate::replication::write_traits(&mut traits, &state.traits);
        self.0.update(traits.bytes());
        self.0.update(&state.traits.prefab.to_le_bytes());
        for value in &state.components {
            self.0.update(&value.key.to_le_bytes());
            self.message(&value.bytes);
        }
    }

    pub fn finish(&self) -> u64 {
        self.0.digest()
    }
}
