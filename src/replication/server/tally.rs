//! What the Replicator can tell of its work: where the bytes went.

use rustc_hash::FxHashMap;

use super::Output;
use crate::schema::Schema;

/// What has been packed since it was last taken.
#[derive(Default)]
pub(super) struct Tally {
    /// How many poses were packed.
    pub pose_updates: u64,
    /// The bytes that those poses take.
    pub pose_bytes: u64,
    /// The bits of the poses in datagrams, by tier.
    pub tier_bits: [u64; 3],
    /// The bits of components and events, by the index of their type.
    type_bits: FxHashMap<u32, u64>,
}

impl Tally {
    pub fn count_type(&mut self, ty: u32, bits: usize) {
        *self.type_bits.entry(ty).or_default() += bits as u64;
    }

    /// Odd bits stay for the next time.
    pub fn move_into(&mut self, output: &mut Output, schema: &Schema) {
        output.pose_updates += std::mem::take(&mut self.pose_updates);
        output.pose_bytes += std::mem::take(&mut self.pose_bytes);
        for (bytes, bits) in output.tier_bytes.iter_mut().zip(&mut self.tier_bits) {
            *bytes += take_whole_bytes(bits);
        }
        for (&ty, bits) in &mut self.type_bits {
            if *bits >= 8 {
                let name = schema.types()[ty as usize].name.clone();
                output.type_bytes.push((name, take_whole_bytes(bits)));
            }
        }
    }
}

fn take_whole_bytes(bits: &mut u64) -> u64 {
    let bytes = *bits / 8;
    *bits %= 8;
    bytes
}
