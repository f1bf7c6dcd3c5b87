//! The TOML format of a level, version 1. docs/sessions.md describes it.

use std::collections::HashMap;

use prost::Message;
use prost_reflect::{
    DynamicMessage, FieldDescriptor, Kind as FieldKind, MapKey, MessageDescriptor, Value,
};
use toml::{
    Spanned,
    de::{DeString, DeValue},
};
use uuid::Uuid;

use super::Level;
use crate::blueprint::Blueprint;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::pose::Pose;
use crate::schema::Kind;
use crate::settings::file::TomlFile;
use crate::settings::{Limits, WorldSettings};

type Node<'a> = Spanned<DeValue<'a>>;

const LEVEL_KEYS: [&str; 5] = ["version", "uuid", "name", "settings", "entity"];
const ENTITY_KEYS: [&str; 13] = [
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
        let (mut uuid, mut level) = (None, Self::new(Uuid::nil(), ""));
        let mut entities = Vec::new();
        for (key, value) in reader.file.parse(1)?.into_inner() {
            match key.get_ref().as_ref() {
                "uuid" => uuid = Some(reader.uuid(value)?),
                "name" => level.name = reader.file.read(value)?,
                "settings" => level.settings = reader.file.overrides::<WorldSettings>(value)?,
                "entity" => {
                    entities =
                        reader.list(value, "`entity` must be a list: write each as [[entity]]")?
                }
                _ => return Err(reader.file.unknown("key", &key, LEVEL_KEYS.into_iter())),
            }
        }
        let example = Self::named(path).uuid;
        level.uuid = uuid.ok_or_else(|| {
            reader.file.error(
                Some(0..0),
                &format!("a level needs a line like: uuid = \"{example}\""),
            )
        })?;
        if level.name.is_empty() {
            level.name = std::path::Path::new(path)
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into();
        }
        let settings: WorldSettings =
            crate::settings::file::overridden(&WorldSettings::default(), &level.settings)?;
        settings
            .check("settings.")
            .map_err(|mistake| reader.file.error_at_key(&mistake.key, &mistake.to_string()))?;

        // Names first, so that a component can refer to an entity further down.
        for (index, entity) in (0..).zip(&entities) {
            if let Some(name) = entity.get_ref().get("name")
                && level
                    .labels
                    .insert(reader.file.read(name.clone())?, index)
                    .is_some()
            {
                return Err(reader.file.error(
                    Some(name.span()),
                    "another entity of this level has this name",
                ));
            }
        }
        level.blueprints = entities
            .into_iter()
            .map(|entity| reader.entity(entity, &level))
            .collect::<Result<_>>()?;
        Ok(level)
    }
}

struct Reader<'a> {
    file: TomlFile<'a>,
    catalog: &'a Catalog,
}

impl<'a> Reader<'a> {
    fn entity(&self, entity: Node<'a>, level: &Level) -> Result<Blueprint> {
        let (span, file) = (entity.span(), &self.file);
        let mut blueprint = Blueprint::new();
        let mut components = Vec::new();
        for (key, value) in self.table(entity, "an entity must be a table")? {
            let (at, pose) = (value.span(), blueprint.pose.unwrap_or_default());
            let posed = |pose: Result<Pose>| {
                pose.map(Some)
                    .map_err(|error| file.error(Some(at.clone()), &error.to_string()))
            };
            match key.get_ref().as_ref() {
                "name" => {}
                "prefab" => blueprint.prefab = Some(self.uuid(value)?),
                "position" => {
                    blueprint.pose = posed(pose.with_position(self.numbers::<3>(value)?))?
                }
                "rotation" => {
                    blueprint.pose = posed(pose.with_rotation(self.numbers::<4>(value)?))?
                }
                "yaw" => {
                    blueprint.pose = posed(pose.with_yaw(file.read::<f32>(value)?.to_radians()))?
                }
                "components" => {
                    components =
                        self.table(value, "`components` must be a table, by message name")?
                }
                "replicates" => blueprint.replicates = Some(file.read(value)?),
                "replicates_movement" => blueprint.replicates_movement = Some(file.read(value)?),
                "always_relevant" => blueprint.always_relevant = Some(file.read(value)?),
                "load_on_client" => blueprint.load_on_client = Some(file.read(value)?),
                "owner_writes" => blueprint.owner_writes = Some(file.read(value)?),
                "update_frequency" => blueprint.update_frequency = Some(file.read(value)?),
                "prediction" => blueprint.prediction = Some(file.read(value)?),
                _ => return Err(file.unknown("key", &key, ENTITY_KEYS.into_iter())),
            }
        }
        let schema = self.catalog.schema();
        for (name, fields) in components {
            let Some(ty) = schema
                .named(name.get_ref())
                .filter(|ty| ty.kind == Kind::Component)
            else {
                let known = schema
                    .types()
                    .iter()
                    .filter(|ty| ty.kind == Kind::Component);
                return Err(file.unknown("component", &name, known.map(|ty| ty.descriptor.name())));
            };
            let encoded = self
                .message(&ty.descriptor, fields, level)?
                .encode_to_vec()
                .into();
            let invalid = |error: String| file.error(Some(name.span()), &error);
            let value = crate::mail::Value::new(ty, encoded);
            value
                .check(
                    schema,
                    &Limits {
                        component: usize::MAX,
                        ..Limits::default()
                    },
                    |_| Ok(()),
                )
                .map_err(|error| invalid(error.to_string()))?;
            let canonical = ty
                .canonical(&value.bytes)
                .map_err(|error| invalid(error.to_string()))?;
            blueprint
                .components
                .push(value.with_bytes(canonical).to_any());
        }
        let checked = blueprint
            .resolve(self.catalog)
            .and_then(|state| state.traits.check());
        checked
            .map(|()| blueprint)
            .map_err(|error| file.error(Some(span), &error.to_string()))
    }

    fn message(
        &self,
        descriptor: &MessageDescriptor,
        node: Node<'a>,
        level: &Level,
    ) -> Result<DynamicMessage> {
        let mut message = DynamicMessage::new(descriptor.clone());
        let parts: Vec<Value> = match descriptor.full_name() {
            "greenroom.Vec3" if node.get_ref().is_array() => {
                self.numbers::<3>(node)?.map(Value::F32).into()
            }
            "greenroom.Quat" if node.get_ref().is_array() => {
                self.numbers::<4>(node)?.map(Value::F32).into()
            }
            "greenroom.Entity" => {
                let name: Spanned<String> = self.file.read(node)?;
                let unknown = || {
                    self.file
                        .unknown("entity", &name, level.labels.keys().map(String::as_str))
                };
                vec![Value::U64(
                    level.find(name.get_ref()).ok_or_else(unknown)?.to_bits(),
                )]
            }
            _ => {
                for (name, value) in self.table(
                    node,
                    &format!("`{}` must be a table of its fields", descriptor.name()),
                )? {
                    let Some(field) = descriptor.get_field_by_name(name.get_ref()) else {
                        let known: Vec<_> = descriptor.fields().collect();
                        return Err(self.file.unknown(
                            "field",
                            &name,
                            known.iter().map(FieldDescriptor::name),
                        ));
                    };
                    message.set_field(&field, self.field(&field, value, level)?);
                }
                Vec::new()
            }
        };
        (1..)
            .zip(parts)
            .for_each(|(number, part)| message.set_field_by_number(number, part));
        Ok(message)
    }

    fn field(&self, field: &FieldDescriptor, node: Node<'a>, level: &Level) -> Result<Value> {
        match field.kind() {
            FieldKind::Message(entry) if field.is_map() => {
                let mut map = HashMap::new();
                for (key, value) in
                    self.table(node, &format!("`{}` must be a table", field.name()))?
                {
                    let value = self.single(&entry.map_entry_value_field().kind(), value, level)?;
                    map.insert(
                        self.map_key(&entry.map_entry_key_field().kind(), &key)?,
                        value,
                    );
                }
                Ok(Value::Map(map))
            }
            kind if field.is_list() => {
                let items =
                    self.list(node, &format!("`{}` must be a list, in [ ]", field.name()))?;
                items
                    .into_iter()
                    .map(|item| self.single(&kind, item, level))
                    .collect::<Result<_>>()
                    .map(Value::List)
            }
            kind => self.single(&kind, node, level),
        }
    }

    fn single(&self, kind: &FieldKind, node: Node<'a>, level: &Level) -> Result<Value> {
        Ok(match (kind, Value::default_value(kind)) {
            (FieldKind::Message(descriptor), _) => {
                Value::Message(self.message(descriptor, node, level)?)
            }
            (FieldKind::Enum(descriptor), _) => {
                let (name, known): (Spanned<String>, Vec<_>) =
                    (self.file.read(node)?, descriptor.values().collect());
                let found = known
                    .iter()
                    .find(|value| value.name().eq_ignore_ascii_case(name.get_ref()));
                Value::EnumNumber(
                    found
                        .ok_or_else(|| {
                            self.file.unknown(
                                "value",
                                &name,
                                known.iter().map(|value| value.name()),
                            )
                        })?
                        .number(),
                )
            }
            (_, Value::Bool(_)) => Value::Bool(self.file.read(node)?),
            (_, Value::I32(_)) => Value::I32(self.whole(node)?),
            (_, Value::I64(_)) => Value::I64(self.whole(node)?),
            (_, Value::U32(_)) => Value::U32(self.whole(node)?),
            (_, Value::U64(_)) => Value::U64(self.whole(node)?),
            (_, Value::F32(_)) => Value::F32(self.file.read(node)?),
            (_, Value::F64(_)) => Value::F64(self.file.read(node)?),
            (_, Value::Bytes(_)) if node.get_ref().is_str() => {
                Value::Bytes(crate::mail::uuid_bytes(self.uuid(node)?))
            }
            (_, Value::Bytes(_)) => Value::Bytes(self.file.read::<Vec<u8>>(node)?.into()),
            _ => Value::String(self.file.read(node)?),
        })
    }

    fn map_key(&self, kind: &FieldKind, key: &Spanned<DeString<'a>>) -> Result<MapKey> {
        let text = key.get_ref();
        let parsed = match MapKey::default_value(kind) {
            MapKey::Bool(_) => text.parse().ok().map(MapKey::Bool),
            MapKey::I32(_) => text.parse().ok().map(MapKey::I32),
            MapKey::I64(_) => text.parse().ok().map(MapKey::I64),
            MapKey::U32(_) => text.parse().ok().map(MapKey::U32),
            MapKey::U64(_) => text.parse().ok().map(MapKey::U64),
            MapKey::String(_) => Some(MapKey::String(text.to_string())),
        };
        parsed.ok_or_else(|| {
            self.file.error(
                Some(key.span()),
                &format!("the keys of this map are {kind:?}, and `{text}` is none"),
            )
        })
    }

    /// An integer, also when it is written as `30.0`.
    fn whole<T: TryFrom<i128>>(&self, node: Node<'a>) -> Result<T> {
        let span = node.span();
        let number = match node.get_ref() {
            DeValue::Integer(integer) => {
                i128::from_str_radix(integer.as_str(), integer.radix()).ok()
            }
            _ => self
                .file
                .read::<f64>(node)
                .ok()
                .filter(|number| number.fract() == 0.0)
                .map(|number| number as i128),
        };
        let message = format!(
            "this must be a whole number that fits {}",
            std::any::type_name::<T>()
        );
        number
            .and_then(|number| number.try_into().ok())
            .ok_or_else(|| self.file.error(Some(span), &message))
    }

    fn numbers<const N: usize>(&self, node: Node<'a>) -> Result<[f32; N]> {
        let span = node.span();
        let numbers = self
            .file
            .read::<Vec<f32>>(node)
            .ok()
            .and_then(|numbers| numbers.try_into().ok());
        numbers.ok_or_else(|| {
            self.file.error(
                Some(span),
                &format!("this must be a list of {N} numbers, such as {:?}", [0; N]),
            )
        })
    }

    fn uuid(&self, node: Node<'a>) -> Result<Uuid> {
        let text: Spanned<String> = self.file.read(node)?;
        Uuid::parse_str(text.get_ref().trim()).map_err(|error| {
            self.file
                .error(Some(text.span()), &format!("this is no UUID: {error}"))
        })
    }

    fn table(
        &self,
        node: Node<'a>,
        otherwise: &str,
    ) -> Result<Vec<(Spanned<DeString<'a>>, Node<'a>)>> {
        let span = node.span();
        match node.into_inner() {
            DeValue::Table(table) => Ok(table.into_iter().collect()),
            _ => Err(self.file.error(Some(span), otherwise)),
        }
    }

    fn list(&self, node: Node<'a>, otherwise: &str) -> Result<Vec<Node<'a>>, Error> {
        let span = node.span();
        match node.into_inner() {
            DeValue::Array(items) => Ok(items.into_iter().collect()),
            _ => Err(self.file.error(Some(span), otherwise)),
        }
    }
}
