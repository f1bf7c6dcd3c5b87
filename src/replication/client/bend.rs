//! How a proxy's path has been curving, so that it can follow the curve while its samples are
//! missing.

use glam::{Quat, Vec3};

/// The least turn from one chord to the next, in radians, that is more than the rounding of coarse
/// poses.
const MIN_TURN: f32 = 0.15;
/// How far two turns in a row may differ, as a share, and be one curve. A corner or a zigzag is
/// none.
const SAME_CURVE: f32 = 0.35;

/// The straight way between two samples. Times are frames.
#[derive(Clone, Copy)]
pub(super) struct Chord {
    pub velocity: Vec3,
    pub from: f64,
    pub to: f64,
}

#[derive(Default)]
pub(super) struct Bend {
    /// The newest chord.
    last: Option<Chord>,
    /// The turn into that chord, as an axis times radians a frame.
    turn: Vec3,
    /// The turn before that one was like it.
    is_curve: bool,
}

impl Bend {
    pub fn follow(&mut self, chord: Chord) {
        let before = std::mem::take(&mut self.turn);
        if let Some(last) = self.last
            && last.to == chord.from
        {
            let axis = last.velocity.cross(chord.velocity);
            let cosine = last.velocity.dot(chord.velocity);
            // Most movement is straight, and is spared the trigonometry.
            if cosine > 0.0 && axis.length_squared() > (MIN_TURN * cosine).powi(2) {
                let between_middles = (chord.to - last.from) as f32 / 2.0;
                self.turn =
                    axis.normalize_or_zero() * axis.length().atan2(cosine) / between_middles;
            }
        }
        self.is_curve = self.turn.distance(before) < SAME_CURVE * self.turn.length();
        self.last = Some(chord);
    }

    /// The way gone in the `frames` after `chord`, and the velocity then.
    pub fn coast(&self, chord: Chord, frames: f32) -> (Vec3, Vec3) {
        if !self.is_curve || self.last.is_none_or(|last| last.to != chord.to) {
            return (chord.velocity * frames, chord.velocity);
        }
        // A chord points as the curve does at its middle.
        let half = (chord.to - chord.from) as f32 / 2.0;
        let velocity_after =
            |frames: f32| Quat::from_scaled_axis(self.turn * (half + frames)) * chord.velocity;
        let half_angle = self.turn.length() * frames / 2.0;
        // The chord of an arc is shorter than the arc by this factor.
        let shortcut = if half_angle > 0.0 {
            half_angle.sin() / half_angle
        } else {
            1.0
        };
        (
            velocity_after(frames / 2.0) * frames * shortcut,
            velocity_after(frames),
        )
    }
}
