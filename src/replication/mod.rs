//! Keeps each client's world equal to the part of the server's that it may see.
//!
//! Each client knows its entities by small *handles*. Two kinds of data travel under them:
//!
//! - A *record* spawns, changes or despawns an entity. It holds all that changed since the round
//!   that the client last confirmed, so any one record makes the entity whole as of its round.
//! - A *pose* is a difference from one that the client confirmed. The entity's *live numbers*, the
//!   numeric fields that keep changing, ride with it in the same way.
//!
//! Nothing is retransmitted: whatever is still unconfirmed is sent again as it now is.

pub(crate) mod client;
mod codec;
mod flags;
mod numbers;
mod record;
#[cfg(feature = "runtime")]
pub(crate) mod server;
