//! One entity as JSON, with its components by field name.

use prost_reflect::{DynamicMessage, Kind, MapKey, Value as Field};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::ids::Entity;
use crate::mail::EntityState;
use crate::roles::Role;
use crate::schema::Schema;
use crate::world::World;

/// What is taken from the world's thread. The decoding is done on the inspector's.
pub(super) struct Copied {
    id: Entity,
    state: EntityState,
    roles: [Role; 2],
    prefab: Option<Uuid>,
    schema: Schema,
}

impl Copied {
    pub fn of(world: &World, id: Entity) -> Result<Self> {
        let data = world
            .entity(id)
            .ok_or_else(|| Error::NotFound("the entity is gone".into()))?;
        let (roles, schema) = ([data.role(), data.remote_role()], world.schema().clone());
        Ok(Self {
            id,
            state: data.state(),
            roles,
            prefab: world.prefab_of(id),
            schema,
        })
    }

    pub fn to_json(&self) -> Value {
        let components = self.state.components.iter().filter_map(|value| {
            let ty = value.ty(&self.schema);
            Some((
                ty.name.clone(),
                message(&DynamicMessage::decode(ty.descriptor.clone(), value.bytes.clone()).ok()?),
            ))
        });
        let (pose, [role, remote_role]) = (
            self.state.pose.get(),
            self.roles.map(|role| format!("{role:?}")),
        );
        json!({
            "id": self.id.to_string(), "owner": self.state.traits.owner.get(), "role": role, "remote_role": remote_role,
            "position": pose.position(), "rotation": pose.rotation(), "prefab": self.prefab,
            "components": components.collect::<Map<_, _>>(),
        })
    }
}

fn message(message: &DynamicMessage) -> Value {
    let descriptor = prost_reflect::ReflectMessage::descriptor(message);
    if let ("greenroom.Entity", Ok(entity)) =
        (descriptor.full_name(), message.transcode_to::<Entity>())
    {
        return entity.to_string().into();
    }
    let present = descriptor
        .fields()
        .filter(|field| !field.supports_presence() || message.has_field(field));
    present
        .map(|it| {
            (
                it.name().to_owned(),
                field(&it.kind(), &message.get_field(&it)),
            )
        })
        .collect::<Map<_, _>>()
        .into()
}

/// 64-bit numbers are text, as a page would round them.
fn field(kind: &Kind, value: &Field) -> Value {
    match value {
        Field::Bool(value) => json!(value),
        Field::I32(value) => json!(value),
        Field::U32(value) => json!(value),
        Field::I64(value) => value.to_string().into(),
        Field::U64(value) => value.to_string().into(),
        Field::F32(value) => json!(value.to_string().parse::<f64>().ok()),
        Field::F64(value) => json!(value),
        Field::String(text) => json!(text),
        Field::Bytes(bytes) => format!(
            "{} bytes: {:02x?}",
            bytes.len(),
            &bytes[..bytes.len().min(32)]
        )
        .into(),
        Field::EnumNumber(number) => kind
            .as_enum()
            .and_then(|it| it.get_value(*number))
            .map_or(json!(number), |it| it.name().into()),
        Field::Message(nested) => message(nested),
        Field::List(items) => items.iter().map(|item| field(kind, item)).collect(),
        Field::Map(entries) => {
            let kind = kind
                .as_message()
                .map_or(kind.clone(), |entry| entry.map_entry_value_field().kind());
            let key = |key: &MapKey| match field(&kind, &key.clone().into()) {
                Value::String(text) => text,
                other => other.to_string(),
            };
            entries
                .iter()
                .map(|(name, value)| (key(name), field(&kind, value)))
                .collect::<Map<_, _>>()
                .into()
        }
    }
}
