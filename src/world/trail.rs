//! Where entities were in recent frames: an undo log of the captured moves, in local poses.
//!
//! An entity at rest costs nothing, and one that moves without turning costs no rotation.

use std::collections::VecDeque;

use glam::{Quat, Vec3};
use rustc_hash::FxHashMap;

use crate::growth::push_thriftily;
use crate::ids::Entity;
use crate::pose::Pose;

/// What one capture overwrote. Each list is sorted by slot.
#[derive(Default)]
struct Undo {
    /// The frame of the capture.
    frame: u64,
    /// The slot and the earlier position of each entity that moved or turned.
    positions: Vec<(u32, [f32; 3])>,
    /// The slot and the earlier rotation of each entity that turned.
    rotations: Vec<(u32, [f32; 4])>,
    /// The slots of the entities that jumped.
    teleports: Vec<u32>,
    /// The slot and the earlier parent of each entity that got another.
    parents: Vec<(u32, Option<Entity>)>,
    /// The square of the longest move that was no jump and no change of parent.
    longest_squared: f32,
}

/// What the trail knows of the entity in one slot.
#[derive(Clone, Copy)]
struct Captured {
    /// Its pose at the last capture.
    pose: Pose,
    /// The frame of the capture that first had it.
    spawn_frame: u64,
}

#[derive(Default)]
pub(super) struct Trail {
    /// The entities as they were last captured, by slot.
    captured: Vec<Captured>,
    /// The recent captures, newest last. While it is empty, nothing is recorded.
    log: VecDeque<Undo>,
    /// The parents of those that had one at the last capture, by slot.
    parents: FxHashMap<u32, Entity>,
}

/// A slot's value in a list that is sorted by slot.
fn find<T: Copy>(list: &[(u32, T)], slot: u32) -> Option<T> {
    let at = list.binary_search_by_key(&slot, |&(slot, _)| slot).ok()?;
    let (_, value) = list[at];
    Some(value)
}

impl Trail {
    /// Starts the capture of `frame`, and forgets those more than `depth` frames older.
    pub fn begin(&mut self, frame: u64, depth: u64, slots: usize) {
        let unused = Captured {
            pose: Pose::IDENTITY,
            spawn_frame: 0,
        };
        self.captured.resize(slots, unused);
        // The lists of a forgotten capture are used again, which saves allocating.
        let mut undo = Undo::default();
        while let Some(old) = self.log.pop_front_if(|undo| undo.frame + depth < frame) {
            undo = old;
        }
        undo.positions.clear();
        undo.rotations.clear();
        undo.teleports.clear();
        undo.parents.clear();
        undo.longest_squared = 0.0;
        undo.positions.reserve_exact(self.usual_moves());
        self.log.push_back(Undo { frame, ..undo });
    }

    /// A guess at how many entities move in one capture.
    pub fn usual_moves(&self) -> usize {
        let last_two = self.log.iter().rev().take(2);
        last_two.map(|undo| undo.positions.len()).max().unwrap_or(0)
    }

    pub fn spawned(&mut self, slot: u32, pose: Pose, parent: Option<Entity>) {
        if let Some(undo) = self.log.back() {
            self.captured[slot as usize] = Captured {
                pose,
                spawn_frame: undo.frame,
            };
            self.replace_parent(slot, parent);
        }
    }

    fn replace_parent(&mut self, slot: u32, parent: Option<Entity>) -> Option<Entity> {
        match parent {
            Some(parent) => self.parents.insert(slot, parent),
            None => self.parents.remove(&slot),
        }
    }

    /// Call it before [`moved`](Self::moved), for the move into the new space.
    pub fn reparented(&mut self, slot: u32, parent: Option<Entity>) {
        let before = self.replace_parent(slot, parent);
        if let Some(undo) = self.log.back_mut() {
            undo.parents.push((slot, before));
        }
    }

    #[inline]
    pub fn moved(&mut self, slot: u32, pose: Pose, teleport: bool) {
        let Some(undo) = self.log.back_mut() else {
            return;
        };
        let before = std::mem::replace(&mut self.captured[slot as usize].pose, pose);
        push_thriftily(&mut undo.positions, (slot, before.position()));
        if before.rotation() != pose.rotation() {
            push_thriftily(&mut undo.rotations, (slot, before.rotation()));
        }
        if teleport {
            undo.teleports.push(slot);
        } else if undo.parents.last().is_none_or(|&(last, _)| last != slot) {
            let squared = before.vector().distance_squared(pose.vector());
            undo.longest_squared = undo.longest_squared.max(squared);
        }
    }

    /// The captures after `frame` that can concern the entity now in `slot`, oldest first.
    fn after(&self, slot: u32, frame: u64) -> impl Iterator<Item = &Undo> {
        let frame = frame.max(self.captured[slot as usize].spawn_frame);
        let first = self.log.partition_point(|undo| undo.frame <= frame);
        self.log.range(first..)
    }

    /// Where the entity was at `frame`: what the first later capture overwrote, or else where it is
    /// still.
    pub fn pose_at(&self, slot: u32, frame: u64) -> Pose {
        let now = self.captured[slot as usize].pose;
        let position = self
            .after(slot, frame)
            .find_map(|undo| find(&undo.positions, slot));
        let rotation = self
            .after(slot, frame)
            .find_map(|undo| find(&undo.rotations, slot));
        Pose::from_parts(
            position.map_or(now.vector(), Vec3::from),
            rotation.map_or(now.quaternion(), Quat::from_array),
        )
    }

    /// The entity's parent at `frame`.
    pub fn parent_at(&self, slot: u32, frame: u64) -> Option<Entity> {
        self.after(slot, frame)
            .find_map(|undo| find(&undo.parents, slot))
            .unwrap_or_else(|| self.parents.get(&slot).copied())
    }

    /// The frames after `from`, up to `to`, in which the entity got another parent.
    pub fn reparentings(&self, slot: u32, from: u64, to: u64) -> impl Iterator<Item = u64> {
        self.after(slot, from)
            .take_while(move |undo| undo.frame <= to)
            .filter(move |undo| find(&undo.parents, slot).is_some())
            .map(|undo| undo.frame)
    }

    /// The furthest that an entity can have gone within the trail, if it is not among
    /// [`leapers`](Self::leapers).
    pub fn longest_way(&self) -> f32 {
        let longest = self.log.iter().map(|undo| undo.longest_squared.sqrt());
        longest.sum()
    }

    /// The slots of those that have teleported or got another parent within the trail.
    pub fn leapers(&self) -> impl Iterator<Item = u32> {
        self.log.iter().flat_map(|undo| {
            let reparented = undo.parents.iter().map(|&(slot, _)| slot);
            undo.teleports.iter().copied().chain(reparented)
        })
    }

    /// The frame in which the round that begins with `frame` was captured. After a hitch, that is a
    /// later one.
    pub fn capture_of(&self, frame: u64) -> u64 {
        match self.log.partition_point(|undo| undo.frame < frame) {
            0 => frame,
            at => self.log.get(at).map_or(frame, |undo| undo.frame),
        }
    }

    /// The first capture after `frame` in which the entity had moved or turned.
    pub fn next_move(&self, slot: u32, frame: u64) -> Option<u64> {
        self.after(slot, frame)
            .find(|undo| find(&undo.positions, slot).is_some())
            .map(|undo| undo.frame)
    }

    /// The frame in which the entity spawned, if that was since the trail began.
    pub fn spawn_frame(&self, slot: u32) -> u64 {
        self.captured[slot as usize].spawn_frame
    }

    /// The frame of the last teleport after `from`, up to `to`.
    pub fn last_teleport(&self, slot: u32, from: u64, to: u64) -> Option<u64> {
        let between = self.after(slot, from).take_while(|undo| undo.frame <= to);
        between
            .filter(|undo| undo.teleports.binary_search(&slot).is_ok())
            .last()
            .map(|undo| undo.frame)
    }
}
