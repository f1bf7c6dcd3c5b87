//! Passes the library's warnings, and a panic's message, to the page.

use std::fmt::{Debug, Write};

use tracing::{Event, Level, Metadata, Subscriber, field::Field, span};

#[link(wasm_import_module = "greenroom")]
unsafe extern "C" {
    safe fn greenroom_warn(text: *const u8, length: usize);
    safe fn greenroom_panic(text: *const u8, length: usize);
}

pub fn install() {
    std::panic::set_hook(Box::new(|panic| {
        let text = panic.to_string();
        greenroom_panic(text.as_ptr(), text.len());
    }));
    // A game that has installed its own keeps that.
    let _ = tracing::subscriber::set_global_default(Console);
}

struct Console;

impl Subscriber for Console {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::from("greenroom:");
        event.record(&mut |field: &Field, value: &dyn Debug| {
            // Writing to a string cannot fail.
            let _ = match field.name() {
                "message" => write!(text, " {value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        greenroom_warn(text.as_ptr(), text.len());
    }

    // No span is enabled.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
