//! Reads a component of a level file: from TOML, by way of its descriptor, into stored bytes.

use std::{any::type_name, collections::HashMap};

use prost::Message;
use prost_reflect::{
    DynamicMessage, EnumDescriptor, FieldDescriptor, Kind as FieldKind, MapKey, MessageDescriptor,
    Value,
};
use toml::{Spanned, de::DeValue};

use super::{
    Level,
    file::{Key, Node, Reader},
};
use crate::error::Result;
use crate::ids::Entity;
use crate::mail::{self, uuid_bytes};
use crate::message::AnyMessage;
use crate::schema::Kind;
use crate::schema::options::{ENTITY, QUAT, VEC3};
use crate::settings::Limits;

impl<'a> Reader<'a> {
    /// The component called `name`, checked and canonical.
    pub fn component(&self, name: &Key<'a>, fields: Node<'a>, level: &Level) -> Result<AnyMessage> {
        let schema = self.catalog.schema();
        let ty = match schema.named(name.get_ref()) {
            Some(ty) if ty.kind == Kind::Component => ty,
            _ => {
                let components = schema
                    .types()
                    .iter()
                    .filter(|ty| ty.kind == Kind::Component);
                let known = components.map(|ty| ty.descriptor.name());
                return Err(self.file.unknown("component", name, known));
            }
        };
        let message = self.message(&ty.descriptor, fields, level)?;
        let value = mail::Value::new(ty, message.encode_to_vec().into());

        // The size is held to the peer's own limit later, when the level is prepared.
        let limits = Limits {
            component: usize::MAX,
            ..Limits::default()
        };
        let invalid = |error: String| self.file.error(Some(name.span()), &error);
        value
            .check(schema, &limits, |_| Ok(()))
            .map_err(|error| invalid(error.to_string()))?;
        let canonical = ty
            .canonical(&value.bytes)
            .map_err(|error| invalid(error.to_string()))?;
        Ok(value.with_bytes(canonical).to_any())
    }

    /// A message is a table of its fields. A `Vec3` or a `Quat` may be a list of numbers instead,
    /// and an `Entity` is the name of one in this level.
    fn message(
        &self,
        descriptor: &MessageDescriptor,
        node: Node<'a>,
        level: &Level,
    ) -> Result<DynamicMessage> {
        let mut message = DynamicMessage::new(descriptor.clone());
        match descriptor.full_name() {
            VEC3 if node.get_ref().is_array() => {
                set_floats(&mut message, &self.numbers::<3>(node)?);
            }
            QUAT if node.get_ref().is_array() => {
                set_floats(&mut message, &self.numbers::<4>(node)?);
            }
            ENTITY => {
                let entity = self.named_entity(node, level)?;
                message.set_field_by_number(1, Value::U64(entity.to_bits()));
            }
            _ => {
                let otherwise = format!("`{}` must be a table of its fields", descriptor.name());
                for (name, value) in self.table(node, &otherwise)? {
                    let Some(field) = descriptor.get_field_by_name(name.get_ref()) else {
                        let fields: Vec<_> = descriptor.fields().collect();
                        let known = fields.iter().map(FieldDescriptor::name);
                        return Err(self.file.unknown("field", &name, known));
                    };
                    message.set_field(&field, self.field(&field, value, level)?);
                }
            }
        }
        Ok(message)
    }

    fn named_entity(&self, node: Node<'a>, level: &Level) -> Result<Entity> {
        let name: Spanned<String> = self.file.read(node)?;
        level.find(name.get_ref()).ok_or_else(|| {
            let known = level.labels.keys().map(String::as_str);
            self.file.unknown("entity", &name, known)
        })
    }

    /// All of a field: a map, a list or one value.
    fn field(&self, field: &FieldDescriptor, node: Node<'a>, level: &Level) -> Result<Value> {
        match field.kind() {
            FieldKind::Message(entry) if field.is_map() => {
                let otherwise = format!("`{}` must be a table", field.name());
                let mut map = HashMap::new();
                for (key, value) in self.table(node, &otherwise)? {
                    let value = self.single(&entry.map_entry_value_field().kind(), value, level)?;
                    let key = self.map_key(&entry.map_entry_key_field().kind(), &key)?;
                    map.insert(key, value);
                }
                Ok(Value::Map(map))
            }
            kind if field.is_list() => {
                let otherwise = format!("`{}` must be a list, in [ ]", field.name());
                let mut list = Vec::new();
                for item in self.list(node, &otherwise)? {
                    list.push(self.single(&kind, item, level)?);
                }
                Ok(Value::List(list))
            }
            kind => self.single(&kind, node, level),
        }
    }

    /// One value of a field.
    fn single(&self, kind: &FieldKind, node: Node<'a>, level: &Level) -> Result<Value> {
        // Several kinds share one Rust type, and a kind's default value shows which it has.
        Ok(match (kind, Value::default_value(kind)) {
            (FieldKind::Message(descriptor), _) => {
                Value::Message(self.message(descriptor, node, level)?)
            }
            (FieldKind::Enum(descriptor), _) => {
                Value::EnumNumber(self.enum_number(descriptor, node)?)
            }
            (_, Value::Bool(_)) => Value::Bool(self.file.read(node)?),
            (_, Value::I32(_)) => Value::I32(self.whole(node)?),
            (_, Value::I64(_)) => Value::I64(self.whole(node)?),
            (_, Value::U32(_)) => Value::U32(self.whole(node)?),
            (_, Value::U64(_)) => Value::U64(self.whole(node)?),
            (_, Value::F32(_)) => Value::F32(self.file.read(node)?),
            (_, Value::F64(_)) => Value::F64(self.file.read(node)?),
            // Bytes are written as a UUID, or as a list of numbers.
            (_, Value::Bytes(_)) if node.get_ref().is_str() => {
                Value::Bytes(uuid_bytes(self.uuid(node)?))
            }
            (_, Value::Bytes(_)) => Value::Bytes(self.file.read::<Vec<u8>>(node)?.into()),
            _ => Value::String(self.file.read(node)?),
        })
    }

    /// An enum's value is written as its name, in any case.
    fn enum_number(&self, descriptor: &EnumDescriptor, node: Node<'a>) -> Result<i32> {
        let name: Spanned<String> = self.file.read(node)?;
        let values: Vec<_> = descriptor.values().collect();
        for value in &values {
            if value.name().eq_ignore_ascii_case(name.get_ref()) {
                return Ok(value.number());
            }
        }
        let known = values.iter().map(|value| value.name());
        Err(self.file.unknown("value", &name, known))
    }

    /// TOML's keys are all text, so a map's key is parsed from that.
    fn map_key(&self, kind: &FieldKind, key: &Key<'a>) -> Result<MapKey> {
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
            _ => match self.file.read::<f64>(node) {
                Ok(number) if number.fract() == 0.0 => Some(number as i128),
                _ => None,
            },
        };
        if let Some(number) = number
            && let Ok(number) = T::try_from(number)
        {
            return Ok(number);
        }
        let message = format!("this must be a whole number that fits {}", type_name::<T>());
        Err(self.file.error(Some(span), &message))
    }
}

/// Sets the fields of a `Vec3` or a `Quat`, which are numbered from 1.
fn set_floats(message: &mut DynamicMessage, parts: &[f32]) {
    for (number, &part) in (1..).zip(parts) {
        message.set_field_by_number(number, Value::F32(part));
    }
}
