//! A game's messages with their type attached, as the library stores and hands them out.

use std::fmt;

use bytes::Bytes;
use prost_reflect::MessageDescriptor;
use xxhash_rust::const_xxh3;

use crate::error::{Error, Result};
use crate::ids::{Entity, Owner};
use crate::mail::{Value, encode};
use crate::schema::{Declared, Delivery, Event, Kind, Schema, Type, TypeId};
use crate::settings::Limits;

/// The type of an input, a component or an event, known only at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MessageType(pub(crate) u64);

impl MessageType {
    /// The type of a generated message.
    pub fn of<T: Declared>() -> Self {
        Self(const { const_xxh3::xxh3_64(T::NAME.as_bytes()) })
    }

    /// Whether it is `T`.
    pub fn is<T: Declared>(self) -> bool {
        self == Self::of::<T>()
    }
}

/// What a message is for: its `(greenroom.kind)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MessageKind {
    /// What a player does in one frame.
    Input,
    /// Replicated state of an entity.
    Component,
    /// A gameplay message.
    Event,
}

/// An input, a component or an event whose type is known only at run time, as ordinary protobuf
/// bytes.
///
/// Each call that takes a generated type has a twin for this, with `any` in its name. The bytes may
/// come from any protobuf library. They are checked by the call that they are given to.
#[derive(Clone)]
pub struct AnyMessage {
    ty: MessageType,
    bytes: Bytes,
    /// An error calls the type this if the schema lacks it. Only a generated type brings its name
    /// along.
    name: Option<&'static str>,
    /// The bytes are as prost encodes them, so equal values have equal bytes.
    is_canonical: bool,
}

impl AnyMessage {
    /// A message of a type from [`Schema::find`].
    pub fn new(ty: MessageType, bytes: impl Into<Bytes>) -> Self {
        Self {
            ty,
            bytes: bytes.into(),
            name: None,
            is_canonical: false,
        }
    }

    /// Encodes a generated message. `&()` gives what an update takes for no input.
    pub fn of<T: Declared>(message: &T) -> Self {
        Self {
            ty: MessageType::of::<T>(),
            bytes: encode(message),
            name: Some(T::NAME),
            is_canonical: true,
        }
    }

    /// Its type.
    pub fn message_type(&self) -> MessageType {
        self.ty
    }

    /// Its protobuf encoding.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn not_in_schema(&self) -> Error {
        Error::Invalid(match self.name {
            Some(name) => {
                format!(
                    "`{name}` is not in the game's schema: \
                     give the game the `schema()` that declares it"
                )
            }
            None => {
                "the message's type is not in the game's schema: take it from that schema's `find`"
                    .into()
            }
        })
    }
}

// Leaves the payload out, as `Message` does.
impl fmt::Debug for AnyMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnyMessage")
            .field("ty", &self.ty)
            .field("len", &self.bytes.len())
            .finish()
    }
}

/// An event that has arrived.
#[derive(Clone, PartialEq)]
pub struct Message {
    pub(crate) value: Value,
    pub(crate) sender: Owner,
    /// The event is addressed to this entity, if to any.
    entity: Option<Entity>,
    /// This gives the type's name where no schema is at hand.
    descriptor: MessageDescriptor,
}

impl Message {
    pub(crate) fn new(
        schema: &Schema,
        value: Value,
        sender: Owner,
        entity: Option<Entity>,
    ) -> Self {
        Self {
            descriptor: value.ty(schema).descriptor.clone(),
            value,
            sender,
            entity,
        }
    }

    /// The full protobuf name of its type.
    pub fn name(&self) -> &str {
        self.descriptor.full_name()
    }

    /// The event, if it is a `T`.
    pub fn get<T: Event>(&self) -> Option<T> {
        self.value.decode()
    }

    /// The event, of whatever type it is.
    pub fn to_any(&self) -> AnyMessage {
        self.value.to_any()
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
        f.debug_struct("Message")
            .field("name", &self.name())
            .field("sender", &self.sender)
            .field("entity", &self.entity)
            .finish()
    }
}

impl Type {
    pub(crate) fn message_type(&self) -> MessageType {
        MessageType(self.key)
    }
}

impl Value {
    pub fn new(ty: &Type, bytes: Bytes) -> Self {
        Self {
            r#type: ty.id.0.into(),
            key: ty.key,
            bytes,
        }
    }

    /// Takes in a message of this peer's own, which must be of that kind. It is not
    /// [checked](Self::check) yet.
    pub fn from_any(schema: &Schema, message: &AnyMessage, kind: Kind) -> Result<Self> {
        let ty = schema
            .keyed(message.ty.0)
            .ok_or_else(|| message.not_in_schema())?;
        if ty.kind != kind {
            let wanted = match kind {
                Kind::Input => "an input",
                Kind::Component => "a component",
                Kind::Event => "an event",
            };
            return Err(Error::Invalid(format!(
                "`{}` is not {wanted} of this game's schema",
                ty.name
            )));
        }
        if message.is_canonical {
            return Ok(Self::new(ty, message.bytes.clone()));
        }
        // Changes are found by comparing bytes, and other encoders write the same value
        // differently.
        let bytes = ty
            .canonical(&message.bytes)
            .map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Self::new(ty, bytes))
    }

    pub fn to_any(&self) -> AnyMessage {
        AnyMessage {
            ty: self.message_type(),
            bytes: self.bytes.clone(),
            name: None,
            is_canonical: true,
        }
    }

    pub fn message_type(&self) -> MessageType {
        MessageType(self.key)
    }

    pub fn is<T: Declared>(&self) -> bool {
        MessageType(self.key).is::<T>()
    }

    /// The value, if it is a `T`.
    pub fn decode<T: Declared>(&self) -> Option<T> {
        if !self.is::<T>() {
            return None;
        }
        T::decode(self.bytes.clone()).ok()
    }

    /// Another value of the same type.
    pub fn with_bytes(&self, bytes: Bytes) -> Self {
        Self { bytes, ..*self }
    }

    pub fn ty<'s>(&self, schema: &'s Schema) -> &'s Type {
        &schema.types()[self.r#type as usize]
    }

    /// Holds the value to the limits and refuses NaNs. `accept_name` may refuse an exported name.
    pub fn check(
        &self,
        schema: &Schema,
        limits: &Limits,
        mut accept_name: impl FnMut(&[u8]) -> Result,
    ) -> Result {
        let ty = self.ty(schema);
        let (limit, max) = match (ty.kind, ty.delivery) {
            (Kind::Component, _) => ("component", limits.component),
            (Kind::Event, Delivery::Reliable) => ("reliable_message", limits.reliable_message),
            _ => ("unreliable_message", limits.unreliable_message),
        };
        Error::check_limit(
            format_args!("the size of this `{}`", ty.name),
            limit,
            max,
            self.bytes.len(),
        )?;

        // The first refusal of a name is kept, and counts only if nothing else is wrong.
        let mut names_result = Ok(());
        let mut check_name = |text: &[u8]| {
            if names_result.is_ok() {
                let what = format_args!("the length of a name in `{}`", ty.name);
                names_result =
                    Error::check_limit(what, "name_length", limits.name_length, text.len())
                        .and_then(|()| accept_name(text));
            }
        };
        ty.validate(&self.bytes, &mut check_name)
            .map_err(|error| Error::Invalid(error.to_string()))?;

        // The wire form is nearly always smaller, but it spells out the zeros of a vector.
        if ty.kind != Kind::Component && self.bytes.len() * 8 > max {
            let wire_len = ty.to_wire(&self.bytes, &mut |_| None).len();
            Error::check_limit(
                format_args!("the size of this `{}` on the wire", ty.name),
                limit,
                max,
                wire_len,
            )?;
        }
        names_result
    }
}

impl Schema {
    /// Its inputs, components and events, in the order of their full names.
    pub fn message_types(&self) -> impl Iterator<Item = MessageType> {
        self.types().iter().map(Type::message_type)
    }

    /// The type with this full protobuf name, or else the only one with this short name.
    pub fn find(&self, name: &str) -> Option<MessageType> {
        self.named(name).map(Type::message_type)
    }

    /// The full protobuf name of one of its types.
    pub fn name_of(&self, ty: MessageType) -> Option<&str> {
        self.keyed(ty.0).map(|ty| ty.name.as_str())
    }

    /// The kind of one of its types.
    pub fn kind_of(&self, ty: MessageType) -> Option<MessageKind> {
        Some(match self.keyed(ty.0)?.kind {
            Kind::Input => MessageKind::Input,
            Kind::Component => MessageKind::Component,
            Kind::Event => MessageKind::Event,
        })
    }

    /// The type that a peer named by its index, if it is of that kind.
    pub(crate) fn of_kind(&self, index: u32, kind: Kind) -> Option<&Type> {
        self.get(TypeId(index.try_into().ok()?))
            .filter(|ty| ty.kind == kind)
    }
}

/// Puts `value` into a list sorted by type, in place of any of the same type.
pub(crate) fn put(values: &mut Vec<Value>, value: Value) {
    match values.binary_search_by_key(&value.r#type, |held| held.r#type) {
        Ok(at) => values[at] = value,
        Err(at) => values.insert(at, value),
    }
}
