//! Draws moving proxies, each at its own render time.
//!
//! Poses here are local ones. Only what moves has a track. A proxy that has come to rest costs nothing until its next sample.

use std::collections::VecDeque;

use glam::Vec3;
use rustc_hash::FxHashMap;

use super::path::Sample;
use super::track::{Moment, Style, Track};
use crate::fade::Sighting;
use crate::ids::Entity;
use crate::interest::Tier;
use crate::mail::PoseSample;
use crate::pose::Pose;
use crate::pose_format::Format;
use crate::roles::Role;
use crate::settings::ClientSettings;
use crate::world::World;

/// The most lost packets that count as a round each. A round may have many.
const MAX_MISSED: u64 = 8;
/// The most samples that wait for one change of parent to show.
const MAX_WAITING: usize = 128;

struct Proxy {
    entity: Entity,
    /// The slot in which the world had it last time, which spares a look-up.
    slot: u32,
    /// The world had it as a proxy last time.
    is_placed: bool,
    track: Track,
}

impl Proxy {
    fn place(&mut self, world: &mut World, pose: Pose) {
        self.is_placed = world.store.place_proxy(self.slot, self.entity, pose);
        if !self.is_placed {
            self.slot = world.store.slot(self.entity).unwrap_or(0);
            self.is_placed = world.store.place_proxy(self.slot, self.entity, pose);
        }
    }
}

#[derive(Default)]
pub(crate) struct Proxies {
    format: Format,
    style: Style,
    /// The proxies that have a track, in no order.
    moving: Vec<Proxy>,
    /// Where each entity is in `moving`.
    index: FxHashMap<Entity, u32>,
    /// For each change of parent that a proxy has yet to show, its samples under that parent.
    spaces: FxHashMap<Entity, VecDeque<Vec<Sample>>>,
}

impl Proxies {
    pub fn new(format: Format, settings: &ClientSettings) -> Self {
        let rates = format.rates;
        let style = Style {
            rates,
            gaps: settings.interpolation_gaps,
            max_coast: settings.max_extrapolation * rates.tick(),
            longest_gap: format.cadence(Tier::Far, None).gap(rates),
        };
        Self {
            format,
            style,
            ..Self::default()
        }
    }

    /// `missed` is how many packets just before the sample's have not come.
    pub fn insert(&mut self, world: &World, new: &PoseSample, missed: u64) {
        let sample = Sample {
            frame: new.frame as f64,
            pose: new.pose.get(),
            resting: new.resting,
            teleported: new.teleported as f64,
            gap: self
                .format
                .cadence(Tier::from_index(new.tier), new.update_frequency)
                .gap(self.format.rates),
            unheard: missed.min(MAX_MISSED) as f64 * self.format.rates.round_length(),
        };
        if let Some(waiting) = self
            .spaces
            .get_mut(&new.entity)
            .and_then(VecDeque::back_mut)
        {
            if waiting.len() < MAX_WAITING {
                waiting.push(sample);
            }
            return;
        }
        if let Some(&at) = self.index.get(&new.entity) {
            self.moving[at as usize].track.insert(sample, self.style);
            return;
        }
        if new.late {
            return;
        }
        let track = match world.entity(new.entity) {
            Some(data) if data.role() == Role::SimulatedProxy => Track::setting_off(
                resting_at(data.linked_pose(), sample.gap),
                sample,
                self.style,
            ),
            _ => Track::new(sample, self.style),
        };
        self.add(new.entity, track);
    }

    /// The entity's samples from now on are in the space of a parent that it has yet to get.
    pub fn expect_space(&mut self, entity: Entity) {
        self.spaces.entry(entity).or_default().push_back(Vec::new());
    }

    /// The entity gets its next parent in the picture, as of `frame`, and so a new track. Returns
    /// whether it teleports there.
    pub fn enter_space(&mut self, entity: Entity, frame: u64) -> bool {
        let Some(spaces) = self.spaces.get_mut(&entity) else {
            return false;
        };
        let samples = spaces.pop_front().unwrap_or_default();
        if spaces.is_empty() {
            self.spaces.remove(&entity);
        }
        if let Some(&at) = self.index.get(&entity) {
            self.remove(at as usize);
        }
        let Some((&first, later)) = samples.split_first() else {
            return false;
        };
        let mut track = Track::new(first, self.style);
        for &sample in later {
            track.insert(sample, self.style);
        }
        self.add(entity, track);
        let rates = self.format.rates;
        first.teleported > 0.0 && rates.round_of(first.teleported as u64) >= rates.round_of(frame)
    }

    /// The changes of parent that waited for this entity will not show.
    pub fn forget_spaces(&mut self, entity: Entity) {
        self.spaces.remove(&entity);
    }

    /// How a proxy moved in the last picture, in metres a second.
    pub fn velocity(&self, entity: Entity) -> Option<Vec3> {
        Some(self.track(entity)?.sighting(self.format.rates)?.velocity)
    }

    fn add(&mut self, entity: Entity, track: Track) {
        self.index.insert(entity, self.moving.len() as u32);
        self.moving.push(Proxy {
            entity,
            slot: 0,
            is_placed: false,
            track,
        });
    }

    fn track(&self, entity: Entity) -> Option<&Track> {
        self.index
            .get(&entity)
            .map(|&at| &self.moving[at as usize].track)
    }

    pub fn has_track(&self, entity: Entity) -> bool {
        self.index.contains_key(&entity)
    }

    /// How far behind replica time an entity is drawn when it reaches `frame`. One that rests is
    /// drawn at that time.
    pub fn delay_of_news(&self, entity: Entity, frame: f64) -> f64 {
        let Some(track) = self.track(entity) else {
            return 0.0;
        };
        // The delay may be changing, so it is the one at about the time when the news shows.
        let delay_at = |time| track.delay_at(time, self.style);
        delay_at(frame + delay_at(frame + delay_at(frame)))
    }

    /// The frames between two poses of an entity's present tier, if it has a track.
    pub fn gap_of(&self, entity: Entity) -> Option<f64> {
        self.track(entity).map(|track| track.nominal_gap)
    }

    /// How a proxy was last drawn.
    pub fn sighting(&self, world: &World, entity: Entity) -> Option<Sighting> {
        let data = world
            .entity(entity)
            .filter(|data| data.role() == Role::SimulatedProxy)?;
        let moving = self
            .track(entity)
            .and_then(|track| track.sighting(self.format.rates));
        Some(moving.unwrap_or(Sighting {
            pose: data.linked_pose(),
            velocity: Vec3::ZERO,
        }))
    }

    /// Carries on with an entity that the client has simulated until now, and that has just become
    /// a proxy.
    pub fn take_over(&mut self, world: &World, entity: Entity, last_seen: Sighting) {
        let Some(data) = world.entity(entity) else {
            return;
        };
        if !self.has_track(entity) {
            let gap = self.format.rates.round_length();
            self.add(
                entity,
                Track::new(resting_at(data.linked_pose(), gap), self.style),
            );
        }
        self.moving[self.index[&entity] as usize]
            .track
            .take_over(last_seen, data.traits.is_owner_written());
    }

    /// Forgets what is known of an entity up to and including `frame`.
    pub fn forget(&mut self, entity: Entity, frame: u64) {
        let Some(&at) = self.index.get(&entity) else {
            return;
        };
        let goes_on = self.moving[at as usize].track.cut(frame as f64);
        if !goes_on {
            self.remove(at as usize);
        }
    }

    fn remove(&mut self, at: usize) {
        let removed = self.moving.swap_remove(at);
        self.index.remove(&removed.entity);
        if let Some(moved) = self.moving.get(at) {
            self.index.insert(moved.entity, at as u32);
        }
    }

    /// Sets every moving proxy to its pose in this picture.
    ///
    /// `has_backlog` says whether an entity has state that is still to be applied. That state has
    /// an older pose than any sample since, so the track must outlast it.
    pub fn draw(
        &mut self,
        world: &mut World,
        moment: Moment,
        has_backlog: impl Fn(Entity) -> bool,
    ) {
        // Backwards, as a removal moves the last proxy into the gap.
        for at in (0..self.moving.len()).rev() {
            let proxy = &mut self.moving[at];
            let (pose, at_rest) = proxy.track.draw(moment, self.style);
            let was_placed = proxy.is_placed;
            proxy.place(world, pose);
            let is_done = if proxy.is_placed {
                at_rest
            } else {
                // Either the client has just begun to simulate it, or these poses are ahead of the
                // record that ends that.
                proxy.track.unshow();
                was_placed || proxy.track.is_stale(moment.replica, self.style)
            };
            if is_done && !has_backlog(proxy.entity) {
                self.remove(at);
            }
        }
        if self.moving.capacity() > 1_024 && self.moving.len() < self.moving.capacity() / 8 {
            self.moving.shrink_to_fit();
            self.index.shrink_to_fit();
        }
    }
}

/// Where an entity has always stood, for all that its track knows.
fn resting_at(pose: Pose, gap: f64) -> Sample {
    Sample {
        frame: f64::NEG_INFINITY,
        pose,
        resting: true,
        teleported: 0.0,
        gap,
        unheard: 0.0,
    }
}
