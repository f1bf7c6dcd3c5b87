//! The way that one entity has lately gone on the server. Times are seconds.

use std::collections::VecDeque;

use glam::Vec3;

use crate::mail::{Traits, Value};
use crate::world::{EntityData, World};

/// How long the way is remembered: longer than any difference in timing takes to fade.
pub(super) const MEMORY: f64 = 6.0;
/// How far a velocity may stray and still continue a leg, as a share.
const SAME_LEG: f32 = 0.02;
/// How far a leg may stray from the newest and still be steady, as a share.
const STEADY: f32 = 0.12;

/// A stretch at one velocity.
struct Leg {
    from: f64,
    until: f64,
    velocity: Vec3,
}

/// Where an entity was, and how it was moving, just before something happened to it.
#[derive(Clone, Copy)]
pub(super) struct Waypoint {
    pub time: f64,
    pub position: Vec3,
    pub velocity: Vec3,
}

pub(super) struct Route {
    /// The way within [`MEMORY`], oldest first.
    legs: VecDeque<Leg>,
    /// The server's frame when `position` was taken.
    frame: u64,
    /// Its position in that frame.
    position: Vec3,
    /// Its count of teleports, as last seen.
    teleports: u8,
    /// Its traits, as last seen.
    traits: Traits,
    /// Its components, as last seen.
    components: Vec<Value>,
    /// When it last teleported, or had a pose imposed.
    pub teleported: f64,
    /// When it last changed hands.
    pub handed_over: f64,
    /// The recent changes of its components, oldest first.
    pub changes: VecDeque<Waypoint>,
}

impl Route {
    pub fn new(truth: &EntityData, frame: u64) -> Self {
        Self {
            legs: VecDeque::new(),
            frame,
            position: truth.linked_pose().vector(),
            teleports: truth.teleports,
            traits: truth.traits,
            components: truth.components.to_values(),
            teleported: f64::NEG_INFINITY,
            handed_over: f64::NEG_INFINITY,
            changes: VecDeque::new(),
        }
    }

    pub fn follow(&mut self, truth: &EntityData, server: &World, now: f64) {
        let components = truth.components.to_values();
        if components != self.components {
            self.components = components;
            self.changes.push_back(self.waypoint(now));
        }
        if truth.traits.has_changed_hands_since(&self.traits) {
            self.handed_over = now;
        } else if truth.traits.ownership_epoch != self.traits.ownership_epoch {
            self.teleported = now;
        }
        if truth.teleports != self.teleports {
            self.teleported = now;
        }
        self.traits = truth.traits;
        self.teleports = truth.teleports;

        let position = truth.linked_pose().vector();
        if self.teleported == now {
            self.frame = server.frame();
            self.position = position;
        } else if server.frame() > self.frame {
            let seconds = (server.frame() - self.frame) as f32 * server.dt();
            self.extend((position - self.position) / seconds, now, seconds.into());
            self.frame = server.frame();
            self.position = position;
        }
        self.forget_before(now - MEMORY);
    }

    fn forget_before(&mut self, time: f64) {
        while self.legs.front().is_some_and(|leg| leg.until < time) {
            self.legs.pop_front();
        }
        while self
            .changes
            .front()
            .is_some_and(|waypoint| waypoint.time < time)
        {
            self.changes.pop_front();
        }
    }

    fn extend(&mut self, velocity: Vec3, now: f64, seconds: f64) {
        match self.legs.back_mut() {
            Some(leg) if leg.velocity.distance(velocity) <= SAME_LEG * leg.velocity.length() => {
                leg.until = now;
            }
            last => {
                let from = last.map_or(now - seconds, |last| last.until);
                self.legs.push_back(Leg {
                    from,
                    until: now,
                    velocity,
                });
            }
        }
    }

    /// As it was last seen.
    pub fn waypoint(&self, now: f64) -> Waypoint {
        Waypoint {
            time: now,
            position: self.position,
            velocity: self.legs.back().map_or(Vec3::ZERO, |leg| leg.velocity),
        }
    }

    /// Whether its way is known from `time` on, with no teleport in it.
    pub fn is_known_since(&self, time: f64) -> bool {
        self.legs.front().is_some_and(|leg| leg.from <= time) && self.teleported < time
    }

    pub fn top_speed(&self) -> f32 {
        self.legs
            .iter()
            .map(|leg| leg.velocity.length())
            .fold(0.0, f32::max)
    }

    /// Its mean velocity, if it has kept to that from `time` on.
    pub fn steady_since(&self, time: f64) -> Option<Vec3> {
        if !self.is_known_since(time) {
            return None;
        }
        let newest = self.legs.back()?.velocity;
        let mut way = Vec3::ZERO;
        let mut seconds = 0.0;
        for leg in self.legs.iter().rev().take_while(|leg| leg.until > time) {
            if leg.velocity.distance(newest) > STEADY * newest.length() {
                return None;
            }
            let lasted = (leg.until - leg.from.max(time)) as f32;
            way += leg.velocity * lasted;
            seconds += lasted;
        }
        (seconds > 0.0).then(|| way / seconds)
    }
}
