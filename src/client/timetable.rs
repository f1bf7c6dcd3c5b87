//! When a piece of the server's news shows.

use super::backlog::{Item, News};
use crate::replication::client::Proxies;
use crate::world::{EntityData, World};

/// The most seconds that news waits beyond replica time, however seldom its entity's poses come.
const MAX_WAIT: f64 = 2.0;

pub(super) struct Timetable<'a> {
    pub proxies: &'a Proxies,
    /// The first frame that the server cannot have run yet.
    pub future: f64,
    /// The client's `interpolation_gaps`.
    pub gaps: f64,
}

impl Timetable<'_> {
    /// The replica time at which an item shows.
    pub fn due_at(&self, world: &World, item: &Item) -> f64 {
        let frame = item.frame as f64;
        let entity = item.news.subject();
        // What the client simulates is drawn ahead of all news. What claims to be from the
        // server's future does not hold up the rest.
        let data = entity.and_then(|entity| world.entity(entity));
        let is_simulated = data.is_some_and(|data| data.role().decides());
        if is_simulated || frame >= self.future {
            return f64::NEG_INFINITY;
        }
        let Some(entity) = entity else { return frame };
        let mut delay = self.proxies.delay_of_news(entity, frame);
        // Interpolated fields need their next state in hand, also where the pose rests.
        if let News::State(state) = &item.news
            && let Some(approach) = state.approach
        {
            // After a change to a finer tier, the last states of the old one keep up with the pose.
            let gap = approach
                .gap
                .min(self.proxies.gap_of(entity).unwrap_or(approach.gap));
            delay = delay.max(world.rates.extra_delay(gap, self.gaps));
        }
        // A child is drawn moving with its ancestors, so its news keeps their time too.
        let new_parent = match &item.news {
            News::State(news) => news.state.as_ref().and_then(|state| state.parent),
            News::Event(_) => None,
        };
        for parent in [data.and_then(EntityData::linked_parent), new_parent]
            .into_iter()
            .flatten()
        {
            // A parent that spawns with its child is not in the world yet.
            let above = world.store.lineage(parent).map(EntityData::id);
            for ancestor in above.chain([parent]) {
                delay = delay.max(self.proxies.delay_of_news(ancestor, frame));
            }
        }
        frame + delay.min(MAX_WAIT * world.rates.tick())
    }
}
