//! The predicted spawns that have lately been despawned, so that one which never reached its owner
//! is not called refused.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use crate::ids::Entity;
use crate::time::Round;

/// How long one is remembered, in seconds. By then its owner has given up on it.
pub(super) const MEMORY: f64 = 10.0;

#[derive(Default)]
pub(super) struct Departed {
    /// The rounds for which an entity is remembered.
    memory: Round,
    /// Each entity with the round of its despawn, oldest first.
    order: VecDeque<(Round, Entity)>,
    /// The same entities, to look them up.
    entities: FxHashSet<Entity>,
}

impl Departed {
    pub fn new(memory: Round) -> Self {
        Self {
            memory,
            ..Self::default()
        }
    }

    pub fn insert(&mut self, entity: Entity, now: Round) {
        while let Some((_, old)) = self
            .order
            .pop_front_if(|(round, _)| now.saturating_sub(*round) > self.memory)
        {
            self.entities.remove(&old);
        }
        self.order.push_back((now, entity));
        self.entities.insert(entity);
    }

    pub fn contains(&self, entity: Entity) -> bool {
        self.entities.contains(&entity)
    }
}
