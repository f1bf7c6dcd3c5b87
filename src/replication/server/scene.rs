//! The Replicator's copy of the world: what every client's view is worked out from.

use std::collections::BTreeSet;

use super::{
    departed::{self, Departed},
    exports::Exports,
    grid::Grid,
    mirror::{ExactPose, Mirror},
    motion::Motions,
    prefetch::prefetch,
};
use crate::ids::Owner;
use crate::mail::{EntityChange, ReplicationRules};
use crate::pose::Pose;
use crate::pose_format::Format;
use crate::schema::Schema;
use crate::time::{Rates, Round};

/// What interest reads of an entity, in one quarter of a cache line.
#[derive(Clone, Copy, Default)]
pub(super) struct Spot {
    pub position: [f32; 3],
    /// The player for whom more than distance counts: nobody, the owner, or [`Spot::EVERYONE`].
    pub special_to: Owner,
}

impl Spot {
    pub const EVERYONE: Owner = Owner(u32::MAX);
}

/// What a move reads of an entity.
#[derive(Clone, Copy, Default)]
struct Mover {
    exact: ExactPose,
    in_grid: bool,
    sends_moves: bool,
    sends_teleports: bool,
    /// Its last move was not for sending, so its motion has an older rotation.
    is_behind: bool,
}

#[derive(Default)]
pub(super) struct Scene {
    pub rules: ReplicationRules,
    pub format: Format,
    pub frame: u64,
    pub round: Round,
    /// The rules' times, in rounds. With no keyframes, never.
    pub grace: Round,
    pub keyframe_interval: Round,
    /// By slot. A free slot's mirror does not replicate.
    pub mirrors: Vec<Mirror>,
    pub spots: Vec<Spot>,
    movers: Vec<Mover>,
    pub motions: Motions,
    pub grid: Grid,
    /// The slots that someone may see at any distance.
    pub unranged: BTreeSet<u32>,
    pub exports: Exports,
    pub departed: Departed,
}

impl Scene {
    pub fn new(rules: ReplicationRules, rates: Rates) -> Self {
        Self {
            format: Format::new(&rules.format, rates)
                .expect("settings are checked before a world uses them"),
            grace: rates.rounds(rules.grace),
            keyframe_interval: if rules.keyframe_interval > 0.0 {
                rates.rounds(rules.keyframe_interval).max(1)
            } else {
                Round::MAX
            },
            grid: Grid::new(&rules),
            departed: Departed::new(rates.rounds(departed::MEMORY)),
            rules,
            ..Self::default()
        }
    }

    pub fn exact(&self, slot: u32) -> &ExactPose {
        &self.movers[slot as usize].exact
    }

    /// Returns whether who may see it, or how, may have changed.
    pub fn update(&mut self, change: EntityChange, schema: &Schema) -> bool {
        let EntityChange {
            slot,
            entity,
            state,
            rules,
            template,
            level,
        } = change;
        let (at, pose, traits) = (slot as usize, state.pose.get(), state.traits);
        if let Some(template) = &template {
            let slots = self.mirrors.len().max(at + 1);
            self.mirrors.resize_with(slots, Mirror::default);
            self.spots.resize(slots, Spot::default());
            self.movers.resize(slots, Mover::default());
            let at_home = level.is_some() && traits.load_on_client && template.pose == state.pose;
            self.motions.insert(
                slot,
                entity,
                pose,
                if at_home || !traits.has_pose {
                    0
                } else {
                    self.round
                },
            );
            self.mirrors[at] = Mirror::new(entity, level, template, schema, &mut self.exports);
            self.movers[at].exact = ExactPose::new(pose);
        }
        let mirror = &mut self.mirrors[at];
        let reconsider = template.is_some() || mirror.traits != traits || mirror.rules != rules;
        mirror.update(&state, schema, &mut self.exports, self.round);
        mirror.rules = rules;
        if reconsider {
            let special_to = if mirror.rules.is_empty() {
                traits.owner
            } else {
                Spot::EVERYONE
            };
            self.spots[at] = Spot {
                position: pose.position(),
                special_to,
            };
            let mover = &mut self.movers[at];
            mover.in_grid = traits.replicates && !traits.always_relevant;
            mover.sends_teleports = traits.replicates && traits.has_pose;
            mover.sends_moves = mover.sends_teleports && traits.replicates_movement;
            self.motions
                .set_cap(slot, self.format.cap(traits.update_frequency));
            if mover.in_grid {
                self.grid.place(slot, pose.position())
            } else {
                self.grid.remove(slot)
            }
            if traits.replicates && (traits.always_relevant || special_to != Owner::SERVER) {
                self.unranged.insert(slot);
            } else {
                self.unranged.remove(&slot);
            }
        }
        reconsider
    }

    #[inline]
    pub fn prefetch_mover(&self, slot: u32) {
        prefetch(&self.movers[slot as usize]);
        prefetch(&self.motions.by_slot[slot as usize]);
    }

    /// Returns a bit for each tier in which this ends a rest.
    #[inline]
    pub fn move_to(&mut self, slot: u32, pose: Pose, teleport: bool) -> u8 {
        let mover = &mut self.movers[slot as usize];
        let has_turned = mover.exact.pose.rotation() != pose.rotation() || mover.is_behind;
        mover.exact.set(pose, self.round);
        self.spots[slot as usize].position = pose.position();
        if mover.in_grid {
            self.grid.place(slot, pose.position());
        }
        let sent = if teleport {
            mover.sends_teleports
        } else {
            mover.sends_moves
        };
        mover.is_behind = !sent;
        if sent {
            self.motions
                .move_to(&self.format, slot, pose, has_turned, teleport, self.round)
        } else {
            0
        }
    }

    pub fn remove(&mut self, slot: u32) {
        let entity = std::mem::take(&mut self.mirrors[slot as usize]).entity;
        if entity.is_predicted() {
            self.departed.insert(entity, self.round);
        }
        self.motions.remove(slot);
        self.grid.remove(slot);
        self.unranged.remove(&slot);
    }
}
