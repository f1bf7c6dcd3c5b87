//! Which pages may join.
//!
//! A browser names the page's origin in its request, and a page cannot change that. Any other
//! program can, so this keeps other sites from using a server and is no admission.

use std::sync::Arc;

use url::Url;

use super::Closed;
use crate::error::{Error, Result};
use crate::text::printable;

/// The origins that are allowed, as browsers write them. With none, every page is.
#[derive(Clone, Default)]
pub(crate) struct Origins(Arc<[String]>);

impl Origins {
    pub fn parse(origins: &[String]) -> Result<Self> {
        let read = |text: &String| {
            let origin = Url::parse(text.trim()).map(|url| url.origin());
            match origin {
                Ok(origin) if origin.is_tuple() && !text.contains(['*', ',']) => {
                    Ok(origin.ascii_serialization())
                }
                _ => Err(Error::Invalid(format!(
                    "{text:.200?} is not an origin; one is https://game.example"
                ))),
            }
        };
        Ok(Self(origins.iter().map(read).collect::<Result<_>>()?))
    }

    /// `header` is the request's `Origin`.
    pub fn check(&self, header: Option<&[u8]>) -> Result<(), Closed> {
        let origin = String::from_utf8_lossy(header.unwrap_or(b"null"));
        if self.0.is_empty() || self.0.iter().any(|allowed| *allowed == origin) {
            return Ok(());
        }
        let origin = printable(&origin, 64);
        tracing::info!(origin, "a page was refused");
        Err(Closed::Origin(format!(
            "the server does not allow the origin {origin}"
        )))
    }
}
