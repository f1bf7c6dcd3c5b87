//! What the player at an authority draws: each entity that moved in the last frame, on its way across that frame.

use rustc_hash::FxHashMap;

use super::{Dirt, World, journal::Origin};
use crate::ids::Entity;
use crate::mail::PoseData;
use crate::pose::Pose;

/// An entity's poses at the start and at the end of a frame.
#[derive(Clone, Copy)]
struct Stride {
    from: Pose,
    to: Pose,
    teleports: u8,
}

/// Where the local player's own loop had an entity that it writes, at the time of the last frame.
struct Resampled {
    slot: u32,
    pose: Pose,
    teleports: u8,
}

#[derive(Default)]
pub(super) struct Strides {
    frame: u64,
    by_entity: FxHashMap<Entity, Stride>,
    at_frame_time: Vec<Resampled>,
}

impl World {
    /// What has moved since the last call, and from where. The first call begins the record.
    pub(crate) fn take_origins(&mut self) -> Vec<Origin> {
        self.shared.journal.take_origins()
    }

    /// After a frame, in which the entities of `origins` moved. What has teleported is simply there.
    pub(crate) fn set_strides(&mut self, origins: Vec<Origin>) {
        let mut strides = FxHashMap::default();
        for Origin { entity, pose, teleports } in origins {
            if let Some(data) = self.entity(entity).filter(|data| data.teleports == teleports) {
                strides.insert(entity, Stride { from: pose, to: data.pose, teleports });
            }
        }
        let old = std::mem::replace(&mut self.strides.by_entity, strides);
        for entity in old.into_keys() {
            if !self.strides.by_entity.contains_key(&entity) {
                self.set_drawn(entity, None);
            }
        }
        self.strides.frame = self.frame;
    }

    /// Draws everything a `share` of the way across the last frame.
    pub(crate) fn draw_strides(&mut self, share: f32) {
        let strides = std::mem::take(&mut self.strides.by_entity);
        for (&entity, stride) in &strides {
            // What the game has moved since, from its own loop, is on time and shows at once.
            let data = self.entity(entity).filter(|data| data.teleports == stride.teleports);
            let drawn = data.map(|data| stride.from.blend(stride.to, share).moved_like(stride.to, data.pose));
            self.set_drawn(entity, drawn);
        }
        self.strides.by_entity = strides;
    }

    /// Where the local player drew an entity at a time within the last frame, if it was moving.
    pub(super) fn stride_pose(&self, entity: Entity, time: f64) -> Option<Pose> {
        let stride = self.strides.by_entity.get(&entity)?;
        Some(stride.from.blend(stride.to, (time + 1.0 - self.strides.frame as f64) as f32))
    }

    /// A render loop and the frames beat against each other, so guests are sent where the loop had an entity at the
    /// frame's time. That lies a `share` of the way along `pushes`, the moves since the last update.
    pub(crate) fn resample_pushes(&mut self, pushes: &[(Origin, Pose)], share: f32) {
        self.strides.at_frame_time.clear();
        for (origin, pushed_to) in pushes {
            let Some(slot) = self.slot(origin.entity) else { continue };
            let data = &self.rows[slot as usize];
            if data.teleports == origin.teleports && Some(data.owner()) == self.shared.local && data.traits.owner_writes
            {
                let pose = data.pose.moved_like(*pushed_to, origin.pose.blend(*pushed_to, share));
                self.strides.at_frame_time.push(Resampled { slot, pose, teleports: data.teleports });
            }
        }
    }

    /// Puts the resampled poses into a capture's moves. The true ones follow in the next capture.
    pub(super) fn send_resampled(&mut self, moves: &mut [crate::mail::Move]) {
        for Resampled { slot, pose, teleports } in self.strides.at_frame_time.drain(..) {
            let data = &mut self.rows[slot as usize];
            if let Ok(at) = moves.binary_search_by_key(&slot, |sent| sent.slot)
                && data.alive
                && data.teleports == teleports
            {
                moves[at].pose = PoseData::of(pose);
                self.shared.journal.touch(slot, data, Dirt::POSE);
            }
        }
    }
}
