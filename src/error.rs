//! The error that local calls return.

use std::{io, net::SocketAddr};

/// What a call of this crate returns.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a local call failed. A failed call has changed nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A size or a count is past its limit.
    #[error("{what} is {actual}, over the limit `{limit}` of {max}")]
    #[non_exhaustive]
    Limit {
        /// What was too large.
        what: String,
        /// The limit's name, as in [`Limits`](crate::Limits), or `rate` for an event's own.
        limit: &'static str,
        /// The most that is allowed.
        max: usize,
        /// What was asked for.
        actual: usize,
    },
    /// A value cannot be used: a NaN, an undeclared message, a malformed URL, a wrong setting.
    #[error("{0}")]
    Invalid(String),
    /// The call does not fit this peer or this moment, such as a client that writes to a proxy.
    #[error("{0}")]
    NotAllowed(String),
    /// The game's own no, as from a [`Mode`](crate::Mode). The player gets the sentence.
    #[error("{0}")]
    Refused(String),
    /// As [`Refused`](Self::Refused), with a code of the game's own. A player who has asked for a
    /// body gets both.
    #[error("{text}")]
    RefusedWith {
        /// For the game's client to act on.
        code: u32,
        /// The sentence.
        text: String,
    },
    /// A level, a world, an entity or a player of that name does not exist.
    #[error("{0}")]
    NotFound(String),
    /// A file could not be read, or has a mistake.
    #[error("{path}{}: {message}", line.map(|line| format!(":{line}")).unwrap_or_default())]
    #[non_exhaustive]
    File {
        /// The file.
        path: String,
        /// The line of the mistake, from 1.
        line: Option<usize>,
        /// What is wrong, and the likely fix.
        message: String,
    },
    /// A socket could not be opened, most often because its port is taken.
    #[error("cannot open the UDP address {address}: {cause}")]
    #[non_exhaustive]
    Bind {
        /// The address that was asked for.
        address: SocketAddr,
        /// What the operating system said.
        cause: io::Error,
    },
    /// The runtime could not start, or has stopped.
    #[error("{0}")]
    Runtime(String),
}

impl Error {
    /// Fails if `actual` is over `max`.
    pub(crate) fn check_limit(
        what: impl ToString,
        limit: &'static str,
        max: usize,
        actual: usize,
    ) -> Result {
        if actual <= max {
            Ok(())
        } else {
            Err(Self::Limit {
                what: what.to_string(),
                limit,
                max,
                actual,
            })
        }
    }
}
