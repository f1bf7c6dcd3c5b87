//! What one client has, for the inspector to draw.

use super::Replicator;
use super::entry::Entry;
use crate::ids::{Entity, Owner};
use crate::interest::Tier;

/// What one client has, and from where it looks.
pub(crate) struct Sight {
    /// The point from which its distances are measured.
    pub viewpoint: [f32; 3],
    /// Its entities, each with its tier. One that lingers has none.
    pub entities: Vec<(Entity, Option<Tier>)>,
}

impl Replicator {
    pub fn sight(&self, player: Owner) -> Option<Sight> {
        let index = *self.by_owner.get(&player)?;
        let view = self.views[index as usize].as_ref()?;
        let mut entities = Vec::new();
        for (entry, standing) in view.entries.iter().zip(&view.standings) {
            if standing.phase.is_in_view() {
                let tier = (!entry.has(Entry::LINGERING)).then_some(entry.wanted);
                entities.push((standing.entity, tier));
            }
        }
        Some(Sight {
            viewpoint: view.position,
            entities,
        })
    }
}
