//! Reads the options of `greenroom/options.proto` from descriptors.
//!
//! The crate's build script mounts this file with the generator, so it uses nothing else of the crate.

use std::collections::BTreeMap;

use prost_reflect::{DescriptorPool, DynamicMessage, FieldDescriptor, MessageDescriptor, Value};

pub(crate) const OPTIONS_FILE: &str = "greenroom/options.proto";
pub(crate) const DESCRIPTOR_FILE: &str = "google/protobuf/descriptor.proto";
pub(crate) const VEC3: &str = "greenroom.Vec3";
pub(crate) const QUAT: &str = "greenroom.Quat";
pub(crate) const ENTITY: &str = "greenroom.Entity";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Input,
    Component,
    Event,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Delivery {
    #[default]
    Reliable,
    Unreliable,
    Latest,
}

/// Ordered from the widest to the narrowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Audience {
    #[default]
    Everyone,
    Owner,
    Server,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Sampling {
    #[default]
    Held,
    Delta,
    OneShot,
}

/// A message's options, as far as they are written out.
pub(crate) struct MessageOptions {
    pub kind: Option<Kind>,
    pub delivery: Option<Delivery>,
    pub rate: Option<u32>,
}

impl MessageOptions {
    pub fn of(message: &MessageDescriptor) -> Self {
        let options = Options(message.parent_pool(), message.options());
        Self {
            kind: options
                .choice(
                    "kind",
                    [
                        None,
                        Some(Kind::Input),
                        Some(Kind::Component),
                        Some(Kind::Event),
                    ],
                )
                .flatten(),
            delivery: options.choice(
                "delivery",
                [Delivery::Reliable, Delivery::Unreliable, Delivery::Latest],
            ),
            rate: options.get("rate").and_then(|value| value.as_u32()),
        }
    }
}

/// A field's options, as far as they are written out.
#[derive(Clone, Copy, Default)]
pub(crate) struct FieldOptions {
    pub audience: Option<Audience>,
    pub quantum: Option<f64>,
    pub exported: bool,
    pub sampling: Option<Sampling>,
}

impl FieldOptions {
    pub fn of(field: &FieldDescriptor) -> Self {
        let options = Options(field.parent_pool(), field.options());
        Self {
            audience: options.choice(
                "audience",
                [Audience::Everyone, Audience::Owner, Audience::Server],
            ),
            quantum: options.get("quantum").and_then(|value| value.as_f64()),
            exported: options.get("exported") == Some(Value::Bool(true)),
            sampling: options.choice(
                "sampling",
                [Sampling::Held, Sampling::Delta, Sampling::OneShot],
            ),
        }
    }
}

struct Options<'a>(&'a DescriptorPool, DynamicMessage);

impl Options<'_> {
    fn get(&self, name: &str) -> Option<Value> {
        let extension = self.0.get_extension_by_name(&format!("greenroom.{name}"))?;
        self.1
            .has_extension(&extension)
            .then(|| self.1.get_extension(&extension).into_owned())
    }

    /// An enum option. `choices` are in the order of their numbers.
    fn choice<T, const N: usize>(&self, name: &str, choices: [T; N]) -> Option<T> {
        choices
            .into_iter()
            .nth(self.get(name)?.as_enum_number()?.try_into().ok()?)
    }
}

/// The type of a field's values: for a map, that is not the type of its entries.
pub(crate) fn value_type(field: &FieldDescriptor) -> prost_reflect::Kind {
    let entry = field
        .kind()
        .as_message()
        .filter(|_| field.is_map())
        .cloned();
    entry
        .and_then(|entry| entry.get_field(2))
        .map_or_else(|| field.kind(), |value| value.kind())
}

/// The oneof that a field is in, leaving out the one that stands for a proto3 `optional`.
pub(crate) fn oneof_of(field: &FieldDescriptor) -> Option<prost_reflect::OneofDescriptor> {
    field
        .containing_oneof()
        .filter(|_| !field.field_descriptor_proto().proto3_optional())
}

/// The messages that `message` can hold at any depth, sorted by name. It is among them if it is recursive.
pub(crate) fn nested_in(message: &MessageDescriptor) -> Vec<MessageDescriptor> {
    let mut found = BTreeMap::new();
    let mut pending = vec![message.clone()];
    while let Some(message) = pending.pop() {
        for nested in message
            .fields()
            .filter_map(|field| field.kind().as_message().cloned())
        {
            if found
                .insert(nested.full_name().to_owned(), nested.clone())
                .is_none()
            {
                pending.push(nested);
            }
        }
    }
    found.into_values().collect()
}
