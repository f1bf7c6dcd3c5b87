//! When a connection transmits.
//!
//! Most of a packet's cost is the same whatever it holds, so what is not urgent waits for the next
//! flush that the protocol asks for, and rides along. It waits at most a quarter longer than such
//! flushes are usually apart.

use std::time::Duration;

/// After this many packets an ack goes out at once, because a bulk transfer is waiting for it.
pub(crate) const ACK_EVERY: u32 = 16;
/// An ack falls due this long after its packet.
const ACK_DELAY: Duration = Duration::from_millis(25);

/// What has come up since the last flush.
#[derive(Default)]
pub(crate) struct Schedule {
    /// Whether a flush is wanted at once.
    urgent: bool,
    /// The earliest time at which something that can wait falls due.
    due: Option<Duration>,
    /// How many packets have come in.
    packets: u32,
}

impl Schedule {
    /// Asks for a flush now.
    pub fn hurry(&mut self) {
        self.urgent = true;
    }

    /// Something falls due at `at` that can wait for company.
    pub fn owe(&mut self, at: Duration) {
        self.due = Some(self.due.map_or(at, |due| due.min(at)));
    }

    pub fn on_packet(&mut self, now: Duration) {
        self.owe(now + ACK_DELAY);
        self.packets += 1;
        self.urgent |= self.packets >= ACK_EVERY;
    }

    pub fn on_flush(&mut self) {
        *self = Self::default();
    }

    /// The time of the next flush, given the transport's next `timer` and the usual `interval`
    /// between flushes.
    pub fn next(&self, timer: Option<Duration>, interval: Duration) -> Option<Duration> {
        if self.urgent {
            return Some(Duration::ZERO);
        }
        let due = [self.due, timer].into_iter().flatten().min()?;
        Some(due.saturating_add(interval).saturating_add(interval / 4))
    }
}
