//! Hashes all that peers must agree on about a message: its fields, their options, and the messages
//! and enums in it.
//!
//! Comments, file names and the order of declarations do not count, and nor does writing out a
//! default.

use prost_reflect::{FieldDescriptor, Kind as Proto, MessageDescriptor};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    layout::Shape,
    options::{Audience, FieldOptions, MessageOptions, nested_in, oneof_of},
};

pub(super) fn of(message: &MessageDescriptor) -> u64 {
    // A rate does not count, so that a server can change one while its clients are out. Nor does
    // what only a client reads: whether a type is predicted or rewound, and how a field is interpolated.
    let MessageOptions {
        kind,
        delivery,
        rate: _,
        predicted: _,
        rewound: _,
        durable,
    } = MessageOptions::of(message);
    let mut lines = vec![format!(
        "{} {} {}",
        message.full_name(),
        kind.map_or(0, |kind| kind as u8),
        delivery.unwrap_or_default() as u8
    )];
    if durable == Some(true) {
        lines.push("durable".into());
    }
    for message in nested_in(message).iter().chain([message]) {
        lines.extend(message.fields().map(|field| describe(&field)));
    }
    lines.sort();
    xxh3_64(lines.join("\n").as_bytes())
}

/// A field as one line of text.
///
/// Peers may be built by different compilers, so nothing here goes through `Debug` or `Hash`.
fn describe(field: &FieldDescriptor) -> String {
    let proto = field.field_descriptor_proto();
    let options = FieldOptions::of(field);
    let audience = Audience::BY_NUMBER
        .iter()
        .position(|&audience| audience == options.audience.unwrap_or_default());
    let numbers = [
        u64::from(field.number()),
        proto.r#type() as u64,
        Shape::of(field) as u64,
        audience.unwrap_or_default() as u64,
        options.quantum.map_or(0, f64::to_bits),
        u64::from(options.exported),
        options.sampling.unwrap_or_default() as u64,
    ];
    let mut words = vec![
        field.full_name().to_owned(),
        proto.default_value().to_owned(),
    ];
    words.extend(numbers.map(|number| number.to_string()));
    if let Some(oneof) = oneof_of(field) {
        words.push(oneof.full_name().to_owned());
    }
    match field.kind() {
        Proto::Message(message) => words.push(message.full_name().to_owned()),
        Proto::Enum(choices) => {
            let mut values: Vec<_> = choices
                .values()
                .map(|value| format!("{}={}", value.name(), value.number()))
                .collect();
            values.sort();
            words.push(choices.full_name().to_owned());
            words.extend(values);
        }
        _ => {}
    }
    words.join(" ")
}
