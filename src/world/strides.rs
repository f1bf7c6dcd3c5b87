//! What the player at an authority draws: each entity that moved in the last frame, on its way
//! across that frame.

use glam::Vec3;
use rustc_hash::FxHashMap;

use super::{Dirt, OtherEnd, Store, journal::Origin, rewind::Placement};
use crate::ids::Entity;
use crate::mail::{Move, PoseData};
use crate::pose::Pose;

/// An entity's local poses at the start and at the end of a frame.
#[derive(Clone, Copy)]
struct Stride {
    parent: Option<Entity>,
    from: Pose,
    to: Pose,
    /// The entity's count of teleports. The stride holds only while that stays the same.
    teleports: u8,
}

/// Where the local player's own loop had an entity that it writes, at the time of the last frame.
struct Resampled {
    slot: u32,
    pose: Pose,
    /// The entity's count of teleports. The pose holds only while that stays the same.
    teleports: u8,
}

#[derive(Default)]
pub(crate) struct Strides {
    /// The last frame that was run.
    frame: u64,
    /// The stride of each entity that moved in that frame.
    by_entity: FxHashMap<Entity, Stride>,
    /// The entities whose interpolated fields were written in that frame.
    blending: Vec<Entity>,
    /// The poses that the next capture sends in place of the true ones.
    at_frame_time: Vec<Resampled>,
}

impl Strides {
    /// After a frame, in which the entities of `origins` moved. What has teleported is simply
    /// there.
    pub(crate) fn on_frame(&mut self, store: &mut Store, frame: u64, origins: Vec<Origin>) {
        let mut strides = FxHashMap::default();
        let mut former_values = store.take_former_values();
        for origin in origins {
            let Some(data) = store.entity(origin.entity) else {
                continue;
            };
            let from = if data.linked_parent() != origin.parent {
                // Its way across this frame spans two spaces, so it is taken to go on as it went.
                let way = store.carry(self.way(origin.entity), origin.parent, data.linked_parent());
                data.pose.shifted(-way)
            } else if data.teleports == origin.teleports {
                origin.pose
            } else {
                former_values.remove(&origin.entity);
                continue;
            };
            let stride = Stride {
                parent: data.linked_parent(),
                from,
                to: data.pose,
                teleports: data.teleports,
            };
            strides.insert(origin.entity, stride);
        }
        // What has come to rest is drawn where it is.
        let old = std::mem::replace(&mut self.by_entity, strides);
        for entity in old.into_keys() {
            if !self.by_entity.contains_key(&entity) {
                store.set_drawn(entity, None);
            }
        }
        self.frame = frame;

        for entity in self.blending.drain(..) {
            store.set_blend(entity, None);
        }
        for (entity, before) in former_values {
            store.set_blend(entity, Some(OtherEnd::Before(before)));
            self.blending.push(entity);
        }
    }

    /// Draws everything a `share` of the way across the last frame.
    pub(crate) fn draw(&self, store: &mut Store, share: f32) {
        for (&entity, stride) in &self.by_entity {
            // What the game has moved since, from its own loop, is on time and shows at once.
            let drawn = match store.entity(entity) {
                Some(data) if data.teleports == stride.teleports => {
                    let on_the_way = stride.from.blend(stride.to, share);
                    Some(on_the_way.moved_like(stride.to, data.pose))
                }
                _ => None,
            };
            store.set_drawn(entity, drawn);
        }
        for &entity in &self.blending {
            store.advance_blend(entity, share);
        }
    }

    /// How far an entity went in the last frame, in the space of its parent.
    pub(crate) fn way(&self, entity: Entity) -> Vec3 {
        let stride = self.by_entity.get(&entity);
        stride.map_or(Vec3::ZERO, |stride| {
            stride.to.vector() - stride.from.vector()
        })
    }

    /// The entities that moved in the last frame.
    pub(super) fn movers(&self) -> impl Iterator<Item = Entity> {
        self.by_entity.keys().copied()
    }

    /// Where the local player drew an entity at a time within the last frame, if it was moving.
    pub(super) fn placement_at(&self, entity: Entity, time: f64) -> Option<Placement> {
        let stride = self.by_entity.get(&entity)?;
        let share = time + 1.0 - self.frame as f64;
        Some(Placement {
            parent: stride.parent,
            local: stride.from.blend(stride.to, share as f32),
        })
    }

    /// A render loop and the frames beat against each other, so guests are sent where the loop had
    /// an entity at the frame's time. That lies a `share` of the way along `pushes`, the moves
    /// since the last update.
    pub(crate) fn resample_pushes(&mut self, store: &Store, pushes: &[(Origin, Pose)], share: f32) {
        self.at_frame_time.clear();
        for (origin, pushed_to) in pushes {
            let Some(slot) = store.slot(origin.entity) else {
                continue;
            };
            let data = &store.rows[slot as usize];
            if data.teleports == origin.teleports
                && Some(data.owner()) == store.shared.local
                && data.traits.owner_writes
            {
                let pose = data
                    .pose
                    .moved_like(*pushed_to, origin.pose.blend(*pushed_to, share));
                self.at_frame_time.push(Resampled {
                    slot,
                    pose,
                    teleports: data.teleports,
                });
            }
        }
    }

    /// Puts the resampled poses into a capture's moves. The true ones follow in the next capture.
    pub(super) fn send_resampled(&mut self, store: &mut Store, moves: &mut [Move]) {
        for resampled in self.at_frame_time.drain(..) {
            let slot = resampled.slot;
            let data = &mut store.rows[slot as usize];
            if let Ok(at) = moves.binary_search_by_key(&slot, |sent| sent.slot)
                && data.alive
                && data.teleports == resampled.teleports
            {
                moves[at].pose = PoseData::of(resampled.pose);
                store.shared.journal.touch(slot, data, Dirt::POSE);
            }
        }
    }
}
