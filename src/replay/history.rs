//! The last seconds of a world, from which a short replay can be made for any player.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use super::{Recorder, Scope};
use crate::game::Game;
use crate::ids::Owner;
use crate::mail::{Changes, EntityChange, Membership, ReplicationRules};
use crate::world::{ClipOrder, Take};

#[derive(Default)]
pub(crate) struct History {
    /// How many frames are kept.
    pub frames: u64,
    /// The world as it was before the takes.
    base: Base,
    /// Oldest first. All are of the same levels.
    takes: VecDeque<Take>,
}

/// The sum of some batches of changes.
#[derive(Clone, Default)]
struct Base {
    rules: Option<ReplicationRules>,
    /// By slot. Each is a spawn.
    entities: BTreeMap<u32, EntityChange>,
    groups: BTreeMap<Owner, Vec<u32>>,
}

impl Base {
    fn apply(&mut self, changes: Changes) {
        if changes.reset.is_some() {
            *self = Self {
                rules: changes.reset,
                ..Self::default()
            };
        }
        for mut change in changes.entities {
            let spawn = self.entities.remove(&change.slot);
            change.template = change.template.or(spawn.and_then(|spawn| spawn.template));
            self.entities.insert(change.slot, change);
        }
        let mut values = &changes.edited[..];
        for edit in changes.edits {
            let (bytes, rest) = values.split_at(edit.length as usize);
            values = rest;
            let entity = self.entities.get_mut(&edit.slot).into_iter();
            let mut components = entity.flat_map(|it| &mut it.state.components);
            if let Some(value) = components.find(|value| value.r#type == edit.r#type) {
                value.bytes = Bytes::copy_from_slice(bytes);
            }
        }
        for moved in changes.moves {
            if let Some(entity) = self.entities.get_mut(&moved.slot) {
                entity.state.pose = moved.pose;
            }
        }
        for slot in changes.despawns {
            self.entities.remove(&slot);
        }
        for Membership { owner, groups } in changes.memberships {
            if groups.is_empty() {
                self.groups.remove(&owner);
            } else {
                self.groups.insert(owner, groups);
            }
        }
    }

    fn into_changes(self, frame: u64) -> Changes {
        let groups = self.groups.into_iter();
        Changes {
            frame,
            reset: self.rules,
            entities: self.entities.into_values().collect(),
            memberships: groups
                .map(|(owner, groups)| Membership { owner, groups })
                .collect(),
            ..Changes::default()
        }
    }
}

impl History {
    pub fn push(&mut self, take: Take) {
        let oldest = take.changes.frame.saturating_sub(self.frames);
        let is_reset = take.changes.reset.is_some();
        while let Some(old) = self
            .takes
            .pop_front_if(|old| is_reset || old.changes.frame < oldest)
        {
            self.base.apply(old.changes);
        }
        self.takes.push_back(take);
    }

    /// The bytes of a replay that ends now. `None` if its eye was not there in all that time.
    pub fn clip(&self, game: &Game, order: &ClipOrder) -> Option<Vec<u8>> {
        let now = self.takes.back().map_or(0, |take| take.changes.frame);
        let start = now.saturating_sub(order.frames);
        let mut base = Some(self.base.clone());
        let mut recorder = Recorder::new(game.clone(), Scope::Around(order.eye));
        let mut bytes = Vec::new();
        for mut take in self.takes.iter().cloned() {
            // The takes up to the start become one that has the whole world.
            if let Some(mut sum) = base.take() {
                let frame = take.changes.frame;
                sum.apply(take.changes);
                if frame < start || sum.entities.values().all(|it| it.entity != order.eye) {
                    base = Some(sum);
                    continue;
                }
                take.changes = sum.into_changes(frame);
            }
            // The player's present groups hold throughout.
            let memberships = &mut take.changes.memberships;
            memberships.retain(|membership| membership.owner != order.player);
            if take.changes.reset.is_some() && game.schema().has_group_fields() {
                memberships.push(Membership {
                    owner: order.player,
                    groups: order.groups.clone(),
                });
            }
            take.player = order.player;
            take.groups.clone_from(&order.groups);
            recorder.record(take, &mut bytes);
        }
        recorder.finish(&mut bytes);
        recorder.has_begun().then_some(bytes)
    }
}
