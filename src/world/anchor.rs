//! Where an attached entity is in the world.
//!
//! A row holds a local pose. A parent shares its own with its children through an [`Anchor`], and a
//! child composes them when it is asked. So a parent's move costs the same however much it carries,
//! and no child is ever out of date, even while both are lent for writing.

use std::sync::{Arc, PoisonError, RwLock};

use super::EntityData;
use crate::ids::Entity;
use crate::pose::Pose;

/// What a parent's children need to know of it.
#[derive(Debug, Default)]
pub(crate) struct Anchor(RwLock<Place>);

#[derive(Debug, Default)]
struct Place {
    /// The parent's local pose.
    pose: Pose,
    /// The same, as it is drawn.
    drawn: Pose,
    /// The anchor of its own parent.
    above: Option<Arc<Anchor>>,
    /// This client does not have the parent, so the anchor only stands in for it.
    is_vacant: bool,
}

impl Anchor {
    /// An anchor that stands still, for a parent that this client does not have.
    pub fn standing_at(pose: Pose) -> Arc<Self> {
        Arc::new(Self(RwLock::new(Place {
            pose,
            drawn: pose,
            above: None,
            is_vacant: true,
        })))
    }

    /// Stays where it is in the world, and lets go of what is above it.
    pub fn stand_still(&self) {
        let place = Place {
            pose: self.pose(),
            drawn: self.drawn_pose(),
            above: None,
            is_vacant: true,
        };
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = place;
    }

    fn is_vacant(&self) -> bool {
        self.0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .is_vacant
    }

    fn in_world(&self, local: fn(&Place) -> Pose) -> Pose {
        let place = self.0.read().unwrap_or_else(PoisonError::into_inner);
        match &place.above {
            Some(above) => above.in_world(local).compose(local(&place)),
            None => local(&place),
        }
    }

    pub fn pose(&self) -> Pose {
        self.in_world(|place| place.pose)
    }

    pub fn drawn_pose(&self) -> Pose {
        self.in_world(|place| place.drawn)
    }
}

/// A child's hold on its parent.
#[derive(Debug)]
pub(crate) struct Parent {
    pub entity: Entity,
    pub anchor: Arc<Anchor>,
    /// The parent's slot, which an authority needs even when both have despawned.
    pub slot: Option<u32>,
}

impl EntityData {
    /// The pose that the simulation works with, in world space; for a proxy, the interpolated one.
    /// An entity with no pose gives [`Pose::IDENTITY`].
    #[inline]
    pub fn pose(&self) -> Pose {
        match self.link() {
            Some(parent) => parent.anchor.pose().compose(self.pose),
            None => self.pose,
        }
    }

    /// The pose to draw, in world space and as of the last update. For what is simulated here, as
    /// all is on a host, it moves between frames and hides corrections. For a proxy it is
    /// [`pose`](Self::pose), except where a parent is simulated here or has just changed.
    #[inline]
    pub fn drawn_pose(&self) -> Pose {
        match self.link() {
            Some(parent) => parent.anchor.drawn_pose().compose(self.drawn_linked_pose()),
            None => self.drawn_linked_pose(),
        }
    }

    /// Its pose in the space of its parent. With no parent, that is [`pose`](Self::pose).
    pub fn local_pose(&self) -> Pose {
        match self.parent() {
            Some(_) => self.linked_pose(),
            None => self.pose(),
        }
    }

    /// [`drawn_pose`](Self::drawn_pose) in the space of its parent, for an engine that has a
    /// hierarchy of its own.
    pub fn drawn_local_pose(&self) -> Pose {
        match self.parent() {
            Some(_) => self.drawn_linked_pose(),
            None => self.drawn_pose(),
        }
    }

    /// The entity that it is [attached](crate::World::attach) to, which this world always has.
    /// While a client lacks that, as when its despawn comes first, the child stands by itself.
    pub fn parent(&self) -> Option<Entity> {
        let parent = self.link().filter(|parent| !parent.anchor.is_vacant())?;
        Some(parent.entity)
    }

    /// The parent that its state names, whether or not this world has it.
    #[inline]
    pub(crate) fn linked_parent(&self) -> Option<Entity> {
        self.link().map(|parent| parent.entity)
    }

    /// Its pose in the space of that parent.
    #[inline]
    pub(crate) fn linked_pose(&self) -> Pose {
        self.pose
    }

    #[inline]
    pub(crate) fn drawn_linked_pose(&self) -> Pose {
        match &self.rare {
            Some(rare) => rare.fade.apply(rare.drawn.unwrap_or(self.pose)),
            None => self.pose,
        }
    }

    #[inline]
    pub(super) fn link(&self) -> Option<&Parent> {
        self.rare.as_ref()?.parent.as_ref()
    }

    /// Shows its children where it is. Call it after any change of its pose, drawn or true, or of
    /// its parent.
    #[inline]
    pub(super) fn publish(&self) {
        if let Some(rare) = &self.rare
            && let Some(anchor) = &rare.anchor
        {
            *anchor.0.write().unwrap_or_else(PoisonError::into_inner) = Place {
                is_vacant: false,
                pose: self.pose,
                drawn: self.drawn_linked_pose(),
                above: self.link().map(|parent| parent.anchor.clone()),
            };
        }
    }
}
