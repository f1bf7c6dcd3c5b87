//! How precisely and how often poses are sent. The server, its clients and lag compensation share
//! this.

use std::f64::consts::PI;
use std::ops::RangeInclusive;

use glam::{DQuat, DVec3};

use crate::ids::Entity;
use crate::interest::Tier;
use crate::mail::{PoseFormat, TierFormat};
use crate::pose::Pose;
use crate::time::{Rates, Round};

/// The finest quantum keeps ±100 km within an `i32`.
pub(crate) const POSITION_QUANTA: RangeInclusive<f64> = 0.000_1..=100.0;
pub(crate) const ROTATION_ERRORS: RangeInclusive<f64> = 0.01..=45.0;

/// The tier whose quanta an entity's poses have while they are sent in `tier`. A gun must sit in its
/// hand at any distance, so a child's are always the finest.
#[inline]
pub(crate) fn precision(tier: Tier, has_parent: bool) -> Tier {
    if has_parent { Tier::Near } else { tier }
}

/// A pose as six numbers: its position, and its rotation as axis × angle.
///
/// No error in that vector turns a body by more than its own length, a turn about one axis changes
/// one number, and a steady spin is a straight line. It takes a bit less per axis than "smallest
/// three".
#[cfg(feature = "runtime")]
pub(crate) type Axes = [f32; 6];

/// [`Axes`] in whole quanta.
pub(crate) type Steps = [i32; 6];

/// A pose's rotation as axis × angle, the shorter way round.
#[cfg(feature = "runtime")]
pub(crate) fn rotation_vector(pose: Pose) -> [f32; 3] {
    let rotation = pose.quaternion();
    let sine = rotation.xyz().length();
    let scale = if sine < 1e-6 {
        2.0
    } else {
        2.0 * sine.atan2(rotation.w.abs()) / sine
    };
    (rotation.xyz() * scale.copysign(rotation.w)).into()
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Format {
    pub rates: Rates,
    /// The quantum of each axis, by tier.
    quanta: [[f64; 6]; 3],
    /// The inverse of each quantum.
    #[cfg_attr(
        not(feature = "runtime"),
        expect(dead_code, reason = "only a sender quantises")
    )]
    scales: [[f64; 6]; 3],
    /// The rate of each tier, as a [`Cadence::step`].
    tier_rates: [u32; 3],
    /// The highest rate of an entity with no update frequency of its own, in the same unit.
    default_cap: u32,
}

impl Format {
    /// `None` if a peer sent what no settings give.
    pub fn new(format: &PoseFormat, rates: Rates) -> Option<Self> {
        let tiers: [TierFormat; 3] = format.tiers.as_slice().try_into().ok()?;
        let valid = tiers.iter().all(|tier| {
            POSITION_QUANTA.contains(&tier.position_quantum)
                && ROTATION_ERRORS.contains(&tier.rotation_error)
        });
        if !valid {
            return None;
        }
        let quanta = tiers.map(|tier| {
            let length = tier.position_quantum;
            // Three axes may each be off by half a quantum. The margin covers `f32` rounding.
            let angle = 0.995 * tier.rotation_error * PI / 180.0 * 2.0 / 3f64.sqrt();
            [length, length, length, angle, angle, angle]
        });
        Some(Self {
            rates,
            quanta,
            scales: quanta.map(|quanta| quanta.map(f64::recip)),
            tier_rates: tiers.map(|tier| Cadence::step(tier.rate, rates)),
            default_cap: Cadence::step(format.update_frequency, rates),
        })
    }

    #[inline]
    #[cfg(feature = "runtime")]
    pub fn quantise(&self, tier: Tier, axes: &Axes) -> Steps {
        // Adding this leaves the rounded value in the low bits. Unlike `round`, it vectorises
        // everywhere.
        const ROUNDER: f64 = (3u64 << 51) as f64;
        let scales = &self.scales[tier as usize];
        std::array::from_fn(|axis| {
            (f64::from(axes[axis]) * scales[axis] + ROUNDER).to_bits() as i32
        })
    }

    /// Whether two poses are different steps. Most moves are over a quantum long, and need no
    /// rounding to tell.
    #[inline]
    #[cfg(feature = "runtime")]
    pub fn differs(&self, tier: Tier, a: &Axes, b: &Axes) -> bool {
        let stride = (a[0] - b[0]).abs().max((a[2] - b[2]).abs());
        f64::from(stride) * self.scales[tier as usize][0] > 1.01
            || self.quantise(tier, a) != self.quantise(tier, b)
    }

    pub fn pose(&self, tier: Tier, steps: &Steps) -> Pose {
        let quanta = &self.quanta[tier as usize];
        let [x, y, z, rx, ry, rz] =
            std::array::from_fn(|axis| f64::from(steps[axis]) * quanta[axis]);
        Pose::from_parts(
            DVec3::new(x, y, z).as_vec3(),
            DQuat::from_scaled_axis(DVec3::new(rx, ry, rz)).as_quat(),
        )
    }

    /// An entity's own cap on pose sends, for [`capped`](Self::capped).
    pub fn cap(&self, update_frequency: Option<f32>) -> u32 {
        update_frequency.map_or(self.default_cap, |hertz| {
            Cadence::step(hertz.into(), self.rates)
        })
    }

    #[inline]
    pub fn capped(&self, tier: Tier, cap: u32, phase: u16) -> Cadence {
        Cadence {
            step: self.tier_rates[tier as usize].min(cap),
            phase,
        }
    }

    pub fn cadence(&self, tier: Tier, update_frequency: Option<f32>) -> Cadence {
        self.capped(tier, self.cap(update_frequency), 0)
    }
}

/// The rounds in which something is due: those in which a 16-bit counter wraps.
///
/// An entity has the same phase for every client, so they share its encodings, and the phases of
/// different entities spread the slow tiers over the rounds.
#[derive(Clone, Copy)]
pub(crate) struct Cadence {
    /// What the counter gains in a round.
    step: u32,
    /// What the counter is in round 0.
    phase: u16,
}

impl Cadence {
    const FULL: u32 = 1 << 16;

    /// What the counter gains in a round at that rate. 0 or less is every round.
    fn step(hertz: f64, rates: Rates) -> u32 {
        if hertz > 0.0 {
            (hertz / rates.send() * f64::from(Self::FULL))
                .ceil()
                .min(Self::FULL.into()) as u32
        } else {
            Self::FULL
        }
    }

    pub fn phase_of(entity: Entity) -> u16 {
        // Multiples of the golden ratio are as evenly spread as any run of numbers can be.
        let bits = entity.to_bits();
        ((bits ^ (bits >> 38)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16
    }

    pub fn phased(self, entity: Entity) -> Self {
        Self {
            phase: Self::phase_of(entity),
            ..self
        }
    }

    fn counter(self, round: Round) -> u32 {
        round
            .wrapping_mul(self.step)
            .wrapping_add(self.phase.into())
            % Self::FULL
    }

    /// The first due round after `round`.
    #[inline]
    pub fn after(self, round: Round) -> Round {
        if self.step == Self::FULL {
            round + 1
        } else {
            round + (Self::FULL - self.counter(round)).div_ceil(self.step)
        }
    }

    pub fn at_or_before(self, round: Round) -> Round {
        round.saturating_sub(self.counter(round) / self.step).max(1)
    }

    /// Whether a whole gap fits in `rounds`.
    #[inline]
    #[cfg(feature = "runtime")]
    pub fn fits_in(self, rounds: Round) -> bool {
        u64::from(rounds) * u64::from(self.step) >= Self::FULL.into()
    }

    /// The mean frames between two due rounds.
    pub fn gap(self, rates: Rates) -> f64 {
        f64::from(Self::FULL) / f64::from(self.step) * rates.round_length()
    }
}

/// A delay on its way to another value, as a function of time alone, so that a server can retrace
/// it.
#[derive(Clone, Copy)]
pub(crate) struct Ease {
    /// The delay when it set out, in frames.
    from: f32,
    /// The delay that it is heading for, in frames.
    to: f32,
    /// When it set out.
    pub since: f64,
}

impl Ease {
    /// How much faster or slower a proxy moves while its delay changes.
    const SLOPE: f64 = 0.25;

    pub fn at_rest(delay: f64) -> Self {
        Self {
            from: delay as f32,
            to: delay as f32,
            since: 0.0,
        }
    }

    #[inline]
    pub fn at(self, time: f64) -> f64 {
        let most = (time - self.since).max(0.0) * Self::SLOPE;
        f64::from(self.from) + f64::from(self.to - self.from).min(most).max(-most)
    }

    /// When it has arrived.
    pub fn end(self) -> f64 {
        self.since + f64::from(self.to - self.from).abs() / Self::SLOPE
    }

    pub fn retarget(&mut self, to: f64, time: f64) {
        if to as f32 != self.to {
            *self = Self {
                from: self.at(time) as f32,
                to: to as f32,
                since: time,
            };
        }
    }
}
