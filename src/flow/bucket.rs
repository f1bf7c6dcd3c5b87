//! Holds a client to a rate.

use std::time::Duration;

/// A token bucket that holds one second's worth.
pub(crate) struct Bucket {
    /// The tokens that come in each second, which is also the most that it holds.
    pub rate: f64,
    /// The tokens that it holds. Below zero, this is a debt.
    pub level: f64,
    /// When it was last refilled.
    refilled_at: Duration,
}

impl Bucket {
    pub fn new(rate: usize) -> Self {
        Self {
            rate: rate as f64,
            level: rate as f64,
            refilled_at: Duration::ZERO,
        }
    }

    /// Adds what has come in since the last refill, and returns the level.
    pub fn refill(&mut self, now: Duration) -> f64 {
        let income = self.rate * now.saturating_sub(self.refilled_at).as_secs_f64();
        self.level = (self.level + income).min(self.rate);
        self.refilled_at = now;
        self.level
    }

    /// When its debt is paid.
    #[cfg(feature = "runtime")]
    pub fn solvent_at(&self) -> Option<Duration> {
        (self.level < 0.0)
            .then(|| self.refilled_at + Duration::from_secs_f64(-self.level / self.rate))
    }
}
