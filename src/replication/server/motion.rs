//! Every entity's pose, when it last changed in each tier, and the recent past that baselines refer
//! to.

use super::past::{NO_TRACK, Past};
use crate::bits::BitWriter;
use crate::ids::Entity;
use crate::interest::Tier;
use crate::pose::Pose;
use crate::pose_format::{Axes, Cadence, Format, precision, rotation_vector};
use crate::replication::codec::{Guesses, Mark, WINDOW, write_body};
use crate::replication::flags::{Flags, Rider, Usual};
use crate::time::Round;

/// The halves of a pose. Each has its own past, as most of what moves seldom turns.
const POSITION: usize = 0;
const ROTATION: usize = 1;

/// What the send loop reads of an entity, in one cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct Motion {
    /// By tier: the round in which the quantised pose changed, or came to rest.
    /// 0 if clients need no pose: there is none, or it is where its level put it.
    pub changed: [Round; 3],
    /// The round of its last teleport, or 0.
    teleported: Round,
    /// The round in which it last turned while it was moving.
    turned: Round,
    /// The round in which it last ended a rest in every tier.
    set_off: Round,
    /// Its track in the past of each half, or `NO_TRACK`.
    tracks: [u32; 2],
    /// Its own limit on how often its pose is sent, from [`Format::cap`].
    cap: u32,
    /// The offset of its cadence, which spreads entities over the rounds.
    phase: u16,
    /// A bit for each tier in which it has not come to rest.
    moving: u8,
    /// [`Motion::HAS_LIVE`] and [`Motion::HAS_PARENT`].
    flags: u8,
    /// Its position, and then its rotation as a vector.
    axes: Axes,
}

impl Motion {
    /// Its mirror has live numbers. The send loop looks there only if so.
    const HAS_LIVE: u8 = 1;
    /// Its poses are local ones.
    const HAS_PARENT: u8 = 2;

    #[inline]
    pub fn has_live(&self) -> bool {
        self.flags & Self::HAS_LIVE != 0
    }

    pub fn note_live(&mut self) {
        self.flags |= Self::HAS_LIVE;
    }

    #[inline]
    pub fn has_parent(&self) -> bool {
        self.flags & Self::HAS_PARENT != 0
    }

    #[inline]
    pub fn is_moving(&self, tier: Tier) -> bool {
        (self.moving >> tier as u8) & 1 == 1
    }

    /// Whether clients have had it at rest until `round`.
    pub fn was_resting(&self, round: Round) -> bool {
        self.moving == 0 || self.set_off == round
    }

    #[inline]
    pub fn cadence(&self, format: &Format, tier: Tier) -> Cadence {
        format.capped(tier, self.cap, self.phase)
    }

    /// Whether a whole gap between two of its poses has passed since it last changed in `tier`.
    #[inline]
    fn is_still_for_a_gap(&self, format: &Format, tier: Tier, round: Round) -> bool {
        let unchanged = round - self.changed[tier as usize];
        self.cadence(format, tier).fits_in(unchanged)
    }

    #[inline]
    fn halves(&self) -> [[f32; 3]; 2] {
        let [x, y, z, rx, ry, rz] = self.axes;
        [[x, y, z], [rx, ry, rz]]
    }

    #[inline]
    fn set_pose(&mut self, pose: Pose, has_turned: bool) {
        self.axes[..3].copy_from_slice(&pose.position());
        if has_turned {
            self.axes[3..].copy_from_slice(&rotation_vector(pose));
        }
    }
}

#[derive(Default)]
pub(super) struct Motions {
    /// The motion of each entity.
    pub by_slot: Vec<Motion>,
    /// The past of each half. Whatever is moving has a track of its position.
    pasts: [Past; 2],
}

impl Motions {
    /// `changed` is the present round, or 0 if clients know this pose already.
    pub fn insert(&mut self, slot: u32, entity: Entity, pose: Pose, changed: Round) {
        let untracked = Motion {
            tracks: [NO_TRACK; 2],
            ..Motion::default()
        };
        if self.by_slot.len() <= slot as usize {
            self.by_slot.resize(slot as usize + 1, untracked);
        }
        let motion = &mut self.by_slot[slot as usize];
        *motion = Motion {
            changed: [changed; 3],
            phase: Cadence::phase_of(entity),
            ..untracked
        };
        motion.set_pose(pose, true);
    }

    /// Starts an entity over, at rest at `pose` in another space.
    pub fn enter_space(&mut self, slot: u32, pose: Pose, has_parent: bool, round: Round) {
        self.remove(slot);
        let motion = &mut self.by_slot[slot as usize];
        motion.set_pose(pose, true);
        motion.changed = [round; 3];
        motion.moving = 0;
        motion.flags &= !Motion::HAS_PARENT;
        if has_parent {
            motion.flags |= Motion::HAS_PARENT;
        }
    }

    pub fn set_cap(&mut self, slot: u32, cap: u32) {
        self.by_slot[slot as usize].cap = cap;
    }

    pub fn remove(&mut self, slot: u32) {
        self.forget(slot, POSITION);
        self.forget(slot, ROTATION);
    }

    /// Ends the track of one half, if it has one.
    fn forget(&mut self, slot: u32, half: usize) {
        let track = std::mem::replace(&mut self.by_slot[slot as usize].tracks[half], NO_TRACK);
        if track != NO_TRACK
            && let Some(heir) = self.pasts[half].end(track)
        {
            self.by_slot[heir as usize].tracks[half] = track;
        }
    }

    /// Returns a bit for each tier in which this ends a rest.
    #[inline]
    pub fn move_to(
        &mut self,
        format: &Format,
        slot: u32,
        pose: Pose,
        has_turned: bool,
        teleport: bool,
        round: Round,
    ) -> u8 {
        let motion = &mut self.by_slot[slot as usize];
        let before = motion.axes;
        let halves_before = motion.halves();
        motion.set_pose(pose, has_turned);
        let was_moving = motion.moving;
        for tier in Tier::ALL {
            // Clients know a placed entity's first pose exactly, so for that any move is news.
            let first = motion.changed[tier as usize] == 0 && before != motion.axes;
            let precision = precision(tier, motion.has_parent());
            if teleport || first || format.differs(precision, &before, &motion.axes) {
                motion.changed[tier as usize] = round;
                motion.moving |= 1 << tier as u8;
            }
        }
        if was_moving == 0 {
            motion.set_off = round;
        }
        if teleport {
            motion.teleported = round;
        }
        // A new track starts from the pose before this move, which stands for all of its past.
        if motion.moving != 0 {
            let mut track = |motion: &mut Motion, half: usize| {
                if motion.tracks[half] == NO_TRACK {
                    motion.tracks[half] = self.pasts[half].begin(slot, halves_before[half]);
                }
            };
            track(motion, POSITION);
            if has_turned {
                motion.turned = round;
                track(motion, ROTATION);
            }
        }
        motion.moving & !was_moving
    }

    /// Records this round's poses, and brings to rest what has not changed for one of its own gaps.
    pub fn end_round(&mut self, format: &Format, round: Round) {
        // Tracks that have been the same for the whole window end after both passes, as ending one
        // moves another.
        let mut forgotten = Vec::new();
        for (slot, past) in self.pasts[ROTATION].record(round) {
            let motion = &self.by_slot[slot as usize];
            *past = motion.halves()[ROTATION];
            if round - motion.turned >= WINDOW {
                forgotten.push((slot, ROTATION));
            }
        }
        for (slot, past) in self.pasts[POSITION].record(round) {
            let motion = &mut self.by_slot[slot as usize];
            *past = motion.halves()[POSITION];
            if motion.changed == [round; 3] {
                continue;
            }
            for tier in Tier::ALL {
                if motion.is_moving(tier) && motion.is_still_for_a_gap(format, tier, round) {
                    motion.changed[tier as usize] = round;
                    motion.moving &= !(1 << tier as u8);
                }
            }
            let is_out_of_window = |&changed: &Round| round - changed >= WINDOW;
            if motion.moving == 0 && motion.changed.iter().all(is_out_of_window) {
                forgotten.push((slot, POSITION));
            }
        }
        for (slot, half) in forgotten {
            self.forget(slot, half);
        }
    }

    /// Asks for what [`encode`](Self::encode) will read.
    #[inline]
    pub fn prefetch_past(&self, slot: u32, mark: Mark, round: Round) {
        let tracks = self.by_slot[slot as usize].tracks;
        let base = round - mark.age();
        for (past, track) in self.pasts.iter().zip(tracks) {
            past.prefetch(base, track);
            past.prefetch(base - mark.span(), track);
        }
    }

    /// Writes the body of a pose, up to its numbers.
    pub fn encode(
        &self,
        out: &mut BitWriter,
        format: &Format,
        slot: u32,
        mark: Mark,
        (rider, usual): (Option<Rider>, Usual),
        round: Round,
    ) {
        let motion = &self.by_slot[slot as usize];
        let tier = mark.tier();
        let precision = precision(tier, motion.has_parent());
        let steps_at = |round: Round| {
            let half = |half: usize| {
                self.pasts[half]
                    .at(round, motion.tracks[half])
                    .copied()
                    .unwrap_or(motion.halves()[half])
            };
            let [x, y, z] = half(POSITION);
            let [rx, ry, rz] = half(ROTATION);
            format.quantise(precision, &[x, y, z, rx, ry, rz])
        };
        // An absolute pose has no baseline, which counts as one of round 0.
        let (base, guesses) = if mark.age() > 0 {
            let base = round - mark.age();
            let guesses = Guesses::new(mark, steps_at(base), steps_at(base - mark.span()));
            (base, guesses)
        } else {
            (0, Guesses::default())
        };
        let teleported = (motion.teleported > base).then(|| round - motion.teleported);
        // A slow tier takes a gap to notice a rest. A client that gains the entity meanwhile need
        // not wait for it.
        let resting = !motion.is_moving(tier) || (base == 0 && !motion.is_moving(Tier::Near));
        let flags = Flags {
            resting,
            teleported,
            rider,
        };
        write_body(
            out,
            mark,
            flags,
            usual,
            &format.quantise(precision, &motion.axes),
            &guesses,
        );
    }
}
