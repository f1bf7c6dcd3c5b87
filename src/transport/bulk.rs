//! How much of the path a transfer, or another large message, may fill.
//!
//! The congestion window tolerates a queue that a game's own traffic seldom builds. Bulk data would
//! build it at once, and every input and pose would then wait in it. So bulk data has a smaller
//! window of its own, which grows by so little that a round trip adds only a few milliseconds of
//! queue, and which shrinks as soon as one shows.

use std::time::Duration;

use super::PACKET;

/// The bytes a second that a path is taken to carry until more is known.
const FIRST_RATE: f64 = 180_000.0;
/// The queue that makes the window shrink.
const QUEUE: Duration = Duration::from_millis(14);
/// The queue that one round's growth can add until the path's limit is known: this share of a
/// cycle, within these bounds.
const BOLD_SHARE: f64 = 0.14;
const LEAST_BOLD_STEP: Duration = Duration::from_millis(12);
const MOST_BOLD_STEP: Duration = Duration::from_millis(30);
/// The same near that limit.
const WARY_STEP: Duration = Duration::from_millis(5);
/// The share of a queue that is shed at once. Jitter can feign one, and the rest shows again.
const SHED: f64 = 0.7;
/// The rounds after shrinking that still show the queue from before.
const DRAINING: u32 = 2;
/// A window this many times the one that met a queue shows that the limit has moved.
const OUTGROWN: f64 = 1.25;
const FLOOR: f64 = 2.0 * PACKET as f64;

/// What one round trip has shown of the path.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    /// From sending a packet until its ack is back, with no queue.
    pub cycle: Duration,
    /// The least that a packet waited in a queue.
    pub queue: Duration,
    /// The most bytes that were in flight.
    pub peak: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct BulkWindow {
    /// It is absent until bulk data has filled the first window.
    bytes: Option<f64>,
    /// The window at which there last was a queue.
    limit: Option<f64>,
    /// The rounds that are still to be skipped after shrinking.
    draining: u32,
    /// Whether bulk data has been sent in this round.
    pub is_in_use: bool,
}

impl BulkWindow {
    pub fn bytes(&self, cycle: Duration) -> u64 {
        self.bytes.unwrap_or(FIRST_RATE * cycle.as_secs_f64()) as u64
    }

    /// Whether it has just shrunk for a queue of its own making.
    pub fn is_draining(&self) -> bool {
        self.draining > 0
    }

    pub fn on_round(&mut self, Reading { cycle, queue, peak }: Reading) {
        let window = self.bytes(cycle) as f64;
        let was_used = std::mem::take(&mut self.is_in_use);
        if self.is_draining() {
            self.draining -= 1;
            return;
        }
        // A window that was not filled has not been tried.
        if !was_used || (peak as f64) < 0.7 * window {
            return;
        }
        let share = if queue > QUEUE {
            self.limit = Some(window);
            self.draining = DRAINING;
            cycle.div_duration_f64(cycle + queue.mul_f64(SHED))
        } else {
            self.limit.take_if(|limit| window > OUTGROWN * *limit);
            let step = match self.limit {
                Some(_) => WARY_STEP,
                None => cycle
                    .mul_f64(BOLD_SHARE)
                    .clamp(LEAST_BOLD_STEP, MOST_BOLD_STEP),
            };
            (cycle + step).div_duration_f64(cycle)
        };
        self.bytes = Some((window * share).max(FLOOR));
    }
}
