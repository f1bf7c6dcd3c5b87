//! What a path's round trip is without a queue, and how much it varies by itself.

use std::time::Duration;

const MAX_JITTER: Duration = Duration::from_millis(60);
/// A base delay is forgotten after one to two of these, because routes change.
const BASE_LIFE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(super) struct Delays {
    /// The least round trip since `since`, and in the period before.
    least: [Duration; 2],
    since: Duration,
    last: Option<Duration>,
    /// The mean step from one sample to the next. A queue moves smoothly, so it adds little to this.
    jitter: Duration,
}

impl Delays {
    pub fn new() -> Self {
        Self {
            least: [Duration::MAX; 2],
            since: Duration::ZERO,
            last: None,
            jitter: Duration::ZERO,
        }
    }

    pub fn jitter(&self) -> Duration {
        self.jitter
    }

    pub fn base(&self) -> Duration {
        self.least[0].min(self.least[1])
    }

    pub fn record(&mut self, now: Duration, sample: Duration) {
        if now >= self.since + BASE_LIFE {
            (self.least, self.since) = ([sample, self.least[0]], now);
        }
        self.least[0] = self.least[0].min(sample);
        if let Some(last) = self.last.replace(sample) {
            self.jitter = (15 * self.jitter + sample.abs_diff(last).min(MAX_JITTER)) / 16;
        }
    }

    pub fn rebase(&mut self, now: Duration, base: Duration) {
        (self.least, self.since) = ([base; 2], now);
    }
}
