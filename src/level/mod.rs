//! Levels: a UUID, a name, world settings and placed entities.
//!
//! A placed entity's GUID is its level's key and its index there, so every peer finds the same one
//! whatever else it has loaded.

#[cfg(feature = "runtime")]
mod census;
mod component;
mod described;
mod file;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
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
pub(crate) use described::described_templates;

/// Gives a world the levels that its game's code asks for. A world knows no more of its game than
/// this and the catalog.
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
    /// These are the keys of the world's settings that the level overrides.
    settings: toml::Table,
    /// These are the level's entities. The index of each is part of its GUID.
    blueprints: Vec<Blueprint>,
    /// This has the index of each entity that has a name.
    labels: BTreeMap<String, u32>,
    /// These are the blueprints as `prepare` has resolved them. It is empty until then.
    placed: Vec<EntityState>,
    /// This is a hash of the UUID and of `placed`, which peers compare. `prepare` sets it.
    digest: u64,
    /// This is what clients of other versions are sent of it, if the game accepts any.
    pub(crate) description: Bytes,
}

impl Level {
    /// An empty level.
    pub fn new(uuid: Uuid, name: &str) -> Self {
        Self {
            uuid,
            name: name.into(),
            settings: toml::Table::new(),
            blueprints: Vec::new(),
            labels: BTreeMap::new(),
            placed: Vec::new(),
            digest: 0,
            description: Bytes::new(),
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

    /// What a server tells a client, for it to find the same level.
    pub(crate) fn reference(&self) -> LevelRef {
        LevelRef {
            uuid: uuid_bytes(self.uuid),
            name: self.name.clone(),
            digest: self.digest,
        }
    }

    /// The GUID, the resolved state and the blueprint of each entity of a prepared level.
    pub(crate) fn placed(&self) -> impl Iterator<Item = (Entity, &EntityState, &Blueprint)> {
        let key = self.key();
        (0..)
            .zip(&self.placed)
            .zip(&self.blueprints)
            .map(move |((index, state), blueprint)| (Entity::placed(key, index), state, blueprint))
    }

    pub(crate) fn placed_at(&self, index: usize) -> Option<&EntityState> {
        self.placed.get(index)
    }

    /// What a client knows of a placed entity without being told.
    pub(crate) fn template(&self, index: usize) -> Option<&EntityState> {
        self.placed_at(index)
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
        let mut placed = Vec::with_capacity(self.blueprints.len());
        for (index, blueprint) in self.blueprints.iter().enumerate() {
            let state = resolve_checked(blueprint, catalog, limits).map_err(|error| {
                let number = index + 1;
                Error::Invalid(format!("entity {number} of the level `{name}`: {error}"))
            })?;
            placed.push(state);
        }
        self.placed = placed;
        self.name = name.into();

        let mut hash = Fingerprinter::default();
        hash.bytes(self.uuid.as_bytes());
        for state in &self.placed {
            hash.state(state);
        }
        self.digest = hash.finish();
        Ok(())
    }
}

/// The state that a blueprint describes, if its traits, rules and components are valid.
fn resolve_checked(
    blueprint: &Blueprint,
    catalog: &Catalog,
    limits: &Limits,
) -> Result<EntityState> {
    if blueprint.parent.is_some() {
        let problem = "a placed entity starts with no parent: attach it in `on_level_loaded`";
        return Err(Error::Invalid(problem.into()));
    }
    let state = blueprint.resolve(catalog)?;
    state.traits.check()?;
    check_rules(&blueprint.rules)?;
    for component in &state.components {
        component.check(catalog.schema(), limits, |_| Ok(()))?;
    }
    Ok(state)
}
