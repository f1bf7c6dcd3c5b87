//! Hands a world's changes to whatever records them, on another thread.

use std::sync::Arc;

use super::{Dirt, Soul, World};
use crate::ids::{Entity, Owner};
use crate::level::Level;
use crate::mail::{Changes, Membership, ReplicationRules};
use crate::time::Rates;

/// One round of a world, for a recorder.
#[derive(Clone)]
pub(crate) struct Take {
    pub changes: Changes,
    pub world: String,
    pub rates: Rates,
    pub levels: Vec<Arc<Level>>,
    /// Whose view is recorded, and its groups.
    pub player: Owner,
    pub groups: Vec<u32>,
    /// The entity for a camera to follow.
    pub focus: Option<Entity>,
}

impl Take {
    /// The id of no player and of no bot, which so sees only what is public.
    pub const NOBODY: Owner = Owner(Owner::BOTS);
}

/// What a recorder has done with a take.
pub(crate) enum Uptake {
    Taken,
    /// It is too far behind, and has not asked for this one.
    Busy,
    Ended,
}

/// It is given the means to make a take.
type Sink = Box<dyn FnMut(&mut dyn FnMut() -> Take) -> Uptake + Send>;

/// The way to one recorder. The default leads nowhere.
#[derive(Default)]
pub(crate) struct Feed {
    sink: Option<Sink>,
    /// It has had every take since one with the whole world.
    is_in_step: bool,
}

impl Feed {
    pub fn new(sink: impl FnMut(&mut dyn FnMut() -> Take) -> Uptake + Send + 'static) -> Self {
        Self {
            sink: Some(Box::new(sink)),
            is_in_step: false,
        }
    }

    /// `make` is told whether the take must have the whole world. Returns whether the recorder wants
    /// more.
    pub fn offer(&mut self, mut make: impl FnMut(bool) -> Take) -> bool {
        let Some(sink) = &mut self.sink else {
            return false;
        };
        let uptake = sink(&mut || make(!self.is_in_step));
        if self.is_in_step && matches!(uptake, Uptake::Busy) {
            tracing::warn!("a recorder cannot keep up, so its replay will have a gap");
        }
        self.is_in_step = matches!(uptake, Uptake::Taken);
        !matches!(uptake, Uptake::Ended)
    }
}

impl World {
    /// Offers every recorder the batch that has just been captured.
    pub(crate) fn feed_recorders(&mut self, changes: &Changes) {
        let mut feeds = std::mem::take(&mut self.feeds);
        feeds.retain_mut(|feed| {
            feed.offer(|is_whole| {
                self.take_of(if is_whole {
                    self.capture_all(changes)
                } else {
                    changes.clone()
                })
            })
        });
        self.feeds = feeds;
    }

    pub(crate) fn take_of(&self, changes: Changes) -> Take {
        Take {
            changes,
            world: self.name.clone(),
            rates: self.rates,
            levels: self.levels.iter().map(|it| it.level.clone()).collect(),
            player: Take::NOBODY,
            groups: Vec::new(),
            focus: None,
        }
    }

    pub(crate) fn replication_rules(&self) -> ReplicationRules {
        let of_level = self
            .level()
            .and_then(|level| level.world_settings(&self.settings).ok());
        of_level.as_ref().unwrap_or(&self.settings).rules()
    }

    /// The batch that would bring a new Replicator up to the last capture.
    fn capture_all(&self, last: &Changes) -> Changes {
        let is_there = |slot: u32| self.store.rows[slot as usize].alive;
        let events = last
            .events
            .iter()
            .filter(|event| event.slot.is_none_or(is_there));
        let alive = (0..).zip(&self.store.rows).filter(|(_, data)| data.alive);
        let membership = |soul: &Soul| Membership {
            owner: soul.owner(),
            groups: soul.groups.clone(),
        };
        let grouped = self.souls().filter(|_| self.schema().has_group_fields());
        Changes {
            frame: self.frame,
            reset: Some(self.replication_rules()),
            entities: alive
                .map(|(slot, data)| self.describe(slot, data, Dirt::NEW))
                .collect(),
            events: events.cloned().collect(),
            memberships: grouped.map(membership).collect(),
            ..Changes::default()
        }
    }
}
