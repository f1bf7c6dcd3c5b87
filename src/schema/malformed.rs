//! The error for bytes that are not a value of their type.

use std::sync::Arc;

pub(super) type Result<T = ()> = std::result::Result<T, Malformed>;

/// Which field is wrong, and why. It never quotes the value, which may be private.
#[derive(Debug, thiserror::Error)]
#[error("`{}` {why}", place.as_deref().unwrap_or("the value"))]
pub(crate) struct Malformed {
    /// This is the full name of the innermost field or message at fault, once that is known.
    place: Option<Arc<str>>,
    /// This completes a sentence that begins with the place, as "is cut short" does.
    why: &'static str,
}

impl Malformed {
    /// Names the field or message, unless one further in is named already.
    pub(super) fn within(mut self, place: &Arc<str>) -> Self {
        self.place.get_or_insert_with(|| place.clone());
        self
    }
}

impl From<&'static str> for Malformed {
    fn from(why: &'static str) -> Self {
        Self { place: None, why }
    }
}
