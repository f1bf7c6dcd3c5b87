//! What the runtime tells a game. Any layer above may raise these, so they depend on none of them.

mod client;
mod hub;
mod server;

pub use client::{ClientEvent, Load};
pub use hub::{HubEvent, HubMember};
pub use server::{JoinState, ServerEvent};
