//! A server's say in its hubs.

use crate::error::Result;
use crate::events::HubMember;
use crate::hub::type_key;

/// Admits, filters and kicks. Each hub has its own, and every method has a default.
///
/// `identity` is who the server's admission hook found the member to be.
#[allow(
    unused_variables,
    reason = "the defaults name their parameters for the docs"
)]
pub trait HubRules: 'static {
    /// A client asks to join. An `Err` refuses it, in those words.
    fn admit(&mut self, member: &HubMember, identity: Option<&str>) -> Result {
        Ok(())
    }

    /// A member has sent a state or an event. A state may come more than once.
    fn filter(
        &mut self,
        member: &HubMember,
        identity: Option<&str>,
        payload: &HubPayload<'_>,
    ) -> Verdict {
        Verdict::Pass
    }
}

/// Everyone is admitted, and everything passes.
impl HubRules for () {}

/// What becomes of a payload.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It is relayed.
    Pass,
    /// It is dropped, and its sender is not told.
    Drop,
    /// It is dropped, and its sender is put out of the hub with these words.
    Kick(String),
}

/// A state or an event, as the server sees it.
#[derive(Clone, Copy, Debug)]
pub struct HubPayload<'a> {
    /// The hash of its type's name.
    pub(super) ty: u64,
    /// What the member sent.
    pub(super) bytes: &'a [u8],
    /// It is an event, and not a state.
    pub(super) is_event: bool,
}

impl HubPayload<'_> {
    /// Whether its type has this name, such as `greenroom.Emotion`.
    pub fn is(&self, name: &str) -> bool {
        self.ty == type_key(name)
    }

    /// Whether it is an event, and not a state.
    pub fn is_event(&self) -> bool {
        self.is_event
    }

    /// What the member sent.
    pub fn bytes(&self) -> &[u8] {
        self.bytes
    }
}
