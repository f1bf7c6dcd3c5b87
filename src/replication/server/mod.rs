//! The server's Replicator: takes in a world's changes and its clients' acks, and gives out packets.
//!
//! The work follows what changed and who sees it. A change reaches a client through the entity's list
//! of watchers, and a client's round looks only at what is on its wheel.

mod budget;
mod departed;
mod encodings;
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
mod prefetch;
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
    Absorbed, Changes, Decision, Feedback, GameEvent, Move, Nothing, Packets, Sending, Strain,
    ToConnection, ToSentinel, ToWorld, Viewer, decision,
};
use crate::post::Post;
use crate::reason::{Cause, Reason};
use crate::schema::Schema;
use crate::time::{Rates, Round};
use events::Prepared;
use fan_out::Share;
pub(crate) use fan_out::{Job, Workers};
use grid::Grid;
use interest::{Gathering, squared_distance};
use scene::{Scene, Spot};
#[cfg(feature = "inspector")]
pub(crate) use sight::Sight;
use strain::StrainGauge;
use view::{NO_SLOT, Phase, View, Watcher};

/// How often a second each client's interest is gathered.
const GATHER_RATE: f64 = 5.0;
/// The most entities that a client can ask about in one round.
const MAX_UNSURE: usize = 64;
/// Fewer views than this are not worth waking another thread for.
const MIN_RUN: usize = 16;
/// The despawns that a client may leave unconfirmed, beyond one for each entity of the world at its fullest.
const MAX_UNCONFIRMED: usize = 16_384;

/// What is to be sent. It goes before anything that was posted with it.
#[derive(Default)]
pub(crate) struct Output {
    pub packets: Vec<(PeerId, ToConnection)>,
    /// Whether [`Replicator::on_round_sent`] must follow it.
    pub is_round: bool,
    pub pose_updates: u64,
    pub pose_bytes: u64,
    pub tier_bytes: [u64; 3],
    pub type_bytes: Vec<(String, u64)>,
    /// If a round was packed: the longest wait for news that an ack has ended.
    pub staleness: Option<Duration>,
}

#[derive(Default)]
pub(crate) struct Replicator {
    world: WorldId,
    schema: Schema,
    rates: Rates,
    scene: Scene,
    views: Vec<Option<View>>,
    by_owner: FxHashMap<Owner, u32>,
    /// The views, by where they stand.
    viewpoints: Grid,
    /// By slot.
    watchers: Vec<Vec<Watcher>>,
    gathering: Gathering,
    /// At least one, once there is a level.
    shares: Vec<Share>,
    pub workers: Option<Arc<dyn Workers>>,
    sent: Round,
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
        let view = self
            .by_owner
            .get(&feedback.owner)
            .and_then(|&index| self.views[index as usize].as_mut());
        let Some(view) = view.filter(|view| view.viewer.epoch == feedback.epoch) else {
            return;
        };
        feedback
            .allowance
            .inspect(|&allowance| view.budget.allowance = allowance as f32);
        if !feedback.unsure.is_empty() {
            view.unsure = feedback.unsure;
            view.unsure.truncate(MAX_UNSURE);
        }
        if let Some(parcels) = feedback.applied {
            view.on_applied(&self.scene, parcels);
            view.sweep(&mut self.watchers);
        }
        if let Some(ack) = feedback.ack {
            view.flights.receive(ack);
        }
    }

    /// Takes in one batch of changes, sends what can be sent, and tells the World that it can go on.
    pub fn on_changes(&mut self, changes: Changes, out: &mut Vec<Post>) -> Output {
        self.absorb(changes);
        let output = if self.in_flight {
            self.send_reliable_packets()
        } else {
            self.send(out)
        };
        let paces = self
            .views
            .iter_mut()
            .flatten()
            .flat_map(|view| std::mem::take(&mut view.paces))
            .collect();
        out.push(Post::World(
            self.world,
            ToWorld::Absorbed(Absorbed { paces }),
        ));
        output
    }

    /// The NetThread has dealt with the last round. If others have passed meanwhile, only the newest is sent.
    pub fn on_round_sent(&mut self, out: &mut Vec<Post>) -> Output {
        self.in_flight = false;
        if self.scene.round > self.sent {
            self.send(out)
        } else {
            Output::default()
        }
    }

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
            *self = Self {
                viewpoints: Grid::new(&rules),
                scene: Scene::new(rules, self.rates),
                in_flight: self.in_flight,
                strain: std::mem::take(&mut self.strain),
                shares: (0..self.workers.as_ref().map_or(1, |workers| workers.count()))
                    .map(|_| Share::default())
                    .collect(),
                workers: self.workers.take(),
                ..Self::new(self.world, self.schema.clone(), self.rates, 1.0)
            };
        }
        (self.scene.frame, self.scene.round) = (frame, self.rates.round_of(frame));
        viewers_gone
            .into_iter()
            .for_each(|owner| self.remove_view(owner));

        let mut reconsidered = Vec::new();
        for change in entities {
            let slot = change.slot;
            if self.scene.update(change, &self.schema) {
                reconsidered.push(slot);
            } else {
                self.announce_change(slot);
            }
        }
        self.watchers
            .resize_with(self.scene.mirrors.len(), Vec::new);
        self.apply_moves(&moves, &teleports);
        let reviewed: Vec<_> = viewers
            .into_iter()
            .filter_map(|viewer| self.update_view(viewer))
            .collect();
        self.move_views();
        reconsidered
            .into_iter()
            .chain(teleports)
            .for_each(|slot| self.offer(slot));
        reviewed.into_iter().for_each(|index| self.review(index));
        self.gather();
        events.into_iter().for_each(|sending| self.post(sending));
        despawns.into_iter().for_each(|slot| self.despawn(slot));
    }

    /// What is reliable never waits here, so it is ahead of whatever the World decides next, such as a kick.
    fn send_reliable_packets(&mut self) -> Output {
        let parcels = self
            .views
            .iter_mut()
            .flatten()
            .map(|view| (view.viewer.peer, view.outbox.take_reliable_packets()));
        let packets = parcels.filter(|(_, messages)| !messages.is_empty());
        let packets = packets.map(|(peer, messages)| {
            (
                peer,
                ToConnection::Packets(Packets {
                    messages,
                    ..Packets::default()
                }),
            )
        });
        Output {
            packets: packets.collect(),
            ..Output::default()
        }
    }

    /// Packs the present round for every client.
    fn send(&mut self, out: &mut Vec<Post>) -> Output {
        let (scene, world) = (&self.scene, self.world);
        let is_late = std::mem::replace(&mut self.sent, scene.round) + 1 < scene.round;
        out.extend(
            self.strain.on_send(is_late).map(|is_strained| {
                Post::Sentinel(ToSentinel::Strain(Strain { world, is_strained }))
            }),
        );

        let run = self
            .views
            .len()
            .div_ceil(self.shares.len().max(1))
            .max(MIN_RUN);
        let runs = self.shares.iter_mut().zip(self.views.chunks_mut(run));
        match &self.workers {
            Some(workers) => workers.run(
                runs.map(|(share, views)| Box::new(|| share.pack(scene, views)) as Job)
                    .collect(),
            ),
            None => runs.for_each(|(share, views)| share.pack(scene, views)),
        }

        let (mut output, mut staleness) = (Output::default(), 0);
        for share in &mut self.shares {
            for (index, what) in share.unfinished.drain(..) {
                let Some(view) = &mut self.views[index as usize] else {
                    continue;
                };
                view.sweep(&mut self.watchers);
                let Viewer { owner, epoch, .. } = view.viewer;
                out.extend(
                    what.is_some()
                        .then_some(Post::Sentinel(ToSentinel::Decision(Decision {
                            world,
                            owner,
                            epoch,
                            what,
                        }))),
                );
            }
            output.packets.append(&mut share.packets);
            share
                .bench
                .packer
                .tally
                .move_into(&mut output, &self.schema);
            staleness = staleness.max(std::mem::take(&mut share.staleness));
        }
        self.in_flight = !output.packets.is_empty();
        Output {
            is_round: self.in_flight,
            staleness: Some(Duration::from_secs_f64(
                f64::from(staleness) / self.rates.send(),
            )),
            ..output
        }
    }

    fn apply_moves(&mut self, moves: &[Move], teleports: &[u32]) {
        for (at, &Move { slot, pose }) in moves.iter().enumerate() {
            moves
                .get(at + 16)
                .inspect(|later| self.scene.prefetch_mover(later.slot));
            let woken =
                self.scene
                    .move_to(slot, pose.get(), teleports.binary_search(&slot).is_ok());
            if woken == 0 {
                continue;
            }
            for Watcher { view, handle } in &self.watchers[slot as usize] {
                let view = self.views[*view as usize]
                    .as_mut()
                    .expect("a view's watchers go with it");
                if woken >> view.entries[*handle as usize].tier as u8 & 1 == 1 {
                    view.set_off(&self.scene, *handle);
                }
            }
        }
        self.scene
            .motions
            .end_round(&self.scene.format, self.scene.round);
    }

    /// Has a record sent to those who may know of the change.
    fn announce_change(&mut self, slot: u32) {
        let (mirror, round) = (&self.scene.mirrors[slot as usize], self.scene.round);
        for Watcher { view, handle } in &self.watchers[slot as usize] {
            let view = self.views[*view as usize]
                .as_mut()
                .expect("a view's watchers go with it");
            if mirror.changed_for(view.viewer.owner) == round && view.holds(*handle) {
                view.want_record(*handle, round);
            }
        }
    }

    /// Has an entity judged at once, by those who have it and those who might gain it.
    fn offer(&mut self, slot: u32) {
        let (mirror, spot) = (
            &self.scene.mirrors[slot as usize],
            self.scene.spots[slot as usize],
        );
        let mut judges: Vec<_> = self.watchers[slot as usize]
            .iter()
            .map(|watcher| (watcher.view, Some(watcher.handle)))
            .collect();
        if mirror.traits.always_relevant || spot.special_to == Spot::EVERYONE {
            judges.extend(self.views.iter().flatten().map(|view| (view.index, None)));
        } else {
            judges.extend(
                self.by_owner
                    .get(&mirror.traits.owner)
                    .map(|&index| (index, None)),
            );
            self.viewpoints
                .around(spot.position, self.scene.rules.enter_radius, |views| {
                    judges.extend(views.iter().map(|&index| (index, None)))
                });
        }
        judges.sort_by_key(|&(index, _)| index);
        judges.dedup_by_key(|&mut (index, _)| index);
        for (index, handle) in judges {
            if let Some(view) = &mut self.views[index as usize] {
                view.reconsider(&self.scene, &mut self.watchers, slot, handle);
            }
        }
    }

    fn despawn(&mut self, slot: u32) {
        for Watcher { view, handle } in std::mem::take(&mut self.watchers[slot as usize]) {
            let view = self.views[view as usize]
                .as_mut()
                .expect("a view's watchers go with it");
            view.entries[handle as usize].slot = NO_SLOT;
            view.leave(&self.scene, handle);
        }
        self.scene.remove(slot);
    }

    fn post(
        &mut self,
        Sending {
            event,
            player,
            slot,
        }: Sending,
    ) {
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
        let mut post = |index: u32, handle: Option<u32>| {
            let view = self.views[index as usize]
                .as_mut()
                .filter(|view| player.is_none_or(|player| player == view.viewer.owner));
            if let Some(view) = view.filter(|view| handle.is_none_or(|handle| view.holds(handle))) {
                view.post(
                    &self.scene,
                    &mut self.shares[0].bench.packer,
                    &prepared,
                    handle,
                );
            }
        };
        match (slot, player) {
            (Some(slot), _) => self.watchers[slot as usize]
                .iter()
                .for_each(|watcher| post(watcher.view, Some(watcher.handle))),
            (None, Some(player)) => self
                .by_owner
                .get(&player)
                .into_iter()
                .for_each(|&index| post(index, None)),
            (None, None) => self.by_owner.values().for_each(|&index| post(index, None)),
        }
    }

    /// Returns the view's index if what it may see has changed.
    fn update_view(&mut self, viewer: Viewer) -> Option<u32> {
        let known = self
            .by_owner
            .get(&viewer.owner)
            .and_then(|&index| self.views[index as usize].as_mut());
        if let Some(view) = known.filter(|view| view.viewer.epoch == viewer.epoch) {
            let old = std::mem::replace(&mut view.viewer, viewer);
            let new = &view.viewer;
            return ((old.approved, &old.groups, &old.levels)
                != (new.approved, &new.groups, &new.levels))
                .then_some(view.index);
        }
        self.remove_view(viewer.owner);
        let index = self
            .views
            .iter()
            .position(Option::is_none)
            .unwrap_or_else(|| {
                self.views.push(None);
                self.views.len() - 1
            });
        self.by_owner.insert(viewer.owner, index as u32);
        self.views[index] = Some(View::new(viewer, index as u32));
        Some(index as u32)
    }

    fn remove_view(&mut self, owner: Owner) {
        let Some(view) = self
            .by_owner
            .remove(&owner)
            .and_then(|index| self.views[index as usize].take())
        else {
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
            let body = view
                .viewer
                .body
                .map(|slot| self.scene.spots[slot as usize].position);
            view.position = view
                .viewer
                .viewpoint
                .map(Into::into)
                .or(body)
                .unwrap_or(view.position);
            self.viewpoints.place(view.index, view.position);
        }
    }

    fn review(&mut self, index: u32) {
        let Some(view) = &mut self.views[index as usize] else {
            return;
        };
        view.review(&self.scene, &mut self.watchers, &mut self.gathering);
        if let Some(first_set) = view
            .first_set
            .as_mut()
            .filter(|first_set| first_set.is_empty())
        {
            first_set.extend(0..view.entries.len() as u32);
        }
    }

    /// Each round gathers for its share of the views, and for any that has leapt.
    fn gather(&mut self) {
        let (scene, period) = (
            &self.scene,
            (self.rates.send() / GATHER_RATE).max(1.0) as Round,
        );
        let leap = (scene.rules.near_radius / 2.0).max(1.0).powi(2);
        for view in self
            .views
            .iter_mut()
            .flatten()
            .filter(|view| view.viewer.approved)
        {
            if scene.round >= view.next_gather
                || squared_distance(view.position, view.gathered_at) > leap
            {
                view.next_gather = scene.round + period - (scene.round + view.index) % period;
                view.gather(scene, &mut self.watchers, &mut self.gathering);
            }
        }
    }
}

impl View {
    /// What the Sentinel must know of this client now, if anything.
    fn decide(&mut self, scene: &Scene) -> Option<decision::What> {
        // A handle is taken until its despawn is confirmed, so a client that confirms none would hold ever more.
        if self.entries.len() > 2 * scene.mirrors.len() + MAX_UNCONFIRMED {
            return Some(decision::What::Kick(
                Reason::new(Cause::Limit, "the client does not confirm what it is sent")
                    .kill_session(),
            ));
        }
        self.confirm_first_set()
            .then_some(decision::What::FirstSetConfirmed(Nothing {}))
    }

    /// Whether the first spawns have just become confirmed.
    fn confirm_first_set(&mut self) -> bool {
        let Some(first_set) = self.first_set.as_mut().filter(|_| self.viewer.approved) else {
            return false;
        };
        while first_set
            .pop_if(|handle| self.standings[*handle as usize].phase != Phase::Spawning)
            .is_some()
        {}
        self.first_set
            .take_if(|first_set| first_set.is_empty())
            .is_some()
    }
}
