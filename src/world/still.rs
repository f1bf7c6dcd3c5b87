//! Copies every entity as of one frame, a part in each later frame, while the world goes on.
//!
//! An entity that is about to change is copied out of turn. For a move it is enough to keep the
//! pose, so a world in which everything moves costs hardly more than one at rest.

use bytes::BufMut;
use prost::{Message, encoding};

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
            stored.encode(&mut self.value);
            encoding::uint32::encode(TYPES, &stored.ty, &mut self.entity);
            encoding::bytes::encode(VALUES, &self.value, &mut self.entity);
        }
        encoding::encode_varint(self.entity.len() as u64, &mut self.bytes);
        self.bytes.put_slice(&self.entity);
    }
}

pub(super) struct Still {
    /// For each slot that there was in that frame: its entity's pose then, if it has moved since.
    poses: Vec<Option<Pose>>,
    /// The slots that have been copied, or were empty.
    done: BitSet,
    /// The slot at which the next turn begins.
    next: usize,
    pub writer: EntityWriter,
}

impl Still {
    pub fn new(slots: usize) -> Self {
        Self {
            poses: vec![None; slots],
            done: BitSet::default(),
            next: 0,
            writer: EntityWriter::default(),
        }
    }

    pub fn before_change(&mut self, slot: u32, data: &EntityData, dirt: Dirt) {
        let Some(pose) = self.poses.get_mut(slot as usize) else {
            return;
        };
        if dirt.has(Dirt::STATE | Dirt::EDIT) {
            self.copy(slot, data);
        } else {
            pose.get_or_insert(data.pose);
        }
    }

    /// Copies the next few entities. Returns whether that was the last of them.
    pub fn take_turn(&mut self, rows: &[EntityData]) -> bool {
        let end = self.poses.len().min(self.next + TURN_SLOTS);
        let full = self.writer.bytes.len() + TURN_BYTES;
        while self.next < end && self.writer.bytes.len() < full {
            self.copy(self.next as u32, &rows[self.next]);
            self.next += 1;
        }
        self.next == self.poses.len()
    }

    fn copy(&mut self, slot: u32, data: &EntityData) {
        if self.done.insert(slot) && data.alive {
            let pose = self.poses[slot as usize].unwrap_or(data.pose);
            self.writer.write(data, data.linked_parent(), pose);
        }
    }
}
