//! What the Replicator can tell of its work: where the bytes went, and what one client has.

use rustc_hash::FxHashMap;

use super::Output;
use crate::schema::Schema;

/// What has been packed since it was last taken.
#[derive(Default)]
pub(super) struct Tally {
    pub pose_updates: u64,
    pub pose_bytes: u64,
    pub tier_bits: [u64; 3],
    /// By the index of a component or an event.
    type_bits: FxHashMap<u32, u64>,
}

impl Tally {
    pub fn count_type(&mut self, ty: u32, bits: usize) {
        *self.type_bits.entry(ty).or_default() += bits as u64;
    }

    /// Odd bits stay for the next time.
    pub fn move_into(&mut self, output: &mut Output, schema: &Schema) {
        let whole_bytes = |bits: &mut u64| std::mem::replace(bits, *bits % 8) / 8;
        output.pose_updates += std::mem::take(&mut self.pose_updates);
        output.pose_bytes += std::mem::take(&mut self.pose_bytes);
        output
            .tier_bytes
            .iter_mut()
            .zip(&mut self.tier_bits)
            .for_each(|(bytes, bits)| *bytes += whole_bytes(bits));
        let types = self.type_bits.iter_mut().filter(|(_, bits)| **bits >= 8);
        output.type_bytes.extend(
            types.map(|(&ty, bits)| (schema.types()[ty as usize].name.clone(), whole_bytes(bits))),
        );
    }
}
