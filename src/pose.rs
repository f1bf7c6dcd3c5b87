//! Where an entity is and which way it faces.

use glam::{Quat, Vec3};

use crate::error::{Error, Result};
use crate::mail::PoseData;

/// The dot product of two rotations that are 5° apart. Between nearer ones, a straight blend is
/// within a thousandth of a degree of the arc, and needs no sines.
const SLIGHT_TURN: f32 = 0.999;

/// A position and a rotation: metres, Y up. It is in world space unless it is called *local*.
///
/// A pose is always valid: finite, within [`Pose::RANGE`], and with a unit rotation. Vectors go in
/// and out as arrays, which `glam`, `nalgebra` and `mint` types convert to and from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pose {
    position: [f32; 3],
    rotation: [f32; 4],
}

impl Pose {
    /// At the origin, not rotated.
    pub const IDENTITY: Self = Self {
        position: [0.0; 3],
        rotation: [0.0, 0.0, 0.0, 1.0],
    };

    /// How far from the origin a pose may be along each axis, in metres.
    pub const RANGE: f32 = 100_000.0;

    /// A pose from a position and a quaternion `[x, y, z, w]`, which is normalised.
    pub fn new(position: impl Into<[f32; 3]>, rotation: impl Into<[f32; 4]>) -> Result<Self> {
        Self::at(position)?.with_rotation(rotation)
    }

    /// A pose that is not rotated.
    pub fn at(position: impl Into<[f32; 3]>) -> Result<Self> {
        Self::IDENTITY.with_position(position)
    }

    /// This rotation at another position.
    #[inline]
    pub fn with_position(self, position: impl Into<[f32; 3]>) -> Result<Self> {
        let position = position.into();
        if position.iter().all(|axis| axis.abs() <= Self::RANGE) {
            return Ok(Self { position, ..self });
        }
        Err(Error::Invalid(format!(
            "the position {position:?} is not finite, or not within ±100 km"
        )))
    }

    /// This position with another rotation.
    pub fn with_rotation(self, rotation: impl Into<[f32; 4]>) -> Result<Self> {
        let rotation = rotation.into();
        let squared: f64 = rotation.iter().map(|&part| f64::from(part).powi(2)).sum();
        if !squared.is_finite() || squared < 1e-12 {
            return Err(Error::Invalid(format!(
                "the rotation {rotation:?} is zero or not finite"
            )));
        }
        // A unit rotation is kept bit for bit, so that a pose survives the wire exactly.
        let length = if (squared - 1.0).abs() < 1e-6 {
            1.0
        } else {
            squared.sqrt()
        };
        Ok(Self {
            rotation: rotation.map(|part| (f64::from(part) / length) as f32),
            ..self
        })
    }

    /// This position, turned by `radians` about Y. At 0 it faces +Z.
    pub fn with_yaw(self, radians: f32) -> Result<Self> {
        let (sin, cos) = (radians / 2.0).sin_cos();
        self.with_rotation([0.0, sin, 0.0, cos])
    }

    /// The position, `[x, y, z]`.
    pub fn position(&self) -> [f32; 3] {
        self.position
    }

    /// The rotation, a unit quaternion `[x, y, z, w]`.
    pub fn rotation(&self) -> [f32; 4] {
        self.rotation
    }

    /// The turn about Y in which it faces, from -π to π, as [`with_yaw`](Self::with_yaw) takes it.
    pub fn yaw(&self) -> f32 {
        let forward = self.quaternion() * Vec3::Z;
        forward.x.atan2(forward.z)
    }

    /// The distance between two positions, in metres.
    pub fn distance(&self, other: Pose) -> f32 {
        self.vector().distance(other.vector())
    }

    /// The angle between two rotations, in radians.
    pub fn angle(&self, other: Pose) -> f32 {
        let between = self.quaternion().conjugate() * other.quaternion();
        2.0 * between.xyz().length().atan2(between.w.abs())
    }

    /// Where something is that has the pose `local` in the space of this one, as a gun in a hand.
    pub fn compose(&self, local: Pose) -> Self {
        Self::from_parts(
            self.transform_point(local.position).into(),
            (self.quaternion() * local.quaternion()).normalize(),
        )
    }

    /// The pose that undoes this one: `parent.inverse().compose(pose)` is `pose` in the parent's
    /// space.
    pub fn inverse(&self) -> Self {
        Self::IDENTITY.relative_to(*self)
    }

    /// Where a point is that is given in the space of this pose.
    pub fn transform_point(&self, point: impl Into<[f32; 3]>) -> [f32; 3] {
        (self.vector() + self.quaternion() * Vec3::from(point.into())).into()
    }

    /// This pose in the space of another. It subtracts first, which keeps more digits far from the
    /// origin than composing with the inverse.
    pub(crate) fn relative_to(self, space: Pose) -> Self {
        let back = space.quaternion().conjugate();
        Self::from_parts(
            back * (self.vector() - space.vector()),
            (back * self.quaternion()).normalize(),
        )
    }

    /// This rotation, `offset` further on.
    pub(crate) fn shifted(self, offset: Vec3) -> Self {
        Self::from_parts(self.vector() + offset, self.quaternion())
    }

    pub(crate) fn vector(&self) -> Vec3 {
        self.position.into()
    }

    pub(crate) fn quaternion(&self) -> Quat {
        Quat::from_array(self.rotation)
    }

    /// From finite parts that the crate computed out of valid poses.
    pub(crate) fn from_parts(position: Vec3, rotation: Quat) -> Self {
        let range = Vec3::splat(Self::RANGE);
        Self {
            position: position.clamp(-range, range).into(),
            rotation: rotation.into(),
        }
    }

    /// This pose, shifted and turned by what takes `from` to `to`.
    pub(crate) fn moved_like(self, from: Pose, to: Pose) -> Self {
        // The usual cases keep every bit.
        if from == to {
            return self;
        }
        if self == from {
            return to;
        }
        let turn = to.quaternion() * from.quaternion().inverse();
        Self::from_parts(
            self.vector() + (to.vector() - from.vector()),
            (turn * self.quaternion()).normalize(),
        )
    }

    /// The pose a share `t` of the way to `other`. `t` is held to 0 to 1.
    pub fn blend(&self, other: Pose, t: f32) -> Self {
        let t = if t > 0.0 { t.min(1.0) } else { 0.0 };
        let from = self.quaternion();
        let to = other.quaternion();
        let rotation = if self.rotation == other.rotation {
            from
        } else if from.dot(to).abs() > SLIGHT_TURN {
            from.lerp(to, t)
        } else {
            from.slerp(to, t).normalize()
        };
        Self::from_parts(
            self.vector() + (other.vector() - self.vector()) * t,
            rotation,
        )
    }
}

impl Default for Pose {
    fn default() -> Self {
        Self::IDENTITY
    }
}

// Mailbox messages are never serialised, so a `PoseData` always comes from a valid pose.
impl PoseData {
    #[inline]
    pub fn of(pose: Pose) -> Self {
        Self {
            position: pose.position.into(),
            rotation: pose.rotation.into(),
        }
    }

    #[inline]
    pub fn get(self) -> Pose {
        Pose {
            position: self.position.into(),
            rotation: self.rotation.into(),
        }
    }
}
