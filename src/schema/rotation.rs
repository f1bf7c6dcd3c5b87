//! Rounds a rotation to within a given error.
//!
//! The quaternion is scaled so that its largest component is a fixed whole number, and the other
//! three are rounded. Unlike the usual "smallest three", which rounds a unit quaternion, this gives
//! the same code again for a rounded rotation even when two components tie for the largest.

use super::malformed::Result;

/// Refuses what cannot be normalised in `f32`.
pub(super) fn check(quat: [f64; 4]) -> Result {
    let length_squared = quat.iter().map(|part| part * part).sum::<f64>() as f32;
    if length_squared.is_normal() {
        Ok(())
    } else {
        Err("is not a rotation: its length is zero or not finite".into())
    }
}

/// The rotations that a quantised field can hold, numbered.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    /// The largest component is scaled to this.
    radius: i64,
}

impl Grid {
    /// A grid on which no rotation is rounded by more than `error` degrees.
    pub fn within_degrees(error: f64) -> Self {
        // Rounding moves the point by at most √3 / 2, at `radius` or more from the origin, and a
        // rotation turns by twice the angle of its quaternion. A little of the error is left for
        // storing the result as `f32`.
        Self {
            radius: (3f64.sqrt() / (error.to_radians() - 1e-6)).ceil() as i64,
        }
    }

    /// How many bytes a code needs.
    pub fn code_len(self) -> usize {
        (self.codes() - 1).ilog2() as usize / 8 + 1
    }

    /// The number of the rotation that `quat` rounds to.
    ///
    /// Its low two bits say which component is the largest. The rest holds the other three as
    /// digits in base `side`, with the first of them lowest.
    pub fn code(self, quat: [f64; 4]) -> Result<u64> {
        check(quat)?;
        let magnitude = quat.iter().map(|part| part.abs()).fold(0.0, f64::max);
        let scale = self.radius as f64 / magnitude;
        let point = quat.map(|part| (part * scale).round() as i64);
        let largest = point
            .iter()
            .position(|part| part.abs() == self.radius)
            .unwrap_or_default();
        // A quaternion and its negative are the same rotation, so the largest component needs no
        // sign.
        let sign = point[largest].signum();
        let mut digits = 0;
        for axis in (0..4).rev().filter(|&axis| axis != largest) {
            digits = digits * self.side() + (point[axis] * sign + self.radius) as u64;
        }
        Ok(digits * 4 + largest as u64)
    }

    /// The unit quaternion that has this code.
    pub fn rotation(self, code: u64) -> Result<[f64; 4]> {
        if code >= self.codes() {
            return Err("is not a quantised rotation".into());
        }
        let largest = (code % 4) as usize;
        let mut digits = code / 4;
        let mut point = [self.radius as f64; 4];
        for axis in (0..4).filter(|&axis| axis != largest) {
            point[axis] = (digits % self.side()) as f64 - self.radius as f64;
            digits /= self.side();
        }
        let length = point.iter().map(|part| part * part).sum::<f64>().sqrt();
        Ok(point.map(|part| part / length))
    }

    /// A code taken apart: which component is the largest, and the other three, which change
    /// little when the rotation does.
    #[cfg(feature = "runtime")]
    pub fn digits(self, code: u64) -> [i64; 4] {
        let side = self.side();
        let digit = |place: u64| (code / 4 / place % side) as i64 - self.radius;
        [(code % 4) as i64, digit(1), digit(side), digit(side * side)]
    }

    /// The code that has these digits.
    pub fn code_of(self, [largest, parts @ ..]: [i64; 4]) -> Result<u64> {
        let is_on_grid = |part: &i64| (-self.radius..=self.radius).contains(part);
        if !(0..4).contains(&largest) || !parts.iter().all(is_on_grid) {
            return Err("is not a quantised rotation".into());
        }
        let mut digits = 0;
        for part in parts.into_iter().rev() {
            digits = digits * self.side() + (part + self.radius) as u64;
        }
        Ok(digits * 4 + largest as u64)
    }

    /// How many values one component can have, from `-radius` to `radius`.
    fn side(self) -> u64 {
        2 * self.radius as u64 + 1
    }

    /// How many codes there are.
    fn codes(self) -> u64 {
        4 * self.side().pow(3)
    }
}
