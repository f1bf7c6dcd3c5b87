//! The world's export table: names and object references, and the index under which each travels.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::mail::{ExportEntry, export_entry};
use crate::schema::Export;

/// Past this many, a reference travels as its GUID, so that a long-lived world's table stays
/// bounded.
const MAX_OBJECTS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Exports {
    /// The index of each export. Indices start at 1.
    indices: FxHashMap<Export, u32>,
    /// The exports by their index, less one.
    values: Vec<Export>,
    /// How many of the exports are object references.
    objects: usize,
}

impl Exports {
    /// An export's index, which is new if it had none, or `None` if there are too many objects.
    /// Names are limited where they enter the world.
    pub fn index(&mut self, export: Export) -> Option<u32> {
        match self.indices.entry(export) {
            Entry::Occupied(known) => Some(*known.get()),
            Entry::Vacant(new) => {
                if matches!(new.key(), Export::Object(_)) {
                    if self.objects == MAX_OBJECTS {
                        return None;
                    }
                    self.objects += 1;
                }
                self.values.push(new.key().clone());
                Some(*new.insert(self.values.len() as u32))
            }
        }
    }

    /// Runs an encoder, and returns with its result the indices that it used.
    pub fn track<T>(
        &mut self,
        encode: impl FnOnce(&mut dyn FnMut(Export) -> Option<u32>) -> T,
    ) -> (T, Box<[u32]>) {
        let mut used = Vec::new();
        let encoded = encode(&mut |export| {
            let index = self.index(export)?;
            used.push(index);
            Some(index)
        });
        (encoded, used.into())
    }

    /// As [`track`](Self::track), but adds no export. One that has no index goes inline.
    pub fn track_known<T>(
        &self,
        encode: impl FnOnce(&mut dyn FnMut(Export) -> Option<u32>) -> T,
    ) -> (T, Box<[u32]>) {
        let mut used = Vec::new();
        let encoded = encode(&mut |export| {
            let index = *self.indices.get(&export)?;
            used.push(index);
            Some(index)
        });
        (encoded, used.into())
    }

    pub fn entry(&self, index: u32) -> ExportEntry {
        let value = match &self.values[index as usize - 1] {
            Export::Name(name) => export_entry::Value::Name(name.clone()),
            Export::Object(entity) => export_entry::Value::Object(entity.to_bits()),
        };
        ExportEntry {
            index,
            value: Some(value),
        }
    }
}
