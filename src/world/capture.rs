//! Turns an authority's journal into the batch of changes that its Replicator works from.
//!
//! Changes pile up in the journal for as long as nobody captures, which is how batches merge.

use super::{Dirt, EntityData, World};
use crate::mail::{Changes, Edit, EntityChange, EntityState, Move, PoseData};

/// How many slots apart the stages are in which edited components are prefetched.
const AHEAD: usize = 6;

/// How much a batch had of components that were written.
#[derive(Default)]
pub(super) struct CaptureSize {
    edits: usize,
    bytes: usize,
}

impl World {
    /// Moves everything that changed since the last call into `changes`.
    pub(crate) fn capture(&mut self, changes: &mut Changes) {
        let mut dirty = self.store.shared.journal.dirty.take();
        self.rewind.begin(self.frame, self.store.rows.len());
        changes.moves.reserve(self.rewind.trail.usual_moves());
        // One batch is mostly like the last.
        changes.edits.reserve(self.last_capture.edits);
        let mut edited = Vec::with_capacity(self.last_capture.bytes);
        for slot in dirty.iter() {
            if self.last_capture.edits > 0 {
                prefetch_edits(&self.store.rows[slot as usize..]);
            }
            let data = &mut self.store.rows[slot as usize];
            let dirt = std::mem::take(&mut data.dirt);
            if dirt.has(Dirt::EDIT) {
                capture_edits(slot, data, dirt, &mut changes.edits, &mut edited);
            }
            let data = &self.store.rows[slot as usize];
            if dirt.has(Dirt::STATE) {
                changes.entities.push(self.describe(slot, data, dirt));
            }
            self.rewind
                .record(slot, data, dirt, self.store.shared.catalog.schema());
            if dirt.has(Dirt::POSE) && !dirt.has(Dirt::NEW) {
                changes.moves.push(Move {
                    slot,
                    pose: PoseData::of(data.pose),
                });
                if dirt.has(Dirt::TELEPORT) {
                    changes.teleports.push(slot);
                }
            }
            // Only now that its despawn is captured may the slot be used again.
            if !data.alive {
                changes.despawns.push(slot);
                self.store.release(slot);
            }
        }
        // The set goes back empty, so that its memory is used again.
        dirty.clear();
        self.store.shared.journal.dirty.replace(dirty);
        self.strides
            .send_resampled(&mut self.store, &mut changes.moves);
        self.last_capture = CaptureSize {
            edits: changes.edits.len(),
            bytes: edited.len(),
        };
        changes.edited = edited.into();
        changes.frame = self.frame;
        changes.events = self.orders.capture();
        self.backlogs.on_capture();
    }

    /// Forgets the changes, where there is no Replicator to hear of them.
    pub(crate) fn discard_changes(&mut self) {
        for slot in self.store.shared.journal.dirty.take().iter() {
            self.store.rows[slot as usize].dirt = Dirt::default();
            if !self.store.rows[slot as usize].alive {
                self.store.release(slot);
            }
        }
        self.orders.skip_capture();
    }

    /// An entity's whole state. A new one also has its template, and the level that placed it.
    pub(super) fn describe(&self, slot: u32, data: &EntityData, dirt: Dirt) -> EntityChange {
        let mut template = None;
        let mut level = None;
        if dirt.has(Dirt::NEW) {
            let mut from_level = None;
            if let Some((key, index)) = data.id.placement() {
                let loaded = self.levels.iter().find(|loaded| loaded.level.key() == key);
                match loaded {
                    Some(loaded) if data.alive => {
                        from_level = loaded.level.template(index);
                        level = Some(loaded.instance);
                    }
                    // No client has instance 0, which stands for a level that is gone again.
                    _ => level = Some(0),
                }
            }
            let known = from_level.or_else(|| self.catalog().prefab_by_index(data.traits.prefab));
            template = Some(known.cloned().unwrap_or_else(EntityState::plain));
        }
        EntityChange {
            slot,
            entity: data.id,
            state: data.state(),
            rules: data.rules().to_vec(),
            template,
            level,
            parent: data.link().and_then(|parent| parent.slot),
        }
    }
}

/// Encodes the components that have been written, each once, onto the end of `edited`.
#[inline]
fn capture_edits(
    slot: u32,
    data: &mut EntityData,
    dirt: Dirt,
    edits: &mut Vec<Edit>,
    edited: &mut Vec<u8>,
) {
    // A whole state has them anyway, and one follows when an entity begins to replicate.
    let is_wanted = !dirt.has(Dirt::STATE) && data.traits.replicates;
    for stored in data.components.iter_mut() {
        if std::mem::take(&mut stored.is_edited) && is_wanted {
            let start = edited.len();
            stored.encode(edited);
            edits.push(Edit {
                slot,
                r#type: stored.ty,
                length: (edited.len() - start) as u32,
            });
        }
    }
}

/// Prefetches for two of the rows that come next: one's list of components, and what the nearer
/// one's list points to.
#[inline]
fn prefetch_edits(rows: &[EntityData]) {
    let edited = |at: usize| rows.get(at).filter(|data| data.dirt.has(Dirt::EDIT));
    if let Some(data) = edited(2 * AHEAD) {
        data.components.prefetch_list();
    }
    if let Some(data) = edited(AHEAD) {
        data.components.prefetch_edited();
    }
}
