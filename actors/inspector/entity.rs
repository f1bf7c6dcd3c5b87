//! One entity as JSON, with its components by field name.

use prost_reflect::{DynamicMessage, Kind, MapKey, ReflectMessage, Value as Field};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::ids::Entity;
use crate::mail::EntityState;
use crate::roles::Role;
use crate::schema::Schema;
use crate::world::World;

/// How many bytes of a `bytes` field are shown.
const SHOWN_BYTES: usize = 32;

/// What is taken from the world's thread. The decoding is done on the inspector's.
pub(super) struct Copied {
    id: Entity,
    state: EntityState,
    /// The entity's role on this server.
    role: Role,
    /// Its role at the other end.
    remote_role: Role,
    prefab: Option<Uuid>,
    /// The game's schema, by which the components are decoded.
    schema: Schema,
}

impl Copied {
    pub fn of(world: &World, id: Entity) -> Result<Self> {
        let data = world
            .entity(id)
            .ok_or_else(|| Error::NotFound("the entity is gone".into()))?;
        Ok(Self {
            id,
            state: data.state(),
            role: data.role(),
            remote_role: data.remote_role(),
            prefab: world.prefab_of(id),
            schema: world.schema().clone(),
        })
    }

    /// A component that cannot be decoded is left out.
    pub fn to_json(&self) -> Value {
        let mut components = Map::new();
        for component in self.state.components.iter() {
            let ty = component.ty(&self.schema);
            let decoded = DynamicMessage::decode(ty.descriptor.clone(), component.bytes.clone());
            if let Ok(message) = decoded {
                components.insert(ty.name.clone(), message_to_json(&message));
            }
        }
        let pose = self.state.pose.get();
        json!({
            "id": self.id.to_string(),
            "owner": self.state.traits.owner.get(),
            "role": format!("{:?}", self.role),
            "remote_role": format!("{:?}", self.remote_role),
            "position": pose.position(),
            "rotation": pose.rotation(),
            "prefab": self.prefab,
            "components": components,
        })
    }
}

/// An object of the fields that are present. A reference to an entity is its GUID, as text.
fn message_to_json(message: &DynamicMessage) -> Value {
    let descriptor = message.descriptor();
    if descriptor.full_name() == "greenroom.Entity"
        && let Ok(entity) = message.transcode_to::<Entity>()
    {
        return entity.to_string().into();
    }
    let mut object = Map::new();
    for field in descriptor.fields() {
        if !field.supports_presence() || message.has_field(&field) {
            let value = field_to_json(&field.kind(), &message.get_field(&field));
            object.insert(field.name().to_owned(), value);
        }
    }
    object.into()
}

/// 64-bit numbers are text, as a page would round them.
fn field_to_json(kind: &Kind, value: &Field) -> Value {
    match value {
        Field::Bool(value) => json!(value),
        Field::I32(value) => json!(value),
        Field::U32(value) => json!(value),
        Field::I64(value) => value.to_string().into(),
        Field::U64(value) => value.to_string().into(),
        // By way of text, so that 0.1 is not widened to 0.10000000149.
        Field::F32(value) => json!(value.to_string().parse::<f64>().ok()),
        Field::F64(value) => json!(value),
        Field::String(text) => json!(text),
        Field::Bytes(bytes) => {
            let shown = &bytes[..bytes.len().min(SHOWN_BYTES)];
            format!("{} bytes: {shown:02x?}", bytes.len()).into()
        }
        Field::EnumNumber(number) => {
            let variant = kind
                .as_enum()
                .and_then(|descriptor| descriptor.get_value(*number));
            match variant {
                Some(variant) => variant.name().into(),
                None => json!(number),
            }
        }
        Field::Message(nested) => message_to_json(nested),
        Field::List(items) => items.iter().map(|item| field_to_json(kind, item)).collect(),
        Field::Map(entries) => {
            let kind = kind
                .as_message()
                .map_or(kind.clone(), |entry| entry.map_entry_value_field().kind());
            // A key in JSON is text, whatever its type is in the schema.
            let key_text = |key: &MapKey| match field_to_json(&kind, &key.clone().into()) {
                Value::String(text) => text,
                other => other.to_string(),
            };
            let mut object = Map::new();
            for (key, value) in entries {
                object.insert(key_text(key), field_to_json(&kind, value));
            }
            object.into()
        }
    }
}
