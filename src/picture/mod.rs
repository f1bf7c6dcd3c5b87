//! Compares what a client draws with the server's path, by the picture contract.
//!
//! It works from the two worlds and the settings alone, so it shares no state with the drawing that
//! it checks. A child is judged in its parent's space, where a change of parent is a teleport.

mod route;
mod subject;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::audit::Sight;
use crate::client::ClientStats;
use crate::events::ClientEvent;
use crate::ids::Entity;
use crate::interest::Tier;
use crate::pose_format::Format;
use crate::roles::NetMode;
use crate::settings::{ClientSettings, WorldSettings};
use crate::world::{EntityData, World};
use subject::{Fault, Subject};

/// Paces are counted in hundredths, up to this.
const FASTEST_PACE: usize = 300;
/// After this many seconds without a byte from its server, a client's link is down.
const OUTAGE: f64 = 0.25;

/// What the picture check has found so far; see [`Sim::picture`](crate::Sim::picture).
///
/// A *step* is one entity's movement from one of a client's pictures to the next. Its *pace* is its
/// drawn speed over its true one.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Picture {
    /// The steps of entities that were moving steadily on the server.
    pub steady_steps: u64,
    /// The breaches of the picture contract.
    pub faults: u64,
    /// The first of those, with its client, entity, time and size.
    pub first_fault: Option<String>,
    /// How many steady steps there were at each pace, in hundredths.
    paces: BTreeMap<usize, u64>,
}

impl Picture {
    /// The share of the steady steps whose pace, to a hundredth, was in this range. 1 if there were
    /// none.
    pub fn share_at_pace(&self, range: RangeInclusive<f64>) -> f64 {
        if self.steady_steps == 0 {
            return 1.0;
        }
        let mut within = 0;
        for (&hundredths, &count) in &self.paces {
            if range.contains(&(hundredths as f64 / 100.0)) {
                within += count;
            }
        }
        within as f64 / self.steady_steps as f64
    }

    fn count_pace(&mut self, pace: f32) {
        self.steady_steps += 1;
        let hundredths = ((pace * 100.0).round() as usize).min(FASTEST_PACE);
        *self.paces.entry(hundredths).or_default() += 1;
    }
}

/// A client just after an update, and the world that it follows. A host follows its own.
pub(crate) struct Shot<'a> {
    pub now: Duration,
    pub server: &'a World,
    pub client: &'a World,
    pub settings: &'a ClientSettings,
    pub stats: ClientStats,
    pub events: &'a [ClientEvent],
}

/// What all the steps of one picture are judged by. Times are seconds.
struct Context<'a> {
    shot: &'a Shot<'a>,
    world_settings: &'a WorldSettings,
    format: &'a Format,
    now: f64,
    /// The time since the picture before.
    elapsed: f64,
    /// The frames that the client's own world ran in that time.
    frames: u64,
    /// When the server's frames were last off their time.
    disturbed: f64,
    /// When the link was last down.
    cut_off: f64,
    /// When the client last rolled back.
    rolled_back: f64,
}

impl Context<'_> {
    /// The tier in which the client should be getting an entity. `None` if it gets no poses, or
    /// only lingers.
    fn tier_of(&self, truth: &EntityData) -> Option<Tier> {
        let server = self.shot.server;
        let settings = self.world_settings;
        let soul = server.soul(self.shot.client.local_player()?)?;
        if self.shot.client.is_authority() {
            return Some(Tier::Near);
        }
        let Sight { rule, distance } = Sight::of(server, soul, truth);
        // A player who has never had a place sees from the origin.
        let distance = distance.unwrap_or_else(|| truth.pose().vector().length().into());
        let by_distance =
            u32::from(distance > settings.near_radius) + u32::from(distance > settings.mid_radius);
        let is_sent = truth.traits.replicates && truth.traits.replicates_movement;
        let is_visible = rule.visible.unwrap_or(distance <= settings.leave_radius);
        if !is_sent || !is_visible {
            return None;
        }
        Some(Tier::from_index(rule.tier.unwrap_or(by_distance)))
    }
}

/// What a client's pictures have in common for as long as each follows on from the last.
#[derive(PartialEq)]
struct Take {
    world: String,
    net_mode: NetMode,
    /// The instances of the levels that the server has, and of those that the client has.
    levels: [Vec<u32>; 2],
    resynchronisations: u64,
}

impl Take {
    fn of(shot: &Shot) -> Self {
        Self {
            world: shot.client.name().into(),
            net_mode: shot.client.net_mode(),
            levels: [shot.server, shot.client]
                .map(|world| world.levels.iter().map(|loaded| loaded.instance).collect()),
            resynchronisations: shot.stats.drifts,
        }
    }
}

/// Follows one client's pictures.
pub(crate) struct Watch {
    take: Take,
    world_settings: WorldSettings,
    format: Format,
    /// The client's entities that have a pose.
    subjects: BTreeMap<Entity, Subject>,
    /// The time of the last picture, in seconds.
    time: f64,
    /// The client's frame in the last picture.
    frame: u64,
    /// The client's figures in the last picture.
    stats: ClientStats,
    /// How far the server's frames are behind the time, in seconds. It holds steady on a healthy
    /// server.
    lateness: f64,
    /// When a byte last came from the server.
    heard: f64,
    /// When the server's frames were last off their time.
    disturbed: f64,
    /// When the link was last down.
    cut_off: f64,
    /// When the client last rolled back.
    rolled_back: f64,
}

impl Watch {
    fn new(shot: &Shot) -> Self {
        let server = shot.server;
        let now = shot.now.as_secs_f64();
        let of_level = server
            .level()
            .and_then(|level| level.world_settings(&server.settings).ok());
        let world_settings = of_level.unwrap_or_else(|| server.settings.clone());
        Self {
            take: Take::of(shot),
            format: Format::new(&world_settings.format(), server.rates).unwrap_or_default(),
            world_settings,
            subjects: BTreeMap::new(),
            time: now,
            frame: shot.client.frame(),
            stats: shot.stats,
            lateness: lateness(shot),
            heard: now,
            disturbed: f64::NEG_INFINITY,
            cut_off: f64::NEG_INFINITY,
            rolled_back: f64::NEG_INFINITY,
        }
    }

    /// Judges a client's picture, and adds what it finds to `picture`. `watch` is what is known of
    /// those before.
    pub fn judge(watch: &mut Option<Self>, client: usize, shot: &Shot, picture: &mut Picture) {
        let current = watch.take().filter(|watch| watch.take == Take::of(shot));
        let watch = watch.insert(current.unwrap_or_else(|| Self::new(shot)));
        let now = shot.now.as_secs_f64();
        for (entity, fault) in watch.follow(shot, picture) {
            picture.faults += 1;
            if picture.first_fault.is_none() {
                picture.first_fault = Some(format!(
                    "on client {client} at {now:.3} s, entity {entity} {fault}"
                ));
            }
        }
    }

    fn follow(&mut self, shot: &Shot, picture: &mut Picture) -> Vec<(Entity, Fault)> {
        let now = shot.now.as_secs_f64();
        self.note_conditions(shot, now);
        let context = Context {
            shot,
            world_settings: &self.world_settings,
            format: &self.format,
            now,
            elapsed: now - self.time,
            frames: shot.client.frame().saturating_sub(self.frame),
            disturbed: self.disturbed,
            cut_off: self.cut_off,
            rolled_back: self.rolled_back,
        };
        let mut faults = Vec::new();
        self.subjects.retain(|&entity, subject| {
            let is_there = shot.client.entity(entity).is_some();
            if !is_there && let Some(fault) = subject.judge_despawn(entity, &context) {
                faults.push((entity, fault));
            }
            is_there
        });
        for copy in shot.client.entities().filter(|copy| copy.has_pose()) {
            let entity = copy.id();
            let Some(subject) = self.subjects.get_mut(&entity) else {
                self.subjects.insert(entity, Subject::new(copy, &context));
                continue;
            };
            if let Some(fault) = subject.judge(copy, &context, picture) {
                faults.push((entity, fault));
            }
        }
        self.time = now;
        self.frame = shot.client.frame();
        self.stats = shot.stats;
        faults
    }

    /// Notes what the contract makes allowances for.
    fn note_conditions(&mut self, shot: &Shot, now: f64) {
        // Clocks may differ by a little, and a frame is seen at any time within it.
        let slip = lateness(shot) - self.lateness;
        let drift = 0.01 * (now - self.time);
        if slip.abs() > 1.5 * shot.server.rates.frame_time() + 0.02 {
            self.disturbed = now;
            self.lateness += slip;
        } else {
            self.lateness += slip.clamp(-drift, drift);
        }
        if shot.stats.received_bytes != self.stats.received_bytes || shot.client.is_authority() {
            self.heard = now;
        } else if now - self.heard > OUTAGE {
            self.cut_off = now;
        }
        if shot.stats.rollbacks != self.stats.rollbacks {
            self.rolled_back = now;
        }
    }
}

fn lateness(shot: &Shot) -> f64 {
    shot.now.as_secs_f64() - shot.server.frame() as f64 * shot.server.rates.frame_time()
}
