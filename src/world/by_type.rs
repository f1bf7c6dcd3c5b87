//! Finds entities by the types of their components.
//!
//! Entities with the same set of types are listed together. A query looks at each set, and then
//! only at entities that match.

use std::{cell::RefCell, collections::BTreeMap};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{EntityData, EntityMut, World};
use crate::ids::Entity;
use crate::message::MessageType;
use crate::schema::Component;

type Types = SmallVec<[MessageType; 6]>;

/// Written through `&self`, as the journal is.
#[derive(Default)]
pub(super) struct ByType {
    /// For each set of types that some entity has: those entities, with their slots. One with no
    /// components is in none.
    sets: RefCell<FxHashMap<Types, BTreeMap<Entity, u32>>>,
}

impl ByType {
    /// Lists an entity under the types that it has now.
    pub fn insert(&self, slot: u32, data: &EntityData) {
        let types: Types = data.component_types().collect();
        if !types.is_empty() {
            let mut sets = self.sets.borrow_mut();
            sets.entry(types).or_default().insert(data.id, slot);
        }
    }

    /// Strikes an entity off. Call it before its types change.
    pub fn remove(&self, data: &EntityData) {
        let types: Types = data.component_types().collect();
        let mut sets = self.sets.borrow_mut();
        if let Some(members) = sets.get_mut(&types) {
            members.remove(&data.id);
            if members.is_empty() {
                sets.remove(&types);
            }
        }
    }

    /// The entities that have all these types, with their slots, in the order of their GUIDs.
    fn matches(&self, wanted: &[MessageType]) -> Vec<(Entity, u32)> {
        let mut matches = Vec::new();
        for (types, members) in self.sets.borrow().iter() {
            if wanted.iter().all(|ty| types.contains(ty)) {
                matches.extend(members.iter().map(|(&entity, &slot)| (entity, slot)));
            }
        }
        // Each set is in order already, and this sort merges such runs.
        matches.sort();
        matches
    }
}

mod sealed {
    pub trait Sealed {
        fn types() -> impl AsRef<[super::MessageType]>;
    }
}

/// What [`World::query`] can ask for: a component, or a tuple of up to six.
pub trait Query: sealed::Sealed {
    /// A reference to the component, or a tuple of references.
    type Item<'w>;

    #[doc(hidden)]
    fn borrow_from(entity: &EntityData) -> Option<Self::Item<'_>>;
}

impl<T: Component> sealed::Sealed for T {
    fn types() -> impl AsRef<[MessageType]> {
        [MessageType::of::<T>()]
    }
}

impl<T: Component> Query for T {
    type Item<'w> = &'w T;

    fn borrow_from(entity: &EntityData) -> Option<&T> {
        entity.get_ref()
    }
}

macro_rules! tuple_query {
    ($($T:ident),+) => {
        impl<$($T: Component),+> sealed::Sealed for ($($T,)+) {
            fn types() -> impl AsRef<[MessageType]> {
                [$(MessageType::of::<$T>()),+]
            }
        }

        impl<$($T: Component),+> Query for ($($T,)+) {
            type Item<'w> = ($(&'w $T,)+);

            fn borrow_from(entity: &EntityData) -> Option<Self::Item<'_>> {
                Some(($(entity.get_ref::<$T>()?,)+))
            }
        }
    };
}

tuple_query!(A);
tuple_query!(A, B);
tuple_query!(A, B, C);
tuple_query!(A, B, C, D);
tuple_query!(A, B, C, D, E);
tuple_query!(A, B, C, D, E, F);

impl World {
    /// Every entity that has a component, with a copy of it, in the order of their GUIDs.
    pub fn with<T: Component>(&self) -> impl Iterator<Item = (&EntityData, T)> {
        self.with_any(&[MessageType::of::<T>()])
            .filter_map(|data| Some((data, data.get()?)))
    }

    /// Every entity that has a component, or each of a tuple of them, in the order of their GUIDs.
    /// The components are borrowed. It costs what it finds, whatever the size of the world.
    pub fn query<Q: Query>(&self) -> impl Iterator<Item = (&EntityData, Q::Item<'_>)> {
        self.with_any(Q::types().as_ref())
            .filter_map(|data| Some((data, Q::borrow_from(data)?)))
    }

    /// Every entity that has a component of each of these types, in the order of their GUIDs. With
    /// no type, that is every entity.
    pub fn with_any<'w>(
        &'w self,
        types: &[MessageType],
    ) -> impl Iterator<Item = &'w EntityData> + use<'w> {
        let matches = if types.is_empty() {
            self.store.sorted_slots()
        } else {
            self.store.shared.by_type.matches(types)
        };
        matches
            .into_iter()
            .map(|(_, slot)| &self.store.rows[slot as usize])
    }

    /// Those of [`simulated`](Self::simulated) that have a component, or each of a tuple of them,
    /// in the order of their GUIDs.
    pub fn simulated_with<Q: Query>(&mut self) -> impl Iterator<Item = EntityMut<'_>> {
        let (local, replaying) = (self.local_player(), self.replaying);
        let matches = self.store.shared.by_type.matches(Q::types().as_ref());
        // The store lends several rows at once only in the order of their slots.
        let mut slots: Vec<_> = matches.into_iter().map(|(_, slot)| slot).collect();
        slots.sort_unstable();
        let mut entities: Vec<_> = self
            .store_to_write()
            .pick(slots.into_iter())
            .filter(|entity| entity.is_simulated(local, replaying))
            .collect();
        entities.sort_by_key(|entity| entity.id);
        entities.into_iter()
    }
}
