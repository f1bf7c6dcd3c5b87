//! How much of the path a transfer, or another large message, may fill.
//!
//! The congestion window tolerates a queue that a game's own traffic seldom builds. Bulk data would
//! build it at once, and every input and pose would then wait in it. So bulk data has a smaller
//! window of its own, which grows by so little that a round trip adds only a few milliseconds of
//! queue, and which empties the queue as soon as one shows.

use std::time::Duration;

use super::PACKET;

/// The bytes a second that a path is taken to carry until more is known.
const FIRST_RATE: f64 = 160_000.0;
/// The queue that makes the window shrink.
const QUEUE: Duration = Duration::from_millis(14);
/// The queue that one round's growth can add, before the path's limit is known and near it.
const BOLD_STEP: Duration = Duration::from_millis(22);
const WARY_STEP: Duration = Duration::from_millis(5);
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
    /// Whether it has just shrunk. The next round still shows the queue from before that.
    is_draining: bool,
}

impl BulkWindow {
    pub fn bytes(&self, cycle: Duration) -> u64 {
        self.bytes.unwrap_or(FIRST_RATE * cycle.as_secs_f64()) as u64
    }

    pub fn on_round(&mut self, Reading { cycle, queue, peak }: Reading) {
        let window = self.bytes(cycle) as f64;
        let was_draining = std::mem::take(&mut self.is_draining);
        // A window that was not filled has not been tried.
        if was_draining || (peak as f64) < 0.7 * window {
            return;
        }
        let share = if queue > QUEUE {
            self.limit = Some(window);
            self.is_draining = true;
            // An empty queue also keeps the base delay honest.
            cycle.div_duration_f64(cycle + queue + WARY_STEP)
        } else {
            self.limit.take_if(|limit| window > OUTGROWN * *limit);
            let step = self.limit.map_or(BOLD_STEP, |_| WARY_STEP);
            (cycle + step).div_duration_f64(cycle)
        };
        self.bytes = Some((window * share).max(FLOOR));
    }
}
