//! A world that follows a server's: proxies in the past, predicted entities in the future.
//!
//! A proxy's spawn, components and events wait until it is drawn at their frame. Poses and corrections are taken in
//! at once.

use std::{sync::Arc, time::Duration};

use super::ClientStats;
use super::backlog::{Backlog, Item, News};
use crate::events::ClientEvent;
use crate::fade::Fading;
use crate::features::Features;
use crate::game::Game;
use crate::hooks::{AnySimulation, Hook, Lent};
use crate::ids::{Entity, LevelKey, Owner};
use crate::level::Level;
use crate::mail::{
    ClientHealth, ClientPacket, EntityState, HandshakeAccept, LinkReport, LoadLevel, PoseData,
    SoulRecord, Template, Templates, ToClientConnection, ToClientReplicator, Up, Update,
    uuid_bytes,
};
use crate::message::Message;
use crate::pose_format::Format;
use crate::post::ClientPost;
use crate::prediction::{
    DriftAction, DriftPolicy, InputHistory, MoveWriter, Moves, Predictor, Sampler, Timelines,
};
use crate::replication::client::{Moment, Proxies};
use crate::roles::{NetMode, Role};
use crate::schema::{Delivery, Form};
use crate::settings::Settings;
use crate::time::Rates;
use crate::world::{Soul, World};

/// The most seconds that news waits beyond replica time, however seldom its entity's poses come.
const MAX_WAIT: f64 = 2.0;

pub(crate) struct Replica {
    pub world: World,
    pub simulation: Box<dyn AnySimulation>,
    pub predictor: Predictor,
    /// The client's `interpolation_gaps`, for a server that wants to know them.
    pub declared_gaps: Option<f64>,
    settings: Settings,
    link: LinkReport,
    /// Present from the first level on.
    times: Option<Timelines>,
    format: Format,
    proxies: Proxies,
    backlog: Backlog,
    /// Replica time when anything last came from the server.
    heard: f64,
    inputs: InputHistory,
    moves: MoveWriter,
    /// Of the main level's load; 0 when there is none.
    epoch: u32,
    /// From `ServerReady` on, it simulates.
    active: bool,
    updated: Duration,
    pose_updates: u64,
}

impl Replica {
    pub fn new(
        game: &Game,
        settings: &Settings,
        accept: &HandshakeAccept,
        client: uuid::Uuid,
    ) -> Self {
        let (mut world, owner) = (
            game.make_world(settings, NetMode::Client),
            Owner(accept.owner),
        );
        (world.rates, world.frame) = (Rates::new(accept.tick_rate, accept.send_rate), accept.frame);
        world.set_local_player(owner);
        world.add_soul(Soul::new(SoulRecord {
            owner,
            client: uuid_bytes(client),
            ..SoulRecord::default()
        }));
        let declares = Features::named(&accept.features).smoothing;
        Self {
            world,
            simulation: game.make_simulation(),
            predictor: Predictor::new(settings.client.clone(), owner),
            declared_gaps: declares.then_some(settings.client.interpolation_gaps),
            settings: settings.clone(),
            link: LinkReport::default(),
            times: None,
            format: Format::default(),
            proxies: Proxies::default(),
            backlog: Backlog::default(),
            heard: 0.0,
            inputs: InputHistory::default(),
            moves: MoveWriter::default(),
            epoch: 0,
            active: false,
            updated: Duration::ZERO,
            pose_updates: 0,
        }
    }

    pub fn set_link(&mut self, link: LinkReport) {
        self.link = link;
        self.heard = self.view_time();
        self.times.iter_mut().for_each(|times| times.set_link(link));
    }

    pub fn set_origin(&mut self, origin: i64) {
        self.times
            .iter_mut()
            .for_each(|times| times.set_origin(origin));
    }

    /// Delivers what is left of the level, and empties the world.
    pub fn leave_level(&mut self) {
        self.apply_backlog();
        for (level, _) in self.world.levels.clone().iter().rev() {
            self.simulation
                .run(Hook::LevelUnloaded(level), &mut self.world);
        }
        self.world.clear();
        self.predictor.reset();
        (
            self.proxies,
            self.inputs,
            self.moves,
            self.epoch,
            self.active,
        ) = Default::default();
    }

    pub fn begin_level(&mut self, load: &LoadLevel, now: Duration) {
        let rates = self.world.rates;
        self.format = load
            .format
            .as_ref()
            .and_then(|format| Format::new(format, rates))
            .unwrap_or_default();
        self.proxies = Proxies::new(self.format.clone(), &self.settings.client);
        self.epoch = load.epoch;
        if let Some(Ok(soul)) = self
            .world
            .local_player()
            .map(|player| self.world.soul_mut(player))
        {
            soul.spawner = load.spawner.unwrap_or(soul.owner().get());
        }
        // Another world has frames of its own. Within one, both times carry on.
        if std::mem::replace(&mut self.world.name, load.world.clone()) != load.world
            || self.times.is_none()
        {
            let health = self
                .times
                .as_ref()
                .map(|times| times.health)
                .unwrap_or_default();
            self.times
                .insert(Timelines::new(
                    rates,
                    self.settings.client.clone(),
                    self.link,
                    load.origin,
                    now,
                ))
                .health = health;
        }
        self.set_origin(load.origin);
    }

    /// The game has loaded a level. What it places but never replicates exists from now on.
    pub fn add_level(&mut self, level: &Arc<Level>, out: &mut Vec<ClientPost>) {
        let entities = (0..level.len())
            .map(|index| Template {
                state: level.template(index).cloned(),
            })
            .collect();
        out.push(ClientPost::Replicator(ToClientReplicator::Templates(
            Templates {
                epoch: self.epoch,
                level: level.key().0,
                entities,
            },
        )));
        let instance = self
            .world
            .levels
            .last()
            .map_or(0, |(_, instance)| *instance)
            + 1;
        self.world.levels.push((level.clone(), instance));
        for (entity, state, _) in level
            .placed()
            .filter(|(_, state, _)| state.traits.load_on_client && !state.traits.replicates)
        {
            let mut state = state.clone();
            let schema = self.world.schema();
            state.components.iter_mut().for_each(|value| {
                value.bytes = value.ty(schema).as_seen(
                    &value.bytes,
                    Form {
                        exact: true,
                        ..Form::PUBLIC
                    },
                )
            });
            self.world.store.put(entity, state);
        }
        self.simulation
            .run(Hook::LevelLoaded(level), &mut self.world);
    }

    pub fn remove_level(&mut self, key: LevelKey) {
        let Some(at) = self
            .world
            .levels
            .iter()
            .position(|(level, _)| level.key() == key)
        else {
            return;
        };
        self.apply_backlog();
        let level = self.world.levels[at].0.clone();
        self.simulation
            .run(Hook::LevelUnloaded(&level), &mut self.world);
        self.world.levels.remove(at);
        for (entity, ..) in level.placed() {
            self.apply(entity, None, u64::MAX);
        }
    }

    pub fn activate(&mut self) {
        if let Some(times) = &self.times {
            self.active = true;
            self.predictor
                .start(&mut self.world, &*self.simulation, times.input as u64);
        }
    }

    pub fn receive(&mut self, update: Update) {
        if update.epoch != self.epoch {
            return;
        }
        self.heard = self.view_time();
        self.pose_updates += (update.samples.len() + update.corrections.len()) as u64;
        for sample in &update.samples {
            self.proxies.insert(&self.world, sample, update.missed);
        }
        for correction in update.corrections {
            // What is queued for a proxy is older than the correction that makes it predicted.
            if correction.state.is_some() {
                self.backlog.supersede(correction.entity);
            }
            self.predictor.correct(&mut self.world, correction);
        }
        for state in update.states {
            let (entity, is_mine) = (
                state.entity,
                state.state.as_ref().is_some_and(|state| self.writes(state)),
            );
            self.backlog.push(update.frame, News::State(state), false);
            if is_mine {
                self.backlog.hurry(entity);
            }
        }
        for event in update.events {
            let is_reliable = event.event.ty(self.world.schema()).delivery == Delivery::Reliable;
            self.backlog
                .push(update.frame, News::Event(event), is_reliable);
        }
        if !self.active {
            self.apply_backlog();
        }
    }

    fn writes(&self, state: &EntityState) -> bool {
        self.world
            .local_player()
            .is_some_and(|player| state.traits.is_written_by(player))
    }

    /// Applies all that waits, due or not.
    pub fn apply_backlog(&mut self) {
        self.apply_due(f64::INFINITY);
    }

    fn apply_due(&mut self, replica: f64) {
        let future = self
            .times
            .as_ref()
            .map_or(0.0, |times| times.server() + times.lead());
        let (world, proxies) = (&self.world, &self.proxies);
        let due_at = |item: &Item| {
            let (frame, entity) = (item.frame as f64, item.news.subject());
            // What the client simulates is drawn ahead of all news. What claims to be from the server's future does
            // not hold up the rest.
            let is_simulated = entity
                .and_then(|entity| world.entity(entity))
                .is_some_and(|data| data.role().decides());
            if is_simulated || frame >= future || replica.is_infinite() {
                return f64::NEG_INFINITY;
            }
            let Some(entity) = entity else { return frame };
            // The delay may be changing, so it is the one at about the time when the news shows.
            let delay_at = |time| proxies.delay_of(entity, time);
            let delay = delay_at(frame + delay_at(frame + delay_at(frame)));
            frame + delay.min(MAX_WAIT * world.rates.tick())
        };
        for Item { frame, news, .. } in self.backlog.take_due(replica, due_at) {
            match news {
                News::State(state) => self.apply(state.entity, state.state, frame),
                News::Event(event) => {
                    let message = Message::new(
                        self.world.schema(),
                        event.event,
                        Owner::SERVER,
                        event.entity,
                    );
                    self.world.inbox.push(ClientEvent::Message(message));
                }
            }
        }
    }

    fn apply(&mut self, entity: Entity, state: Option<EntityState>, frame: u64) {
        if self.predictor.knows(entity) {
            self.predictor.forget(entity);
        }
        let is_unloaded = entity
            .placement()
            .is_some_and(|(key, _)| self.world.levels().all(|level| level.key() != key));
        let Some(mut state) = state.filter(|_| !is_unloaded) else {
            self.proxies.forget(entity, frame);
            return self.world.store.remove(entity);
        };
        let is_mine = self.writes(&state);
        let was_simulated = self
            .world
            .entity(entity)
            .is_some_and(|data| data.role().decides());
        if is_mine {
            self.expect_to_simulate(entity);
        }
        // A proxy's pose is its track's, and an owner's is its own until the server overrules it.
        let keeps_pose = |data: &&crate::world::EntityData| {
            if is_mine {
                data.traits.ownership_epoch == state.traits.ownership_epoch
            } else {
                data.role() == Role::SimulatedProxy && self.proxies.has_track(entity)
            }
        };
        if let Some(data) = self.world.entity(entity).filter(keeps_pose) {
            state.pose = PoseData::of(data.pose());
        }
        self.world.store.put(entity, state);
        if let Some(last_seen) = self
            .predictor
            .smoothing
            .sighting(entity)
            .filter(|_| was_simulated && !is_mine)
        {
            self.proxies.take_over(&self.world, entity, last_seen);
        }
    }

    /// If the entity is a proxy, its next picture follows on from its last.
    fn expect_to_simulate(&mut self, entity: Entity) {
        if let Some(last_seen) = self.proxies.sighting(&self.world, entity) {
            self.predictor.smoothing.expect(entity, last_seen);
        }
    }

    /// What is on the screen now.
    pub fn view_time(&self) -> f64 {
        self.times.as_ref().map_or(0.0, |times| times.replica)
    }

    /// How long until input time crosses a frame.
    pub fn until_next_frame(&self) -> Option<Duration> {
        let times = self.times.as_ref()?;
        Some(Duration::from_secs_f64(
            (1.0 - times.input.fract()) * self.world.rates.frame_time(),
        ))
    }

    /// Returns false if the drift policy wants the session ended.
    pub fn update(
        &mut self,
        now: Duration,
        sampler: &mut Sampler,
        policy: &DriftPolicy,
        lent: &mut Lent<'_>,
        out: &mut Vec<ClientPost>,
    ) -> bool {
        let seconds = now
            .saturating_sub(std::mem::replace(&mut self.updated, now))
            .as_secs_f64();
        let Some(times) = &mut self.times else {
            return true;
        };
        let input_before = times.input;
        // While loading, a long update is no fault, and nobody watches the clock.
        let action = times.advance(now, |drift| {
            if self.active {
                policy(drift)
            } else {
                DriftAction::Resynchronise
            }
        });
        let (replica, input, input_step) = (times.replica, times.input, times.input_step);
        self.predictor.reach = times.lead() + times.delay();
        self.predictor.server_time = times.server();
        match action.filter(|_| self.active) {
            Some(DriftAction::Disconnect) => return false,
            Some(DriftAction::Resynchronise) => {
                self.apply_backlog();
                self.activate();
                self.world.inbox.push(ClientEvent::Resynchronised);
            }
            _ => {}
        }

        let fading = Fading::new(&self.settings.client, seconds);
        self.apply_due(replica);
        for entity in self.predictor.corrected() {
            self.expect_to_simulate(entity);
        }
        let moment = Moment {
            replica,
            heard: self.heard,
            fading,
        };
        self.proxies
            .draw(&mut self.world, moment, |entity| self.backlog.has(entity));
        if !self.active {
            return true;
        }

        if lent.is_some() {
            lent.tell_levels(&mut self.world);
            self.predictor
                .renew_first_snapshot(&lent.after(&mut *self.simulation));
        }
        self.predictor.smoothing.begin(&self.world);
        self.predictor
            .reconcile(&mut self.world, &mut lent.after(&mut *self.simulation));
        self.run_frames(input_before, sampler, lent, out);
        // After a hitch, corrections wait for the frames just run, and the events that follow them are out already.
        self.predictor
            .reconcile(&mut self.world, &mut lent.after(&mut *self.simulation));
        self.predictor
            .smoothing
            .draw(&mut self.world, input.fract() as f32, input_step, fading);
        true
    }

    /// Runs the frames that input time has passed since it was at `since`, and sends their inputs and moves.
    fn run_frames(
        &mut self,
        since: f64,
        sampler: &mut Sampler,
        lent: &mut Lent<'_>,
        out: &mut Vec<ClientPost>,
    ) {
        let Some(times) = &self.times else { return };
        let (first, timely, mut moves) = (
            self.world.frame,
            times.first_timely_frame(),
            Moves::default(),
        );
        self.moves.begin(&self.world);
        while self.world.frame < times.input as u64 {
            let (schema, frame) = (self.world.schema(), self.world.frame + 1);
            let input = if frame < timely {
                sampler.repeat(schema, frame)
            } else {
                sampler.take(schema, frame)
            };
            self.inputs.push(schema, &input);
            self.predictor.step(
                &mut self.world,
                &mut lent.after(&mut *self.simulation),
                input.value,
            );
            let share = (frame as f64 - since) / (times.input - since);
            self.moves.write(
                &self.world,
                &self.format,
                share as f32,
                times.copies(),
                &mut moves,
            );
        }
        self.moves.end(&self.world);

        if !moves.resting.is_empty() {
            let packet = ClientPacket {
                epoch: self.epoch,
                moves: moves.resting,
                ..ClientPacket::default()
            };
            out.push(ClientPost::Connection(ToClientConnection::Send(
                Up::Packet(packet).into(),
            )));
        }
        if self.world.frame > first {
            let second = |frame: u64| frame / self.world.rates.tick() as u64;
            let health = ClientHealth {
                input_lead: (times.lead() * 10.0) as u32,
                rollbacks: self.predictor.rollbacks,
            };
            out.push(ClientPost::Connection(ToClientConnection::Packet(
                ClientPacket {
                    epoch: self.epoch,
                    input: self.inputs.packet(times.server() as u64),
                    unsure: self.predictor.unsure(self.world.frame),
                    moves: moves.moving,
                    health: (second(self.world.frame) > second(first)).then_some(health),
                    ..Default::default()
                },
            )));
        }
    }

    pub fn stats(&self) -> ClientStats {
        let stats = ClientStats {
            round_trip: self.link.round_trip,
            jitter: self.link.jitter,
            loss: self.link.loss,
            rollbacks: self.predictor.rollbacks,
            replayed_frames: self.predictor.replayed,
            pose_updates: self.pose_updates,
            ..ClientStats::default()
        };
        let Some(times) = &self.times else {
            return stats;
        };
        ClientStats {
            server_time: times.server(),
            replica_time: times.replica,
            replica_delay: times.delay(),
            input_time: times.input,
            input_lead: times.lead(),
            drift: times.drift(),
            fast_forwarded_frames: times.health.fast_forwarded,
            stalled_frames: times.health.stalled as u64,
            drifts: times.health.drifts,
            ..stats
        }
    }
}
