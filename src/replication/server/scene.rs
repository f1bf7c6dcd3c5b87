//! The Replicator's copy of the world: what every client's view is worked out from.

use std::collections::BTreeSet;

use super::{
    audiences::Groups,
    departed::{self, Departed},
    exact_pose::ExactPose,
    exports::Exports,
    families::Families,
    grid::Grid,
    live::{Live, Rows},
    mirror::{Mirror, Update},
    motion::Motions,
};
use crate::bits::BitWriter;
use crate::ids::{Entity, Owner};
use crate::mail::{EntityChange, EntityState, ReplicationRules};
use crate::pose::Pose;
use crate::pose_format::Format;
use crate::prefetch::prefetch;
use crate::replication::codec::Mark;
use crate::replication::flags::{Rider, Usual};
use crate::schema::Schema;
use crate::time::{Rates, Round};

/// What interest reads of an entity, in one quarter of a cache line.
#[derive(Clone, Copy, Default)]
pub(super) struct Spot {
    /// Where the entity is. For a child this is local, and interest does not read it.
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
    /// Its pose, bit for bit.
    exact: ExactPose,
    /// Distance decides who sees it, so the grid follows its moves.
    in_grid: bool,
    /// Its ordinary moves are sent as poses.
    sends_moves: bool,
    /// Its teleports are sent as poses.
    sends_teleports: bool,
    /// Its last move was not for sending, so its motion has an older rotation.
    is_behind: bool,
}

/// What follows from an entity's new state.
pub(super) struct Updated {
    /// Who may see it, or how, may have changed.
    pub affects_interest: bool,
    /// Its live numbers have begun to change after a pause.
    pub has_woken: bool,
    /// Its poses are in another space from now on.
    pub is_reparented: bool,
    /// The slot of the parent that it has left.
    pub former_parent: Option<u32>,
}

#[derive(Default)]
pub(super) struct Scene {
    /// The game's types.
    pub schema: Schema,
    /// The world's settings for replication.
    pub rules: ReplicationRules,
    /// How poses are quantised in each tier, and how often they are sent.
    pub format: Format,
    /// The frame of the last batch of changes.
    pub frame: u64,
    /// The round that this frame is in.
    pub round: Round,
    /// The rounds for which a client keeps an entity that is out of range.
    pub grace: Round,
    /// The rounds after which an unanswered pose is sent whole, or `Round::MAX` with no keyframes.
    pub keyframe_interval: Round,
    /// Each entity's traits and components, by slot. A free slot's mirror does not replicate.
    pub mirrors: Vec<Mirror>,
    /// What interest reads of each entity, by slot.
    pub spots: Vec<Spot>,
    /// What a move reads of each entity, by slot.
    movers: Vec<Mover>,
    /// Each entity's pose as it is sent, and its recent past.
    pub motions: Motions,
    /// The slots that distance decides on, by where they are.
    pub grid: Grid,
    /// The slots that someone may see at any distance.
    pub unranged: BTreeSet<u32>,
    /// Which slots are attached to which.
    pub families: Families,
    /// The names and object references that travel as indices.
    pub exports: Exports,
    /// The predicted spawns that have lately been despawned.
    pub departed: Departed,
    /// The players' groups.
    pub groups: Groups,
    /// Some entity has had live numbers.
    pub has_live: bool,
    /// The recent values of all live numbers.
    pub rows: Rows,
}

impl Scene {
    pub fn new(schema: Schema, rules: ReplicationRules, rates: Rates) -> Self {
        Self {
            schema,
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

    /// Where an entity is, in world space.
    #[inline]
    pub fn position(&self, slot: u32) -> [f32; 3] {
        let ancestors = self.families.ancestors(slot);
        ancestors.fold(self.spots[slot as usize].position, |position, above| {
            self.exact(above).pose.transform_point(position)
        })
    }

    /// Changes a mirror. Returns whether its live numbers have begun to change after a pause.
    #[inline]
    pub fn change_mirror(
        &mut self,
        slot: u32,
        change: impl FnOnce(&mut Mirror, &mut Update),
    ) -> bool {
        let mirror = &mut self.mirrors[slot as usize];
        let had_live = mirror.news.live.is_some();
        let mut update = Update {
            schema: &self.schema,
            exports: &mut self.exports,
            rows: &mut self.rows,
            round: self.round,
            has_woken: false,
        };
        change(mirror, &mut update);
        if !had_live && mirror.news.live.is_some() {
            self.motions.by_slot[slot as usize].note_live();
            self.has_live = true;
        }
        update.has_woken
    }

    /// Takes in an entity's whole state.
    pub fn update(&mut self, change: EntityChange) -> Updated {
        let EntityChange {
            slot,
            entity,
            state,
            rules,
            template,
            level,
            parent,
        } = change;
        // A change has a template when it spawns the entity.
        if let Some(template) = &template {
            self.insert(slot, entity, level, template, &state);
        }
        let former_parent = self.families.set_parent(slot, parent);
        let is_reparented = former_parent != parent;
        let mirror = &mut self.mirrors[slot as usize];
        if is_reparented {
            mirror.note_parent(self.round);
            self.motions
                .enter_space(slot, state.pose.get(), parent.is_some(), self.round);
        }
        let affects_interest = template.is_some()
            || is_reparented
            || mirror.traits != state.traits
            || mirror.rules != rules;
        mirror.rules = rules;
        let has_woken = self.change_mirror(slot, |mirror, update| mirror.update(&state, update));
        if affects_interest {
            self.classify(slot, &state);
        }
        Updated {
            affects_interest,
            has_woken,
            is_reparented,
            former_parent: former_parent.filter(|_| is_reparented),
        }
    }

    /// Fills a slot with a new entity, whose mirror is as its template.
    fn insert(
        &mut self,
        slot: u32,
        entity: Entity,
        level: Option<u32>,
        template: &EntityState,
        state: &EntityState,
    ) {
        let at = slot as usize;
        let slots = self.mirrors.len().max(at + 1);
        self.mirrors.resize_with(slots, Mirror::default);
        self.spots.resize(slots, Spot::default());
        self.movers.resize(slots, Mover::default());

        // Clients need no pose of an entity that has none, or that is where their level put it.
        let pose = state.pose.get();
        let is_at_home =
            level.is_some() && state.traits.load_on_client && template.pose == state.pose;
        let changed = if is_at_home || !state.traits.has_pose {
            0
        } else {
            self.round
        };
        self.motions.insert(slot, entity, pose, changed);
        let mut update = Update {
            schema: &self.schema,
            exports: &mut self.exports,
            rows: &mut self.rows,
            round: 0,
            has_woken: false,
        };
        self.mirrors[at] = Mirror::new(entity, level, template, &mut update);
        self.movers[at].exact = ExactPose::new(pose);
    }

    /// Works out from an entity's traits and rules how views find it, and which of its moves are
    /// sent.
    fn classify(&mut self, slot: u32, state: &EntityState) {
        let at = slot as usize;
        let traits = state.traits;
        let position = state.pose.get().position();
        let special_to = if self.mirrors[at].rules.is_empty() {
            traits.owner
        } else {
            Spot::EVERYONE
        };
        self.spots[at] = Spot {
            position,
            special_to,
        };

        let mover = &mut self.movers[at];
        mover.in_grid = traits.replicates && !traits.always_relevant && state.parent.is_none();
        mover.sends_teleports = traits.replicates && traits.has_pose;
        mover.sends_moves = mover.sends_teleports && traits.replicates_movement;
        self.motions
            .set_cap(slot, self.format.cap(traits.update_frequency));

        if mover.in_grid {
            self.grid.place(slot, position);
        } else {
            self.grid.remove(slot);
        }
        if traits.replicates && (traits.always_relevant || special_to != Owner::SERVER) {
            self.unranged.insert(slot);
        } else {
            self.unranged.remove(&slot);
        }
    }

    /// Asks for what judging an entity, and then keeping it, will read.
    #[inline]
    pub fn prefetch_subject(&self, slot: u32) {
        prefetch(&self.mirrors[slot as usize]);
        prefetch(&self.motions.by_slot[slot as usize]);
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

    /// An entity's live numbers, if it has any.
    #[inline]
    pub fn live(&self, slot: u32) -> Option<&Live> {
        if self.motions.by_slot[slot as usize].has_live() {
            self.mirrors[slot as usize].news.live.as_deref()
        } else {
            None
        }
    }

    /// Writes the body of a pose, with the live numbers that the mark asks for. `count_bits` is told
    /// the type and the bits of each of those.
    #[inline]
    pub fn encode(
        &self,
        out: &mut BitWriter,
        slot: u32,
        mark: Mark,
        usual: Usual,
        count_bits: impl FnMut(u32, usize),
    ) {
        let round = self.round;
        let mut rider = None;
        let mut numbers = None;
        if let Some(live) = self.live(slot)
            && let Some(audience) = mark.audience()
            && live.listed[audience] != 0
        {
            // An absolute pose has no baseline, which counts as one of round 0.
            let base = if mark.age() == 0 {
                0
            } else {
                round - mark.age()
            };
            let recorded = self.mirrors[slot as usize].news.recorded[audience];
            let moved = self.motions.by_slot[slot as usize].changed[mark.tier() as usize];
            let to_tell = Rider {
                is_pose_old: moved <= base,
                needs: (recorded > base).then(|| round - recorded),
            };
            // With no rider, the client takes all of that from the baseline.
            let difference = live.since(&self.rows, mark, audience, round);
            if !difference.is_empty() || to_tell != Rider::default() {
                rider = Some(to_tell);
                numbers = Some(difference);
            }
        }
        self.motions
            .encode(out, &self.format, slot, mark, (rider, usual), round);
        if let Some(numbers) = numbers {
            numbers.write(out, count_bits);
        }
    }

    pub fn remove(&mut self, slot: u32) {
        let Mirror { entity, news, .. } = std::mem::take(&mut self.mirrors[slot as usize]);
        if let Some(live) = &news.live {
            self.rows.release(live);
        }
        if entity.is_predicted() {
            self.departed.insert(entity, self.round);
        }
        self.families.set_parent(slot, None);
        self.motions.remove(slot);
        self.grid.remove(slot);
        self.unranged.remove(&slot);
    }
}
