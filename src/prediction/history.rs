//! Runs a client's frames ahead of the server, and runs them again when the server disagrees.
//!
//! A *moment* is the end of one frame: the predicted entities, the game's snapshot, and the corrections for
//! that frame. A replay applies each moment's corrections again, so they may come in any order. Nothing here
//! looks at an entity that is not predicted.

use std::{
    any::Any,
    collections::{BTreeMap, VecDeque},
};

use super::smoothing::Smoothing;
use crate::audit;
use crate::events::ClientEvent;
use crate::hooks::{AnySimulation, Hook};
use crate::ids::{Entity, Owner};
use crate::mail::{EntityState, StateCorrection, Value};
use crate::schema::{Form, Schema};
use crate::settings::ClientSettings;
use crate::world::{FrameInput, World};

const MIN_HISTORY: usize = 32;
/// The most seconds of history, whatever round trip a server feigns.
const MAX_HISTORY: f64 = 10.0;
/// The seconds by which a correction may seem to be from the server's future, as the clocks are estimates.
const CLOCK_ERROR: f64 = 2.0;
/// The most entities that one packet asks about.
const MAX_UNSURE: usize = 32;

type States = BTreeMap<Entity, EntityState>;

struct Moment {
    frame: u64,
    input: Option<Value>,
    states: States,
    snapshot: Box<dyn Any>,
    corrections: BTreeMap<Entity, Option<EntityState>>,
}

/// An entry of the prediction ledger: a spawn that the server has not spoken of yet.
struct Promise {
    frame: u64,
    /// The request for a body, which is answered by the stream. 0 for any other spawn.
    request: u32,
    /// The server has made this body, and its state is on the way.
    is_confirmed: bool,
}

/// How far two states may be apart and still count as one.
#[derive(Clone, Copy)]
pub(crate) struct Tolerance {
    pub position: f32,
    pub degrees: f32,
}

impl Tolerance {
    /// Components agree if they look the same to `player`, so a field's quantum is its tolerance.
    fn agree(self, schema: &Schema, player: Owner, a: &EntityState, b: &EntityState) -> bool {
        let form = Form {
            owner: a.traits.owner == player,
            exact: false,
        };
        let alike = |(a, b): (&Value, &Value)| {
            a == b
                || a.key == b.key
                    && a.ty(schema).as_seen(&a.bytes, form) == a.ty(schema).as_seen(&b.bytes, form)
        };
        a.traits == b.traits
            && a.pose.get().distance(b.pose.get()) <= self.position
            && a.pose.get().angle(b.pose.get()).to_degrees() <= self.degrees
            && a.components.len() == b.components.len()
            && a.components.iter().zip(&b.components).all(alike)
    }
}

pub(crate) struct Predictor {
    settings: ClientSettings,
    player: Owner,
    /// Never empty once started.
    history: VecDeque<Moment>,
    /// Corrections for frames that have not been run yet.
    waiting: Vec<StateCorrection>,
    ledger: BTreeMap<Entity, Promise>,
    /// The last frame in which each entity changed, until a correction covers it. The server sends nothing
    /// while an entity is unchanged, so only the client knows that there is something to check.
    unsure: BTreeMap<Entity, u64>,
    pub smoothing: Smoothing,
    /// The frames from the running of a frame until its correction is here. The history covers them.
    pub reach: f64,
    /// As estimated in this update.
    pub server_time: f64,
    pub checks_determinism: bool,
    pub rollbacks: u64,
    pub replayed: u64,
}

impl Predictor {
    pub fn new(settings: ClientSettings, player: Owner) -> Self {
        let (history, waiting, ledger, unsure, smoothing) = Default::default();
        Self {
            settings,
            player,
            history,
            waiting,
            ledger,
            unsure,
            smoothing,
            reach: 0.0,
            server_time: 0.0,
            checks_determinism: false,
            rollbacks: 0,
            replayed: 0,
        }
    }

    /// Forgets a level, but not the counts.
    pub fn reset(&mut self) {
        *self = Self {
            checks_determinism: self.checks_determinism,
            rollbacks: self.rollbacks,
            replayed: self.replayed,
            ..Self::new(self.settings.clone(), self.player)
        };
    }

    /// Starts the history at `frame`, from the world as it is.
    pub fn start(&mut self, world: &mut World, simulation: &dyn AnySimulation, frame: u64) {
        let in_doubt: Vec<_> = self
            .ledger
            .iter()
            .filter(|(_, promise)| promise.request == 0)
            .map(|(&entity, _)| entity)
            .collect();
        in_doubt
            .into_iter()
            .for_each(|entity| self.reject(world, entity));
        self.ledger
            .values_mut()
            .for_each(|promise| promise.frame = frame);
        world.frame = frame;
        let states = predicted(world);
        self.unsure = self
            .unsure
            .keys()
            .chain(states.keys())
            .map(|&entity| (entity, frame))
            .collect();
        self.history = [Moment {
            frame,
            input: None,
            states,
            snapshot: simulation.save(),
            corrections: BTreeMap::new(),
        }]
        .into();
    }

    /// The history starts outside an update, where a lent simulation cannot be saved. This makes up for that, as long
    /// as no frame has run since.
    pub fn renew_first_snapshot(&mut self, simulation: &dyn AnySimulation) {
        if self.history.len() == 1 {
            self.history[0].snapshot = simulation.save();
        }
    }

    /// Before the start there is nothing to replay, and a correction is simply applied.
    pub fn correct(&mut self, world: &mut World, correction: StateCorrection) {
        if self.history.is_empty() {
            apply(world, correction.entity, correction.state)
        } else {
            self.waiting.push(correction)
        }
    }

    /// Runs the next frame.
    pub fn step(
        &mut self,
        world: &mut World,
        simulation: &mut dyn AnySimulation,
        input: Option<Value>,
    ) {
        let frame = world.frame + 1;
        self.history.push_back(Moment {
            frame,
            input,
            states: States::new(),
            snapshot: Box::new(()),
            corrections: BTreeMap::new(),
        });
        self.simulate(world, simulation, self.history.len() - 1);
        if self.checks_determinism {
            self.check_determinism(world, simulation);
        }
        self.smoothing.advance(world);
        let kept = (self.settings.history * world.rates.tick()).max(1.5 * self.reach);
        let kept = kept.min(MAX_HISTORY * world.rates.tick()) as usize;
        while self.history.len() > kept.max(MIN_HISTORY) + 1 {
            self.history.pop_front();
        }
        let patience = (self.settings.prediction_timeout * world.rates.tick()) as u64;
        let expired: Vec<_> = self
            .ledger
            .iter()
            .filter(|(_, promise)| promise.frame + patience < frame)
            .map(|(&entity, _)| entity)
            .collect();
        expired
            .into_iter()
            .for_each(|entity| self.reject(world, entity));
    }

    fn simulate(&mut self, world: &mut World, simulation: &mut dyn AnySimulation, at: usize) {
        let (frame, input) = (self.history[at].frame, self.history[at].input.clone());
        world.frame = frame;
        let frame_time = world.rates.frame_time();
        if let Ok(soul) = world.soul_mut(self.player) {
            soul.begin_frame(
                FrameInput {
                    value: input,
                    view_time: None,
                    is_fresh: true,
                },
                frame_time,
            );
        }
        [Hook::BeginClientFrame, Hook::Step, Hook::EndClientFrame]
            .into_iter()
            .for_each(|hook| simulation.run(hook, world));
        for entity in world.guids.predicted.drain(..) {
            self.ledger.entry(entity).or_insert(Promise {
                frame,
                request: 0,
                is_confirmed: false,
            });
        }
        self.settle(world, at);
        self.history[at].snapshot = simulation.save();

        let (before, moment) = (&self.history[at - 1].states, &self.history[at]);
        let changed = moment
            .states
            .iter()
            .filter(|(entity, state)| before.get(entity) != Some(state))
            .map(|(entity, _)| entity);
        let gone = before
            .keys()
            .filter(|entity| !moment.states.contains_key(entity));
        for &entity in changed
            .chain(gone)
            .filter(|entity| !moment.corrections.contains_key(entity))
        {
            self.unsure
                .entry(entity)
                .and_modify(|last| *last = frame.max(*last))
                .or_insert(frame);
        }
    }

    /// Applies a moment's corrections, and keeps the result.
    fn settle(&mut self, world: &mut World, at: usize) {
        let moment = &mut self.history[at];
        for (&entity, state) in &moment.corrections {
            apply(world, entity, state.clone());
            if self
                .ledger
                .get(&entity)
                .is_some_and(|promise| promise.request == 0)
            {
                self.ledger.remove(&entity);
            }
        }
        moment.states = predicted(world);
    }

    /// Checks the corrections that are due, and rolls back to the first that disagrees.
    pub fn reconcile(&mut self, world: &mut World, simulation: &mut dyn AnySimulation) {
        let Some(oldest) = self.history.front().map(|moment| moment.frame) else {
            return;
        };
        let tolerance = Tolerance {
            position: self.settings.position_tolerance as f32,
            degrees: self.settings.rotation_tolerance as f32,
        };
        // Those of a faulty server would wait for ever, and pile up.
        let horizon = (self.server_time + CLOCK_ERROR * world.rates.tick()) as u64;
        for correction in self
            .waiting
            .iter_mut()
            .filter(|correction| correction.frame > horizon)
        {
            correction.frame = correction.frame.min(world.frame);
        }
        let due: Vec<_> = self
            .waiting
            .extract_if(.., |correction| correction.frame <= world.frame)
            .collect();
        let mut first_wrong = None;
        for StateCorrection {
            entity,
            frame,
            state,
            is_refused,
        } in due
        {
            let at = frame.saturating_sub(oldest) as usize;
            if self
                .unsure
                .get(&entity)
                .is_some_and(|&changed| changed <= frame || state.is_none())
            {
                self.unsure.remove(&entity);
            }
            if self.ledger.remove(&entity).is_some() {
                // A predicted body stands in the history as a correction of the client's own.
                self.history
                    .iter_mut()
                    .for_each(|moment| drop(moment.corrections.remove(&entity)));
                if is_refused {
                    world.inbox.push(ClientEvent::SpawnRejected(entity));
                }
            }
            let agrees = match (self.history[at].states.get(&entity), &state) {
                (Some(predicted), Some(truth)) => {
                    tolerance.agree(world.schema(), self.player, predicted, truth)
                }
                (predicted, truth) => predicted.is_none() && truth.is_none(),
            };
            if !agrees {
                first_wrong = Some(at.min(first_wrong.unwrap_or(at)));
            } else if let Some(truth) = &state {
                self.adopt_if_resting(world, at, entity, truth);
            }
            self.history[at].corrections.insert(entity, state);
        }
        if let Some(at) = first_wrong {
            self.roll_back(world, simulation, at);
        }
    }

    /// An error too small for a rollback would otherwise last for as long as the entity rests.
    fn adopt_if_resting(
        &mut self,
        world: &mut World,
        at: usize,
        entity: Entity,
        truth: &EntityState,
    ) {
        let predicted = self.history[at].states.get(&entity);
        if predicted != Some(truth)
            && self
                .history
                .range(at..)
                .all(|moment| moment.states.get(&entity) == predicted)
        {
            self.history
                .range_mut(at..)
                .for_each(|moment| drop(moment.states.insert(entity, truth.clone())));
            world.store.put(entity, truth.clone());
            self.smoothing.correct(world, self.settings.snap_distance);
        }
    }

    fn roll_back(&mut self, world: &mut World, simulation: &mut dyn AnySimulation, at: usize) {
        self.replay_from(world, simulation, at);
        self.rollbacks += 1;
        self.replayed += (self.history.len() - at - 1) as u64;
        self.smoothing.correct(world, self.settings.snap_distance);
    }

    /// Runs the newest frame again, and reports how the result differs. Further back, proxies were elsewhere.
    fn check_determinism(&mut self, world: &mut World, simulation: &mut dyn AnySimulation) {
        let newest = self.history.len() - 1;
        // The player is not to hear of the effects that this replay raises.
        let told = world.inbox.take();
        let first_run = self.history[newest].states.clone();
        self.replay_from(world, simulation, newest - 1);
        world.inbox.restore(told);
        if let Some(difference) =
            audit::replay_difference(world.schema(), &first_run, &self.history[newest].states)
        {
            world.first_failure.get_or_insert(format!(
                "its frame {} is not deterministic: {difference}",
                world.frame
            ));
        }
    }

    fn replay_from(&mut self, world: &mut World, simulation: &mut dyn AnySimulation, at: usize) {
        let moment = &self.history[at];
        let newer: Vec<_> = predicted(world)
            .into_keys()
            .filter(|entity| !moment.states.contains_key(entity))
            .collect();
        newer
            .into_iter()
            .for_each(|entity| world.store.remove(entity));
        moment
            .states
            .iter()
            .for_each(|(&entity, state)| _ = world.store.put(entity, state.clone()));
        simulation.restore(&*moment.snapshot);
        self.settle(world, at);

        world.replaying = true;
        (at + 1..self.history.len()).for_each(|at| self.simulate(world, simulation, at));
        world.replaying = false;
    }

    /// Creates the body that a request will bring, under the GUID that the server will give it.
    pub fn promise_body(
        &mut self,
        world: &mut World,
        entity: Entity,
        request: u32,
        state: EntityState,
    ) {
        if let Some(moment) = self.history.back_mut() {
            moment.corrections.insert(entity, Some(state));
            self.ledger.insert(
                entity,
                Promise {
                    frame: moment.frame,
                    request,
                    is_confirmed: false,
                },
            );
            self.settle(world, self.history.len() - 1);
        }
    }

    /// The body predicted for the newest request that is still open.
    pub fn promised_body(&self) -> Option<Entity> {
        self.ledger
            .iter()
            .filter(|(_, promise)| promise.request != 0)
            .max_by_key(|(_, promise)| promise.request)
            .map(|(&entity, _)| entity)
    }

    fn promise_for(&self, request: u32) -> Option<Entity> {
        let mut promises = self.ledger.iter().filter(|_| request != 0);
        promises
            .find(|(_, promise)| promise.request == request)
            .map(|(&entity, _)| entity)
    }

    /// The server has said which body the player has, in answer to `request`, or unasked if that is 0.
    pub fn confirm_body(&mut self, world: &mut World, request: u32, body: Option<Entity>) {
        // A body that ends before the server has sent it is never spoken of again.
        let replaced = self
            .ledger
            .iter()
            .filter(|&(&entity, promise)| promise.is_confirmed && Some(entity) != body);
        for entity in replaced.map(|(&entity, _)| entity).collect::<Vec<_>>() {
            self.forget(entity);
            apply(world, entity, None);
        }
        match self.promise_for(request) {
            Some(promised) if Some(promised) != body => self.reject(world, promised),
            Some(promised) => {
                _ = self
                    .ledger
                    .entry(promised)
                    .and_modify(|promise| promise.is_confirmed = true)
            }
            None => {}
        }
    }

    pub fn refuse_body(&mut self, world: &mut World, request: u32) {
        if let Some(promised) = self.promise_for(request) {
            self.reject(world, promised);
        }
    }

    fn reject(&mut self, world: &mut World, entity: Entity) {
        self.forget(entity);
        apply(world, entity, None);
        world.inbox.push(ClientEvent::SpawnRejected(entity));
    }

    /// The entity is not predicted any more, and no replay may bring it back.
    pub fn forget(&mut self, entity: Entity) {
        self.ledger.remove(&entity);
        self.unsure.remove(&entity);
        self.waiting
            .retain(|correction| correction.entity != entity);
        for moment in &mut self.history {
            moment.states.remove(&entity);
            moment.corrections.remove(&entity);
        }
    }

    /// Whether the entity is predicted now, or may be again after a replay.
    pub fn knows(&self, entity: Entity) -> bool {
        self.unsure.contains_key(&entity)
            || self.ledger.contains_key(&entity)
            || self
                .waiting
                .iter()
                .any(|correction| correction.entity == entity)
            || self
                .history
                .back()
                .is_some_and(|moment| moment.states.contains_key(&entity))
    }

    /// The entities to ask the server about. If they are too many, they take turns.
    pub fn unsure(&self, frame: u64) -> Vec<u64> {
        let asked = self.unsure.keys().filter(|entity| {
            self.ledger
                .get(entity)
                .is_none_or(|promise| promise.request == 0)
        });
        let count = asked.clone().count();
        let skipped = if count > MAX_UNSURE {
            frame as usize * MAX_UNSURE % count
        } else {
            0
        };
        asked
            .cycle()
            .skip(skipped)
            .take(count.min(MAX_UNSURE))
            .map(|entity| entity.to_bits())
            .collect()
    }

    /// The entities that the corrections not yet checked will have the client predict.
    pub fn corrected(&self) -> Vec<Entity> {
        self.waiting
            .iter()
            .filter(|waiting| waiting.state.is_some())
            .map(|waiting| waiting.entity)
            .collect()
    }
}

fn predicted(world: &World) -> States {
    world
        .store
        .autonomous()
        .filter(|data| !data.traits.is_owner_written())
        .map(|data| (data.id(), data.state()))
        .collect()
}

/// That an entity is not among the predicted ones says nothing of a proxy with its GUID.
fn apply(world: &mut World, entity: Entity, state: Option<EntityState>) {
    match state {
        Some(state) => _ = world.store.put(entity, state),
        None if world
            .entity(entity)
            .is_some_and(|data| data.role().decides() && !data.traits.is_owner_written()) =>
        {
            world.store.remove(entity)
        }
        None => {}
    }
}
