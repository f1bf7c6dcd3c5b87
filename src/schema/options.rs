//! Reads the options of `greenroom/options.proto` from descriptors.
//!
//! The crate's build script mounts this file with the generator, so it uses nothing else of the
//! crate.

use std::collections::BTreeMap;

use prost_reflect::{
    DescriptorPool, DynamicMessage, FieldDescriptor, MessageDescriptor, ServiceDescriptor, Value,
};

pub(crate) const OPTIONS_FILE: &str = "greenroom/options.proto";
pub(crate) const DESCRIPTOR_FILE: &str = "google/protobuf/descriptor.proto";
pub(crate) const VEC3: &str = "greenroom.Vec3";
pub(crate) const QUAT: &str = "greenroom.Quat";
pub(crate) const ENTITY: &str = "greenroom.Entity";
/// The field number of the value in a map's entry.
pub(crate) const MAP_VALUE: u32 = 2;

/// What a message is for: its `(greenroom.kind)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Input,
    Component,
    Event,
}

/// How an event travels: its `(greenroom.delivery)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Delivery {
    #[default]
    Reliable,
    Unreliable,
    Latest,
}

/// Who may see a field: its `(greenroom.audience)`. Ordered from the widest to the narrowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Audience {
    #[default]
    Everyone,
    Group,
    Owner,
    Server,
}

impl Audience {
    /// In the order of their numbers in `options.proto`.
    pub const BY_NUMBER: [Self; 4] = [Self::Everyone, Self::Owner, Self::Server, Self::Group];
}

/// How a field is drawn between two values: its `(greenroom.interpolate)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Interpolation {
    #[default]
    Step,
    Linear,
    Angle,
    Cycle,
}

/// How an input's field combines over time: its `(greenroom.sampling)`.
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
    pub predicted: Option<bool>,
    pub rewound: Option<bool>,
    pub durable: Option<bool>,
}

impl MessageOptions {
    pub fn of(message: &MessageDescriptor) -> Self {
        let options = Options {
            pool: message.parent_pool(),
            values: message.options(),
        };
        // Number 0 stands for no kind.
        let kinds = [
            None,
            Some(Kind::Input),
            Some(Kind::Component),
            Some(Kind::Event),
        ];
        Self {
            kind: options.choice("kind", kinds).flatten(),
            delivery: options.choice(
                "delivery",
                [Delivery::Reliable, Delivery::Unreliable, Delivery::Latest],
            ),
            rate: options.get("rate").and_then(|value| value.as_u32()),
            predicted: options.get("predicted").and_then(|value| value.as_bool()),
            rewound: options.get("rewound").and_then(|value| value.as_bool()),
            durable: options.get("durable").and_then(|value| value.as_bool()),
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
    pub interpolation: Interpolation,
    pub period: Option<f64>,
}

impl FieldOptions {
    pub fn of(field: &FieldDescriptor) -> Self {
        let options = Options {
            pool: field.parent_pool(),
            values: field.options(),
        };
        let interpolations = [
            Interpolation::Step,
            Interpolation::Linear,
            Interpolation::Angle,
            Interpolation::Cycle,
        ];
        Self {
            audience: options.choice("audience", Audience::BY_NUMBER),
            quantum: options.get("quantum").and_then(|value| value.as_f64()),
            exported: options.get("exported") == Some(Value::Bool(true)),
            sampling: options.choice(
                "sampling",
                [Sampling::Held, Sampling::Delta, Sampling::OneShot],
            ),
            interpolation: options
                .choice("interpolate", interpolations)
                .unwrap_or_default(),
            period: options.get("period").and_then(|value| value.as_f64()),
        }
    }
}

/// The services that have opted in with `(greenroom.calls)`.
pub(crate) fn callable_services(pool: &DescriptorPool) -> impl Iterator<Item = ServiceDescriptor> {
    pool.services().filter(|service| {
        let options = Options {
            pool,
            values: service.options(),
        };
        options.get("calls") == Some(Value::Bool(true))
    })
}

/// The options of one message, field or service.
struct Options<'a> {
    /// This has the extensions that declare the options.
    pool: &'a DescriptorPool,
    /// This is protobuf's own message of options, on which those extensions are set.
    values: DynamicMessage,
}

impl Options<'_> {
    /// The option `greenroom.<name>`, if it is written out.
    fn get(&self, name: &str) -> Option<Value> {
        let extension = self
            .pool
            .get_extension_by_name(&format!("greenroom.{name}"))?;
        if !self.values.has_extension(&extension) {
            return None;
        }
        Some(self.values.get_extension(&extension).into_owned())
    }

    /// An enum option. `choices` are in the order of their numbers.
    fn choice<T, const N: usize>(&self, name: &str, choices: [T; N]) -> Option<T> {
        let number = self.get(name)?.as_enum_number()?;
        choices.into_iter().nth(usize::try_from(number).ok()?)
    }
}

/// The type of a field's values: for a map, that is not the type of its entries.
pub(crate) fn value_type(field: &FieldDescriptor) -> prost_reflect::Kind {
    let kind = field.kind();
    if field.is_map()
        && let Some(entry) = kind.as_message()
        && let Some(value) = entry.get_field(MAP_VALUE)
    {
        return value.kind();
    }
    kind
}

/// The oneof that a field is in, leaving out the one that stands for a proto3 `optional`.
pub(crate) fn oneof_of(field: &FieldDescriptor) -> Option<prost_reflect::OneofDescriptor> {
    if field.field_descriptor_proto().proto3_optional() {
        return None;
    }
    field.containing_oneof()
}

/// The messages that `message` can hold at any depth, sorted by name. It is among them if it is
/// recursive.
pub(crate) fn nested_in(message: &MessageDescriptor) -> Vec<MessageDescriptor> {
    let mut found = BTreeMap::new();
    let mut pending = vec![message.clone()];
    while let Some(message) = pending.pop() {
        for field in message.fields() {
            let prost_reflect::Kind::Message(nested) = field.kind() else {
                continue;
            };
            let earlier = found.insert(nested.full_name().to_owned(), nested.clone());
            if earlier.is_none() {
                pending.push(nested);
            }
        }
    }
    found.into_values().collect()
}
