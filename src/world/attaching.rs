//! The calls by which a game attaches entities to each other.

use super::{EntityData, World, no_entity};
use crate::error::{Error, Result};
use crate::ids::Entity;
use crate::mail::Traits;
use crate::pose::Pose;

impl World {
    /// Makes `child` move with `parent`, from where it is now.
    ///
    /// The child is then sent, interpolated, predicted and rewound in its parent's space, and
    /// [`pose`](EntityData::pose) still gives world space. A client may attach what it predicts, to
    /// anything. It fails on a cycle, and if any entity would have over 8 ancestors.
    pub fn attach(&mut self, child: Entity, parent: Entity) -> Result {
        let find = |entity| self.entity(entity).ok_or_else(|| no_entity(entity));
        let data = find(child)?;
        let local = if data.linked_parent() == Some(parent) {
            data.linked_pose()
        } else {
            data.pose().relative_to(find(parent)?.pose())
        };
        self.attach_at(child, parent, local)
    }

    /// As [`attach`](Self::attach), at a pose in the parent's space, such as a seat. The child is
    /// drawn sliding there, unless that is too far.
    pub fn attach_at(&mut self, child: Entity, parent: Entity, local: Pose) -> Result {
        let slot = self.slot_to_reparent(child)?;
        let data = &self.store.rows[slot as usize];
        if data.linked_parent() == Some(parent) {
            self.entity_mut(child)?.set_local_pose(local);
            return Ok(());
        }
        self.check_parent(parent, &data.traits)?;
        self.store.check_link(child, parent)?;
        self.store.move_into(slot, Some(parent), local);
        Ok(())
    }

    /// Takes an entity off its parent, if it has one, and leaves it where it is.
    pub fn detach(&mut self, child: Entity) -> Result {
        self.slot_to_reparent(child)?;
        self.store.set_down(child);
        Ok(())
    }

    /// The entities that are attached to this one, in the order of their GUIDs.
    pub fn children(&self, parent: Entity) -> impl Iterator<Item = &EntityData> {
        let children = self.store.families.children(parent);
        children.filter_map(|child| self.entity(child))
    }

    fn slot_to_reparent(&mut self, child: Entity) -> Result<u32> {
        let data = self.entity_mut(child)?;
        if data.traits.is_owner_written() {
            data.shared
                .require_authority("attach or detach an entity that its owner writes")?;
        }
        Ok(data.slot)
    }

    /// Fails unless `parent` can carry a child with these traits.
    pub(super) fn check_parent(&self, parent: Entity, child: &Traits) -> Result {
        let data = self.entity(parent).ok_or_else(|| no_entity(parent))?;
        if !data.has_pose() || !child.has_pose {
            return Err(Error::NotAllowed(format!(
                "entity {parent} and its child must both have a pose"
            )));
        }
        if child.replicates && !data.traits.replicates {
            return Err(Error::NotAllowed(format!(
                "entity {parent} does not replicate, so no client would get its child"
            )));
        }
        Ok(())
    }
}
