//! Bounds what one client has in another actor's mailbox.
//!
//! After every so many bytes of mail a Connection posts a receipt, which the receiver returns when
//! it gets that far. While too many are out, the Connection drops that client's datagrams for it
//! and stops reading its streams. So a receiver that has stalled holds a fixed amount for each
//! client, and one client cannot use up another's.

/// The bytes between two receipts.
const STRIDE: usize = 64 << 10;
/// With this many receipts out, the receiver is full.
const MAX_RECEIPTS_OUT: u32 = 4;
/// About what an item of mail takes in memory beyond its bytes on the wire.
const ITEM_OVERHEAD: usize = 256;

#[derive(Clone, Copy, Default)]
pub(super) struct Backpressure {
    /// The bytes of mail that no receipt has followed yet.
    bytes: usize,
    /// How many receipts have been posted and have not come back.
    receipts_out: u32,
}

impl Backpressure {
    /// Counts mail, and returns how many receipts are to follow it.
    pub fn count(&mut self, items: usize, bytes: usize) -> u32 {
        self.bytes += items * ITEM_OVERHEAD + bytes;
        let due = (self.bytes / STRIDE) as u32;
        self.bytes %= STRIDE;
        self.receipts_out += due;
        due
    }

    pub fn on_receipt(&mut self) {
        self.receipts_out = self.receipts_out.saturating_sub(1);
    }

    pub fn is_full(self) -> bool {
        self.receipts_out >= MAX_RECEIPTS_OUT
    }
}
