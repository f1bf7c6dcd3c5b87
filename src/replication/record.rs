//! The bits of a record. `EG(k)` is an Exp-Golomb number of order k, and `x?` a flag, then x if it
//! is set.
//!
//! ```text
//! record     = handle gap EG(0) | 0 | 0 | changes                     an update
//!            | handle gap EG(0) | 0 | 1                               a despawn
//!            | handle gap EG(0) | 1 | guid | (prefab EG(0) | changes)?   a spawn
//! guid       = (high 32 bits, if not as the spawn before)? | zigzag difference of the low 32 EG(1)
//! changes    = traits? | position: 3 floats? | rotation: 4 floats? | component? until a flag of 0
//! traits     = owner EG(0) | ownership epoch EG(0) | update frequency: float? | 8 flags
//! component  = type EG(1) | removed | leaf? until a flag of 0, unless removed
//!            | the number of types EG(1) | notes
//!            | the number of types + 1 EG(1) | age EG(0) | (the parent's guid: 64)?
//! leaf       = leaf gap EG(0) | exact | blob: length EG(1), and its bytes in wire form
//!            | leaf gap EG(0) | 1 | an empty blob | exact | edit? until a flag of 0
//! edit       = age EG(0) | index EG(3) | elements removed EG(0) | blob: the list of those added
//! notes      = age EG(0) | in the group | (count EG(1) | (type EG(1) | leaf EG(1)), that many times)?
//! ```
//!
//! Edits and notes come with the feature "deltas", and parents with "parents". Each has the place of something that protocol 1
//! never writes, so one reader serves both. An *age* is a number of rounds before the packet's.
//!
//! A spawn's changes are relative to the entity's template: its place in a level, its prefab, or
//! nothing.

use super::numbers::MAX_NUMBERS;
use crate::bits::{BadBits, BitReader, unzigzag};
#[cfg(feature = "runtime")]
use crate::bits::{BitWriter, zigzag};
use crate::ids::Entity;
use crate::time::Round;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Head {
    Update,
    Despawn,
    Spawn(Entity),
}

/// What the writer and the reader of one packet remember from record to record.
#[derive(Default)]
pub(super) struct RecordHeads {
    /// The handle that a gap of 0 stands for.
    next_handle: u32,
    /// The GUID of the last spawn, which the next is a difference from.
    guid: u64,
}

impl RecordHeads {
    /// The most bits that a handle gap, the spawn flag and a GUID take.
    #[cfg(feature = "runtime")]
    pub const MAX_BITS: usize = 51 + 1 + 33 + 64;

    /// Handles must ascend.
    #[cfg(feature = "runtime")]
    pub fn write(&mut self, out: &mut BitWriter, handle: u32, head: Head) {
        out.number(handle - self.next_handle, 0);
        self.next_handle = handle + 1;
        let Head::Spawn(entity) = head else {
            // Two flags at once: it is no spawn, and whether it is a despawn.
            out.put(u64::from(head == Head::Despawn) << 1, 2);
            return;
        };
        let guid = entity.to_bits();
        let last = self.guid;
        self.guid = guid;
        out.flag(true);
        if out.flag(guid >> 32 != last >> 32) {
            out.put(guid >> 32, 32);
        }
        out.number(zigzag((guid as u32).wrapping_sub(last as u32) as i32), 1);
    }

    pub fn read(&mut self, bits: &mut BitReader) -> Result<(u32, Head), BadBits> {
        let handle = self
            .next_handle
            .checked_add(bits.number(0)?)
            .ok_or(BadBits)?;
        self.next_handle = handle.checked_add(1).ok_or(BadBits)?;
        let is_spawn = bits.flag()?;
        if !is_spawn {
            let head = if bits.flag()? {
                Head::Despawn
            } else {
                Head::Update
            };
            return Ok((handle, head));
        }
        let high = if bits.flag()? {
            bits.take(32)?
        } else {
            self.guid >> 32
        };
        let low = (self.guid as u32).wrapping_add_signed(unzigzag(bits.number(1)?));
        self.guid = (high << 32) | u64::from(low);
        Ok((handle, Head::Spawn(Entity::from_bits(self.guid))))
    }
}

/// A leaf whose numbers ride with poses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct LiveLeaf {
    /// The index of its component's type.
    pub ty: u32,
    /// Its number within that type.
    pub leaf: u32,
}

/// What a record says beside the entity's state.
#[derive(Default, PartialEq, Eq)]
pub(super) struct Notes {
    /// The rounds for which the entity has been in this state.
    pub age: Round,
    /// The client predicts another's entity, and is sent the fields for that owner's group.
    pub is_in_group: bool,
    /// The live leaves in the order of their numbers, if that has changed.
    pub live: Option<Vec<LiveLeaf>>,
}

impl Notes {
    #[cfg(feature = "runtime")]
    pub fn write(&self, out: &mut BitWriter) {
        out.number(self.age, 0);
        out.flag(self.is_in_group);
        out.flag(self.live.is_some());
        if let Some(live) = &self.live {
            out.number(live.len() as u32, 1);
            for leaf in live {
                out.number(leaf.ty, 1);
                out.number(leaf.leaf, 1);
            }
        }
    }

    pub fn read(bits: &mut BitReader) -> Result<Self, BadBits> {
        let mut notes = Self {
            age: bits.number(0)?,
            is_in_group: bits.flag()?,
            live: None,
        };
        if bits.flag()? {
            let count = bits.number(1)?;
            if count as usize > MAX_NUMBERS {
                return Err(BadBits);
            }
            let live = notes.live.insert(Vec::new());
            for _ in 0..count {
                live.push(LiveLeaf {
                    ty: bits.number(1)?,
                    leaf: bits.number(1)?,
                });
            }
        }
        Ok(notes)
    }
}

/// An entity's last change of parent.
#[derive(Clone, Copy)]
pub(super) struct Reparenting {
    /// The rounds since, in which its poses have been in the new space.
    pub age: Round,
    pub parent: Option<Entity>,
}

impl Reparenting {
    #[cfg(feature = "runtime")]
    pub fn write(self, out: &mut BitWriter) {
        out.number(self.age, 0);
        out.flag(self.parent.is_some());
        if let Some(parent) = self.parent {
            out.put(parent.to_bits() >> 32, 32);
            out.put(parent.to_bits() & 0xffff_ffff, 32);
        }
    }

    pub fn read(bits: &mut BitReader) -> Result<Self, BadBits> {
        let age = bits.number(0)?;
        let mut parent = None;
        if bits.flag()? {
            parent = Some(Entity::from_bits((bits.take(32)? << 32) | bits.take(32)?));
        }
        Ok(Self { age, parent })
    }
}

/// Where an edit replaces some elements of a list by others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Splice {
    /// The index of the first, after the edits before it.
    pub index: u32,
    /// How many go.
    pub removed: u32,
}

impl Splice {
    /// Writes an edit, up to its blob.
    #[cfg(feature = "runtime")]
    pub fn write(self, out: &mut BitWriter, age: Round) {
        out.number(age, 0);
        out.number(self.index, 3);
        out.number(self.removed, 0);
    }

    /// Returns it with the edit's age.
    pub fn read(bits: &mut BitReader) -> Result<(Self, Round), BadBits> {
        let age = bits.number(0)?;
        let splice = Self {
            index: bits.number(3)?,
            removed: bits.number(0)?,
        };
        Ok((splice, age))
    }
}
