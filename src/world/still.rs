//! Copies every entity as of one frame, a part in each later frame, while the world goes on.
//!
//! An entity that is about to change is copied out of turn. For a move or a write it is enough to keep
//! the pose or the component, so a world in which everything changes costs little more than one at
//! rest.

use std::ops::Range;

use bytes::BufMut;
use prost::{Message, encoding};

use super::components::Stored;
use super::{Dirt, EntityData};
use crate::bits::BitSet;
use crate::ids::Entity;
use crate::mail::{EntityDescription, RuleDescription};
use crate::pose::Pose;

/// One turn ends after this many slots, or this many bytes.
const TURN_SLOTS: usize = 4_096;
const TURN_BYTES: usize = 512 << 10;

/// The fields of an `EntityDescription` that have its components.
const TYPES: u32 = 6;
const VALUES: u32 = 7;

/// Encodes the entities of a save.
#[derive(Default)]
pub(super) struct EntityWriter {
    pub bytes: Vec<u8>,
    /// The entity that is being written, until its length is known.
    entity: Vec<u8>,
    /// The same for a component.
    value: Vec<u8>,
}

impl EntityWriter {
    /// `pose` is in the space of `parent`.
    pub fn write(&mut self, data: &EntityData, parent: Option<Entity>, pose: Pose) {
        self.write_as_it_was(data, parent, pose, |_| None);
    }

    /// `former` gives the value of each type of component that has been written since.
    fn write_as_it_was<'a>(
        &mut self,
        data: &EntityData,
        parent: Option<Entity>,
        pose: Pose,
        former: impl Fn(u32) -> Option<&'a [u8]>,
    ) {
        let rules = data.rules().iter().filter(|rule| rule.player.is_none());
        let outline = EntityDescription {
            guid: data.id.to_bits(),
            parent: parent.map(Entity::to_bits),
            rules: rules.map(RuleDescription::of).collect(),
            ..EntityDescription::outline(data.traits, pose, data.outlasts_owner)
        };
        self.entity.clear();
        outline.encode_raw(&mut self.entity);
        // The components are appended by hand, so that none allocates.
        for stored in data.components.iter() {
            self.value.clear();
            match former(stored.ty) {
                Some(bytes) => self.value.put_slice(bytes),
                None => stored.encode(&mut self.value),
            }
            encoding::uint32::encode(TYPES, &stored.ty, &mut self.entity);
            encoding::bytes::encode(VALUES, &self.value, &mut self.entity);
        }
        encoding::encode_varint(self.entity.len() as u64, &mut self.bytes);
        self.bytes.put_slice(&self.entity);
    }
}

/// What is kept of an entity that has changed, and is not copied yet.
#[derive(Clone, Copy, Default)]
struct Kept {
    pose: Option<Pose>,
    /// The index of its last `FormerValue`.
    value: Option<u32>,
}

/// A component as it was in the save's frame.
struct FormerValue {
    ty: u32,
    /// Where it is among the bytes of all such values.
    bytes: Range<usize>,
    /// The index of the one before it that is of the same entity.
    next: Option<u32>,
}

#[derive(Default)]
struct FormerValues {
    list: Vec<FormerValue>,
    bytes: Vec<u8>,
}

impl FormerValues {
    fn find(&self, kept: Kept, ty: u32) -> Option<&[u8]> {
        let at = |index: Option<u32>| Some(&self.list[index? as usize]);
        let mut values = std::iter::successors(at(kept.value), |value| at(value.next));
        let value = values.find(|value| value.ty == ty)?;
        Some(&self.bytes[value.bytes.clone()])
    }
}

pub(super) struct Still {
    /// One for each slot that there was in that frame.
    kept: Vec<Kept>,
    values: FormerValues,
    /// The slots that have been copied, or were empty.
    done: BitSet,
    /// The slot at which the next turn begins.
    next: usize,
    pub writer: EntityWriter,
}

impl Still {
    pub fn new(slots: usize) -> Self {
        Self {
            kept: vec![Kept::default(); slots],
            values: FormerValues::default(),
            done: BitSet::default(),
            next: 0,
            writer: EntityWriter::default(),
        }
    }

    pub fn before_change(&mut self, slot: u32, data: &EntityData, dirt: Dirt) {
        let Some(kept) = self.kept.get_mut(slot as usize) else {
            return;
        };
        if dirt.has(Dirt::STATE) {
            self.copy(slot, data);
        } else if dirt.has(Dirt::POSE) {
            kept.pose.get_or_insert(data.pose);
        }
    }

    pub fn before_write(&mut self, slot: u32, stored: &Stored) {
        let Some(kept) = self.kept.get_mut(slot as usize) else {
            return;
        };
        if self.done.contains(slot) || self.values.find(*kept, stored.ty).is_some() {
            return;
        }
        let FormerValues { list, bytes } = &mut self.values;
        let start = bytes.len();
        stored.encode(bytes);
        let next = kept.value.replace(list.len() as u32);
        list.push(FormerValue {
            ty: stored.ty,
            bytes: start..bytes.len(),
            next,
        });
    }

    /// Copies the next few entities. Returns whether that was the last of them.
    pub fn take_turn(&mut self, rows: &[EntityData]) -> bool {
        let end = self.kept.len().min(self.next + TURN_SLOTS);
        let full = self.writer.bytes.len() + TURN_BYTES;
        while self.next < end && self.writer.bytes.len() < full {
            self.copy(self.next as u32, &rows[self.next]);
            self.next += 1;
        }
        self.next == self.kept.len()
    }

    fn copy(&mut self, slot: u32, data: &EntityData) {
        if self.done.insert(slot) && data.alive {
            let kept = self.kept[slot as usize];
            let pose = kept.pose.unwrap_or(data.pose);
            let former = |ty| self.values.find(kept, ty);
            self.writer
                .write_as_it_was(data, data.linked_parent(), pose, former);
        }
    }
}
