//! A game's messages with their type attached, as the library stores and hands them out.

use std::fmt;

use bytes::Bytes;
use prost_reflect::MessageDescriptor;
use xxhash_rust::{const_xxh3, xxh3};

use crate::error::{Error, Result};
use crate::ids::{Entity, Owner};
use crate::mail::{Value, encode};
use crate::schema::{Declared, Delivery, Event, Kind, Schema, Type, TypeId};
use crate::settings::Limits;

/// The type of a component or an event, known only at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MessageType(pub(crate) u64);

impl MessageType {
    pub(crate) fn of<T: Declared>() -> Self {
        Self(const { const_xxh3::xxh3_64(T::NAME.as_bytes()) })
    }

    /// Whether it is `T`.
    pub fn is<T: Declared>(self) -> bool {
        self == Self::of::<T>()
    }
}

/// An event that has arrived.
#[derive(Clone, PartialEq)]
pub struct Message {
    pub(crate) value: Value,
    pub(crate) sender: Owner,
    entity: Option<Entity>,
    descriptor: MessageDescriptor,
}

impl Message {
    pub(crate) fn new(schema: &Schema, value: Value, sender: Owner, entity: Option<Entity>) -> Self {
        Self { descriptor: value.ty(schema).descriptor.clone(), value, sender, entity }
    }

    /// The full protobuf name of its type.
    pub fn name(&self) -> &str {
        self.descriptor.full_name()
    }

    /// The event, if it is a `T`.
    pub fn get<T: Event>(&self) -> Option<T> {
        self.value.decode()
    }

    /// Who sent it, as stamped by the server.
    pub fn sender(&self) -> Owner {
        self.sender
    }

    /// The entity that it is addressed to.
    pub fn entity(&self) -> Option<Entity> {
        self.entity
    }
}

// Leaves the payload out: it may be a player's private text.
impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut message = f.debug_struct("Message");
        message.field("name", &self.name()).field("sender", &self.sender).field("entity", &self.entity).finish()
    }
}

impl Value {
    pub fn new(ty: &Type, bytes: Bytes) -> Self {
        Self { r#type: ty.id.0.into(), key: xxh3::xxh3_64(ty.name.as_bytes()), bytes }
    }

    /// Encodes a message of this peer's own. It is not checked yet.
    pub fn encode<T: Declared>(schema: &Schema, message: &T) -> Result<Self> {
        Ok(Self::new(schema.require::<T>()?, encode(message)))
    }

    pub fn is<T: Declared>(&self) -> bool {
        MessageType(self.key).is::<T>()
    }

    pub fn decode<T: Declared>(&self) -> Option<T> {
        self.is::<T>().then(|| T::decode(self.bytes.clone()).ok())?
    }

    pub fn with_bytes(&self, bytes: Bytes) -> Self {
        Self { bytes, ..*self }
    }

    pub fn ty<'s>(&self, schema: &'s Schema) -> &'s Type {
        &schema.types()[self.r#type as usize]
    }

    /// Holds the value to the limits and refuses NaNs. `name` may refuse an exported name.
    pub fn check(&self, schema: &Schema, limits: &Limits, mut name: impl FnMut(&[u8]) -> Result) -> Result {
        let ty = self.ty(schema);
        let (limit, max) = match (ty.kind, ty.delivery) {
            (Kind::Component, _) => ("component", limits.component),
            (Kind::Event, Delivery::Reliable) => ("reliable_message", limits.reliable_message),
            _ => ("unreliable_message", limits.unreliable_message),
        };
        Error::check_limit(format_args!("the size of this `{}`", ty.name), limit, max, self.bytes.len())?;
        let mut names = Ok(());
        let mut check_name = |text: &[u8]| {
            if names.is_ok() {
                let what = format_args!("the length of a name in `{}`", ty.name);
                names =
                    Error::check_limit(what, "name_length", limits.name_length, text.len()).and_then(|()| name(text));
            }
        };
        ty.validate(&self.bytes, &mut check_name).map_err(|error| Error::Invalid(error.to_string()))?;
        // The wire form is nearly always smaller, but it spells out the zeros of a vector.
        if ty.kind != Kind::Component && self.bytes.len() * 8 > max {
            let wire = ty.to_wire(&self.bytes, &mut |_| None).len();
            Error::check_limit(format_args!("the size of this `{}` on the wire", ty.name), limit, max, wire)?;
        }
        names
    }
}

impl Schema {
    /// The type that a peer named by its index, if it is of that kind.
    pub(crate) fn of_kind(&self, index: u32, kind: Kind) -> Option<&Type> {
        self.get(TypeId(index.try_into().ok()?)).filter(|ty| ty.kind == kind)
    }
}

/// Puts `value` into a list sorted by type.
pub(crate) fn put(values: &mut Vec<Value>, value: Value) {
    match values.binary_search_by_key(&value.r#type, |held| held.r#type) {
        Ok(at) => values[at] = value,
        Err(at) => values.insert(at, value),
    }
}
