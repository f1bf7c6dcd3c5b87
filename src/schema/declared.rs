//! The traits that tie a generated Rust type to its message, and the macro that includes generated
//! code.

use super::shortcuts::Shortcuts;

/// A message that has a `(greenroom.kind)`. The generator implements this.
#[diagnostic::on_unimplemented(
    note = "give the message an `option (greenroom.kind)` in its .proto file"
)]
pub trait Declared: prost::Message + Default + 'static {
    /// The message's full protobuf name, such as `game.Health`.
    const NAME: &'static str;
}

/// Replicated state of an entity: a message with `option (greenroom.kind) = COMPONENT`.
#[diagnostic::on_unimplemented(
    note = "a component has `option (greenroom.kind) = COMPONENT;` in its .proto file"
)]
pub trait Component: Declared {
    /// The generator sets this. A type without it is copied and checked by way of its encoding.
    #[doc(hidden)]
    const SHORTCUTS: Option<Shortcuts<Self>> = None;
}

/// A gameplay message or a remote call: a message with `option (greenroom.kind) = EVENT`.
#[diagnostic::on_unimplemented(
    note = "an event has `option (greenroom.kind) = EVENT;` in its .proto file"
)]
pub trait Event: Declared {}

/// What a player does in one frame: a message with `option (greenroom.kind) = INPUT`, or `()` for
/// no input.
#[diagnostic::on_unimplemented(
    note = "an input has `option (greenroom.kind) = INPUT;` in its .proto file"
)]
pub trait Input: Declared {}

impl Declared for () {
    const NAME: &'static str = "";
}

impl Input for () {}

/// Includes what `greenroom::build::compile` generated in the crate's build script.
///
/// That is a module for each protobuf package, with its messages, and
/// `pub fn schema() -> greenroom::Schema`. The messages of a file with no package appear directly
/// where the macro is called.
#[macro_export]
macro_rules! include_schema {
    ($($name:literal)?) => {
        ::core::include!(::core::concat!(
            ::core::env!("OUT_DIR"),
            "/greenroom-schema-",
            $($name,)?
            ".rs"
        ));
    };
}

/// Hands a binding's macro the generated types, so that it can implement an engine's traits for
/// them. Call it beside [`include_schema!`], with that macro's path.
///
/// The macro is given `inputs: [types], components: [types], events: [types]`.
#[macro_export]
macro_rules! list_schema {
    ($listener:path $(, $name:literal)?) => {
        use $listener as greenroom_schema_listener;
        ::core::include!(::core::concat!(
            ::core::env!("OUT_DIR"),
            "/greenroom-schema-",
            $($name,)?
            ".list.rs"
        ));
    };
}
