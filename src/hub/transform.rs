//! The transform module. It uses the public API alone.

use std::{collections::VecDeque, time::Duration};

use glam::{Quat, Vec3};
use prost::Name;

use crate::hub::{Module, Registry};
use crate::mail::TransformState;
use crate::pose::Pose;

/// The steps in a metre.
const POSITION_STEPS: f64 = 1_000.0;
/// The steps in a radian, which keep a rotation within 0.25°.
const ROTATION_STEPS: f32 = 400.0;
/// The sender's clock wraps at this many milliseconds, so that a time takes three bytes.
const CLOCK_WRAP: u32 = 1 << 21;
/// A longer silence, in seconds, is a rest and not a gap in a movement.
const REST: f64 = 1.0;
/// The delay, in seconds, until arrivals have been measured.
const FIRST_DELAY: f64 = 0.2;
/// The count of teleports wraps here, so that it takes one byte.
const TELEPORT_WRAP: u32 = 128;
const MAX_SAMPLES: usize = 16;

impl Name for TransformState {
    const NAME: &'static str = "Transform";
    const PACKAGE: &'static str = "greenroom";
}

#[derive(Clone, Copy, Debug)]
struct Sample {
    /// When to draw it, in seconds on this client's clock.
    due: f64,
    pose: Pose,
    /// The sender's count of teleports. Samples that differ in it are not blended.
    teleports: u32,
}

/// A hub module for a member's pose, to a millimetre and a quarter of a degree, and interpolated
/// for the others.
#[derive(Debug, Default)]
pub struct Transform {
    /// The state that was last set, or last received.
    state: Option<TransformState>,
    /// The poses to draw, oldest first.
    samples: VecDeque<Sample>,
    /// When the newest sample arrived, in seconds on this client's clock.
    arrived: f64,
    /// How long after its arrival a sample should be drawn, in seconds.
    delay: f64,
}

impl Transform {
    /// On the local member: it is at `pose` at this [time](crate::Hub::time). The others draw it
    /// sliding there.
    pub fn set(&mut self, pose: Pose, now: Duration) {
        let axes = quantise(pose);
        let state = self.state.get_or_insert_default();
        // An unchanged pose keeps its time, or the state would differ and be sent at every flush.
        if state.axes != axes {
            state.axes = axes;
            state.time = now.as_millis() as u32 % CLOCK_WRAP;
        }
        self.samples = [Sample {
            due: 0.0,
            pose,
            teleports: 0,
        }]
        .into();
    }

    /// As [`set`](Self::set), but the others draw it jumping there.
    pub fn teleport(&mut self, pose: Pose, now: Duration) {
        self.set(pose, now);
        if let Some(state) = &mut self.state {
            state.teleports = (state.teleports + 1) % TELEPORT_WRAP;
        }
    }

    /// The newest pose that is known.
    pub fn latest(&self) -> Option<Pose> {
        self.samples.back().map(|sample| sample.pose)
    }

    /// The pose to draw at this [time](crate::Hub::time). It trails by a little over the gap
    /// between two samples.
    pub fn pose(&self, now: Duration) -> Option<Pose> {
        let now = now.as_secs_f64();
        let next = self.samples.partition_point(|sample| sample.due <= now);
        let from = self.samples.get(next.saturating_sub(1))?;
        if next > 0
            && let Some(to) = self.samples.get(next)
            && to.teleports == from.teleports
        {
            let fraction = (now - from.due) / (to.due - from.due);
            return Some(from.pose.blend(to.pose, fraction as f32));
        }
        Some(from.pose)
    }

    /// Samples are spaced as the sender's clock spaced them, and drift towards being drawn one
    /// delay after arriving.
    fn receive(&mut self, state: TransformState, now: Duration) {
        let Some(pose) = pose_of(&state.axes) else {
            return;
        };
        let now = now.as_secs_f64();
        let teleports = state.teleports;
        // The time since the last sample: `silence` on this client's clock, `gap` on the sender's.
        let silence = now - self.arrived;
        self.arrived = now;
        let gap = self
            .state
            .as_ref()
            .map(|old| f64::from(state.time.wrapping_sub(old.time) % CLOCK_WRAP) / 1e3);
        self.state = Some(state);

        let due = match (self.samples.back().copied(), gap) {
            // The first sample is drawn at once.
            (None, _) | (_, None) => {
                self.delay = FIRST_DELAY;
                now
            }
            // It is still moving here, so the sample follows on, at a pace changed by at most a
            // tenth.
            (Some(last), Some(gap)) if gap < REST && last.due > now => {
                self.delay += (1.5 * silence.min(REST) + 0.05 - self.delay) / 8.0;
                last.due + gap + (now + self.delay - last.due - gap).clamp(-0.1 * gap, 0.1 * gap)
            }
            // It has stood still here, so it sets off from where it is, and no earlier than now.
            (Some(last), Some(gap)) => {
                if gap < REST {
                    self.delay = self.delay.max(silence.min(REST));
                }
                let span = if gap < REST { gap } else { self.delay / 2.0 };
                let start = (now + self.delay - span).max(now).max(last.due);
                self.samples.push_back(Sample { due: start, ..last });
                start + span
            }
        };
        self.samples.push_back(Sample {
            due,
            pose,
            teleports,
        });
        // Of the samples that are past, only the newest is still drawn from.
        while self.samples.len() > MAX_SAMPLES
            || self.samples.get(1).is_some_and(|second| second.due <= now)
        {
            self.samples.pop_front();
        }
    }
}

impl Module for Transform {
    fn register(&mut self, registry: &mut Registry<'_, Self>) {
        registry.send_state(|this| this.state.clone());
        registry.receive_state(Self::receive);
    }
}

/// The axes are in the order of `TransformState`, in which a pose that is upright at height 0 ends
/// in zeros. Those are left out.
fn quantise(pose: Pose) -> Vec<i32> {
    let [x, y, z] = pose
        .position()
        .map(|axis| (f64::from(axis) * POSITION_STEPS).round() as i32);
    let rotation = Quat::from_array(pose.rotation());
    // The rotation as its axis times its angle, the shorter way round.
    let sine = rotation.xyz().length().max(f32::MIN_POSITIVE);
    let turn = rotation.xyz() / sine * (2.0 * sine.atan2(rotation.w.abs())).copysign(rotation.w);
    let [rx, ry, rz] = turn
        .to_array()
        .map(|axis| (axis * ROTATION_STEPS).round() as i32);
    let mut axes = vec![x, z, ry, y, rx, rz];
    while axes.pop_if(|last| *last == 0).is_some() {}
    axes
}

fn pose_of(axes: &[i32]) -> Option<Pose> {
    let [x, z, ry, y, rx, rz] = std::array::from_fn(|at| axes.get(at).copied().unwrap_or(0));
    let rotation =
        Quat::from_scaled_axis(Vec3::from([rx, ry, rz].map(|axis| axis as f32)) / ROTATION_STEPS);
    Pose::new(
        [x, y, z].map(|axis| (f64::from(axis) / POSITION_STEPS) as f32),
        rotation,
    )
    .ok()
}
