//! When a world's frames are due.
//!
//! Frame `n` is due at `origin + n × frame time`. Clients are told the origin, so time that a world
//! skips moves the origin and never the frame numbers.

use std::time::Duration;

use super::Rates;

/// A host that steps a world itself may stray this far, on average, before clients are told.
#[cfg(feature = "runtime")]
const ORIGIN_SLACK: f64 = 0.004;

pub(crate) struct FrameClock {
    rates: Rates,
    /// The most frames that are run at once. Time beyond that is skipped.
    max_catch_up: u32,
    /// When frame 0 was due, in seconds on the server's clock.
    origin: f64,
    /// How late a host's own steps have been lately.
    #[cfg_attr(
        not(feature = "runtime"),
        expect(dead_code, reason = "only a hosted world follows its host")
    )]
    lateness: f64,
}

impl FrameClock {
    /// A clock on which `frame` was due just now.
    pub fn new(rates: Rates, max_catch_up: u32, frame: u64, now: Duration) -> Self {
        Self {
            rates,
            max_catch_up,
            origin: now.as_secs_f64() - frame as f64 * rates.frame_time(),
            lateness: 0.0,
        }
    }

    /// In microseconds, as on the wire.
    pub fn origin(&self) -> i64 {
        (self.origin * 1e6) as i64
    }

    /// A time on the server's clock, in frames.
    pub fn frames_at(&self, seconds: f64) -> f64 {
        (seconds - self.origin) * self.rates.tick()
    }

    pub fn due_at(&self, frame: u64) -> Duration {
        Duration::from_secs_f64((self.origin + frame as f64 * self.rates.frame_time()).max(0.0))
    }

    /// How many frames to run now, after `frame`.
    pub fn due(&mut self, frame: u64, now: Duration) -> u32 {
        let behind = ((self.frames_at(now.as_secs_f64()) + 1e-4) as u64).saturating_sub(frame);
        let skipped = behind.saturating_sub(self.max_catch_up.into());
        self.origin += skipped as f64 * self.rates.frame_time();
        (behind - skipped) as u32
    }

    /// Follows a host that runs `frame` now, on its own time.
    #[cfg(feature = "runtime")]
    pub fn follow(&mut self, frame: u64, now: Duration) {
        let late = (self.frames_at(now.as_secs_f64()) - frame as f64) * self.rates.frame_time();
        let hitch = late.abs() > f64::from(self.max_catch_up) * self.rates.frame_time();
        self.lateness = if hitch {
            late
        } else {
            self.lateness + (late - self.lateness) / 8.0
        };
        if self.lateness.abs() > ORIGIN_SLACK {
            self.origin += self.lateness;
            self.lateness = 0.0;
        }
    }
}
