//! Writes the live numbers that come with an entity's poses into its components.

use std::{ops::Range, sync::Arc};

use bytes::{Bytes, BytesMut};

use super::baselines::Reading;
use super::decoder::{BadPacket, Result};
use crate::mail::Value;
use crate::replication::record::LiveLeaf;
use crate::schema::{Kind, LeafNumbers, Schema};
use crate::time::Round;

/// The bytes that are allocated at a time for small values. One that comes to rest keeps them all.
const CHUNK: usize = 512;

/// The memory in which components are rewritten, so that most of them need no allocation.
#[derive(Default)]
pub(super) struct Buffers {
    /// The new leaves of one component.
    leaves: Vec<u8>,
    /// That component.
    value: Vec<u8>,
    /// What is left of the last chunk.
    chunk: BytesMut,
}

impl Buffers {
    fn share_value(&mut self) -> Bytes {
        if self.chunk.capacity() < self.value.len() {
            self.chunk = BytesMut::with_capacity(self.value.len().max(CHUNK));
        }
        self.chunk.extend_from_slice(&self.value);
        self.chunk.split().freeze()
    }
}

/// A live leaf, and where its numbers are.
struct Column {
    leaf: LiveLeaf,
    numbers: Range<usize>,
}

impl Column {
    /// A reading may end early, and the rest is then zero.
    fn read(&self, reading: &Reading) -> LeafNumbers {
        let mut numbers = LeafNumbers::default();
        for (number, at) in numbers.iter_mut().zip(self.numbers.clone()) {
            *number = reading.numbers.get(at).copied().unwrap_or(0);
        }
        numbers
    }
}

#[derive(Default)]
pub(super) struct Live {
    /// The live leaves, as the last record that listed them had them.
    columns: Vec<Column>,
    /// The numbers that the components have, unless a record has been applied since.
    pub applied: Option<Arc<Reading>>,
    /// The round of the newest numbers that have been applied.
    pub round: Round,
    /// The frame of the last state that was passed on.
    pub reported: u64,
    /// The usual frames between two states, as they were then.
    pub reported_gap: f64,
}

impl Live {
    pub fn list(&mut self, leaves: &[LiveLeaf], schema: &Schema) -> Result {
        self.columns.clear();
        let mut start = 0;
        for &leaf in leaves {
            let count = schema
                .of_kind(leaf.ty, Kind::Component)
                .and_then(|ty| ty.leaves().get(leaf.leaf as usize))
                .map_or(0, |shape| shape.number_count());
            if count == 0 {
                return Err(BadPacket::Other(
                    "a live leaf is not a number of a component",
                ));
            }
            let numbers = start..start + count;
            start = numbers.end;
            self.columns.push(Column { leaf, numbers });
        }
        Ok(())
    }

    /// Returns whether any component has changed.
    pub fn apply(
        &mut self,
        reading: &Arc<Reading>,
        components: &mut [Value],
        schema: &Schema,
        buffers: &mut Buffers,
    ) -> Result<bool> {
        let before = self.applied.replace(reading.clone());
        let mut has_changed = false;
        for value in components {
            let ty = value.r#type;
            let news = self.columns.iter().filter(|column| {
                let is_same = |before: &Arc<Reading>| column.read(before) == column.read(reading);
                column.leaf.ty == ty && !before.as_ref().is_some_and(is_same)
            });
            if news.clone().next().is_none() {
                continue;
            }
            buffers.value.clear();
            value.ty(schema).rewrite(
                &value.bytes,
                &mut buffers.leaves,
                &mut buffers.value,
                |index, leaf, stored, out| {
                    // Only a record makes a field come or go, or a long text short.
                    match news
                        .clone()
                        .find(|column| column.leaf.leaf as usize == index)
                    {
                        Some(column) if leaf.fits_numbers(stored) => {
                            leaf.put_numbers(column.read(reading), out)?;
                            Ok(true)
                        }
                        _ => Ok(false),
                    }
                },
            )?;
            if buffers.value != value.bytes {
                value.bytes = buffers.share_value();
                has_changed = true;
            }
        }
        Ok(has_changed)
    }
}
