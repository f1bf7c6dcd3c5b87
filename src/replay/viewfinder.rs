//! Finds the changes in what a client draws, so that its own view can be recorded.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::events::ClientEvent;
use crate::ids::{Entity, Owner};
use crate::mail::{
    Changes, Edit, EntityChange, EntityState, InterestRule, Membership, Move, PoseData, Sending,
    Value,
};
use crate::pose::Pose;
use crate::time::Round;
use crate::world::{EntityData, Feed, Take, World};

/// A picture that falls back by these seconds is of another run of the server.
const MAX_SETBACK: f64 = 10.0;

/// An entity as the last take had it.
struct Seen {
    slot: u32,
    state: EntityState,
    rules: Vec<InterestRule>,
    /// Its parent and its local pose in the last picture.
    drawn: (Option<Entity>, Pose),
}

pub(crate) struct Viewfinder {
    feed: Feed,
    /// A longer move between two pictures is a teleport.
    snap_distance: f32,
    /// The name of the world and the local player, from the first picture on.
    session: Option<(String, Option<Owner>)>,
    /// The time of the last picture, in frames.
    time: f64,
    /// The round of the last take.
    round: Round,
    seen: FxHashMap<Entity, Seen>,
    free_slots: Vec<u32>,
    /// Each owner's groups, as the last take had them.
    groups: BTreeMap<Owner, Vec<u32>>,
    /// What has happened since.
    teleported: Vec<u32>,
    events: Vec<(Value, Option<Entity>)>,
}

impl Viewfinder {
    pub fn new(feed: Feed, snap_distance: f64) -> Self {
        Self {
            feed,
            snap_distance: snap_distance as f32,
            session: None,
            time: 0.0,
            round: 0,
            seen: FxHashMap::default(),
            free_slots: Vec::new(),
            groups: BTreeMap::new(),
            teleported: Vec::new(),
            events: Vec::new(),
        }
    }

    /// After every update, with the events that it has told.
    pub fn hear(&mut self, world: &World, events: &[ClientEvent]) {
        for event in events {
            // A durable event is a player's own business, such as a receipt.
            if let ClientEvent::Message(message) = event
                && !message.value.ty(world.schema()).is_durable
            {
                self.events.push((message.value.clone(), message.entity()));
            }
        }
    }

    /// After an update that has drawn `world` at `time`. Returns whether the recording goes on.
    pub fn look(&mut self, world: &World, time: f64) -> bool {
        let (name, player) = self
            .session
            .get_or_insert_with(|| (world.name().into(), world.local_player()));
        let before = std::mem::replace(&mut self.time, time);
        let is_set_back = time < before - MAX_SETBACK * world.rates.tick();
        if name != world.name() || *player != world.local_player() || is_set_back {
            tracing::warn!("a recording has ended, as its client is in another session");
            return false;
        }
        for data in world.entities() {
            if let Some(seen) = self.seen.get(&data.id)
                && seen.drawn.0 == data.parent()
                && seen.drawn.1.distance(data.drawn_local_pose()) > self.snap_distance
            {
                self.teleported.push(seen.slot);
            }
        }

        let round = world.rates.round_of(time as u64);
        let mut goes_on = true;
        if round > self.round {
            self.round = round;
            let frame = world.rates.frame_of(round);
            // Pictures and frames beat against each other, so a pose is taken between two pictures.
            let share = ((frame as f64 - before) / (time - before)) as f32;
            let mut feed = std::mem::take(&mut self.feed);
            goes_on = feed.offer(|is_whole| self.take(world, frame, share, is_whole));
            self.feed = feed;
            self.teleported.clear();
            self.events.clear();
        }
        for data in world.entities() {
            if let Some(seen) = self.seen.get_mut(&data.id) {
                seen.drawn = (data.parent(), data.drawn_local_pose());
            }
        }
        goes_on
    }

    fn take(&mut self, world: &World, frame: u64, share: f32, is_whole: bool) -> Take {
        let mut changes = Changes {
            frame,
            ..Changes::default()
        };
        if is_whole {
            changes.reset = Some(world.replication_rules());
            self.seen.clear();
            self.free_slots.clear();
            self.groups.clear();
            self.teleported.clear();
        }
        self.teleported.sort_unstable();
        // All get their slots first, as a child names its parent's.
        let new: Vec<_> = world.entities().map(|data| self.admit(data)).collect();
        let mut edited = Vec::new();
        let mut in_order: Vec<_> = world.entities().zip(new).collect();
        in_order.sort_unstable_by_key(|(data, _)| self.seen[&data.id].slot);
        for (data, is_new) in in_order {
            self.compare(data, is_new, share, &mut changes, &mut edited);
            self.compare_groups(world, data.owner(), &mut changes);
        }
        changes.edited = edited.into();
        for (event, entity) in self.events.drain(..) {
            changes.events.push(Sending {
                event,
                player: None,
                slot: entity.and_then(|entity| Some(self.seen.get(&entity)?.slot)),
            });
        }
        let gone = self
            .seen
            .extract_if(|&entity, _| world.entity(entity).is_none());
        changes.despawns = gone.map(|(_, seen)| seen.slot).collect();
        changes.despawns.sort_unstable();
        self.free_slots.extend(&changes.despawns);

        let player = world.local_player().unwrap_or(Take::NOBODY);
        self.compare_groups(world, player, &mut changes);
        Take {
            player,
            groups: groups_of(world, player),
            focus: world.soul(player).and_then(|soul| soul.eye()),
            ..world.take_of(changes)
        }
    }

    /// Returns whether the entity is new.
    fn admit(&mut self, data: &EntityData) -> bool {
        if self.seen.contains_key(&data.id) {
            return false;
        }
        let seen = Seen {
            slot: self.free_slots.pop().unwrap_or(self.seen.len() as u32),
            state: EntityState::plain(),
            rules: Vec::new(),
            drawn: (data.parent(), data.drawn_local_pose()),
        };
        self.seen.insert(data.id, seen);
        true
    }

    fn compare(
        &mut self,
        data: &EntityData,
        is_new: bool,
        share: f32,
        changes: &mut Changes,
        edited: &mut Vec<u8>,
    ) {
        let parent = data
            .parent()
            .and_then(|parent| Some(self.seen.get(&parent)?.slot));
        let Some(seen) = self.seen.get_mut(&data.id) else {
            return;
        };
        let slot = seen.slot;
        let is_teleport = self.teleported.binary_search(&slot).is_ok();
        let mut pose = data.drawn_local_pose();
        if seen.drawn.0 == data.parent() && !is_teleport {
            pose = seen.drawn.1.blend(pose, share);
        }
        let pose = PoseData::of(pose);
        if !is_new && (pose != seen.state.pose || seen.state.parent != data.parent()) {
            changes.moves.push(Move { slot, pose });
            changes.teleports.extend(is_teleport.then_some(slot));
        }
        seen.state.pose = pose;

        let has_its_shape = seen.state.traits == data.traits
            && seen.state.parent == data.parent()
            && seen.rules == data.rules()
            && data.components.has_types_of(&seen.state.components);
        if is_new || !has_its_shape {
            seen.state = EntityState {
                pose,
                parent: data.parent(),
                ..data.state()
            };
            seen.rules = data.rules().to_vec();
            changes.entities.push(EntityChange {
                slot,
                entity: data.id,
                state: seen.state.clone(),
                rules: seen.rules.clone(),
                template: is_new.then(EntityState::plain),
                level: None,
                parent,
            });
            return;
        }
        for (old, new) in seen.state.components.iter_mut().zip(data.components.iter()) {
            if old.bytes != new.bytes() && data.traits.replicates {
                old.bytes = new.bytes().clone();
                edited.extend_from_slice(&old.bytes);
                changes.edits.push(Edit {
                    slot,
                    r#type: new.ty,
                    length: old.bytes.len() as u32,
                });
            }
        }
    }

    fn compare_groups(&mut self, world: &World, owner: Owner, changes: &mut Changes) {
        if owner == Owner::SERVER || !world.schema().has_group_fields() {
            return;
        }
        let groups = groups_of(world, owner);
        if self.groups.insert(owner, groups.clone()).as_ref() != Some(&groups) {
            changes.memberships.push(Membership { owner, groups });
        }
    }
}

/// A client has only the fields that it may see, so for its recording all share one group.
fn groups_of(world: &World, owner: Owner) -> Vec<u32> {
    if !world.is_authority() {
        return vec![0];
    }
    world
        .soul(owner)
        .map(|soul| soul.groups.clone())
        .unwrap_or_default()
}
