//! The Rust names that prost gives to what a `.proto` file declares.

use heck::{ToShoutySnakeCase, ToSnakeCase, ToUpperCamelCase};
use prost_build::Module;
use prost_reflect::{MessageDescriptor, OneofDescriptor};

/// The path of a message's struct. prost makes a module of each package and enclosing message.
pub(super) fn type_path(message: &MessageDescriptor) -> String {
    path_of_item(message.full_name())
}

/// The same for a message or a service, by its full name.
pub(super) fn path_of_item(full_name: &str) -> String {
    let (parent, name) = full_name.rsplit_once('.').unwrap_or(("", full_name));
    format!("{}{}", module_path(parent), type_name(name))
}

/// The name of a method's constant.
pub(super) fn constant_name(name: &str) -> String {
    let name = name.to_shouty_snake_case();
    replacement(&name).unwrap_or(name)
}

/// The path of a oneof's enum.
pub(super) fn oneof_path(oneof: &OneofDescriptor) -> String {
    let message = oneof.parent_message();
    let name = type_name(oneof.name());
    let is_taken = message
        .child_messages()
        .any(|sibling| type_name(sibling.name()) == name)
        || message
            .child_enums()
            .any(|sibling| type_name(sibling.name()) == name);
    let suffix = if is_taken { "OneOf" } else { "" };
    format!("{}{name}{suffix}", module_path(message.full_name()))
}

fn module_path(full_name: &str) -> String {
    let modules: String = Module::from_protobuf_package_name(full_name)
        .parts()
        .map(|part| format!("{part}::"))
        .collect();
    format!("self::{modules}")
}

/// The name of a struct, an enum or a variant.
pub(super) fn type_name(name: &str) -> String {
    let name = name.to_upper_camel_case();
    replacement(&name).unwrap_or(name)
}

/// The name of a field. It is written raw, in case it is a keyword.
pub(super) fn field_name(name: &str) -> String {
    let name = name.to_snake_case();
    replacement(&name).unwrap_or_else(|| format!("r#{name}"))
}

/// What prost makes of a name that Rust cannot have, even raw.
fn replacement(name: &str) -> Option<String> {
    match name {
        "_" | "super" | "self" | "Self" | "extern" | "crate" => Some(format!("{name}_")),
        _ if name.starts_with(char::is_numeric) => Some(format!("_{name}")),
        _ => None,
    }
}
