//! The certificates that browsers accept by their hash. Each may last two weeks, so they rotate.
//!
//! A URL names the present one and the next, so it holds for at least one whole period. A
//! connection that is open is not asked again.

use std::time::{Duration, SystemTime};

use bytes::Bytes;

use crate::actors::net::{Identity, identity::fingerprint};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// A certificate is valid for this long before and after its period, as players' clocks are off.
const SKEW: Duration = DAY;
/// With that, a day less than browsers allow.
pub(super) const LONGEST_PERIOD: Duration = DAY.saturating_mul(11);

pub(super) struct Pins {
    period: Duration,
    /// When the present certificate's period began.
    since: SystemTime,
    present: Identity,
    next: Identity,
}

fn issue(from: SystemTime, period: Duration) -> Identity {
    Identity::for_pinning(from - SKEW..from + period + SKEW)
}

impl Pins {
    pub fn new(now: SystemTime, period: Duration) -> Self {
        Self {
            period,
            since: now,
            present: issue(now, period),
            next: issue(now + period, period),
        }
    }

    /// Rotates if that is due. It follows the wall clock, as browsers do.
    pub fn advance(&mut self, now: SystemTime) {
        if now + SKEW / 2 < self.since || now >= self.since + 2 * self.period {
            // Neither is valid any more, or yet.
            *self = Self::new(now, self.period);
        } else if now >= self.since + self.period {
            self.since += self.period;
            let next = issue(self.since + self.period, self.period);
            self.present = std::mem::replace(&mut self.next, next);
        }
    }

    pub fn present(&self) -> &Identity {
        &self.present
    }

    pub fn hashes(&self) -> Vec<Bytes> {
        let hash = |identity: &Identity| fingerprint(&identity.key().cert[0]).to_vec().into();
        vec![hash(&self.present), hash(&self.next)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_holds_for_a_whole_period_whenever_it_was_made() {
        let start = SystemTime::UNIX_EPOCH + 20_000 * DAY;
        let mut pins = Pins::new(start, LONGEST_PERIOD);
        let mut urls = Vec::new();
        for day in 0..60 {
            pins.advance(start + day * DAY);
            urls.push(pins.hashes());
            let shown = &pins.hashes()[0];
            for (age, url) in urls.iter().rev().enumerate() {
                assert!(age > 11 || url.contains(shown), "day {day}, {age} days old");
                assert!(age < 22 || !url.contains(shown));
            }
        }
    }

    #[test]
    fn a_clock_that_jumps_either_way_gets_new_certificates() {
        let start = SystemTime::UNIX_EPOCH + 20_000 * DAY;
        for now in [start - 3 * DAY, start + 400 * DAY] {
            let mut pins = Pins::new(start, LONGEST_PERIOD);
            let before = pins.hashes();
            pins.advance(now);
            assert!(pins.since == now && !before.contains(&pins.hashes()[0]));
        }
    }
}
