//! Keeps a panic from going further than the call that it came from.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::reason::{Cause, Reason};

/// Runs `call`, and catches any panic. An `Err` is the panic's message.
pub(crate) fn catch<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|panic| {
        if let Some(text) = panic.downcast_ref::<String>() {
            text.clone()
        } else if let Some(&text) = panic.downcast_ref::<&str>() {
            text.into()
        } else {
            "no message".into()
        }
    })
}

/// Runs a game's code. After a panic, whatever it was changing must not be given to that code
/// again.
pub(crate) fn contain<T>(call: impl FnOnce() -> T) -> Result<T, Reason> {
    catch(call).map_err(|text| {
        let reason = Reason::new(Cause::Panic, format!("the game's code panicked: {text}"));
        tracing::error!(%reason, "a panic was contained");
        reason
    })
}
