//! How many bytes of reliable events are on their way to each player, so that a send can fail
//! before it would overflow that player's connection.

use rustc_hash::FxHashMap;

use crate::ids::Owner;
use crate::mail::Backlog;

/// The bytes of one batch's events.
#[derive(Default)]
struct Batch {
    /// Those that any player may get.
    for_all: usize,
    by_player: FxHashMap<Owner, usize>,
}

impl Batch {
    fn of(&self, player: Owner) -> usize {
        self.for_all + self.by_player.get(&player).copied().unwrap_or(0)
    }
}

#[derive(Default)]
pub(crate) struct Backlogs {
    /// The events for the next capture.
    fresh: Batch,
    /// The events that are with the Replicator.
    captured: Batch,
    /// What each client had not applied when the Replicator took in the batch before that.
    reported: Vec<Backlog>,
}

impl Backlogs {
    /// Counts an event for one player, or with `None` for any.
    pub(super) fn count(&mut self, player: Option<Owner>, bytes: usize) {
        match player {
            Some(player) => *self.fresh.by_player.entry(player).or_default() += bytes,
            None => self.fresh.for_all += bytes,
        }
    }

    pub(super) fn on_capture(&mut self) {
        self.captured = std::mem::take(&mut self.fresh);
    }

    pub fn on_absorbed(&mut self, mut reported: Vec<Backlog>) {
        reported.sort_unstable_by_key(|backlog| backlog.owner);
        self.reported = reported;
        self.captured = Batch::default();
    }

    pub(super) fn of(&self, player: Owner) -> usize {
        let found = self
            .reported
            .binary_search_by_key(&player, |backlog| backlog.owner);
        let reported = found.map_or(0, |at| self.reported[at].bytes as usize);
        reported + self.captured.of(player) + self.fresh.of(player)
    }
}
