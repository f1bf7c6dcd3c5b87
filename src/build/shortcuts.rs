//! Writes the functions by which the library copies and checks a component without encoding it.
//! `src/schema/shortcuts.rs` says what each must do.

use std::collections::BTreeMap;

use prost_reflect::{DescriptorPool, FieldDescriptor, Kind as Proto, MessageDescriptor};

use super::{
    names::{field_name, oneof_path, type_name, type_path},
    options::{
        ENTITY, FieldOptions, Kind, MessageOptions, OPTIONS_FILE, QUAT, VEC3, nested_in, oneof_of,
        value_type,
    },
};

const LIBRARY: &str = "::greenroom::__shortcuts";
/// Half of the steps from zero that a quantised value may have.
const PLAIN_STEPS: f64 = (1u64 << 47) as f64;

/// The body of a component's `impl Component`.
pub(super) fn constant(message: &MessageDescriptor) -> String {
    let name = function_name(message);
    format!(
        "
    const SHORTCUTS: ::core::option::Option<{LIBRARY}::Shortcuts<Self>> =
        ::core::option::Option::Some({LIBRARY}::Shortcuts {{
            schema: shared_schema,
            clone: ::core::clone::Clone::clone,
            eq: ::core::cmp::PartialEq::eq,
            copy: copy_{name},
            is_plain: is_plain_{name},
        }});
"
    )
}

/// The two functions of each component, and of each message within one.
pub(super) fn functions(pool: &DescriptorPool) -> String {
    let mut messages = BTreeMap::new();
    for message in pool.all_messages() {
        if MessageOptions::of(&message).kind == Some(Kind::Component) {
            for within in nested_in(&message).into_iter().chain([message]) {
                messages.insert(within.full_name().to_owned(), within);
            }
        }
    }
    let mut code = String::new();
    for message in messages.values().filter(|message| is_generated(message)) {
        code += &copy_function(message);
        code += &is_plain_function(message);
    }
    code
}

/// Whether prost writes a struct for it.
fn is_generated(message: &MessageDescriptor) -> bool {
    !message.is_map_entry() && message.parent_file().name() != OPTIONS_FILE
}

/// A message's full name as part of an identifier. No two messages get the same.
fn function_name(message: &MessageDescriptor) -> String {
    message.full_name().replace('_', "_0").replace('.', "_1")
}

fn copy_function(message: &MessageDescriptor) -> String {
    // The members of a oneof are one field of the struct.
    let mut lines = BTreeMap::new();
    for field in message.fields() {
        let oneof = oneof_of(&field);
        let name = field_name(oneof.as_ref().map_or(field.name(), |oneof| oneof.name()));
        let copy_with = |function| format!("{LIBRARY}::{function}(&mut to.{name}, &from.{name});");
        let line = match field.kind() {
            _ if field.is_map() => copy_with("copy_map"),
            _ if field.is_list() => copy_with("copy_list"),
            Proto::Message(inner) if oneof.is_none() && is_generated(&inner) => format!(
                "match (&mut to.{name}, &from.{name}) {{ \
                 (::core::option::Option::Some(to), ::core::option::Option::Some(from)) => \
                 copy_{}(to, from), (to, from) => {LIBRARY}::copy_value(to, from), }}",
                function_name(&inner)
            ),
            _ => copy_with("copy_value"),
        };
        lines.insert(name, line);
    }
    let path = type_path(message);
    format!(
        "fn copy_{}(to: &mut {path}, from: &{path}) {{\n    {}\n}}\n",
        function_name(message),
        Vec::from_iter(lines.into_values()).join("\n    ")
    )
}

fn is_plain_function(message: &MessageDescriptor) -> String {
    let mut terms = vec!["true".to_owned()];
    for field in message.fields() {
        let Some(test) = test_of_value(&field) else {
            continue;
        };
        let name = field_name(field.name());
        terms.push(if let Some(oneof) = oneof_of(&field) {
            format!(
                "match &message.{} {{ ::core::option::Option::Some({}::{}(value)) => {test}, \
                 _ => true }}",
                field_name(oneof.name()),
                oneof_path(&oneof),
                type_name(field.name())
            )
        } else if field.is_map() {
            format!("message.{name}.values().all(|value| {test})")
        } else if field.is_list() || field.supports_presence() {
            format!("message.{name}.iter().all(|value| {test})")
        } else {
            format!("{{ let value = &message.{name}; {test} }}")
        });
    }
    format!(
        "#[inline]\nfn is_plain_{}(message: &{}, check: {LIBRARY}::Check<'_>) -> bool {{\n    {}\n}}\n",
        function_name(message),
        type_path(message),
        terms.join("\n        && ")
    )
}

/// An expression for whether `value`, a reference to one value of the field, is plain. There is
/// none if every value is.
fn test_of_value(field: &FieldDescriptor) -> Option<String> {
    let options = FieldOptions::of(field);
    let most = options
        .quantum
        .map_or(f64::MAX, |quantum| quantum * PLAIN_STEPS);
    match value_type(field) {
        Proto::Float | Proto::Double => Some(format!("check.real(*value, {most:?})")),
        Proto::String | Proto::Bytes if options.exported => Some("check.name(value)".into()),
        Proto::Message(inner) => match inner.full_name() {
            ENTITY => None,
            VEC3 => Some(format!("check.vector(value, {most:?})")),
            QUAT => Some("check.rotation(value)".into()),
            _ if is_generated(&inner) => Some(format!(
                "check.message::<{}>(value, is_plain_{})",
                type_path(&inner),
                function_name(&inner)
            )),
            _ => Some("false".into()),
        },
        _ => None,
    }
}
