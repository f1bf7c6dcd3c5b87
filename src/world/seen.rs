//! The calls by which a game asks what a player saw when it made this frame's input.

use std::time::Duration;

use glam::Vec3;

use super::rewind::{Moment, Placement};
use super::{Dirt, EntityData, MAX_DEPTH, World};
use crate::ids::{Entity, Owner};
use crate::interest::is_hidden;
use crate::mail::Value;
use crate::message::{AnyMessage, MessageType};
use crate::pose::Pose;
use crate::schema::Component;

/// When a player drew an entity.
enum Drawn {
    /// As it is now.
    Present,
    /// Within the last frame, at this view time, as the player at the authority does.
    LastFrame(f64),
    /// As a proxy.
    Past(Moment),
}

/// The points from `start` to `length` along a unit `direction`.
#[derive(Clone, Copy)]
struct Segment {
    start: Vec3,
    direction: Vec3,
    length: f32,
}

impl Segment {
    /// How far along it a point is.
    fn along(self, point: Vec3) -> f32 {
        (point - self.start).dot(self.direction)
    }

    fn distance(self, point: Vec3) -> f32 {
        let along = self.along(point).min(self.length).max(0.0);
        point.distance(self.start + self.direction * along)
    }
}

/// These reach back at most [`max_rewind`](crate::WorldSettings::max_rewind), and no further than
/// the player's measured delay explains. On a client, for a bot, and for what the player simulates,
/// they give the present.
impl World {
    /// The time on the world's [clock](Self::clock) at which `player` saw Near proxies when it made
    /// this frame's input. Slower tiers are drawn further behind.
    pub fn time_seen_by(&self, player: Owner) -> Option<Duration> {
        let frames = self.soul(player)?.view_time;
        let seconds = frames.map(|frames| frames.max(0.0) * self.rates.frame_time());
        Some(seconds.map_or(self.clock(), Duration::from_secs_f64))
    }

    /// The pose in which `player` saw `entity` when it made this frame's input: test a shot against
    /// that. A child is where the player saw it on its parent, wherever it saw that.
    pub fn pose_seen_by(&self, player: Owner, entity: Entity) -> Option<Pose> {
        let data = self.entity(entity)?;
        let mut placement = self.placement_seen_by(player, data);
        for _ in 0..MAX_DEPTH {
            let Some(parent) = placement.parent.and_then(|parent| self.entity(parent)) else {
                break;
            };
            let above = self.placement_seen_by(player, parent);
            placement = Placement {
                parent: above.parent,
                local: above.local.compose(placement.local),
            };
        }
        // The history of a parent that has despawned is gone.
        match placement.parent {
            Some(_) => Some(data.pose()),
            None => Some(placement.local),
        }
    }

    /// A component as `player` saw it, such as a target's stance, with its interpolated fields as
    /// they were [drawn](EntityData::drawn).
    ///
    /// Only a component with `option (greenroom.rewound) = true` has a past. Any other is as it is
    /// now.
    pub fn get_seen_by<T: Component>(&self, player: Owner, entity: Entity) -> Option<T> {
        self.value_seen_by(player, entity, MessageType::of::<T>())?
            .decode()
    }

    /// As [`get_seen_by`](Self::get_seen_by), for a type that is known only at run time.
    pub fn get_any_seen_by(
        &self,
        player: Owner,
        entity: Entity,
        ty: MessageType,
    ) -> Option<AnyMessage> {
        Some(self.value_seen_by(player, entity, ty)?.to_any())
    }

    /// The entities that `player` saw at most `radius` from a point, each with the pose that it
    /// saw, in the order of their GUIDs. Those that are hidden from the player are left out.
    pub fn within_seen_by(
        &self,
        player: Owner,
        centre: impl Into<[f32; 3]>,
        radius: f32,
    ) -> impl Iterator<Item = (&EntityData, Pose)> {
        let point = Segment {
            start: Vec3::from(centre.into()),
            direction: Vec3::ZERO,
            length: 0.0,
        };
        self.seen_near(player, point, radius).into_iter()
    }

    /// As [`within_seen_by`](Self::within_seen_by), for the line from `start` to `end`, and in the
    /// order in which a shot along it passes them. `radius` should be that of the largest hitbox.
    pub fn along_ray_seen_by(
        &self,
        player: Owner,
        start: impl Into<[f32; 3]>,
        end: impl Into<[f32; 3]>,
        radius: f32,
    ) -> impl Iterator<Item = (&EntityData, Pose)> {
        let start = Vec3::from(start.into());
        let way = Vec3::from(end.into()) - start;
        let ray = Segment {
            start,
            direction: way.normalize_or_zero(),
            length: way.length(),
        };
        let mut found = self.seen_near(player, ray, radius);
        // The sort is stable, so GUIDs decide between equals.
        found.sort_by(|(_, a), (_, b)| ray.along(a.vector()).total_cmp(&ray.along(b.vector())));
        found.into_iter()
    }

    fn when_drawn(&self, player: Owner, data: &EntityData) -> Drawn {
        let Some(soul) = self.soul(player) else {
            return Drawn::Present;
        };
        let Some(view_time) = soul.view_time else {
            return Drawn::Present;
        };
        if data.traits.is_simulated_by(player) {
            return Drawn::Present;
        }
        if Some(player) == self.local_player() {
            return Drawn::LastFrame(view_time);
        }
        let moment = self.rewind.moment(soul, data, view_time, self.frame);
        moment.map_or(Drawn::Present, Drawn::Past)
    }

    fn placement_seen_by(&self, player: Owner, data: &EntityData) -> Placement {
        let drawn = match self.when_drawn(player, data) {
            Drawn::Present => None,
            Drawn::LastFrame(time) => self.strides.placement_at(data.id, time),
            Drawn::Past(moment) => (self.store.slot(data.id))
                .map(|slot| self.rewind.placement(self.rates, slot, moment)),
        };
        drawn.unwrap_or(Placement {
            parent: data.linked_parent(),
            local: data.pose,
        })
    }

    fn value_seen_by(&self, player: Owner, entity: Entity, key: MessageType) -> Option<Value> {
        let slot = self.store.slot(entity)?;
        let data = &self.store.rows[slot as usize];
        let present = || data.components.find(key).map(|stored| stored.to_value());
        let Some(ty) = self.schema().keyed(key.0).filter(|ty| ty.is_rewound) else {
            return present();
        };
        match self.when_drawn(player, data) {
            Drawn::Present => present(),
            Drawn::LastFrame(_) => match self.store.shared.journal.components_told(entity) {
                Some(told) => told.into_iter().find(|value| value.key == key.0),
                None => data.blended(key).or_else(present),
            },
            Drawn::Past(moment) => self.rewind.component(slot, ty, moment),
        }
    }

    /// What a player saw within `radius` of a segment, in the order of the GUIDs.
    fn seen_near(&self, player: Owner, segment: Segment, radius: f32) -> Vec<(&EntityData, Pose)> {
        // 1. Such an entity, or an ancestor of it, is near there now or has leapt.
        let (margin, mut slots) = self.uncertainty(player);
        let reach = radius + margin;
        let end = segment.start + segment.direction * segment.length;
        let near = self.store.find_around(
            segment.start.min(end) - reach,
            segment.start.max(end) + reach,
            |position| segment.distance(position) <= reach,
        );
        slots.extend(near.iter().filter_map(|data| self.store.slot(data.id)));
        self.store.add_descendants(&mut slots);
        slots.sort_unstable_by_key(|&slot| self.store.rows[slot as usize].id);
        slots.dedup();

        // 2. Rewind each of those.
        let mut found = Vec::new();
        for slot in slots {
            let data = &self.store.rows[slot as usize];
            if data.alive
                && data.has_pose()
                && let Some(pose) = self.pose_seen_by(player, data.id)
                && segment.distance(pose.vector()) <= radius
                && self.could_see(player, slot)
            {
                found.push((data, pose));
            }
        }
        found
    }

    /// How far from its present place a player may have seen an entity, and the slots of those for
    /// which that bound does not hold.
    fn uncertainty(&self, player: Owner) -> (f32, Vec<u32>) {
        if Some(player) == self.local_player() {
            let movers = self.strides.movers();
            let slots = movers.filter_map(|entity| self.store.slot(entity));
            return (0.0, slots.collect());
        }
        if !self.rewind.is_on() {
            return (0.0, Vec::new());
        }
        let trail = &self.rewind.trail;
        let mut leapers: Vec<_> = trail.leapers().collect();
        // The trail ends with the last capture, and the game has moved things since.
        let mut longest_step = 0.0f32;
        for slot in self.store.shared.journal.dirty.borrow().iter() {
            let data = &self.store.rows[slot as usize];
            if data.dirt.has(Dirt::TELEPORT | Dirt::PARENT | Dirt::NEW) {
                leapers.push(slot);
            } else if data.dirt.has(Dirt::POSE) {
                let step = trail.pose_at(slot, u64::MAX).distance(data.pose);
                longest_step = longest_step.max(step);
            }
        }
        let family_size = self.rewind.longest_arm * MAX_DEPTH as f32;
        (trail.longest_way() + longest_step + family_size, leapers)
    }

    /// Whether the entity in `slot` had spawned in the player's picture, and is not hidden from it.
    fn could_see(&self, player: Owner, slot: u32) -> bool {
        let data = &self.store.rows[slot as usize];
        let groups = self.soul(player).map_or(&[][..], |soul| &soul.groups);
        let hides = |data: &EntityData| is_hidden(data.rules(), data.owner(), player, groups);
        let was_there = match self.when_drawn(player, data) {
            Drawn::Past(moment) => self.rewind.was_there(slot, moment),
            _ => true,
        };
        was_there && !self.store.lineage(data.id).any(hides)
    }
}
