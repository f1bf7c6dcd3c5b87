//! What a path's round trip is without a queue, and how much it varies by itself.

use std::time::Duration;

/// The most that one step between samples counts for.
const MAX_JITTER: Duration = Duration::from_millis(60);
/// A base delay is forgotten after one to two of these, because routes change.
const BASE_LIFE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(super) struct Delays {
    /// The least round trip of the present period.
    least: Duration,
    /// The least round trip of the period before.
    previous_least: Duration,
    /// When the present period began.
    since: Duration,
    /// The newest sample.
    last: Option<Duration>,
    /// The mean step from one sample to the next. A queue moves smoothly, so it adds little to
    /// this.
    jitter: Duration,
}

impl Delays {
    pub fn new() -> Self {
        Self {
            least: Duration::MAX,
            previous_least: Duration::MAX,
            since: Duration::ZERO,
            last: None,
            jitter: Duration::ZERO,
        }
    }

    pub fn jitter(&self) -> Duration {
        self.jitter
    }

    /// The round trip without a queue.
    pub fn base(&self) -> Duration {
        self.least.min(self.previous_least)
    }

    pub fn record(&mut self, now: Duration, sample: Duration) {
        if now >= self.since + BASE_LIFE {
            self.previous_least = self.least;
            self.least = sample;
            self.since = now;
        }
        self.least = self.least.min(sample);
        if let Some(last) = self.last {
            self.jitter = (15 * self.jitter + sample.abs_diff(last).min(MAX_JITTER)) / 16;
        }
        self.last = Some(sample);
    }

    /// Takes `base` for the base from now on, and forgets the round trips before it.
    pub fn rebase(&mut self, now: Duration, base: Duration) {
        self.least = base;
        self.previous_least = base;
        self.since = now;
    }
}
