//! What either end of a transfer is told.

use std::fmt;

use bytes::Bytes;

/// Names a transfer. It is the same at both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TransferId(pub(crate) u64);

impl TransferId {
    /// The id as a number, for bindings.
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The id that [`to_bits`](Self::to_bits) came from.
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }
}

/// News of a transfer. Each ends in one `Sent`, `Received` or `Failed`, unless this end cancels it.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum TransferEvent {
    /// The other end has begun to send.
    #[non_exhaustive]
    Started {
        /// The transfer.
        id: TransferId,
        /// What the sender calls it.
        name: String,
        /// Its bytes.
        size: usize,
    },
    /// More of it has arrived. Both ends are told, at most once in an update or a frame.
    #[non_exhaustive]
    Progress {
        /// The transfer.
        id: TransferId,
        /// The bytes that have arrived.
        done: usize,
        /// All its bytes.
        size: usize,
    },
    /// The other end has all of it.
    #[non_exhaustive]
    Sent {
        /// The transfer.
        id: TransferId,
    },
    /// All of it is here.
    #[non_exhaustive]
    Received {
        /// The transfer.
        id: TransferId,
        /// What the sender calls it. It is the sender's word: do not trust it as a path.
        name: String,
        /// What was sent.
        data: Bytes,
    },
    /// The other end has refused or cancelled it, or the player has dropped or left its world.
    #[non_exhaustive]
    Failed {
        /// The transfer.
        id: TransferId,
        /// Which of those.
        reason: String,
    },
}

// Leaves the data out: it is large, and may be private.
impl fmt::Debug for TransferEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Started { id, name, size } => write!(f, "Started({id:?}, {name:?}, {size})"),
            Self::Progress { id, done, size } => write!(f, "Progress({id:?}, {done} of {size})"),
            Self::Sent { id } => write!(f, "Sent({id:?})"),
            Self::Received { id, name, data } => {
                write!(f, "Received({id:?}, {name:?}, {})", data.len())
            }
            Self::Failed { id, reason } => write!(f, "Failed({id:?}, {reason:?})"),
        }
    }
}
