//! The three audiences that a client can be in for an entity, and the form that each is sent.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use crate::ids::Owner;
use crate::mail::{Membership, Traits};
use crate::schema::{Audience, Form};

/// From the widest to the narrowest. Each sees all that the one before does.
pub(super) const AUDIENCES: [Audience; 3] = [Audience::Everyone, Audience::Group, Audience::Owner];

/// One thing for each of [`AUDIENCES`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct ByAudience<T>(pub [T; 3]);

impl<T: Copy> ByAudience<T> {
    pub fn all(value: T) -> Self {
        Self([value; 3])
    }
}

impl<T> Index<Audience> for ByAudience<T> {
    type Output = T;

    #[inline]
    fn index(&self, audience: Audience) -> &T {
        &self.0[audience as usize]
    }
}

impl<T> IndexMut<Audience> for ByAudience<T> {
    #[inline]
    fn index_mut(&mut self, audience: Audience) -> &mut T {
        &mut self.0[audience as usize]
    }
}

/// The forms in which the components of an entity with these traits are sent.
pub(super) fn forms_for(traits: Traits) -> ByAudience<Form> {
    let public = Form {
        audience: Audience::Everyone,
        exact: traits.all_predict && !traits.is_owner_written(),
    };
    if traits.owner == Owner::SERVER {
        return ByAudience::all(public);
    }
    let group = Form {
        audience: Audience::Group,
        ..public
    };
    let owner = Form {
        audience: Audience::Owner,
        exact: traits.is_predicted_by(traits.owner),
    };
    ByAudience([public, group, owner])
}

/// The groups of each player who is in any. It stays empty if no field is for groups.
#[derive(Default)]
pub(super) struct Groups(FxHashMap<Owner, Vec<u32>>);

impl Groups {
    fn of(&self, player: Owner) -> &[u32] {
        self.0.get(&player).map_or(&[], Vec::as_slice)
    }

    /// The audience that `player` is in for what `owner` has.
    #[inline]
    pub fn audience(&self, owner: Owner, player: Owner) -> Audience {
        if owner == player {
            Audience::Owner
        } else if self
            .of(owner)
            .iter()
            .any(|group| self.of(player).contains(group))
        {
            Audience::Group
        } else {
            Audience::Everyone
        }
    }

    /// Returns the owners for whose entities someone may have changed audiences, in order.
    pub fn update(&mut self, memberships: Vec<Membership>) -> Vec<Owner> {
        let mut owners = Vec::new();
        let mut joined_or_left = Vec::new();
        for Membership { owner, groups } in memberships {
            owners.push(owner);
            joined_or_left.extend(&groups);
            joined_or_left.extend(self.0.remove(&owner).unwrap_or_default());
            if !groups.is_empty() {
                self.0.insert(owner, groups);
            }
        }
        joined_or_left.sort_unstable();
        for (&owner, groups) in &self.0 {
            if groups
                .iter()
                .any(|group| joined_or_left.binary_search(group).is_ok())
            {
                owners.push(owner);
            }
        }
        owners.sort_unstable();
        owners
    }
}
