//! Hides a change of parent in the picture.
//!
//! A child and its new parent may be drawn at different times, as when a proxy boards a predicted
//! car. Whatever draws the child simply starts over in the new space. At the end of the update,
//! the difference from where the old space would have had it becomes a fade.

use glam::Vec3;

use super::{EntityData, Store};
use crate::fade::{Fade, Fading};
use crate::ids::Entity;
use crate::pose::Pose;

/// How an entity was last drawn, from the change of its parent until the next picture.
#[derive(Debug)]
pub(crate) struct Seam {
    /// Its parent then.
    parent: Option<Entity>,
    /// Where that was drawn, in case it is gone by the next picture.
    space: Pose,
    /// Where the entity was drawn in that space.
    local: Pose,
}

impl Store {
    /// Call it before the entity in `slot` gets another parent.
    pub(super) fn open_seam(&mut self, slot: u32) {
        let data = &self.rows[slot as usize];
        let space = data.link().map(|parent| parent.anchor.drawn_pose());
        let seam = Seam {
            parent: data.linked_parent(),
            space: space.unwrap_or_default(),
            local: data.drawn_linked_pose(),
        };
        self.keep_seam(slot, seam);
        if let Some(rare) = &mut self.rows[slot as usize].rare {
            rare.drawn = None;
        }
    }

    /// The same for a child that has stood in the world for want of its parent, which now comes.
    pub(super) fn open_seam_in_world(&mut self, child: Entity) {
        if let Some(slot) = self.slot(child) {
            let seam = Seam {
                parent: None,
                space: Pose::IDENTITY,
                local: self.rows[slot as usize].drawn_pose(),
            };
            self.keep_seam(slot, seam);
        }
    }

    /// Only the first seam since a picture counts, and only for an entity that was in it.
    fn keep_seam(&mut self, slot: u32, seam: Seam) {
        let data = &mut self.rows[slot as usize];
        if data.alive && self.shared.journal.has_shown(data.id) {
            data.rare.get_or_insert_default().seam.get_or_insert(seam);
            self.families.seamed.insert(data.id);
        }
    }

    /// The entity has teleported as its parent changed, so it is to jump.
    pub fn forget_seam(&mut self, entity: Entity) {
        if let Some(slot) = self.slot(entity) {
            self.rows[slot as usize].jump();
        }
    }

    /// The last step of a picture. `velocity` gives how an entity moves in its parent's space.
    pub fn draw_seams(&mut self, fading: Fading, velocity: impl Fn(Entity) -> Vec3) {
        let mut seamed = Vec::from_iter(std::mem::take(&mut self.families.seamed));
        // A parent's fade moves its children, so parents go first.
        seamed.sort_by_cached_key(|&entity| self.lineage(entity).count());
        for entity in seamed {
            let Some(slot) = self.slot(entity) else {
                continue;
            };
            let rare = self.rows[slot as usize].rare.get_or_insert_default();
            let seam = rare.seam.take();
            let mut fade = std::mem::take(&mut rare.fade);
            fade.decay(fading);

            // A rollback may have undone a change and made it again, which leaves nothing to hide.
            let data = &self.rows[slot as usize];
            if let Some(seam) = seam.filter(|seam| seam.parent != data.linked_parent()) {
                fade = self.close_seam(data, &seam, fading, &velocity);
            }

            let data = &mut self.rows[slot as usize];
            data.rare.get_or_insert_default().fade = fade;
            data.publish();
            self.shared.journal.redraw(slot);
            if !fade.is_over() {
                self.families.seamed.insert(entity);
            }
        }
    }

    /// The fade that draws an entity where its old parent and its own course have taken it.
    fn close_seam(
        &self,
        data: &EntityData,
        seam: &Seam,
        fading: Fading,
        velocity: impl Fn(Entity) -> Vec3,
    ) -> Fade {
        let old_parent = seam.parent.and_then(|parent| self.entity(parent));
        let old_space = old_parent.map_or(seam.space, EntityData::drawn_pose);
        let new_space = data.link().map(|parent| parent.anchor.drawn_pose());
        let expected = old_space
            .compose(seam.local)
            .relative_to(new_space.unwrap_or_default())
            .shifted(velocity(data.id) * fading.seconds);

        // Both spaces may move, and be drawn at different times. A gap that this does not explain
        // is a jump.
        let old_lineage = seam.parent.into_iter().flat_map(|it| self.lineage(it));
        let movers = self.lineage(data.id).chain(old_lineage);
        let speed = movers.map(|mover| velocity(mover.id).length()).sum();
        let mut fade = Fade::default();
        if !fading.snaps_between_roles(expected, data.drawn_linked_pose(), speed) {
            fade.hide(expected, data.drawn_linked_pose(), 0.0);
        }
        fade
    }
}

impl EntityData {
    /// From now on it is drawn where it is.
    pub(super) fn jump(&mut self) {
        if let Some(rare) = &mut self.rare {
            rare.drawn = None;
            rare.seam = None;
            rare.fade = Fade::default();
        }
        self.publish();
    }
}
