//! Holds a client to a rate.

use std::time::Duration;

/// A token bucket that holds one second's worth.
pub(crate) struct Bucket {
    pub rate: f64,
    pub level: f64,
    at: Duration,
}

impl Bucket {
    pub fn new(rate: usize) -> Self {
        Self {
            rate: rate as f64,
            level: rate as f64,
            at: Duration::ZERO,
        }
    }

    pub fn refill(&mut self, now: Duration) -> f64 {
        let income = self.rate * now.saturating_sub(self.at).as_secs_f64();
        self.level = (self.level + income).min(self.rate);
        self.at = now;
        self.level
    }

    /// When its debt is paid.
    #[cfg(feature = "runtime")]
    pub fn solvent_at(&self) -> Option<Duration> {
        (self.level < 0.0).then(|| self.at + Duration::from_secs_f64(-self.level / self.rate))
    }
}
