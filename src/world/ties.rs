//! Which entities concern each player, so that its leaving costs what it had, and not the size of
//! the world.

use std::{cell::RefCell, collections::BTreeSet};

use super::EntityData;
use crate::ids::Owner;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tie {
    /// The player owns the entity.
    Owns,
    /// The entity has an interest rule for the player.
    IsNamed,
}

/// Written through `&self`, as the journal is.
#[derive(Default)]
pub(super) struct Ties {
    /// Each tie with its entity's slot, ordered so that a player's ties of one kind are a range.
    entries: RefCell<BTreeSet<(Owner, Tie, u32)>>,
}

impl Ties {
    /// Adds a tie that `holds`, and removes one that does not. The server never leaves, so it has
    /// none.
    pub fn set(&self, player: Owner, tie: Tie, slot: u32, holds: bool) {
        if !holds {
            self.entries.borrow_mut().remove(&(player, tie, slot));
        } else if player != Owner::SERVER {
            self.entries.borrow_mut().insert((player, tie, slot));
        }
    }

    #[inline]
    pub fn change_owner(&self, slot: u32, old: Owner, new: Owner) {
        if old != new {
            self.set(old, Tie::Owns, slot, false);
            self.set(new, Tie::Owns, slot, true);
        }
    }

    /// Adds or removes the ties of all an entity's rules.
    pub fn set_named(&self, slot: u32, data: &EntityData, holds: bool) {
        for player in data.rules().iter().filter_map(|rule| rule.player) {
            self.set(player, Tie::IsNamed, slot, holds);
        }
    }

    pub fn slots(&self, player: Owner, tie: Tie) -> Vec<u32> {
        self.entries
            .borrow()
            .range((player, tie, 0)..=(player, tie, u32::MAX))
            .map(|&(.., slot)| slot)
            .collect()
    }
}
