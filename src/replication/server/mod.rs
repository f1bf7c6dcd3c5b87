//! The server's Replicator: takes in a world's changes and its clients' acks, and gives out
//! packets.
//!
//! The work follows what changed and who sees it. A change reaches a client through the entity's
//! list of watchers, and a client's round looks only at what is on its wheel.

mod acks;
mod budget;
mod departed;
mod encodings;
mod entry;
mod events;
mod exports;
mod fan_out;
mod flights;
mod grid;
mod interest;
mod mirror;
mod motion;
mod packer;
mod past;
mod poses;
mod prefetch;
mod records;
mod scene;
mod send;
#[cfg(feature = "inspector")]
mod sight;
mod strain;
mod tally;
mod view;
mod wheel;

use std::{sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

use crate::ids::{Owner, PeerId, WorldId};
use crate::mail::{
    Absorbed, Changes, Decision, Feedback, GameEvent, Move, Packets, ReplicationRules, Sending,
    Strain, ToConnection, ToSentinel, ToWorld, Viewer,
};
use crate::post::Post;
use crate::schema::Schema;
use crate::time::{Rates, Round};
use entry::NO_SLOT;
use events::Prepared;
pub(crate) use fan_out::{Job, Workers};
use fan_out::{Share, Unfinished};
use grid::Grid;
use interest::{Gatherer, squared_distance};
use scene::{Scene, Spot};
#[cfg(feature = "inspector")]
pub(crate) use sight::Sight;
use strain::StrainGauge;
use view::{View, Watcher};

/// How often a second each client's interest is gathered.
const GATHER_RATE: f64 = 5.0;
/// The most entities that a client can ask about in one round.
const MAX_UNSURE: usize = 64;
/// Fewer views than this are not worth waking another thread for.
const MIN_RUN: usize = 16;
/// How many moves ahead an entity is prefetched.
const MOVES_AHEAD: usize = 16;

/// What is to be sent. It goes before anything that was posted with it.
#[derive(Default)]
pub(crate) struct Output {
    /// What each client's Connection is to send.
    pub packets: Vec<(PeerId, ToConnection)>,
    /// Whether [`Replicator::on_round_sent`] must follow it.
    pub is_round: bool,
    /// How many poses were packed.
    pub pose_updates: u64,
    /// The bytes that those poses take.
    pub pose_bytes: u64,
    /// The bytes of the poses in datagrams, by tier.
    pub tier_bytes: [u64; 3],
    /// The bytes of components and events, by the name of their type.
    pub type_bytes: Vec<(String, u64)>,
    /// If a round was packed: the longest wait for news that an ack has ended.
    pub staleness: Option<Duration>,
}

#[derive(Default)]
pub(crate) struct Replicator {
    /// The world that it replicates.
    world: WorldId,
    /// The game's types.
    schema: Schema,
    /// The world's rates of frames and rounds.
    rates: Rates,
    /// Its copy of the world.
    scene: Scene,
    /// Each client's view. A view keeps its index, and leaves a gap for the next.
    views: Vec<Option<View>>,
    /// The index of each player's view.
    by_owner: FxHashMap<Owner, u32>,
    /// The indices of the views, by where they stand.
    viewpoints: Grid,
    /// For each slot, the views that have an entry for it.
    watchers: Vec<Vec<Watcher>>,
    /// The buffers with which views gather their interest.
    gatherer: Gatherer,
    /// The buffers for each run of views. There is at least one, once there is a level.
    shares: Vec<Share>,
    /// The threads that pack runs in parallel, if there are any.
    pub workers: Option<Arc<dyn Workers>>,
    /// The last round that was packed.
    sent: Round,
    /// How often rounds have lately been skipped.
    strain: StrainGauge,
    /// A round is with the NetThread.
    in_flight: bool,
}

impl Replicator {
    pub fn new(world: WorldId, schema: Schema, rates: Rates, overload: f32) -> Self {
        Self {
            world,
            schema,
            rates,
            strain: StrainGauge::new(overload),
            ..Self::default()
        }
    }

    /// Acks wait for their view's turn in the round, when its entries are in the cache anyway.
    pub fn on_feedback(&mut self, feedback: Feedback) {
        let Some(&index) = self.by_owner.get(&feedback.owner) else {
            return;
        };
        let Some(view) = &mut self.views[index as usize] else {
            return;
        };
        if view.viewer.epoch != feedback.epoch {
            return;
        }
        if let Some(allowance) = feedback.allowance {
            view.budget.allowance = allowance as f32;
        }
        if !feedback.unsure.is_empty() {
            view.unsure = feedback.unsure;
            view.unsure.truncate(MAX_UNSURE);
        }
        if let Some(count) = feedback.applied {
            acks::confirm_stream(view, &self.scene, count);
            view.sweep(&mut self.watchers);
        }
        if let Some(ack) = feedback.ack {
            view.flights.receive(ack);
        }
    }

    /// Takes in one batch of changes, sends what can be sent, and tells the World that it can go
    /// on.
    pub fn on_changes(&mut self, changes: Changes, out: &mut Vec<Post>) -> Output {
        self.absorb(changes);
        let output = if self.in_flight {
            self.send_reliable_packets()
        } else {
            self.send(out)
        };
        let mut paces = Vec::new();
        for view in self.views.iter_mut().flatten() {
            paces.extend(std::mem::take(&mut view.paces));
        }
        out.push(Post::World(
            self.world,
            ToWorld::Absorbed(Absorbed { paces }),
        ));
        output
    }

    /// The NetThread has dealt with the last round. If others have passed meanwhile, only the
    /// newest is sent.
    pub fn on_round_sent(&mut self, out: &mut Vec<Post>) -> Output {
        self.in_flight = false;
        if self.scene.round > self.sent {
            self.send(out)
        } else {
            Output::default()
        }
    }

    /// Brings the scene and the views up to one batch of changes.
    fn absorb(&mut self, changes: Changes) {
        let Changes {
            frame,
            reset,
            entities,
            moves,
            teleports,
            despawns,
            viewers,
            viewers_gone,
            events,
        } = changes;
        if let Some(rules) = reset {
            self.reset(rules);
        }
        self.scene.frame = frame;
        self.scene.round = self.rates.round_of(frame);
        for owner in viewers_gone {
            self.remove_view(owner);
        }

        // Update the scene, and wake the watchers of what has changed or moved.
        let mut to_offer = Vec::new();
        for change in entities {
            let slot = change.slot;
            let affects_interest = self.scene.update(change, &self.schema);
            if affects_interest {
                to_offer.push(slot);
            } else {
                self.announce_change(slot);
            }
        }
        self.watchers
            .resize_with(self.scene.mirrors.len(), Vec::new);
        self.apply_moves(&moves, &teleports);

        // Update the viewers, and where they stand.
        let mut to_review = Vec::new();
        for viewer in viewers {
            if let Some(index) = self.update_view(viewer) {
                to_review.push(index);
            }
        }
        self.move_views();

        // Decide who sees what. Spawns, teleports and changes of rules are judged at once.
        for slot in to_offer.into_iter().chain(teleports) {
            self.offer(slot);
        }
        for index in to_review {
            self.review(index);
        }
        self.gather();

        // Events go before despawns, while their entities still have watchers.
        for sending in events {
            self.queue_event(sending);
        }
        for slot in despawns {
            self.despawn(slot);
        }
    }

    /// Starts over with an empty scene and no views.
    fn reset(&mut self, rules: ReplicationRules) {
        let runs = self.workers.as_ref().map_or(1, |workers| workers.count());
        *self = Self {
            world: self.world,
            schema: self.schema.clone(),
            rates: self.rates,
            viewpoints: Grid::new(&rules),
            scene: Scene::new(rules, self.rates),
            shares: (0..runs).map(|_| Share::default()).collect(),
            workers: self.workers.take(),
            strain: std::mem::take(&mut self.strain),
            in_flight: self.in_flight,
            ..Self::default()
        };
    }

    /// What is reliable never waits here, so it is ahead of whatever the World decides next, such
    /// as a kick.
    fn send_reliable_packets(&mut self) -> Output {
        let mut output = Output::default();
        for view in self.views.iter_mut().flatten() {
            let messages = view.outbox.take_reliable_packets();
            if !messages.is_empty() {
                let packets = Packets {
                    messages,
                    ..Packets::default()
                };
                output
                    .packets
                    .push((view.viewer.peer, ToConnection::Packets(packets)));
            }
        }
        output
    }

    /// Packs the present round for every client.
    fn send(&mut self, out: &mut Vec<Post>) -> Output {
        let is_late = self.sent + 1 < self.scene.round;
        self.sent = self.scene.round;
        if let Some(is_strained) = self.strain.on_send(is_late) {
            let strain = Strain {
                world: self.world,
                is_strained,
            };
            out.push(Post::Sentinel(ToSentinel::Strain(strain)));
        }

        self.pack_runs();
        self.finish_views(out);
        let output = self.collect_output();
        self.in_flight = output.is_round;
        output
    }

    /// Splits the views into runs, and packs each with a share of its own.
    fn pack_runs(&mut self) {
        let scene = &self.scene;
        let run_length = self
            .views
            .len()
            .div_ceil(self.shares.len().max(1))
            .max(MIN_RUN);
        let runs = self
            .shares
            .iter_mut()
            .zip(self.views.chunks_mut(run_length));
        if let Some(workers) = &self.workers {
            let jobs = runs.map(|(share, views)| Box::new(|| share.pack(scene, views)) as Job);
            workers.run(jobs.collect());
        } else {
            for (share, views) in runs {
                share.pack(scene, views);
            }
        }
    }

    /// Does what the runs have left undone, because it writes to what they all share.
    fn finish_views(&mut self, out: &mut Vec<Post>) {
        for share in &mut self.shares {
            for Unfinished { view, decision } in share.unfinished.drain(..) {
                let Some(view) = &mut self.views[view as usize] else {
                    continue;
                };
                view.sweep(&mut self.watchers);
                if decision.is_some() {
                    out.push(Post::Sentinel(ToSentinel::Decision(Decision {
                        world: self.world,
                        owner: view.viewer.owner,
                        epoch: view.viewer.epoch,
                        what: decision,
                    })));
                }
            }
        }
    }

    /// Takes the packets and the counts of all runs.
    fn collect_output(&mut self) -> Output {
        let mut output = Output::default();
        let mut staleness = 0;
        for share in &mut self.shares {
            output.packets.append(&mut share.packets);
            share
                .bench
                .packer
                .tally
                .move_into(&mut output, &self.schema);
            staleness = staleness.max(share.staleness);
            share.staleness = 0;
        }
        let seconds = f64::from(staleness) / self.rates.send();
        output.staleness = Some(Duration::from_secs_f64(seconds));
        output.is_round = !output.packets.is_empty();
        output
    }

    /// `teleports` holds the slots whose move is a teleport, in ascending order.
    fn apply_moves(&mut self, moves: &[Move], teleports: &[u32]) {
        for (at, &Move { slot, pose }) in moves.iter().enumerate() {
            if let Some(later) = moves.get(at + MOVES_AHEAD) {
                self.scene.prefetch_mover(later.slot);
            }
            let is_teleport = teleports.binary_search(&slot).is_ok();
            let woken_tiers = self.scene.move_to(slot, pose.get(), is_teleport);
            // What was moving already is on its watchers' wheels.
            if woken_tiers == 0 {
                continue;
            }
            for watcher in &self.watchers[slot as usize] {
                let view = view_of(&mut self.views, watcher);
                let tier = view.entries[watcher.handle as usize].tier;
                if (woken_tiers >> tier as u8) & 1 == 1 {
                    view.set_off(&self.scene, watcher.handle);
                }
            }
        }
        self.scene
            .motions
            .end_round(&self.scene.format, self.scene.round);
    }

    /// Has a record sent to those who may know of the change.
    fn announce_change(&mut self, slot: u32) {
        let mirror = &self.scene.mirrors[slot as usize];
        let round = self.scene.round;
        for watcher in &self.watchers[slot as usize] {
            let view = view_of(&mut self.views, watcher);
            if mirror.changed_for(view.viewer.owner) == round && view.holds(watcher.handle) {
                view.want_record(watcher.handle, round);
            }
        }
    }

    /// Has an entity judged at once, by those who have it and those who might gain it.
    fn offer(&mut self, slot: u32) {
        struct Judge {
            /// The index of the view.
            view: u32,
            /// The entity's handle there, if it has one.
            handle: Option<u32>,
        }

        let mirror = &self.scene.mirrors[slot as usize];
        let spot = self.scene.spots[slot as usize];
        let mut judges: Vec<_> = self.watchers[slot as usize]
            .iter()
            .map(|watcher| Judge {
                view: watcher.view,
                handle: Some(watcher.handle),
            })
            .collect();
        let without_handle = |view: u32| Judge { view, handle: None };
        if mirror.traits.always_relevant || spot.special_to == Spot::EVERYONE {
            for view in self.views.iter().flatten() {
                judges.push(without_handle(view.index));
            }
        } else {
            if let Some(&index) = self.by_owner.get(&mirror.traits.owner) {
                judges.push(without_handle(index));
            }
            let radius = self.scene.rules.enter_radius;
            self.viewpoints.around(spot.position, radius, |indices| {
                judges.extend(indices.iter().copied().map(without_handle));
            });
        }

        // The sort is stable, so a view that is listed twice keeps the item with its handle.
        judges.sort_by_key(|judge| judge.view);
        judges.dedup_by_key(|judge| judge.view);
        for judge in judges {
            if let Some(view) = &mut self.views[judge.view as usize] {
                interest::reconsider(view, &self.scene, &mut self.watchers, slot, judge.handle);
            }
        }
    }

    fn despawn(&mut self, slot: u32) {
        let watchers = std::mem::take(&mut self.watchers[slot as usize]);
        for watcher in &watchers {
            let view = view_of(&mut self.views, watcher);
            view.entries[watcher.handle as usize].slot = NO_SLOT;
            view.leave(&self.scene, watcher.handle);
        }
        self.scene.remove(slot);
    }

    /// Encodes an event once, and queues it for each client that is to get it.
    fn queue_event(&mut self, sending: Sending) {
        let Sending {
            event,
            player,
            slot,
        } = sending;
        let ty = event.ty(&self.schema);
        let (payload, exports) = self
            .scene
            .exports
            .track(|export| ty.to_wire(&event.bytes, export));
        let entity = slot.map(|slot| self.scene.mirrors[slot as usize].entity.to_bits());
        let prepared = Prepared {
            event: GameEvent {
                r#type: event.r#type,
                payload,
                entity,
                ..GameEvent::default()
            },
            delivery: ty.delivery,
            exports,
        };

        let mut queue_for = |index: u32, handle: Option<u32>| {
            let Some(view) = &mut self.views[index as usize] else {
                return;
            };
            let is_recipient = player.is_none_or(|player| player == view.viewer.owner);
            if is_recipient && handle.is_none_or(|handle| view.holds(handle)) {
                let packer = &mut self.shares[0].bench.packer;
                events::queue(view, &self.scene, packer, &prepared, handle);
            }
        };
        if let Some(slot) = slot {
            for watcher in &self.watchers[slot as usize] {
                queue_for(watcher.view, Some(watcher.handle));
            }
        } else if let Some(player) = player {
            if let Some(&index) = self.by_owner.get(&player) {
                queue_for(index, None);
            }
        } else {
            for &index in self.by_owner.values() {
                queue_for(index, None);
            }
        }
    }

    /// Returns the view's index if what it may see has changed.
    fn update_view(&mut self, viewer: Viewer) -> Option<u32> {
        if let Some(&index) = self.by_owner.get(&viewer.owner)
            && let Some(view) = &mut self.views[index as usize]
            && view.viewer.epoch == viewer.epoch
        {
            let needs_review = view.viewer.approved != viewer.approved
                || view.viewer.groups != viewer.groups
                || view.viewer.levels != viewer.levels;
            view.viewer = viewer;
            return needs_review.then_some(view.index);
        }
        // A new epoch starts from an empty view.
        self.remove_view(viewer.owner);
        Some(self.add_view(viewer))
    }

    /// Returns the new view's index, which is that of the first gap.
    fn add_view(&mut self, viewer: Viewer) -> u32 {
        let gap = self.views.iter().position(Option::is_none);
        let index = gap.unwrap_or(self.views.len()) as u32;
        if gap.is_none() {
            self.views.push(None);
        }
        self.by_owner.insert(viewer.owner, index);
        self.views[index as usize] = Some(View::new(viewer, index));
        index
    }

    fn remove_view(&mut self, owner: Owner) {
        let Some(index) = self.by_owner.remove(&owner) else {
            return;
        };
        let Some(view) = self.views[index as usize].take() else {
            return;
        };
        self.viewpoints.remove(view.index);
        for entry in view.entries.iter().filter(|entry| entry.slot != NO_SLOT) {
            self.watchers[entry.slot as usize].retain(|watcher| watcher.view != view.index);
        }
    }

    /// With neither a viewpoint nor a body, a view stays where it was.
    fn move_views(&mut self) {
        for view in self.views.iter_mut().flatten() {
            if let Some(viewpoint) = view.viewer.viewpoint {
                view.position = viewpoint.into();
            } else if let Some(body) = view.viewer.body {
                view.position = self.scene.spots[body as usize].position;
            }
            self.viewpoints.place(view.index, view.position);
        }
    }

    /// Judges everything for one view. If it has no first set yet, that is what it then has.
    fn review(&mut self, index: u32) {
        let Some(view) = &mut self.views[index as usize] else {
            return;
        };
        self.gatherer.review(view, &self.scene, &mut self.watchers);
        if let Some(first_set) = &mut view.first_set
            && first_set.is_empty()
        {
            first_set.extend(0..view.entries.len() as u32);
        }
    }

    /// Each round gathers for its share of the views, and for any that has leapt.
    fn gather(&mut self) {
        let scene = &self.scene;
        let period = (self.rates.send() / GATHER_RATE).max(1.0) as Round;
        let squared_leap = (scene.rules.near_radius / 2.0).max(1.0).powi(2);
        for view in self.views.iter_mut().flatten() {
            if !view.viewer.approved {
                continue;
            }
            let has_leapt = squared_distance(view.position, view.gathered_at) > squared_leap;
            if scene.round >= view.next_gather || has_leapt {
                // The index spreads the views over the rounds of a period.
                view.next_gather = scene.round + period - (scene.round + view.index) % period;
                self.gatherer.gather(view, scene, &mut self.watchers);
            }
        }
    }
}

#[inline]
fn view_of<'a>(views: &'a mut [Option<View>], watcher: &Watcher) -> &'a mut View {
    views[watcher.view as usize]
        .as_mut()
        .expect("a view's watchers go with it")
}
