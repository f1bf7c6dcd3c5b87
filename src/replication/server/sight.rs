//! What one client has, for the inspector to draw.

use super::Replicator;
use super::view::{Entry, Phase};
use crate::ids::{Entity, Owner};
use crate::interest::Tier;

/// What one client has, and from where it looks.
pub(crate) struct Sight {
    pub viewpoint: [f32; 3],
    /// One that lingers has no tier.
    pub entities: Vec<(Entity, Option<Tier>)>,
}

impl Replicator {
    pub fn sight(&self, player: Owner) -> Option<Sight> {
        let view = self.views[*self.by_owner.get(&player)? as usize].as_ref()?;
        let held = view
            .entries
            .iter()
            .zip(&view.standings)
            .filter(|(_, it)| matches!(it.phase, Phase::Spawning | Phase::Present));
        let entities = held.map(|(entry, standing)| {
            (
                standing.entity,
                (!entry.has(Entry::LINGERING)).then_some(entry.wanted),
            )
        });
        Some(Sight {
            viewpoint: view.position,
            entities: entities.collect(),
        })
    }
}
