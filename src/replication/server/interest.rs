//! Decides what a client sees, and in which tier.

use super::{
    prefetch::prefetch,
    scene::{Scene, Spot},
    view::{Entry, Phase, Ranged, View, Watcher},
};
use crate::bits::BitSet;
use crate::growth::push_thriftily;
use crate::interest::{Tier, rule_for};

enum Verdict {
    /// To be removed at once.
    Hidden,
    /// To be removed after the grace.
    Distant,
    Seen {
        tier: Tier,
        weight: f32,
    },
}

#[inline]
pub(super) fn squared_distance(a: [f32; 3], b: [f32; 3]) -> f32 {
    glam::Vec3::from(a).distance_squared(b.into())
}

impl Scene {
    /// Asks for what judging an entity, and then keeping it, will read.
    fn prefetch_subject(&self, slot: u32) {
        prefetch(&self.mirrors[slot as usize]);
        prefetch(&self.motions.by_slot[slot as usize]);
    }

    #[inline]
    fn tier_at(&self, squared: f32) -> Tier {
        let beyond = |radius: f32| u32::from(squared > radius * radius);
        Tier::from_index(beyond(self.rules.near_radius) + beyond(self.rules.mid_radius))
    }

    #[inline]
    fn in_range(&self, squared: f32, held: bool) -> bool {
        squared
            <= if held {
                self.rules.leave_radius
            } else {
                self.rules.enter_radius
            }
            .powi(2)
    }
}

/// Buffers that all views share while they gather.
#[derive(Default)]
pub(super) struct Gathering {
    held: BitSet,
    slots: Vec<u32>,
    changed: Vec<Ranged>,
}

impl View {
    fn judge(&self, scene: &Scene, slot: u32, held: bool) -> Verdict {
        let (mirror, viewer) = (&scene.mirrors[slot as usize], &self.viewer);
        let rule = rule_for(
            &mirror.rules,
            mirror.traits.owner,
            viewer.owner,
            &viewer.groups,
        );
        let has_level = mirror
            .level
            .is_none_or(|level| viewer.levels.contains(&level));
        if !viewer.approved
            || !mirror.traits.replicates
            || !has_level
            || rule.visible == Some(false)
        {
            return Verdict::Hidden;
        }
        let squared = if mirror.traits.always_relevant {
            0.0
        } else {
            squared_distance(scene.spots[slot as usize].position, self.position)
        };
        if rule.visible.is_none() && !scene.in_range(squared, held) {
            return Verdict::Distant;
        }
        Verdict::Seen {
            tier: rule.tier.map_or(scene.tier_at(squared), Tier::from_index),
            weight: rule.priority.unwrap_or(1.0),
        }
    }

    /// Judges one entity. `handle` must be its entry, if it has one.
    pub fn reconsider(
        &mut self,
        scene: &Scene,
        watchers: &mut [Vec<Watcher>],
        slot: u32,
        handle: Option<u32>,
    ) {
        let held = handle.is_some_and(|handle| self.holds(handle));
        match (self.judge(scene, slot, held), handle) {
            (Verdict::Seen { tier, weight }, _) => {
                let handle = handle.unwrap_or_else(|| {
                    let handle = self.add(scene, slot);
                    push_thriftily(
                        &mut watchers[slot as usize],
                        Watcher {
                            view: self.index,
                            handle,
                        },
                    );
                    handle
                });
                self.keep(scene, handle, tier, weight);
            }
            (Verdict::Distant, Some(handle)) => self.linger(scene, handle),
            (Verdict::Hidden, Some(handle)) => {
                self.leave(scene, handle);
                self.sweep(watchers);
            }
            (_, None) => {}
        }
    }

    /// Whether the client has the entry and gets its updates.
    pub fn holds(&self, handle: u32) -> bool {
        self.standings[handle as usize].phase != Phase::Leaving
            && !self.entries[handle as usize].has(Entry::LINGERING)
    }

    pub fn handle_of(&self, watchers: &[Vec<Watcher>], slot: u32) -> Option<u32> {
        watchers[slot as usize]
            .iter()
            .find(|watcher| watcher.view == self.index)
            .map(|watcher| watcher.handle)
    }

    /// Judges all that distance decides: what is in view, and what is in the cells around.
    pub fn gather(
        &mut self,
        scene: &Scene,
        watchers: &mut [Vec<Watcher>],
        buffers: &mut Gathering,
    ) {
        let Gathering {
            held,
            slots,
            changed,
        } = buffers;
        let position = self.position;
        self.gathered_at = position;
        prefetch(&self.ranged[..]);
        scene
            .grid
            .around(position, scene.rules.enter_radius, prefetch);
        for ranged in &self.ranged {
            held.insert(ranged.slot);
            let spot = &scene.spots[ranged.slot as usize];
            let squared = squared_distance(spot.position, position);
            let tier = scene
                .in_range(squared, ranged.tier.is_some())
                .then(|| scene.tier_at(squared));
            if tier != ranged.tier || spot.special_to == Spot::EVERYONE {
                changed.push(*ranged);
            }
        }
        scene
            .grid
            .around(position, scene.rules.enter_radius, |members| {
                // Either test alone is a coin toss, and both together seldom hold, so they share one branch.
                for &slot in members {
                    let squared = squared_distance(scene.spots[slot as usize].position, position);
                    if std::hint::black_box(scene.in_range(squared, false) & !held.contains(slot)) {
                        slots.push(slot);
                    }
                }
            });
        self.ranged
            .iter()
            .for_each(|ranged| held.remove(ranged.slot));

        for &Ranged { slot, handle, .. } in &*changed {
            prefetch(&self.entries[handle as usize]);
            prefetch(&self.standings[handle as usize]);
            scene.prefetch_subject(slot);
        }
        for &slot in &*slots {
            prefetch(&watchers[slot as usize]);
            scene.prefetch_subject(slot);
        }
        slots
            .iter()
            .for_each(|&slot| prefetch(&watchers[slot as usize][..]));

        for ranged in changed.drain(..) {
            self.reconsider(scene, watchers, ranged.slot, Some(ranged.handle));
        }
        // Neighbours in the slots are mostly neighbours in their GUIDs, which then cost a few bits each.
        slots.sort_unstable();
        for slot in slots.drain(..) {
            self.reconsider(scene, watchers, slot, self.handle_of(watchers, slot));
        }
    }

    /// Judges everything, after a change of what the client may see.
    pub fn review(
        &mut self,
        scene: &Scene,
        watchers: &mut [Vec<Watcher>],
        buffers: &mut Gathering,
    ) {
        let mut seen = BitSet::default();
        for handle in 0..self.entries.len() as u32 {
            let slot = self.entries[handle as usize].slot;
            if slot != super::view::NO_SLOT {
                seen.insert(slot);
                self.reconsider(scene, watchers, slot, Some(handle));
            }
        }
        for &slot in scene.unranged.iter().filter(|&&slot| !seen.contains(slot)) {
            self.reconsider(scene, watchers, slot, None);
        }
        self.gather(scene, watchers, buffers);
    }
}
