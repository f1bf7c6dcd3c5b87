//! Hides a jump in where an entity belongs: it is drawn where it was, and the difference fades.

use glam::{Quat, Vec3};

use crate::pose::Pose;
use crate::settings::ClientSettings;

/// How much faster or slower than its true speed an entity is drawn while a difference fades.
const MAX_HURRY: f32 = 0.18;
/// The highest pace of one that has changed its course, and so has no steady pace to keep.
const MAX_CHASE: f32 = 1.42;
/// How fast it is drawn sliding across its path, or after it has stopped, as a share of its speed.
const MAX_SLIDE: f32 = 0.5;
/// The slowest fade, as a share of its speed, so that the last centimetres do not take for ever.
const MIN_SLIDE: f32 = 0.1;
/// The seconds of travel that count as a difference in timing. Any more is a wrong place, and fades
/// quickly.
const MAX_LAG: f32 = 1.0;

/// An entity as it was last drawn, for whatever draws it next.
#[derive(Clone, Copy)]
pub(crate) struct Sighting {
    pub pose: Pose,
    /// In metres a second.
    pub velocity: Vec3,
}

impl Sighting {
    /// Where it would be drawn `seconds` later.
    pub fn after(self, seconds: f32) -> Pose {
        self.pose.shifted(self.velocity * seconds)
    }
}

/// What every fade in one picture has in common.
#[derive(Clone, Copy)]
pub(crate) struct Fading {
    /// The time since the picture before.
    pub seconds: f32,
    /// The share of a difference that outlasts that time, by `correction_smoothing`.
    pub kept: f32,
    /// The metres beyond which a difference is not hidden.
    snap_distance: f32,
}

impl Fading {
    pub fn new(settings: &ClientSettings, seconds: f64) -> Self {
        let smoothing = settings.correction_smoothing;
        let kept = if smoothing > 0.0 {
            (-seconds / smoothing).exp() as f32
        } else {
            0.0
        };
        Self {
            seconds: seconds as f32,
            kept,
            snap_distance: settings.snap_distance as f32,
        }
    }

    /// Whether an entity that was wrongly drawn at `was` jumps to `is`.
    pub fn snaps(self, was: Pose, is: Pose) -> bool {
        was.distance(is) > self.snap_distance
    }

    /// The same for a change of role, in which the distance between the two timelines is no error.
    pub fn snaps_between_roles(self, was: Pose, is: Pose, speed: f32) -> bool {
        was.distance(is) > self.snap_distance + speed * MAX_LAG
    }
}

/// What is added to an entity's pose to draw it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Fade {
    /// What is added to its position.
    offset: Vec3,
    /// What its rotation is turned by.
    twist: Quat,
    /// How fast the entity went when the difference arose.
    speed: f32,
    /// It arose as the entity changed its course.
    is_off_course: bool,
}

impl Fade {
    pub fn is_over(&self) -> bool {
        self.offset == Vec3::ZERO && self.twist == Quat::IDENTITY
    }

    /// Whether the entity is drawn ahead of its place, in this direction.
    pub fn leads(&self, direction: Vec3) -> bool {
        self.offset.dot(direction) > 0.0
    }

    /// The entity, which goes at `speed`, now belongs at `is`, and is to be drawn as if it belonged
    /// at `was`.
    pub fn hide(&mut self, was: Pose, is: Pose, speed: f32) {
        self.shift(was.vector() - is.vector(), speed);
        if was.rotation() != is.rotation() {
            self.twist = (self.twist * was.quaternion() * is.quaternion().inverse()).normalize();
        }
    }

    /// The entity, which goes at `speed`, is to be drawn a further `offset` from its place.
    pub fn shift(&mut self, offset: Vec3, speed: f32) {
        if self.is_over() {
            *self = Self::default();
        }
        self.speed = self.speed.max(speed);
        self.offset += offset;
    }

    /// The entity was `last_seen` in another role, and now belongs at `is`. It is to be drawn as if
    /// it had kept its course, unless that is too far off.
    pub fn hide_change_of_role(&mut self, last_seen: Sighting, is: Pose, fading: Fading) {
        let expected = last_seen.after(fading.seconds);
        let speed = last_seen.velocity.length();
        if !fading.snaps_between_roles(expected, is, speed) {
            self.hide(expected, is, speed);
        }
    }

    /// The difference is due to a change of course, so it may fade faster.
    pub fn set_off_course(&mut self) {
        self.is_off_course = true;
    }

    pub fn apply(&self, pose: Pose) -> Pose {
        if self.is_over() {
            return pose;
        }
        Pose::from_parts(
            pose.vector() + self.offset,
            (self.twist * pose.quaternion()).normalize(),
        )
    }

    /// Fades as a correction does: quickly, whatever that does to the entity's pace.
    pub fn decay(&mut self, fading: Fading) {
        self.offset *= fading.kept;
        self.untwist(fading);
    }

    /// Fades no faster than keeps the entity's movement steady.
    ///
    /// `pace` is how fast it is drawn along its path already, over its true speed, as its clock is
    /// being steered.
    pub fn decay_steadily(&mut self, fading: Fading, velocity: Vec3, pace: f32) {
        let speed = velocity.length();
        let size = self.offset.length();
        let top_speed = self.speed.max(speed);

        // As much of the offset as a difference in timing explains is lag. The rest fades quickly.
        let lag = if fading.kept > 0.0 {
            size.min(top_speed * MAX_LAG)
        } else {
            0.0
        };
        let direction = self.offset.normalize_or_zero();
        self.offset = direction * (lag + (size - lag) * fading.kept);

        // The step by which the lag would fade, split into its parts along and across the path.
        let least = MIN_SLIDE * top_speed * fading.seconds;
        let wanted = -direction * (lag * (1.0 - fading.kept)).max(least).min(lag);
        // What has all but stopped has no pace to keep.
        let heading = if speed > top_speed / 2.0 {
            velocity / speed
        } else {
            Vec3::ZERO
        };
        let along = wanted.dot(heading);
        let across = wanted - heading * along;

        // Take as much of that step as the limits on the pace allow.
        let stride = speed * fading.seconds;
        let top_stride = top_speed * fading.seconds;
        if self.is_off_course && heading != Vec3::ZERO {
            // It makes straight for its place, but never turns back for it.
            let step = heading * (pace * stride + along).max(stride / 2.0) + across;
            self.offset +=
                step.clamp_length_max(MAX_CHASE.max(pace) * top_stride) - heading * pace * stride;
        } else {
            let slowest = (1.0 - MAX_HURRY - pace).min(0.0);
            let fastest = (1.0 + MAX_HURRY - pace).max(0.0);
            self.offset += heading * along.clamp(slowest * stride, fastest * stride);
            self.offset += across.clamp_length_max(MAX_SLIDE * top_stride);
        }
        self.untwist(fading);
    }

    /// Fades the rotation, and ends what is too small to see.
    fn untwist(&mut self, fading: Fading) {
        self.twist = if self.twist.xyz().length_squared() < 1e-10 {
            Quat::IDENTITY
        } else {
            Quat::IDENTITY.slerp(self.twist, fading.kept).normalize()
        };
        if self.offset.length_squared() < 1e-10 {
            self.offset = Vec3::ZERO;
        }
    }
}
