//! How the server's news gets into a replica's world.
//!
//! A proxy's spawn, components and events wait until it is drawn at their frame. Poses and
//! corrections are taken in at once. A child spawns no sooner than its parent.

use super::Replica;
use crate::client::backlog::{Item, News};
use crate::client::timetable::Timetable;
use crate::events::ClientEvent;
use crate::ids::{Entity, Owner};
use crate::mail::{EntityState, PoseData, ProxyState, StateCorrection, Update};
use crate::message::Message;
use crate::roles::Role;
use crate::schema::Delivery;
use crate::world::{EntityData, MAX_DEPTH};

/// The spawn of a child whose parent has not come.
pub(super) struct Orphan {
    parent: Entity,
    spawn: Spawn,
}

enum Spawn {
    Proxy { state: EntityState, frame: u64 },
    Predicted(StateCorrection),
}

impl Replica {
    /// Takes in what the Replicator has decoded of one packet.
    pub fn receive(&mut self, update: Update) {
        if update.epoch != self.epoch {
            return;
        }
        self.heard = self.view_time();
        self.pose_updates += (update.samples.len() + update.corrections.len()) as u64;
        for state in update.states.iter().filter(|state| state.is_reparented) {
            self.proxies.expect_space(state.entity);
        }
        for sample in &update.samples {
            self.proxies.insert(&self.world, sample, update.missed);
        }
        for correction in update.corrections {
            // What is queued for a proxy is older than the correction that makes it predicted.
            if correction.state.is_some() {
                self.backlog.supersede(correction.entity);
                self.proxies.forget_spaces(correction.entity);
            }
            self.correct(correction);
        }
        for state in update.states {
            let entity = state.entity;
            let is_mine = state.state.as_ref().is_some_and(|state| self.writes(state));
            if state.approach.is_some() {
                self.approaches.expect(entity);
            }
            self.backlog.push(state.frame, News::State(state), false);
            if is_mine {
                self.backlog.hurry(entity);
            }
        }
        for event in update.events {
            let is_reliable = event.event.ty(self.world.schema()).delivery == Delivery::Reliable;
            self.backlog
                .push(update.frame, News::Event(event), is_reliable);
        }
        // While it loads there is no picture to wait for.
        if !self.active {
            self.apply_backlog();
        }
    }

    fn correct(&mut self, correction: StateCorrection) {
        let entity = correction.entity;
        self.orphans.remove(&entity);
        let state = correction.state.as_ref();
        match state.and_then(|state| self.awaited_parent(entity, state)) {
            Some(parent) => {
                let spawn = Spawn::Predicted(correction);
                self.orphans.insert(entity, Orphan { parent, spawn });
            }
            None => self.predictor.correct(&mut self.world, correction),
        }
    }

    /// The parent without which an entity cannot spawn in this state, if the world lacks both.
    fn awaited_parent(&self, entity: Entity, state: &EntityState) -> Option<Entity> {
        let lacks = |entity| self.world.entity(entity).is_none();
        state
            .parent
            .filter(|&parent| lacks(parent) && lacks(entity))
    }

    /// Spawns the children whose parents are here, or have been waiting for their own time.
    pub(super) fn adopt_orphans(&mut self) {
        for _generation in 0..MAX_DEPTH {
            let parents: Vec<_> = self.orphans.values().map(|orphan| orphan.parent).collect();
            for parent in parents {
                if self.world.entity(parent).is_none()
                    && let Some(state) = self.backlog.take_first_state(parent)
                {
                    self.show(state);
                }
            }
            let has_parent =
                |_: &Entity, orphan: &mut Orphan| self.world.entity(orphan.parent).is_some();
            let adopted: Vec<_> = self.orphans.extract_if(.., has_parent).collect();
            for (entity, orphan) in adopted {
                match orphan.spawn {
                    Spawn::Proxy { state, frame } => self.apply(entity, Some(state), frame),
                    Spawn::Predicted(correction) => self.correct(correction),
                }
            }
            if self.orphans.is_empty() {
                return;
            }
        }
    }

    /// Whether the local player writes the pose of an entity in this state.
    fn writes(&self, state: &EntityState) -> bool {
        self.world
            .local_player()
            .is_some_and(|player| state.traits.is_written_by(player))
    }

    /// Applies all that waits, due or not.
    pub fn apply_backlog(&mut self) {
        self.apply_due(f64::INFINITY);
    }

    /// The first frame that the server cannot have run yet.
    pub(super) fn future(&self) -> f64 {
        if self.is_replay {
            return f64::INFINITY;
        }
        self.times
            .as_ref()
            .map_or(0.0, |times| times.server() + times.lead())
    }

    pub(super) fn apply_due(&mut self, replica: f64) {
        let timetable = Timetable {
            proxies: &self.proxies,
            future: self.future(),
            gaps: self.settings.client.interpolation_gaps,
        };
        let due_at = |item: &Item| timetable.due_at(&self.world, item);
        let mut events = Vec::new();
        for item in self.backlog.take_due(replica, due_at) {
            match item.news {
                News::State(state) => self.show(state),
                News::Event(event) => events.push(event),
            }
        }
        self.adopt_orphans();
        for event in events {
            // The server sends a reliable one only behind the spawns of all its entity's ancestors.
            let schema = self.world.schema();
            let is_reliable = event.event.ty(schema).delivery == Delivery::Reliable;
            let is_early = event
                .entity
                .is_some_and(|entity| self.orphans.contains_key(&entity));
            if is_reliable || !is_early {
                let message = Message::new(schema, event.event, Owner::SERVER, event.entity);
                self.world.inbox.push(ClientEvent::Message(message));
            }
        }
    }

    /// Applies a proxy's state whose time has come.
    fn show(&mut self, news: ProxyState) {
        let has_teleported =
            news.is_reparented && self.proxies.enter_space(news.entity, news.frame);
        self.apply(news.entity, news.state, news.frame);
        if has_teleported {
            self.world.store.forget_seam(news.entity);
        }
    }

    /// Gives an entity the server's state of `frame`. With no state, or if its level is gone, it is
    /// removed.
    pub(super) fn apply(&mut self, entity: Entity, state: Option<EntityState>, frame: u64) {
        self.orphans.remove(&entity);
        if self.predictor.knows(entity) {
            self.predictor.forget(entity);
        }
        let is_unloaded = entity
            .placement()
            .is_some_and(|(key, _)| self.world.levels().all(|level| level.key() != key));
        let mut state = match state {
            Some(state) if !is_unloaded => state,
            _ => {
                self.proxies.forget(entity, frame);
                self.world.store.remove(entity);
                return;
            }
        };
        if let Some(parent) = self.awaited_parent(entity, &state) {
            let spawn = Spawn::Proxy { state, frame };
            self.orphans.insert(entity, Orphan { parent, spawn });
            return;
        }
        let is_mine = self.writes(&state);
        // Nothing of its last picture carries over into the space of another parent.
        let in_same_space = |data: &&EntityData| data.linked_parent() == state.parent;
        let was_simulated = (self.world.entity(entity).filter(in_same_space))
            .is_some_and(|data| data.role().decides());
        if is_mine {
            self.expect_to_simulate(entity);
        }
        // A proxy's pose is its track's, and an owner's is its own until the server overrules it.
        let keeps_pose = |data: &EntityData| {
            if is_mine {
                data.traits.ownership_epoch == state.traits.ownership_epoch
            } else {
                data.role() == Role::SimulatedProxy && self.proxies.has_track(entity)
            }
        };
        if let Some(data) = self.world.entity(entity).filter(in_same_space)
            && keeps_pose(data)
        {
            state.pose = PoseData::of(data.linked_pose());
        }
        self.world.store.put(entity, state, frame);
        // What was simulated here and is a proxy now carries on from its last picture.
        if was_simulated
            && !is_mine
            && let Some(last_seen) = self.predictor.smoothing.sighting(entity)
        {
            self.proxies.take_over(&self.world, entity, last_seen);
        }
    }

    /// If the entity is a proxy, its next picture follows on from its last.
    pub(super) fn expect_to_simulate(&mut self, entity: Entity) {
        if let Some(proxy) = self.world.entity(entity)
            && let Some(last_seen) = self.proxies.sighting(&self.world, entity)
        {
            self.predictor.smoothing.expect(proxy, last_seen);
        }
    }
}
