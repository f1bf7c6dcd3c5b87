//! Bounds what one client has in another actor's mailbox.
//!
//! After every so many bytes of mail a Connection posts a receipt, which the receiver returns when it gets that far.
//! While too many are out, the Connection drops that client's datagrams for it and stops reading its streams. So a
//! receiver that has stalled holds a fixed amount for each client, and one client cannot use up another's.

/// The bytes between two receipts, and the receipts that may be out.
const STRIDE: usize = 64 << 10;
const MAX_OUT: u32 = 4;
/// About what a letter takes in memory beyond its bytes on the wire.
const LETTER: usize = 256;

#[derive(Clone, Copy, Default)]
pub(super) struct Backpressure {
    bytes: usize,
    out: u32,
}

impl Backpressure {
    /// Counts mail, and returns how many receipts are to follow it.
    pub fn post(&mut self, letters: usize, bytes: usize) -> u32 {
        self.bytes += letters * LETTER + bytes;
        let due = (self.bytes / STRIDE) as u32;
        (self.bytes, self.out) = (self.bytes % STRIDE, self.out + due);
        due
    }

    pub fn on_receipt(&mut self) {
        self.out = self.out.saturating_sub(1);
    }

    pub fn is_full(self) -> bool {
        self.out >= MAX_OUT
    }
}
