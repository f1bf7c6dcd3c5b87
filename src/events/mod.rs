//! What the runtime tells a game. Any layer above may raise these, so they depend on none of them.

mod call;
mod client;
mod hub;
mod server;
mod transfer;

pub use call::{Answer, Call, CallError, CallId};
pub use client::{ClientEvent, Load};
pub use hub::{HubEvent, HubMember};
pub use server::{JoinState, ServerEvent};
pub use transfer::{TransferEvent, TransferId};
