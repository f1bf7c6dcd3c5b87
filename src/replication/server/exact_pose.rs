//! The pose that a client gets of what it simulates.

use crate::pose::Pose;
use crate::time::Round;

/// An entity's pose bit for bit, for those who simulate it.
#[derive(Clone, Copy, Default)]
pub(super) struct ExactPose {
    /// The pose as the World has it.
    pub pose: Pose,
    /// The round in which its position last changed.
    pub moved: Round,
    /// The round in which its rotation last changed.
    pub turned: Round,
}

impl ExactPose {
    pub fn new(pose: Pose) -> Self {
        Self {
            pose,
            moved: 0,
            turned: 0,
        }
    }

    #[inline]
    pub fn set(&mut self, pose: Pose, round: Round) {
        if pose.position() != self.pose.position() {
            self.moved = round;
        }
        if pose.rotation() != self.pose.rotation() {
            self.turned = round;
        }
        self.pose = pose;
    }

    pub fn changed(&self) -> Round {
        self.moved.max(self.turned)
    }

    /// What it takes in a record, with a handle and the flags.
    pub fn bytes_since(&self, known: Round) -> u64 {
        2 + 12 * u64::from(self.moved > known) + 16 * u64::from(self.turned > known)
    }
}
