//! Tells an engine what has changed in a world, so that it can keep a copy in step.

use std::{fmt, sync::Arc};

use super::{EntityData, World};
use crate::bits::BitSet;
use crate::ids::Entity;

/// One difference between a world and what a [`ChangeTracker`] last told of it.
#[derive(Clone, Copy, Debug)]
pub enum Change<'w> {
    /// It is gone.
    Despawned(Entity),
    /// It is new. Its parent may come later in the same list.
    Spawned(&'w EntityData),
    /// Its pose, or how it is drawn, may be different, and nothing else is.
    Moved(&'w EntityData),
    /// Anything about it may be different: its components, parent, owner, role or pose.
    Changed(&'w EntityData),
}

/// Follows a world for an engine that has entities of its own. It costs what has changed, and not
/// the size of the world.
///
/// Unlike [`World::changed`], it works on every peer and at any moment, also within a step. Given
/// another world, or one that has loaded a new main level, it despawns all that it has told of and
/// starts over. A world serves one tracker: a second makes both start over at each call.
#[derive(Default)]
pub struct ChangeTracker {
    /// The world that it follows holds this too.
    token: Arc<()>,
    /// The entity that it has told of in each slot.
    known: Vec<Option<Entity>>,
}

/// The slots that were touched since a tracker last asked.
#[derive(Default)]
pub(super) struct Tracked {
    token: Arc<()>,
    touched: BitSet,
    /// Those in which more than the pose was touched.
    changed: BitSet,
}

impl Tracked {
    #[inline]
    pub fn note(&mut self, slot: u32, is_only_moved: bool) {
        self.touched.insert(slot);
        if !is_only_moved {
            self.changed.insert(slot);
        }
    }
}

impl ChangeTracker {
    /// The net changes since the last call, despawns first. A parent's move is also one of its
    /// descendants.
    pub fn changes<'w>(&mut self, world: &'w World) -> Vec<Change<'w>> {
        let store = &world.store;
        let mut tracked = store.shared.journal.tracked.borrow_mut();
        let is_followed = |tracked: &&mut Tracked| Arc::ptr_eq(&tracked.token, &self.token);
        let Some(tracked) = tracked.as_mut().filter(is_followed) else {
            let changes = self.start_over(world);
            *tracked = Some(Tracked {
                token: self.token.clone(),
                ..Tracked::default()
            });
            return changes;
        };

        let mut slots = Vec::from_iter(tracked.touched.iter());
        store.add_descendants_in_order(&mut slots);
        self.known.resize(store.rows.len(), None);

        // A rollback can despawn an entity and bring it back, in any slot. That is only a change.
        let mut changes = Vec::with_capacity(slots.len());
        let mut returned = BitSet::default();
        for &slot in &slots {
            let data = &store.rows[slot as usize];
            let is_replaced = |known: &mut Entity| !data.alive || data.id != *known;
            if let Some(before) = self.known[slot as usize].take_if(is_replaced) {
                if let Some(new_slot) = store.slot(before) {
                    returned.insert(new_slot);
                } else {
                    changes.push(Change::Despawned(before));
                }
            }
        }
        for slot in slots {
            let data = &store.rows[slot as usize];
            if !data.alive {
                continue;
            }
            let was_here = self.known[slot as usize].replace(data.id).is_some();
            changes.push(if !was_here && !returned.contains(slot) {
                Change::Spawned(data)
            } else if tracked.changed.contains(slot) {
                Change::Changed(data)
            } else {
                Change::Moved(data)
            });
        }
        tracked.touched.clear();
        tracked.changed.clear();
        changes
    }

    fn start_over<'w>(&mut self, world: &'w World) -> Vec<Change<'w>> {
        // With a new token, a world that it has followed before is a stranger again.
        let before = std::mem::take(self);
        let rows = world.store.rows.iter();
        self.known = rows.map(|data| data.alive.then_some(data.id)).collect();
        let despawns = before.known.into_iter().flatten().map(Change::Despawned);
        despawns
            .chain(world.entities().map(Change::Spawned))
            .collect()
    }
}

impl fmt::Debug for ChangeTracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChangeTracker").finish_non_exhaustive()
    }
}
