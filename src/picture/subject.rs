//! The rules of the picture contract, for one entity on one client. Times are seconds.

use glam::Vec3;

use super::route::{MEMORY, Route, Waypoint};
use super::{Context, Picture};
use crate::events::ClientEvent;
use crate::ids::Entity;
use crate::interest::Tier;
use crate::mail::Value;
use crate::world::EntityData;

/// The highest pace of a steady mover that is no jump.
const STEADY_JUMP: f32 = 1.75;
/// The same for any other mover, against its top speed.
const UNSTEADY_JUMP: f32 = 4.0;
/// A steady mover that is drawn standing for longer has frozen.
const FREEZE: f64 = 0.5;
/// What is slower than this many quanta from one pose to the next is sent as a staircase, and has
/// no steady pace.
const MIN_QUANTA: f32 = 8.0;
/// How long a correction shows.
const CORRECTION: f64 = 1.0;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("stepped {metres:.3} m backwards while it moved steadily at {speed:.1} m/s")]
    Backwards { metres: f32, speed: f32 },
    #[error(
        "jumped {metres:.3} m in {milliseconds:.0} ms, where its movement explains {explained:.3} m"
    )]
    Jump {
        metres: f32,
        milliseconds: f64,
        explained: f32,
    },
    #[error("stood still for {seconds:.2} s while it moved steadily at {speed:.1} m/s")]
    Freeze { seconds: f64, speed: f32 },
    #[error("{what} {metres:.2} m short of where that happened on the server")]
    Early { what: &'static str, metres: f32 },
}

/// How finely a client has been getting an entity's poses.
#[derive(Clone, Copy, Default)]
struct Grain {
    /// The time between two poses.
    gap: f64,
    /// The step of a position, in metres.
    quantum: f32,
}

/// The counters that change when an entity is put somewhere, and does not move there.
#[derive(Clone, Copy, Default, PartialEq)]
struct Jumps {
    teleports: u8,
    ownership_epoch: u32,
}

impl Jumps {
    fn of(copy: &EntityData) -> Self {
        Self {
            teleports: copy.teleports,
            ownership_epoch: copy.traits.ownership_epoch,
        }
    }
}

/// One entity, as one client draws it.
pub(super) struct Subject {
    /// Its way on the server. It is `None` while the server has no such entity, or sends this
    /// client none of its movement.
    route: Option<Route>,
    /// How it was moving when the server despawned it.
    despawned: Option<Waypoint>,
    /// When it was last in each tier.
    tiers: [f64; 3],
    /// The grain of the coarsest tier that it has lately been in.
    grain: Grain,
    /// Where it was drawn in the last picture.
    drawn: Vec3,
    /// Where the client's own simulation had it then, if the client simulated it.
    simulated: Option<Vec3>,
    /// Its counters of jumps in the last picture.
    jumps: Jumps,
    /// Its parent in the last picture.
    parent: Option<Entity>,
    /// When that last changed, or was last missing from the client's world.
    reparented: f64,
    /// Its components in the last picture.
    components: Vec<Value>,
    /// The highest speed that the client's own simulation has lately given it.
    own_speed: f32,
    /// When it had that speed.
    own_speed_at: f64,
    /// When that simulation last disagreed with the server's velocity.
    disagreed: f64,
    /// When it last went forwards.
    advanced: f64,
    /// When it last stood although it was moving steadily.
    stalled: f64,
}

impl Subject {
    pub fn new(copy: &EntityData, context: &Context) -> Self {
        let mut subject = Self {
            route: None,
            despawned: None,
            tiers: [f64::NEG_INFINITY; 3],
            grain: Grain::default(),
            drawn: Vec3::ZERO,
            simulated: None,
            jumps: Jumps::default(),
            parent: None,
            reparented: f64::NEG_INFINITY,
            components: Vec::new(),
            own_speed: 0.0,
            own_speed_at: context.now,
            disagreed: f64::NEG_INFINITY,
            advanced: context.now,
            stalled: f64::NEG_INFINITY,
        };
        subject.follow_server(copy.id(), context);
        subject.remember(copy);
        subject
    }

    fn remember(&mut self, copy: &EntityData) {
        self.drawn = copy.drawn_linked_pose().vector();
        self.simulated = copy.role().decides().then(|| copy.linked_pose().vector());
        self.jumps = Jumps::of(copy);
        self.parent = copy.linked_parent();
        self.components = copy.components.to_values();
    }

    fn follow_server(&mut self, entity: Entity, context: &Context) {
        let server = context.shot.server;
        let now = context.now;
        let Some(truth) = server.entity(entity) else {
            // The client has yet to draw the rest of its way.
            self.despawned = self
                .despawned
                .or(self.route.as_ref().map(|route| route.waypoint(now)));
            return;
        };
        let Some(tier) = context.tier_of(truth) else {
            self.route = None;
            return;
        };
        self.route
            .get_or_insert_with(|| Route::new(truth, server.frame()))
            .follow(truth, server, now);
        self.tiers[tier as usize] = now;

        let coarsest = Tier::ALL
            .into_iter()
            .rfind(|&tier| self.tiers[tier as usize] > now - MEMORY)
            .unwrap_or(tier);
        let settings = context.world_settings;
        let frames = context
            .format
            .cadence(coarsest, truth.update_frequency())
            .gap(server.rates);
        let quantum =
            [settings.near, settings.mid, settings.far][coarsest as usize].position_quantum as f32;
        self.grain = if context.shot.client.is_authority() {
            Grain::default()
        } else {
            Grain {
                gap: frames * server.rates.frame_time(),
                quantum,
            }
        };
    }

    /// Judges the step to this picture.
    pub fn judge(
        &mut self,
        copy: &EntityData,
        context: &Context,
        picture: &mut Picture,
    ) -> Option<Fault> {
        self.follow_server(copy.id(), context);
        let is_absent = |parent| context.shot.client.entity(parent).is_none();
        if copy.linked_parent() != self.parent || copy.linked_parent().is_some_and(is_absent) {
            self.reparented = context.now;
        }
        // A change of parent is hidden as a correction is, and no step spans two spaces.
        if self.reparented > context.now - CORRECTION {
            self.advanced = context.now;
            self.remember(copy);
            return None;
        }
        self.follow_simulation(copy, context);
        let fault = self
            .judge_step(copy, context, picture)
            .or_else(|| self.judge_change(copy, context));
        self.remember(copy);
        fault
    }

    /// What a client simulates follows its own prediction, which the server's path may not bear
    /// out.
    fn follow_simulation(&mut self, copy: &EntityData, context: &Context) {
        let Some(before) = self.simulated else {
            return;
        };
        if !copy.role().decides() {
            return;
        }
        let moved = copy.linked_pose().vector() - before;
        let is_between_frames = moved == Vec3::ZERO && context.frames == 0;
        if context.rolled_back == context.now || is_between_frames || context.elapsed <= 0.0 {
            return;
        }
        // Either its frames have moved it, or the game's own loop.
        let by_loop = moved / context.elapsed as f32;
        let by_frames = moved / (context.frames.max(1) as f32 * context.shot.client.dt());
        let speed = by_loop.length().max(by_frames.length());
        if speed >= self.own_speed || self.own_speed_at < context.now - MEMORY {
            self.own_speed = speed;
            self.own_speed_at = context.now;
        }
        let truth = self
            .route
            .as_ref()
            .map_or(Vec3::ZERO, |route| route.waypoint(context.now).velocity);
        if by_loop.distance(truth).min(by_frames.distance(truth)) > 0.15 * truth.length() {
            self.disagreed = context.now;
        }
    }

    /// The time from which on the server's path bears on this picture: its delay, and a run of lost
    /// poses.
    fn horizon(&self, context: &Context) -> f64 {
        let shot = context.shot;
        let gaps = shot.settings.interpolation_gaps + 4.5;
        context.now
            - context.elapsed
            - shot.stats.replica_delay * shot.server.rates.frame_time()
            - gaps * self.grain.gap
            - 0.5
    }

    /// Looks for a jump, and in a steady mover for a step backwards or a freeze.
    fn judge_step(
        &mut self,
        copy: &EntityData,
        context: &Context,
        picture: &mut Picture,
    ) -> Option<Fault> {
        let now = context.now;
        let horizon = self.horizon(context);
        let settings = context.shot.settings;
        let step = copy.drawn_linked_pose().vector() - self.drawn;
        // It counts as going forwards, unless it turns out to be a steady mover that stands.
        let advanced = self.advanced;
        self.advanced = now;

        let route = self.route.as_ref()?;
        if !route.is_known_since(horizon) || context.elapsed <= 0.0 {
            return None;
        }
        let is_simulated = copy.role().decides();
        let has_teleported = Jumps::of(copy) != self.jumps && route.handed_over < horizon;
        // An outage hides what the server did meanwhile, and its clock's slips are nobody's
        // picture.
        if (has_teleported && is_simulated) || context.disturbed > horizon {
            return None;
        }

        // Is it a steady mover, whose pace can be judged?
        let is_corrected =
            is_simulated && context.rolled_back > now - CORRECTION && route.handed_over < horizon;
        let is_in_doubt =
            is_corrected || self.disagreed > now - CORRECTION || context.cut_off > horizon;
        let slowest = (MIN_QUANTA * self.grain.quantum / self.grain.gap.max(1e-3) as f32).max(0.1);
        let steady = route
            .steady_since(horizon)
            .filter(|velocity| velocity.length() >= slowest && !is_in_doubt);

        // How long a step does its movement explain?
        let metres = step.length();
        let elapsed = context.elapsed as f32;
        let rounding = 4.0 * f32::EPSILON * self.drawn.abs().max_element() + 1e-4;
        let own_speed = if steady.is_some() {
            0.0
        } else {
            self.own_speed
        };
        let top_speed = route.top_speed().max(own_speed);
        let mut explained = match steady {
            Some(_) => STEADY_JUMP * top_speed * elapsed + rounding,
            None => UNSTEADY_JUMP * top_speed * elapsed + 2.0 * self.grain.quantum + rounding,
        };
        if is_corrected || context.cut_off > now - MEMORY {
            explained += settings.snap_distance as f32
                * (1.0 - (-context.elapsed / settings.correction_smoothing).exp() as f32);
        }
        let may_snap = metres + explained > settings.snap_distance as f32
            || settings.correction_smoothing == 0.0;
        if metres > explained && !may_snap {
            return Some(Fault::Jump {
                metres,
                milliseconds: context.elapsed * 1e3,
                explained,
            });
        }

        // The remaining rules are for steady movers alone.
        let velocity = steady?;
        let is_snap = metres > explained;
        let speed = velocity.length();
        let forwards = step.dot(velocity) / speed;
        picture.count_pace(forwards / (speed * elapsed));
        if forwards < -rounding && !is_snap {
            return Some(Fault::Backwards {
                metres: -forwards,
                speed,
            });
        }
        if metres == 0.0 {
            self.stalled = now;
            if now - advanced > FREEZE + context.elapsed {
                return Some(Fault::Freeze {
                    seconds: now - advanced,
                    speed,
                });
            }
            self.advanced = advanced;
        }
        None
    }

    /// A change of components is early if every change that it can be is.
    fn judge_change(&self, copy: &EntityData, context: &Context) -> Option<Fault> {
        let route = self.route.as_ref()?;
        let has_changed = copy.components.to_values() != self.components;
        if !has_changed || copy.role().decides() || !route.is_known_since(self.horizon(context)) {
            return None;
        }
        let drawn = copy.drawn_linked_pose().vector();
        let judge =
            |change| self.judge_timing("changed a component", copy.id(), drawn, change, context);
        let fault = judge(route.changes.front()?)?;
        // On a loop, the oldest change can lie ahead again.
        let is_early = route.changes.iter().all(|change| judge(change).is_some());
        is_early.then_some(fault)
    }

    pub fn judge_despawn(&mut self, entity: Entity, context: &Context) -> Option<Fault> {
        self.follow_server(entity, context);
        if self.simulated.is_some() {
            return None;
        }
        let waypoint = self.despawned?;
        // It would have gone on for one more picture.
        let drawn = self.drawn + waypoint.velocity * context.elapsed as f32;
        self.judge_timing("despawned", entity, drawn, &waypoint, context)
    }

    /// Loss can only make news late, so only being early is a fault.
    fn judge_timing(
        &self,
        what: &'static str,
        entity: Entity,
        drawn: Vec3,
        waypoint: &Waypoint,
        context: &Context,
    ) -> Option<Fault> {
        let route = self.route.as_ref()?;
        let catching_up = [
            route.handed_over,
            route.teleported,
            self.stalled,
            context.cut_off,
            context.disturbed,
        ];
        if catching_up
            .into_iter()
            .any(|since| since > context.now - MEMORY)
        {
            return None;
        }
        let metres = (waypoint.position - drawn).dot(waypoint.velocity.normalize_or_zero());
        // A stop between two poses is drawn as a slowing down.
        let explained =
            route.top_speed() * (0.75 * self.grain.gap + 0.05) as f32 + 2.0 * self.grain.quantum;
        // A reliable event takes its entity's news along, to keep its place among the others.
        let has_event = context.shot.events.iter().any(|event| match event {
            ClientEvent::Message(message) => message.entity() == Some(entity),
            _ => false,
        });
        (metres > explained && !has_event).then_some(Fault::Early { what, metres })
    }
}
