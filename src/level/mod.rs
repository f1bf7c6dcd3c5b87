//! Levels: a UUID, a name, world settings and placed entities.
//!
//! A placed entity's GUID is its level's key and its index there, so every peer finds the same one
//! whatever else it has loaded.

#[cfg(feature = "runtime")]
mod census;
mod file;

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

use crate::blueprint::Blueprint;
use crate::catalog::{Catalog, Fingerprinter};
use crate::error::{Error, Result};
use crate::ids::{Entity, LevelKey, Owner};
use crate::interest::check_rules;
use crate::mail::{EntityState, LevelRef, uuid_bytes};
use crate::settings::file::{overridden, table_of};
use crate::settings::{Limits, WorldSettings};
#[cfg(feature = "runtime")]
pub(crate) use census::count_entities;

/// Gives a world the levels that its game's code asks for. A world knows no more of its game than this and the catalog.
pub(crate) trait LevelLoader: Send + Sync {
    /// The level of that name, checked and ready to be placed.
    fn load_level(&self, name: &str, limits: &Limits) -> Result<Arc<Level>>;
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
        Self {
            uuid,
            name: name.into(),
            settings,
            blueprints,
            labels,
            placed,
            digest: 0,
        }
    }

    /// An empty level whose UUID follows from its name.
    pub fn named(name: &str) -> Self {
        Self::new(Uuid::from_u128(xxh3_128(name.as_bytes())), name)
    }

    /// Gives a world these settings while this is its main level.
    pub fn settings(self, settings: &WorldSettings) -> Self {
        Self {
            settings: table_of(settings).expect("every world setting fits TOML"),
            ..self
        }
    }

    /// Places an entity.
    pub fn place(mut self, blueprint: impl Into<Blueprint>) -> Self {
        self.blueprints.push(Blueprint {
            owner: Owner::SERVER,
            ..blueprint.into()
        });
        self
    }

    /// Places an entity that [`find`](Self::find) can find.
    pub fn place_named(mut self, name: &str, blueprint: impl Into<Blueprint>) -> Self {
        self.labels
            .insert(name.into(), self.blueprints.len() as u32);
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
        self.labels
            .get(name)
            .map(|&index| Entity::placed(self.key(), index))
    }

    pub(crate) fn key(&self) -> LevelKey {
        LevelKey::of(self.uuid)
    }

    pub(crate) fn len(&self) -> usize {
        self.blueprints.len()
    }

    pub(crate) fn reference(&self) -> LevelRef {
        LevelRef {
            uuid: uuid_bytes(self.uuid),
            name: self.name.clone(),
            digest: self.digest,
        }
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
        self.placed
            .get(index)
            .filter(|state| state.traits.load_on_client)
    }

    /// A world's settings while this is its main level.
    pub(crate) fn world_settings(&self, base: &WorldSettings) -> Result<WorldSettings> {
        let settings: WorldSettings = overridden(base, &self.settings)?;
        settings.check("").map_err(|mistake| {
            Error::Invalid(format!(
                "in the level `{}`, the setting {mistake}",
                self.name
            ))
        })?;
        Ok(settings)
    }

    /// Resolves and checks the entities, and takes the digest that peers compare.
    pub(crate) fn prepare(&mut self, name: &str, catalog: &Catalog, limits: &Limits) -> Result {
        Error::check_limit(
            format_args!("the number of entities in `{name}`"),
            "entities",
            limits.entities,
            self.len(),
        )?;
        let resolve = |(index, blueprint): (usize, &Blueprint)| {
            let state = blueprint.resolve(catalog).and_then(|state| {
                state.traits.check()?;
                check_rules(&blueprint.rules)?;
                state
                    .components
                    .iter()
                    .try_for_each(|value| value.check(catalog.schema(), limits, |_| Ok(())))?;
                Ok(state)
            });
            state.map_err(|error| {
                Error::Invalid(format!(
                    "entity {} of the level `{name}`: {error}",
                    index + 1
                ))
            })
        };
        self.placed = self
            .blueprints
            .iter()
            .enumerate()
            .map(resolve)
            .collect::<Result<_>>()?;
        self.name = name.into();
        let mut hash = Fingerprinter::default();
        hash.bytes(self.uuid.as_bytes());
        self.placed.iter().for_each(|state| hash.state(state));
        self.digest = hash.finish();
        Ok(())
    }
}
