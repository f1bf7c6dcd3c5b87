//! Runs a client's frames ahead of the server, and runs them again when the server disagrees.
//!
//! A *checkpoint* is the end of one frame: the predicted entities, the game's snapshot, and the
//! corrections for that frame. A replay applies each checkpoint's corrections again, so they may
//! come in any order. Nothing here looks at an entity that is not predicted.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::smoothing::Smoothing;
use super::tolerance::Tolerance;
use super::unpredicted;
use crate::audit;
use crate::events::ClientEvent;
use crate::hooks::{AnySimulation, Hook};
use crate::ids::{Entity, Owner};
use crate::mail::{EntityState, StateCorrection, Value};
use crate::schema::Audience;
use crate::settings::ClientSettings;
use crate::world::{FrameInput, World};

/// The fewest frames of history.
const MIN_HISTORY: usize = 32;
/// The most seconds of history, whatever round trip a server feigns.
const MAX_HISTORY: f64 = 10.0;
/// The seconds by which a correction may seem to be from the server's future, as the clocks are
/// estimates.
const CLOCK_ERROR: f64 = 2.0;
/// The most entities that one packet asks about.
const MAX_UNSURE: usize = 32;

type States = BTreeMap<Entity, EntityState>;

struct Checkpoint {
    frame: u64,
    /// The player's input in that frame.
    input: Option<Value>,
    /// The predicted entities at its end, with its corrections applied.
    states: States,
    /// The simulation's own state. Where it is absent, the predictor's `base_snapshot` stands in.
    snapshot: Option<Box<dyn Any>>,
    /// What each entity must be at its end. `None` says that the entity is gone.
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

impl Promise {
    fn is_body(&self) -> bool {
        self.request != 0
    }
}

pub(crate) struct Predictor {
    settings: ClientSettings,
    player: Owner,
    /// One checkpoint for each recent frame, oldest first. It is never empty once started.
    history: VecDeque<Checkpoint>,
    /// The simulation's state when the history began, or when its levels last changed.
    base_snapshot: Box<dyn Any>,
    /// Corrections for frames that have not been run yet.
    waiting: Vec<StateCorrection>,
    /// The predicted spawns that the server has not spoken of yet.
    ledger: BTreeMap<Entity, Promise>,
    /// The last frame in which each entity changed, until a correction covers it. The server sends
    /// nothing while an entity is unchanged, so only the client knows that there is something to
    /// check.
    unsure: BTreeMap<Entity, u64>,
    /// The entities of other players whose fields for a group the last correction had.
    in_group: BTreeSet<Entity>,
    pub smoothing: Smoothing,
    /// The frames from the running of a frame until its correction is here. The history covers
    /// them.
    pub reach: f64,
    /// The server's time in frames, as estimated in this update.
    pub server_time: f64,
    /// Each frame is run twice, and the results are compared.
    pub checks_determinism: bool,
    /// How many rollbacks there have been.
    pub rollbacks: u64,
    /// How many frames those rollbacks have run again.
    pub replayed: u64,
}

impl Predictor {
    pub fn new(settings: ClientSettings, player: Owner) -> Self {
        Self {
            settings,
            player,
            history: VecDeque::new(),
            base_snapshot: Box::new(()),
            waiting: Vec::new(),
            ledger: BTreeMap::new(),
            unsure: BTreeMap::new(),
            in_group: BTreeSet::new(),
            smoothing: Smoothing::default(),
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
    /// [`rebase_snapshots`](Self::rebase_snapshots) must follow before the next frame.
    pub fn start(&mut self, world: &mut World, frame: u64) {
        self.reject_where(world, |promise| !promise.is_body());
        for promise in self.ledger.values_mut() {
            promise.frame = frame;
        }
        world.frame = frame;
        let states = predicted(world);
        self.unsure = self
            .unsure
            .keys()
            .chain(states.keys())
            .map(|&entity| (entity, frame))
            .collect();
        self.history = [Checkpoint {
            frame,
            input: None,
            states,
            snapshot: None,
            corrections: BTreeMap::new(),
        }]
        .into();
    }

    /// Makes the simulation's present state the earliest that a rollback restores. A level's hooks
    /// are not replayed, so an older snapshot would undo them for good.
    pub fn rebase_snapshots(&mut self, simulation: &dyn AnySimulation) {
        self.base_snapshot = simulation.save();
        for checkpoint in &mut self.history {
            checkpoint.snapshot = None;
        }
    }

    /// Before the start there is nothing to replay, and a correction is simply applied.
    pub fn correct(&mut self, world: &mut World, correction: StateCorrection) {
        if self.history.is_empty() {
            apply(world, correction.entity, correction.state, correction.frame);
        } else {
            self.waiting.push(correction);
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
        self.history.push_back(Checkpoint {
            frame,
            input,
            states: States::new(),
            snapshot: None,
            corrections: BTreeMap::new(),
        });
        self.smoothing.before_frame(world);
        self.simulate(world, simulation, self.history.len() - 1);
        if self.checks_determinism {
            self.check_determinism(world, simulation);
        }
        self.smoothing.advance(world);
        self.trim_history(world.rates.tick());
        let patience = (self.settings.prediction_timeout * world.rates.tick()) as u64;
        self.reject_where(world, |promise| promise.frame + patience < frame);
    }

    fn trim_history(&mut self, tick: f64) {
        let wanted = (self.settings.history * tick).max(1.5 * self.reach);
        let frames = (wanted.min(MAX_HISTORY * tick) as usize).max(MIN_HISTORY);
        // A replay of that many frames starts from the checkpoint before them.
        while self.history.len() > frames + 1 {
            self.history.pop_front();
        }
    }

    /// Runs the frame of the checkpoint `at`, and keeps the result there.
    fn simulate(&mut self, world: &mut World, simulation: &mut dyn AnySimulation, at: usize) {
        let frame = self.history[at].frame;
        let input = self.history[at].input.clone();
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
        for hook in [Hook::BeginClientFrame, Hook::Step, Hook::EndClientFrame] {
            simulation.run(hook, world);
        }
        for entity in world.guids.predicted.drain(..) {
            self.ledger.entry(entity).or_insert(Promise {
                frame,
                request: 0,
                is_confirmed: false,
            });
        }
        self.settle(world, at);
        self.history[at].snapshot = Some(simulation.save());
        self.note_changes(at);
    }

    /// Notes as unsure what the frame of the checkpoint `at` has changed, unless a correction
    /// covers it.
    fn note_changes(&mut self, at: usize) {
        let before = &self.history[at - 1].states;
        let checkpoint = &self.history[at];
        let changed = checkpoint
            .states
            .iter()
            .filter(|(entity, state)| before.get(entity) != Some(state))
            .map(|(entity, _)| entity);
        let gone = before
            .keys()
            .filter(|entity| !checkpoint.states.contains_key(entity));
        for &entity in changed.chain(gone) {
            if !checkpoint.corrections.contains_key(&entity) {
                let last_change = self.unsure.entry(entity).or_insert(checkpoint.frame);
                *last_change = checkpoint.frame.max(*last_change);
            }
        }
    }

    /// Applies a checkpoint's corrections, and keeps the result.
    fn settle(&mut self, world: &mut World, at: usize) {
        let checkpoint = &mut self.history[at];
        for (&entity, state) in &checkpoint.corrections {
            apply(world, entity, state.clone(), checkpoint.frame);
            if self
                .ledger
                .get(&entity)
                .is_some_and(|promise| !promise.is_body())
            {
                self.ledger.remove(&entity);
            }
        }
        checkpoint.states = predicted(world);
    }

    /// Checks the corrections that are due, and rolls back to the first that disagrees.
    pub fn reconcile(&mut self, world: &mut World, simulation: &mut dyn AnySimulation) {
        let Some(oldest) = self.history.front().map(|checkpoint| checkpoint.frame) else {
            return;
        };
        let tolerance = Tolerance {
            position: self.settings.position_tolerance as f32,
            degrees: self.settings.rotation_tolerance as f32,
        };
        let mut first_wrong: Option<usize> = None;
        for mut correction in self.take_due(world) {
            // A correction from before the history counts as of its oldest frame.
            let at = correction.frame.saturating_sub(oldest) as usize;
            self.close_questions(world, &correction);

            // A server of another version has no word on what only this client knows.
            let predicted = self.history[at].states.get(&correction.entity);
            if let (Some(translator), Some(predicted), Some(truth)) =
                (&world.translator, predicted, &mut correction.state)
            {
                translator.keep_own(predicted, truth);
            }
            self.take_unpredicted(world, at, &correction);
            let audience = self.audience_to_compare(&correction);

            let StateCorrection { entity, state, .. } = correction;
            let agrees = match (self.history[at].states.get(&entity), &state) {
                (Some(predicted), Some(truth)) => {
                    tolerance.agree(world.schema(), audience, predicted, truth)
                }
                (None, None) => true,
                _ => false,
            };
            if !agrees {
                first_wrong = Some(first_wrong.map_or(at, |first| first.min(at)));
            } else if let Some(truth) = &state {
                self.adopt_if_resting(world, at, entity, truth);
            }
            self.history[at].corrections.insert(entity, state);
        }
        if let Some(at) = first_wrong {
            self.roll_back(world, simulation, at);
        }
    }

    /// The audience whose fields a correction decides. Just after the client has left a group that
    /// is still the group, so that what it knew there is cleared.
    fn audience_to_compare(&mut self, correction: &StateCorrection) -> Audience {
        let was_in_group = self.in_group.remove(&correction.entity);
        if correction.is_in_group {
            self.in_group.insert(correction.entity);
        }
        match &correction.state {
            Some(truth) if truth.traits.owner == self.player => Audience::Owner,
            _ if was_in_group || correction.is_in_group => Audience::Group,
            _ => Audience::Everyone,
        }
    }

    /// Puts the components that are not predicted into the world and all of the history, as if they
    /// had always been so. They then neither disagree with the correction nor come back in a replay.
    fn take_unpredicted(&mut self, world: &mut World, at: usize, correction: &StateCorrection) {
        let entity = correction.entity;
        let schema = world.schema();
        let (Some(predicted), Some(truth)) =
            (self.history[at].states.get(&entity), &correction.state)
        else {
            return;
        };
        if unpredicted::agree(schema, predicted, truth) {
            return;
        }
        for checkpoint in &mut self.history {
            let corrected = checkpoint
                .corrections
                .get_mut(&entity)
                .and_then(Option::as_mut);
            for state in checkpoint
                .states
                .get_mut(&entity)
                .into_iter()
                .chain(corrected)
            {
                unpredicted::copy(schema, truth, state);
            }
        }
        if let Some(data) = world.entity(entity).filter(|data| data.role().decides()) {
            let mut state = data.state();
            unpredicted::copy(schema, truth, &mut state);
            world.store.put(entity, state, correction.frame);
        }
    }

    /// Takes the waiting corrections whose frames have been run.
    fn take_due(&mut self, world: &World) -> Vec<StateCorrection> {
        // Those of a faulty server would wait for ever, and pile up.
        let horizon = (self.server_time + CLOCK_ERROR * world.rates.tick()) as u64;
        for correction in &mut self.waiting {
            if correction.frame > horizon {
                correction.frame = correction.frame.min(world.frame);
            }
        }
        self.waiting
            .extract_if(.., |correction| correction.frame <= world.frame)
            .collect()
    }

    /// Ends the doubt about an entity, and the promise of its spawn, as far as a correction answers
    /// them.
    fn close_questions(&mut self, world: &mut World, correction: &StateCorrection) {
        let entity = correction.entity;
        if let Some(&last_change) = self.unsure.get(&entity)
            && (last_change <= correction.frame || correction.state.is_none())
        {
            self.unsure.remove(&entity);
        }
        if self.ledger.remove(&entity).is_some() {
            // A predicted body stands in the history as a correction of the client's own.
            for checkpoint in &mut self.history {
                checkpoint.corrections.remove(&entity);
            }
            if correction.is_refused {
                world.inbox.push(ClientEvent::SpawnRejected(entity));
            }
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
                .all(|checkpoint| checkpoint.states.get(&entity) == predicted)
        {
            for checkpoint in self.history.range_mut(at..) {
                checkpoint.states.insert(entity, truth.clone());
            }
            world
                .store
                .put(entity, truth.clone(), self.history[at].frame);
            self.smoothing.correct(world, self.settings.snap_distance);
        }
    }

    fn roll_back(&mut self, world: &mut World, simulation: &mut dyn AnySimulation, at: usize) {
        self.replay_from(world, simulation, at);
        self.rollbacks += 1;
        self.replayed += (self.history.len() - at - 1) as u64;
        self.smoothing.correct(world, self.settings.snap_distance);
    }

    /// Runs the newest frame again, and reports how the result differs. Further back, proxies were
    /// elsewhere.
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

    /// Puts the world back to the checkpoint `at`, and runs the frames after it again.
    fn replay_from(&mut self, world: &mut World, simulation: &mut dyn AnySimulation, at: usize) {
        let checkpoint = &self.history[at];
        let newer: Vec<_> = predicted(world)
            .into_keys()
            .filter(|entity| !checkpoint.states.contains_key(entity))
            .collect();
        for entity in newer {
            world.store.remove(entity);
        }
        for (&entity, state) in &checkpoint.states {
            world.store.put(entity, state.clone(), checkpoint.frame);
        }
        let snapshot = checkpoint.snapshot.as_ref().unwrap_or(&self.base_snapshot);
        simulation.restore(&**snapshot);
        self.settle(world, at);

        world.replaying = true;
        for later in at + 1..self.history.len() {
            self.simulate(world, simulation, later);
        }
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
        if let Some(checkpoint) = self.history.back_mut() {
            checkpoint.corrections.insert(entity, Some(state));
            self.ledger.insert(
                entity,
                Promise {
                    frame: checkpoint.frame,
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
            .filter(|(_, promise)| promise.is_body())
            .max_by_key(|(_, promise)| promise.request)
            .map(|(&entity, _)| entity)
    }

    fn promise_for(&self, request: u32) -> Option<Entity> {
        if request == 0 {
            return None;
        }
        self.ledger
            .iter()
            .find(|(_, promise)| promise.request == request)
            .map(|(&entity, _)| entity)
    }

    /// The server has said which body the player has, in answer to `request`, or unasked if that is
    /// 0.
    pub fn confirm_body(&mut self, world: &mut World, request: u32, body: Option<Entity>) {
        // A body that ends before the server has sent it is never spoken of again.
        let replaced: Vec<_> = self
            .ledger
            .iter()
            .filter(|&(&entity, promise)| promise.is_confirmed && Some(entity) != body)
            .map(|(&entity, _)| entity)
            .collect();
        for entity in replaced {
            self.forget(entity);
            remove_predicted(world, entity);
        }

        let Some(promised) = self.promise_for(request) else {
            return;
        };
        if Some(promised) != body {
            self.reject(world, promised);
        } else if let Some(promise) = self.ledger.get_mut(&promised) {
            promise.is_confirmed = true;
        }
    }

    pub fn refuse_body(&mut self, world: &mut World, request: u32) {
        if let Some(promised) = self.promise_for(request) {
            self.reject(world, promised);
        }
    }

    fn reject_where(&mut self, world: &mut World, is_void: impl Fn(&Promise) -> bool) {
        let void: Vec<_> = self
            .ledger
            .iter()
            .filter(|(_, promise)| is_void(promise))
            .map(|(&entity, _)| entity)
            .collect();
        for entity in void {
            self.reject(world, entity);
        }
    }

    /// Takes back a predicted spawn, and tells the game.
    fn reject(&mut self, world: &mut World, entity: Entity) {
        self.forget(entity);
        remove_predicted(world, entity);
        world.inbox.push(ClientEvent::SpawnRejected(entity));
    }

    /// The entity is not predicted any more, and no replay may bring it back.
    pub fn forget(&mut self, entity: Entity) {
        self.ledger.remove(&entity);
        self.unsure.remove(&entity);
        self.in_group.remove(&entity);
        self.waiting
            .retain(|correction| correction.entity != entity);
        for checkpoint in &mut self.history {
            checkpoint.states.remove(&entity);
            checkpoint.corrections.remove(&entity);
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
                .is_some_and(|checkpoint| checkpoint.states.contains_key(&entity))
    }

    /// The entities to ask the server about. If they are too many, they take turns.
    pub fn unsure(&self, frame: u64) -> Vec<u64> {
        let asked = self.unsure.keys().filter(|entity| {
            self.ledger
                .get(entity)
                .is_none_or(|promise| !promise.is_body())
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

/// The entities that the client predicts, as they are now.
fn predicted(world: &World) -> States {
    world
        .store
        .autonomous()
        .filter(|data| !data.traits.is_owner_written())
        .map(|data| (data.id(), data.state()))
        .collect()
}

/// Gives an entity its state of `frame`, or with `None` removes it if it is predicted.
fn apply(world: &mut World, entity: Entity, state: Option<EntityState>, frame: u64) {
    match state {
        Some(mut state) => {
            // A replay works out anew what a server of another version does not know.
            if let (Some(translator), Some(data)) = (&world.translator, world.entity(entity)) {
                translator.keep_own(&data.state(), &mut state);
            }
            world.store.put(entity, state, frame);
        }
        None => remove_predicted(world, entity),
    }
}

fn remove_predicted(world: &mut World, entity: Entity) {
    // That an entity is not among the predicted ones says nothing of a proxy with its GUID.
    let is_predicted = world
        .entity(entity)
        .is_some_and(|data| data.role().decides() && !data.traits.is_owner_written());
    if is_predicted {
        world.store.remove(entity);
    }
}
