//! The faults of one simulated link, and what they do to a packet.

use std::time::Duration;

use rand::{Rng, RngExt};

use crate::error::{Error, Result};

/// The IP and UDP headers, which take bandwidth too.
const HEADERS: u64 = 28;
/// How long a reordered packet is held back, in microseconds: about a frame or two.
const HOLD: std::ops::RangeInclusive<u64> = 20_000..=60_000;

/// The connection between one simulated host and the network. Every fault applies in each
/// direction.
///
/// The default is a perfect link. A poor one is `Link::rtt_ms(200).jitter_ms(40).loss(0.2)`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Link {
    /// The round-trip time, half of which passes each way.
    rtt_ms: u32,
    /// The most by which a packet's one-way delay varies, either way.
    jitter_ms: u32,
    /// The share of packets that is dropped.
    loss: f64,
    /// The share of packets that is delivered twice.
    duplicate: f64,
    /// The share of packets that is held back by [`HOLD`].
    reorder: f64,
    /// The bandwidth in kilobits a second, if it is limited.
    kbps: Option<u32>,
    /// The longest that a packet may wait for the bandwidth.
    buffer_ms: u32,
    /// Nothing gets through.
    cut: bool,
    /// How many times as fast as the server's the host's clock runs.
    clock_rate: f64,
}

impl Default for Link {
    fn default() -> Self {
        Self::rtt_ms(0)
    }
}

impl Link {
    /// A link with this round-trip time, half of it each way, and no other fault.
    pub const fn rtt_ms(rtt_ms: u32) -> Self {
        Self {
            rtt_ms,
            jitter_ms: 0,
            loss: 0.0,
            duplicate: 0.0,
            reorder: 0.0,
            kbps: None,
            buffer_ms: 1000,
            cut: false,
            clock_rate: 1.0,
        }
    }

    /// Varies each packet's one-way delay uniformly by up to this much either way, but never below
    /// zero.
    pub const fn jitter_ms(self, jitter_ms: u32) -> Self {
        Self { jitter_ms, ..self }
    }

    /// Drops this share of the packets, from 0 to 1.
    pub const fn loss(self, loss: f64) -> Self {
        Self { loss, ..self }
    }

    /// Delivers this share of the packets twice, from 0 to 1.
    pub const fn duplicate(self, duplicate: f64) -> Self {
        Self { duplicate, ..self }
    }

    /// Holds this share of the packets back by 20 to 60 ms, so that later ones pass them.
    /// From 0 to 1.
    pub const fn reorder(self, reorder: f64) -> Self {
        Self { reorder, ..self }
    }

    /// Limits the bandwidth to this many kilobits a second, IP and UDP headers included.
    pub const fn kbps(self, kbps: u32) -> Self {
        Self {
            kbps: Some(kbps),
            ..self
        }
    }

    /// Drops a packet that would wait longer than this for the [bandwidth](Self::kbps). The default
    /// is 1,000.
    pub const fn buffer_ms(self, buffer_ms: u32) -> Self {
        Self { buffer_ms, ..self }
    }

    /// Lets nothing through: a partition. Packets that are already on their way still arrive.
    pub const fn cut(self) -> Self {
        Self { cut: true, ..self }
    }

    /// Makes the host's clock run this much faster than the server's: 0.001 is 0.1% fast. From -0.5
    /// to 0.5.
    pub const fn clock_skew(self, skew: f64) -> Self {
        Self {
            clock_rate: 1.0 + skew,
            ..self
        }
    }

    pub(super) fn clock_rate(&self) -> f64 {
        self.clock_rate
    }

    pub(crate) fn validate(&self) -> Result {
        if !(0.5..=1.5).contains(&self.clock_rate) {
            return Err(Error::Invalid(format!(
                "a link's clock skew is {}; give one from -0.5 to 0.5",
                self.clock_rate - 1.0
            )));
        }
        for (name, share) in [
            ("loss", self.loss),
            ("duplicate", self.duplicate),
            ("reorder", self.reorder),
        ] {
            if !(0.0..=1.0).contains(&share) {
                return Err(Error::Invalid(format!(
                    "a link's {name} is {share}; give a share from 0 to 1, as 0.2 for 20%"
                )));
            }
        }
        if self.kbps == Some(0) {
            return Err(Error::Invalid(
                "a link's kbps is 0; leave it out for no limit, or cut the link".into(),
            ));
        }
        Ok(())
    }

    /// When a packet that comes at `at` has passed a bottleneck that is busy until `free_at`, if it
    /// is let in.
    pub(super) fn pass_bottleneck(
        &self,
        at: Duration,
        bytes: usize,
        free_at: &mut Duration,
    ) -> Option<Duration> {
        if self.cut {
            return None;
        }
        let Some(kbps) = self.kbps else {
            return Some(at);
        };
        if free_at.saturating_sub(at) > Duration::from_millis(self.buffer_ms.into()) {
            return None;
        }
        // At 1 kbit/s, a byte takes 8 ms.
        let nanos = ((bytes as u64 + HEADERS) * 8_000_000).checked_div(kbps.into())?;
        *free_at = at.max(*free_at) + Duration::from_nanos(nanos);
        Some(*free_at)
    }

    /// How many copies of a packet get across.
    pub(super) fn copies(&self, rng: &mut impl Rng) -> usize {
        if happens(self.loss, rng) {
            0
        } else {
            1 + usize::from(happens(self.duplicate, rng))
        }
    }

    /// How long one copy takes.
    pub(super) fn delay(&self, rng: &mut impl Rng) -> Duration {
        // All in microseconds. The flight is half of the round trip, give or take the jitter.
        let jitter = u64::from(self.jitter_ms) * 1000;
        let one_way = u64::from(self.rtt_ms) * 500;
        let flight = (one_way + rng.random_range(0..=2 * jitter)).saturating_sub(jitter);
        let hold = if happens(self.reorder, rng) {
            rng.random_range(HOLD)
        } else {
            0
        };
        Duration::from_micros(flight + hold)
    }
}

fn happens(chance: f64, rng: &mut impl Rng) -> bool {
    chance > 0.0 && rng.random::<f64>() < chance
}
