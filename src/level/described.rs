//! A level for a client of another version of the game.
//!
//! That client's copy may place other things, and a spawn is sent as its difference from the level.
//! So the server tells it what the level places, as far as every client may know.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use super::Level;
use crate::blueprint::Blueprint;
use crate::catalog::Catalog;
use crate::description::malformed;
use crate::error::{Error, Result};
use crate::mail::{
    EntityDescription, EntityState, LabelDescription, LevelDescription, Template, encode,
};
use crate::schema::Schema;
use crate::settings::Limits;
use crate::translator::Translator;

impl Level {
    /// The description of a prepared level.
    pub(crate) fn describe(&self, schema: &Schema) -> Bytes {
        let mut description = LevelDescription::default();
        for index in 0..self.len() {
            let entity = self
                .template(index)
                .map(|state| EntityDescription::public(state, schema));
            description.entities.push(entity.unwrap_or_default());
        }
        for (name, &index) in &self.labels {
            if self.template(index as usize).is_some() {
                let name = name.clone();
                description.labels.push(LabelDescription { name, index });
            }
        }
        encode(&description)
    }

    /// A client's own copy, with the entities of the server's in place of its own.
    pub(crate) fn as_described(
        &self,
        description: &Bytes,
        translator: &Translator,
        limits: &Limits,
    ) -> Result<Self> {
        let (mut placed, labels) = read(description, &translator.theirs, limits)?;
        for state in &mut placed {
            translator.state_to_ours(state);
        }
        Ok(Self {
            settings: self.settings.clone(),
            blueprints: vec![Blueprint::new(); placed.len()],
            labels,
            placed,
            ..Self::new(self.uuid, &self.name)
        })
    }
}

/// What the server's spawns of a described level are relative to, in the server's own catalog.
pub(crate) fn described_templates(
    description: &Bytes,
    catalog: &Catalog,
    limits: &Limits,
) -> Result<Vec<Template>> {
    let (placed, _) = read(description, catalog, limits)?;
    let template = |state: EntityState| Template {
        state: state.traits.load_on_client.then_some(state),
    };
    Ok(placed.into_iter().map(template).collect())
}

fn read(
    description: &Bytes,
    catalog: &Catalog,
    limits: &Limits,
) -> Result<(Vec<EntityState>, BTreeMap<String, u32>)> {
    let LevelDescription { entities, labels } =
        LevelDescription::decode(description.clone()).map_err(malformed)?;
    Error::check_limit(
        "the number of entities in the server's level",
        "entities",
        limits.entities,
        entities.len(),
    )?;
    let placed: Result<_> = entities.iter().map(|it| it.to_state(catalog)).collect();
    let labels = labels.into_iter().map(|label| (label.name, label.index));
    Ok((placed?, labels.collect()))
}
