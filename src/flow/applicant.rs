//! What the admission hook is told of a client.

use std::{fmt, net::SocketAddr};

use bytes::Bytes;
use uuid::Uuid;

#[cfg(feature = "runtime")]
use crate::mail::{Admit, uuid_of};

/// A client that asks to be admitted.
#[derive(Clone)]
#[non_exhaustive]
pub struct Applicant {
    /// The UUID that it claims, which proves nothing.
    pub client_id: Uuid,
    /// What it offers as proof, such as a token.
    pub credential: Bytes,
    /// The world that it asks for. Empty for the default one.
    pub world: String,
    /// Where its connection came from.
    pub address: SocketAddr,
}

impl Applicant {
    #[cfg(feature = "runtime")]
    pub(crate) fn of(admit: Admit) -> Self {
        let Admit {
            request, address, ..
        } = admit;
        Self {
            client_id: uuid_of(&request.client),
            credential: request.credential,
            world: request.world,
            address: address
                .parse()
                .expect("the Roster has printed it from an address"),
        }
    }
}

// A credential is never logged.
impl fmt::Debug for Applicant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Applicant")
            .field("client_id", &self.client_id)
            .field("world", &self.world)
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}
