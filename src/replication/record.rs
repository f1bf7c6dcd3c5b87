//! The bits of a record. `EG(k)` is an Exp-Golomb number of order k, and `x?` a flag, then x if it is set.
//!
//! ```text
//! record     = handle gap EG(0) | 0 | 0 | changes                     an update
//!            | handle gap EG(0) | 0 | 1                               a despawn
//!            | handle gap EG(0) | 1 | guid | (prefab EG(0) | changes)?   a spawn
//! guid       = (high 32 bits, if not as the spawn before)? | zigzag difference of the low 32 EG(1)
//! changes    = traits? | position: 3 floats? | rotation: 4 floats? | component? until a flag of 0
//! traits     = owner EG(0) | tenure EG(0) | update frequency: float? | 8 flags
//! component  = type EG(1) | removed | leaf? until a flag of 0, unless removed
//! leaf       = leaf gap EG(0) | exact | length EG(1) | its bytes in wire form
//! ```
//!
//! A spawn's changes are relative to the entity's template: its place in a level, its prefab, or nothing.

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
    next_handle: u32,
    guid: u64,
}

impl RecordHeads {
    #[cfg(feature = "runtime")]
    pub const MAX_BITS: usize = 51 + 1 + 33 + 64;

    /// Handles must ascend.
    #[cfg(feature = "runtime")]
    pub fn write(&mut self, out: &mut BitWriter, handle: u32, head: Head) {
        out.number(
            handle - std::mem::replace(&mut self.next_handle, handle + 1),
            0,
        );
        let Head::Spawn(entity) = head else {
            return out.put(u64::from(head == Head::Despawn) << 1, 2);
        };
        let (guid, last) = (
            entity.to_bits(),
            std::mem::replace(&mut self.guid, entity.to_bits()),
        );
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
        if !bits.flag()? {
            return Ok((
                handle,
                if bits.flag()? {
                    Head::Despawn
                } else {
                    Head::Update
                },
            ));
        }
        let high = if bits.flag()? {
            bits.take(32)?
        } else {
            self.guid >> 32
        };
        self.guid = high << 32
            | u64::from((self.guid as u32).wrapping_add_signed(unzigzag(bits.number(1)?)));
        Ok((handle, Head::Spawn(Entity::from_bits(self.guid))))
    }
}
