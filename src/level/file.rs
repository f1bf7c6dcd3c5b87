//! The TOML format of a level, version 1. docs/sessions.md describes it.

use std::path::Path;

use toml::{
    Spanned,
    de::{DeString, DeValue},
};
use uuid::Uuid;

use super::Level;
use crate::blueprint::Blueprint;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::pose::Pose;
use crate::settings::WorldSettings;
use crate::settings::file::{TomlFile, overridden};

/// A value in the file, with its place there.
pub(super) type Node<'a> = Spanned<DeValue<'a>>;
/// A key in the file, with its place there.
pub(super) type Key<'a> = Spanned<DeString<'a>>;

const LEVEL_KEYS: [&str; 5] = ["version", "uuid", "name", "settings", "entity"];
const ENTITY_KEYS: [&str; 14] = [
    "name",
    "prefab",
    "position",
    "rotation",
    "yaw",
    "components",
    "replicates",
    "replicates_movement",
    "always_relevant",
    "load_on_client",
    "owner_writes",
    "outlasts_owner",
    "update_frequency",
    "prediction",
];

impl Level {
    /// Reads the text of a level file. `path` is what errors call it.
    pub(crate) fn read(text: &str, path: &str, catalog: &Catalog) -> Result<Self> {
        let reader = Reader {
            file: TomlFile::new(text, path),
            catalog,
        };
        let mut level = Self::new(Uuid::nil(), "");
        let mut uuid = None;
        let mut entities = Vec::new();
        for (key, value) in reader.file.parse(1)?.into_inner() {
            match key.get_ref().as_ref() {
                "uuid" => uuid = Some(reader.uuid(value)?),
                "name" => level.name = reader.file.read(value)?,
                "settings" => level.settings = reader.file.overrides::<WorldSettings>(value)?,
                "entity" => {
                    let otherwise = "`entity` must be a list: write each as [[entity]]";
                    entities = reader.list(value, otherwise)?;
                }
                _ => return Err(reader.file.unknown("key", &key, LEVEL_KEYS.into_iter())),
            }
        }
        let Some(uuid) = uuid else {
            let example = Self::named(path).uuid;
            let message = format!("a level needs a line like: uuid = \"{example}\"");
            return Err(reader.file.error(Some(0..0), &message));
        };
        level.uuid = uuid;
        if level.name.is_empty() {
            let stem = Path::new(path).file_stem().unwrap_or_default();
            level.name = stem.to_string_lossy().into();
        }
        let settings = overridden(&WorldSettings::default(), &level.settings)?;
        settings
            .check("settings.")
            .map_err(|mistake| reader.file.error_at_key(&mistake.key, &mistake.to_string()))?;

        // Names first, so that a component can refer to an entity further down.
        for (index, entity) in (0..).zip(&entities) {
            let Some(name) = entity.get_ref().get("name") else {
                continue;
            };
            let earlier = level.labels.insert(reader.file.read(name.clone())?, index);
            if earlier.is_some() {
                let message = "another entity of this level has this name";
                return Err(reader.file.error(Some(name.span()), message));
            }
        }
        for entity in entities {
            let blueprint = reader.entity(entity, &level)?;
            level.blueprints.push(blueprint);
        }
        Ok(level)
    }
}

/// Reads the parts of one level file.
pub(super) struct Reader<'a> {
    pub file: TomlFile<'a>,
    /// This has the components and prefabs that the file may name.
    pub catalog: &'a Catalog,
}

impl<'a> Reader<'a> {
    /// One `[[entity]]`. `level` has the names of the entities that its components may refer to.
    fn entity(&self, entity: Node<'a>, level: &Level) -> Result<Blueprint> {
        let file = &self.file;
        let entity_span = entity.span();
        let mut blueprint = Blueprint::new();
        let mut components = Vec::new();
        for (key, value) in self.table(entity, "an entity must be a table")? {
            let value_span = value.span();
            let pose = blueprint.pose.unwrap_or_default();
            let at_value = |pose: Result<Pose>| {
                pose.map_err(|error| file.error(Some(value_span), &error.to_string()))
            };
            match key.get_ref().as_ref() {
                // `Level::read` has taken the name already.
                "name" => {}
                "prefab" => blueprint.prefab = Some(self.uuid(value)?),
                "position" => {
                    let position = self.numbers::<3>(value)?;
                    blueprint.pose = Some(at_value(pose.with_position(position))?);
                }
                "rotation" => {
                    let rotation = self.numbers::<4>(value)?;
                    blueprint.pose = Some(at_value(pose.with_rotation(rotation))?);
                }
                "yaw" => {
                    let degrees: f32 = file.read(value)?;
                    blueprint.pose = Some(at_value(pose.with_yaw(degrees.to_radians()))?);
                }
                "components" => {
                    let otherwise = "`components` must be a table, by message name";
                    components = self.table(value, otherwise)?;
                }
                "replicates" => blueprint.replicates = Some(file.read(value)?),
                "replicates_movement" => blueprint.replicates_movement = Some(file.read(value)?),
                "always_relevant" => blueprint.always_relevant = Some(file.read(value)?),
                "load_on_client" => blueprint.load_on_client = Some(file.read(value)?),
                "owner_writes" => blueprint.owner_writes = Some(file.read(value)?),
                "outlasts_owner" => blueprint.outlasts_owner = Some(file.read(value)?),
                "update_frequency" => blueprint.update_frequency = Some(file.read(value)?),
                "prediction" => blueprint.prediction = Some(file.read(value)?),
                _ => return Err(file.unknown("key", &key, ENTITY_KEYS.into_iter())),
            }
        }

        for (name, fields) in components {
            blueprint
                .components
                .push(self.component(&name, fields, level)?);
        }

        // Preparing the level checks this too, but can no longer say on which line the entity is.
        blueprint
            .resolve(self.catalog)
            .and_then(|state| state.traits.check())
            .map_err(|error| file.error(Some(entity_span), &error.to_string()))?;
        Ok(blueprint)
    }

    /// A list of exactly `N` numbers.
    pub fn numbers<const N: usize>(&self, node: Node<'a>) -> Result<[f32; N]> {
        let span = node.span();
        if let Ok(numbers) = self.file.read::<Vec<f32>>(node)
            && let Ok(numbers) = numbers.try_into()
        {
            return Ok(numbers);
        }
        let message = format!("this must be a list of {N} numbers, such as {:?}", [0; N]);
        Err(self.file.error(Some(span), &message))
    }

    pub fn uuid(&self, node: Node<'a>) -> Result<Uuid> {
        let text: Spanned<String> = self.file.read(node)?;
        Uuid::parse_str(text.get_ref().trim()).map_err(|error| {
            self.file
                .error(Some(text.span()), &format!("this is no UUID: {error}"))
        })
    }

    /// The entries of a table. `otherwise` is the error for anything else.
    pub fn table(&self, node: Node<'a>, otherwise: &str) -> Result<Vec<(Key<'a>, Node<'a>)>> {
        let span = node.span();
        match node.into_inner() {
            DeValue::Table(table) => Ok(table.into_iter().collect()),
            _ => Err(self.file.error(Some(span), otherwise)),
        }
    }

    /// The items of a list. `otherwise` is the error for anything else.
    pub fn list(&self, node: Node<'a>, otherwise: &str) -> Result<Vec<Node<'a>>> {
        let span = node.span();
        match node.into_inner() {
            DeValue::Array(items) => Ok(items.into_iter().collect()),
            _ => Err(self.file.error(Some(span), otherwise)),
        }
    }
}
