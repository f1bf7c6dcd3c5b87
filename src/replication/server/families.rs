//! Which of the scene's slots are attached to which.
//!
//! A *family* is a root and all its descendants. Interest judges it as one, by where its root is.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Families {
    /// The parent of each slot that has one.
    parents: FxHashMap<u32, u32>,
    /// The same, as pairs of a parent and a child.
    children: BTreeSet<(u32, u32)>,
}

impl Families {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.parents.is_empty()
    }

    #[inline]
    pub fn parent(&self, slot: u32) -> Option<u32> {
        self.parents.get(&slot).copied()
    }

    /// Returns the parent that it had.
    pub fn set_parent(&mut self, slot: u32, parent: Option<u32>) -> Option<u32> {
        let old = self.parents.remove(&slot);
        if let Some(old) = old {
            self.children.remove(&(old, slot));
        }
        if let Some(parent) = parent {
            self.parents.insert(slot, parent);
            self.children.insert((parent, slot));
        }
        old
    }

    pub fn children(&self, slot: u32) -> impl Iterator<Item = u32> {
        let pairs = self.children.range((slot, 0)..=(slot, u32::MAX));
        pairs.map(|&(_, child)| child)
    }

    /// Whether a slot has a parent or a child.
    #[inline]
    pub fn has_kin(&self, slot: u32) -> bool {
        !self.is_empty() && (self.parent(slot).is_some() || self.children(slot).next().is_some())
    }

    /// A slot's parent, and so on up.
    pub fn ancestors(&self, slot: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(self.parent(slot), |&above| self.parent(above))
    }

    pub fn root(&self, slot: u32) -> u32 {
        self.ancestors(slot).last().unwrap_or(slot)
    }

    /// The family that a slot is in, from its root down.
    pub fn members(&self, slot: u32) -> Vec<u32> {
        let mut members = vec![self.root(slot)];
        let mut next = 0;
        while let Some(&member) = members.get(next) {
            members.extend(self.children(member));
            next += 1;
        }
        members
    }
}
