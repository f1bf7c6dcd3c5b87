//! Which entities are attached to which.
//!
//! An authority refuses a link that makes a cycle or too deep a chain. A client takes each entity's
//! news at that entity's own time, so for a moment it may be told of such a link, or of a parent
//! that it lacks. The child then stays where it was until the rest of the news is in.

use std::collections::BTreeSet;
use std::sync::Arc;

use glam::Vec3;
use rustc_hash::FxHashMap;

use super::anchor::{Anchor, Parent};
use super::{Dirt, EntityData, Store};
use crate::error::{Error, Result};
use crate::ids::{Entity, Owner};
use crate::pose::Pose;

/// The most ancestors that an entity may have.
pub(crate) const MAX_DEPTH: usize = 8;

/// One parent's children.
struct Brood {
    anchor: Arc<Anchor>,
    /// There is always at least one.
    children: BTreeSet<Entity>,
}

#[derive(Default)]
pub(super) struct Families {
    /// The brood of each parent, whether or not this peer has that entity.
    broods: FxHashMap<Entity, Brood>,
    /// On a client: the children whose link cannot be made yet.
    loose: BTreeSet<Entity>,
    /// The entities whose picture hides a change of parent.
    pub seamed: BTreeSet<Entity>,
}

impl Families {
    pub fn is_empty(&self) -> bool {
        self.broods.is_empty()
    }

    pub fn children(&self, parent: Entity) -> impl Iterator<Item = Entity> {
        let brood = self.broods.get(&parent).into_iter();
        brood.flat_map(|brood| brood.children.iter().copied())
    }

    /// How many generations there are below an entity.
    fn height(&self, entity: Entity) -> usize {
        let heights = self.children(entity).map(|child| 1 + self.height(child));
        heights.max().unwrap_or(0)
    }
}

impl Store {
    /// An entity, then its parent, and so on up, as far as this peer has them.
    pub fn lineage(&self, entity: Entity) -> impl Iterator<Item = &EntityData> {
        std::iter::successors(self.entity(entity), |data| {
            self.entity(data.linked_parent()?)
        })
        .take(MAX_DEPTH + 1)
    }

    /// Adds to `slots` those of all their descendants. Some may then be there twice.
    pub(super) fn add_descendants(&self, slots: &mut Vec<u32>) {
        if self.families.is_empty() {
            return;
        }
        let mut next = 0;
        while let Some(&slot) = slots.get(next) {
            next += 1;
            if let Some(data) = self.rows.get(slot as usize).filter(|data| data.alive) {
                let children = self.families.children(data.id);
                slots.extend(children.filter_map(|child| self.slot(child)));
            }
        }
    }

    /// The same for slots that ascend. They still do, and none is there twice.
    pub(super) fn add_descendants_in_order(&self, slots: &mut Vec<u32>) {
        if !self.families.is_empty() {
            self.add_descendants(slots);
            slots.sort_unstable();
            slots.dedup();
        }
    }

    /// Fails if a child with `height` generations below it would make too deep a chain.
    pub(super) fn check_depth(&self, parent: Entity, height: usize) -> Result {
        let depth = self.lineage(parent).count().max(1) + height;
        if depth > MAX_DEPTH {
            return Err(Error::NotAllowed(format!(
                "attaching to entity {parent} would give an entity {depth} ancestors, and the most \
                 is {MAX_DEPTH}"
            )));
        }
        Ok(())
    }

    pub(super) fn check_link(&self, child: Entity, parent: Entity) -> Result {
        if self.lineage(parent).any(|above| above.id == child) {
            return Err(Error::NotAllowed(format!(
                "attaching entity {child} to entity {parent} would make it its own ancestor"
            )));
        }
        self.check_depth(parent, self.families.height(child))
    }

    /// A displacement in the space of one parent, as one in the space of another.
    pub fn carry(&self, way: Vec3, from: Option<Entity>, to: Option<Entity>) -> Vec3 {
        let rotation = |parent: Option<Entity>| {
            let parent = parent.and_then(|parent| self.entity(parent));
            parent.map_or(Pose::IDENTITY, EntityData::pose).quaternion()
        };
        rotation(to).conjugate() * (rotation(from) * way)
    }

    /// Gives the entity in `slot` another parent, or none, and a pose in that space.
    pub(super) fn reparent(&mut self, slot: u32, parent: Option<Entity>, local: Pose) {
        let data = &mut self.rows[slot as usize];
        self.shared
            .journal
            .touch(slot, data, Dirt::STATE | Dirt::POSE | Dirt::PARENT);
        // No earlier pose can be blended with the new one.
        data.teleports = data.teleports.wrapping_add(1);
        self.open_seam(slot);
        self.link(slot, parent, local);

        // That may be the change for which others have waited.
        for child in std::mem::take(&mut self.families.loose) {
            if let Some(slot) = self.slot(child) {
                let data = &self.rows[slot as usize];
                self.link(slot, data.linked_parent(), data.pose);
            }
        }
    }

    fn link(&mut self, slot: u32, parent: Option<Entity>, local: Pose) {
        let data = &self.rows[slot as usize];
        let child = data.id;
        // Where the parent must be for the child to stay where it is.
        let guess = data.pose().compose(local.inverse());
        self.leave_brood(slot);
        let link = parent.map(|parent| Parent {
            entity: parent,
            anchor: self.join_brood(child, parent, guess),
            slot: self.slot(parent),
        });
        let data = &mut self.rows[slot as usize];
        data.pose = local;
        data.rare.get_or_insert_default().parent = link;
        data.publish();
        self.shared.journal.track(slot, false);
    }

    fn join_brood(&mut self, child: Entity, parent: Entity, guess: Pose) -> Arc<Anchor> {
        if self.check_link(child, parent).is_err() {
            self.families.loose.insert(child);
            return Anchor::standing_at(guess);
        }
        let brood = self.families.broods.entry(parent).or_insert_with(|| Brood {
            anchor: Anchor::standing_at(guess),
            children: BTreeSet::new(),
        });
        brood.children.insert(child);
        let anchor = brood.anchor.clone();
        self.set_anchor(parent, Some(anchor.clone()));
        anchor
    }

    /// Takes the entity in `slot` out of its parent's children. Its own hold on the parent stays.
    pub(super) fn leave_brood(&mut self, slot: u32) {
        let data = &self.rows[slot as usize];
        let Some(parent) = data.linked_parent() else {
            return;
        };
        self.families.loose.remove(&data.id);
        let Some(brood) = self.families.broods.get_mut(&parent) else {
            return;
        };
        brood.children.remove(&data.id);
        if brood.children.is_empty() {
            self.families.broods.remove(&parent);
            self.set_anchor(parent, None);
        }
    }

    fn set_anchor(&mut self, parent: Entity, anchor: Option<Arc<Anchor>>) {
        if let Some(slot) = self.slot(parent) {
            let data = &mut self.rows[slot as usize];
            data.rare.get_or_insert_default().anchor = anchor;
            data.publish();
        }
    }

    /// An entity has come to a client that may have children of it already.
    pub(super) fn claim_children(&mut self, parent: Entity) {
        let Some(brood) = self.families.broods.get(&parent) else {
            return;
        };
        let anchor = brood.anchor.clone();
        for child in brood.children.clone() {
            self.open_seam_in_world(child);
        }
        self.set_anchor(parent, Some(anchor));
        self.track_children(parent);
    }

    /// An entity has come or gone, so its children have another [`parent`](EntityData::parent).
    fn track_children(&self, parent: Entity) {
        for child in self.families.children(parent) {
            if let Some(slot) = self.slot(child) {
                self.shared.journal.track(slot, false);
            }
        }
    }

    /// A parent is leaving a client before its children, which stay where they are.
    pub(super) fn strand_children(&mut self, slot: u32) {
        let data = &self.rows[slot as usize];
        if let Some(brood) = self.families.broods.get(&data.id) {
            brood.anchor.stand_still();
            self.track_children(data.id);
        }
    }

    /// Detaches an entity where it is.
    pub(super) fn set_down(&mut self, entity: Entity) {
        let Some(slot) = self.slot(entity) else {
            return;
        };
        let data = &self.rows[slot as usize];
        if data.linked_parent().is_some() {
            self.move_into(slot, None, data.pose());
        }
    }

    /// [`reparent`](Self::reparent), as a decision of this peer's.
    pub(super) fn move_into(&mut self, slot: u32, parent: Option<Entity>, local: Pose) {
        self.reparent(slot, parent, local);
        // The moves that its owner has on their way are in the old space.
        let data = &mut self.rows[slot as usize];
        if data.traits.is_owner_written() {
            data.traits.ownership_epoch = data.traits.ownership_epoch.wrapping_add(1);
        }
    }

    /// Removes an entity as the game's own despawn does: with its children, but for those that are
    /// set down.
    pub fn despawn(&mut self, entity: Entity) {
        let children: Vec<_> = self.families.children(entity).collect();
        for child in children {
            let Some(data) = self.entity(child) else {
                continue;
            };
            // A client leaves to the server what it does not predict.
            let is_predicted = data.role.decides() && !data.traits.is_owner_written();
            if !self.is_authority() && !is_predicted {
                continue;
            }
            if self.outlasts_parent(data) {
                self.set_down(child);
            } else {
                self.despawn(child);
            }
        }
        self.remove(entity);
    }

    /// Whether a child is set down when its parent despawns.
    pub(super) fn outlasts_parent(&self, child: &EntityData) -> bool {
        let owner = self.shared.souls.get(&child.owner());
        child.outlasts_owner
            || owner.is_some_and(|soul| soul.body == Some(child.id))
            || (child.owner() == Owner::SERVER && self.saved_bodies.contains(&child.id))
    }

    /// An entity's owner is done with it. It despawns, or goes back to the server if it outlasts
    /// its owner.
    pub fn disown(&mut self, entity: Entity) {
        match self.entity_mut(entity) {
            Ok(mut data) if data.outlasts_owner => data.hand_to(Owner::SERVER),
            _ => self.despawn(entity),
        }
    }

    /// Sets down the children whose parents will never come, as the server is gone.
    pub(super) fn set_down_orphans(&mut self) {
        let mut orphans = std::mem::take(&mut self.families.loose);
        for (&parent, brood) in &self.families.broods {
            if self.slot(parent).is_none() {
                orphans.extend(&brood.children);
            }
        }
        for orphan in orphans {
            self.set_down(orphan);
        }
    }
}
