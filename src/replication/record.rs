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
//! leaf       = leaf gap EG(0) | exact | length EG(1) | its bytes in wire form
//! ```
//!
//! A spawn's changes are relative to the entity's template: its place in a level, its prefab, or
//! nothing.

use crate::bits::{BadBits, BitReader, unzigzag};
#[cfg(feature = "runtime")]
use crate::bits::{BitWriter, zigzag};
use crate::ids::Entity;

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
