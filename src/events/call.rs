//! A call, as the Mode gets it, and its answer, as the caller does.

use std::fmt;

use bytes::Bytes;

use crate::ids::Owner;
use crate::schema::Method;

/// Names one of a client's calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub(crate) u64);

impl CallId {
    /// The id as a number, for bindings.
    pub const fn to_bits(self) -> u64 {
        self.0
    }
}

/// A player's call, for [`Mode::on_call`](crate::Mode::on_call). Keep a clone to answer it later.
#[derive(Clone)]
pub struct Call {
    pub(crate) caller: Owner,
    /// The channel that it came by, and its number there.
    pub(crate) channel: u64,
    pub(crate) number: u64,
    pub(crate) method: String,
    pub(crate) request: Bytes,
}

impl Call {
    /// Who made it, as stamped by the server.
    pub fn caller(&self) -> Owner {
        self.caller
    }

    /// The request, if it is a call of that method.
    pub fn get<Request, Reply>(&self, method: Method<Request, Reply>) -> Option<Request>
    where
        Request: prost::Message + Default,
    {
        if self.method != method.name() {
            return None;
        }
        Request::decode(self.request.clone()).ok()
    }

    /// The full protobuf name of its method.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The request as protobuf bytes, whatever the method.
    pub fn get_any(&self) -> &[u8] {
        &self.request
    }
}

// Leaves the request out, as `Message` does.
impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("method", &self.method)
            .field("caller", &self.caller)
            .finish_non_exhaustive()
    }
}

/// Why a call has no reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The Mode has said no.
    #[error("{text}")]
    #[non_exhaustive]
    Refused {
        /// The game's own code, if the Mode's error was
        /// [`RefusedWith`](crate::Error::RefusedWith).
        code: Option<u32>,
        /// The Mode's sentence.
        text: String,
    },
    /// The call never left this client, so it has not run and never will.
    #[error("the call was not sent, as there was no connection")]
    NotSent,
    /// The call may have run or not: it has timed out, the player has left its world, or the Mode
    /// has failed in it.
    #[error("it is unknown whether the call has run")]
    Unknown,
}

/// How a call has ended. Each gets exactly one.
#[derive(Clone, PartialEq)]
pub struct Answer {
    pub(crate) id: CallId,
    pub(crate) method: String,
    pub(crate) result: Result<Bytes, CallError>,
}

impl Answer {
    /// The call that it ends.
    pub fn id(&self) -> CallId {
        self.id
    }

    /// The reply or the error, if it ends a call of that method.
    pub fn get<Request, Reply>(
        &self,
        method: Method<Request, Reply>,
    ) -> Option<Result<Reply, CallError>>
    where
        Reply: prost::Message + Default,
    {
        if self.method != method.name() {
            return None;
        }
        let decode = |reply| Reply::decode(reply).map_err(|_| CallError::Unknown);
        Some(self.result.clone().and_then(decode))
    }

    /// The full protobuf name of the call's method.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The reply as protobuf bytes, or the error, whatever the method.
    pub fn get_any(&self) -> Result<&[u8], CallError> {
        self.result.as_deref().map_err(Clone::clone)
    }
}

// Leaves the reply out, as `Message` does.
impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer")
            .field("id", &self.id)
            .field("method", &self.method)
            .field("error", &self.result.as_ref().err())
            .finish_non_exhaustive()
    }
}
