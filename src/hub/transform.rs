//! The transform module. It uses the public API alone.

use std::{collections::VecDeque, time::Duration};

use glam::{Quat, Vec3};
use prost::Name;

use crate::hub::{Module, Registry};
use crate::mail::TransformState;
use crate::pose::Pose;

/// Steps in a metre and in a radian. The second keeps a rotation within 0.25°.
const POSITION_STEPS: f64 = 1_000.0;
const ROTATION_STEPS: f32 = 400.0;
/// Milliseconds, which then take three bytes.
const CLOCK_WRAP: u32 = 1 << 21;
/// A longer silence, in seconds, is a rest and not a gap in a movement.
const REST: f64 = 1.0;
const FIRST_DELAY: f64 = 0.2;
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
    teleports: u32,
}

/// A hub module for a member's pose, to a millimetre and a quarter of a degree, and interpolated for the others.
#[derive(Debug, Default)]
pub struct Transform {
    /// As last set, or as last received.
    state: Option<TransformState>,
    samples: VecDeque<Sample>,
    /// When the newest sample arrived, and how long after its arrival a sample should be drawn, in seconds.
    arrived: f64,
    delay: f64,
}

impl Transform {
    /// On the local member: it is at `pose` at this [time](crate::Hub::time). The others draw it sliding there.
    pub fn set(&mut self, pose: Pose, now: Duration) {
        let (axes, state) = (quantise(pose), self.state.get_or_insert_default());
        if state.axes != axes {
            (state.axes, state.time) = (axes, now.as_millis() as u32 % CLOCK_WRAP);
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
        self.state
            .iter_mut()
            .for_each(|state| state.teleports = (state.teleports + 1) % 128);
    }

    /// The newest pose that is known.
    pub fn latest(&self) -> Option<Pose> {
        self.samples.back().map(|sample| sample.pose)
    }

    /// The pose to draw at this [time](crate::Hub::time). It trails by a little over the gap between two samples.
    pub fn pose(&self, now: Duration) -> Option<Pose> {
        let now = now.as_secs_f64();
        let next = self.samples.partition_point(|sample| sample.due <= now);
        let from = self.samples.get(next.saturating_sub(1))?;
        Some(
            match self
                .samples
                .get(next)
                .filter(|to| next > 0 && to.teleports == from.teleports)
            {
                Some(to) => from
                    .pose
                    .blend(to.pose, ((now - from.due) / (to.due - from.due)) as f32),
                None => from.pose,
            },
        )
    }

    /// Samples are spaced as the sender's clock spaced them, and drift towards being drawn one delay after arriving.
    fn receive(&mut self, state: TransformState, now: Duration) {
        let Some(pose) = pose_of(&state.axes) else {
            return;
        };
        let (now, teleports) = (now.as_secs_f64(), state.teleports);
        let silence = now - std::mem::replace(&mut self.arrived, now);
        let gap = self
            .state
            .as_ref()
            .map(|old| f64::from(state.time.wrapping_sub(old.time) % CLOCK_WRAP) / 1e3);
        self.state = Some(state);

        let due = match self.samples.back().copied().zip(gap) {
            None => {
                self.delay = FIRST_DELAY;
                now
            }
            Some((last, gap)) if gap < REST && last.due > now => {
                self.delay += (1.5 * silence.min(REST) + 0.05 - self.delay) / 8.0;
                last.due + gap + (now + self.delay - last.due - gap).clamp(-0.1 * gap, 0.1 * gap)
            }
            // It has stood still here, so it sets off from where it is, and no earlier than now.
            Some((last, gap)) => {
                self.delay = if gap < REST {
                    self.delay.max(silence.min(REST))
                } else {
                    self.delay
                };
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

fn quantise(pose: Pose) -> Vec<i32> {
    let [x, y, z] = pose
        .position()
        .map(|axis| (f64::from(axis) * POSITION_STEPS).round() as i32);
    let rotation = Quat::from_array(pose.rotation());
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
