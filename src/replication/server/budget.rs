//! How much one client is sent in a round, and what goes first when that is not all.
//!
//! An entry's priority grows with every round that it waits, so nothing starves.

use super::{entry::Entry, scene::Scene, view::View};
use crate::time::Round;

/// How fast the priority of a pose grows, by tier.
const TIER_WEIGHTS: [f32; 3] = [1.0, 0.5, 0.25];
/// How many times as fast that of a record grows.
const RECORD_WEIGHT: f32 = 2.0;
/// How fast that of a record grows if its entry gets no poses, as when the client simulates it.
const SIMULATED_WEIGHT: f32 = 32.0;

pub(super) struct Budget {
    /// The bytes that the link can take in one round.
    pub allowance: f32,
    /// The bytes that may be sent now. A large record overdraws it, and later rounds pay that off.
    credit: f32,
    /// The bytes that events in datagrams may take now.
    event_credit: f32,
    /// The share of each round's income that is added to `event_credit`.
    event_share: f32,
    /// The bytes that a due entry has cost lately.
    cost: f32,
    /// The round up to which income has been added.
    refilled: Round,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            allowance: 2_400.0,
            credit: 0.0,
            event_credit: 0.0,
            event_share: 1.0,
            cost: 12.0,
            refilled: 0,
        }
    }
}

impl Budget {
    /// Adds the income of the rounds since the last call. At most one and a half rounds of it are
    /// saved up.
    pub fn refill(&mut self, scene: &Scene) {
        let budget = match scene.rules.byte_budget {
            0 => f32::INFINITY,
            bytes => bytes as f32 / scene.format.rates.send() as f32,
        };
        let income = budget.min(self.allowance);
        let rounds = (scene.round - self.refilled) as f32;
        self.refilled = scene.round;
        let max_credit = 1.5 * income;
        self.credit = (self.credit + income * rounds).min(max_credit);
        self.event_credit =
            (self.event_credit + self.event_share * income * rounds).min(max_credit);
    }

    /// Lets it pay for anything, unless the world has a byte budget.
    pub fn lift(&mut self) {
        self.allowance = u32::MAX as f32;
    }

    pub fn charge(&mut self, bytes: usize) {
        self.credit -= bytes as f32;
    }

    /// Charges an event, if it may be sent. While state waits, events get half of the income.
    pub fn admit_event(&mut self, bytes: usize) -> bool {
        let admitted = self.event_credit > 0.0;
        if admitted {
            self.event_credit -= bytes as f32;
            self.charge(bytes);
        }
        admitted
    }

    pub fn set_state_waiting(&mut self, waiting: bool) {
        self.event_share = if waiting { 0.5 } else { 1.0 };
    }

    /// How many due entries the credit should cover.
    pub fn entries(&self) -> usize {
        (self.credit / self.cost).ceil() as usize
    }

    /// The bytes at which a round stops, should its entries cost more than was thought.
    pub fn ceiling(&self) -> usize {
        (1.25 * self.credit) as usize
    }

    /// Updates the cost of an entry from a round. If that was `cut_short` at the ceiling, the cost
    /// rises by a quarter at least.
    pub fn learn(&mut self, bytes: usize, entries: usize, cut_short: bool) {
        if entries > 0 {
            let cost = (bytes as f32 / entries as f32).max(0.25);
            self.cost = if cut_short {
                cost.max(1.25 * self.cost)
            } else {
                self.cost + (cost - self.cost) / 2.0
            };
        }
    }
}

/// Keeps the `count` most urgent of `due`, still in order, and puts the others off to the next
/// round.
pub(super) fn keep_most_urgent(
    view: &mut View,
    round: Round,
    count: usize,
    due: &mut Vec<u32>,
    keys: &mut Vec<u64>,
) {
    // A key is the priority's bits, inverted so that the most urgent sorts first, above the handle.
    // Ties go to the lower handle, so that runs of neighbours, whose gaps are cheap, stay together.
    keys.clear();
    keys.extend(due.iter().map(|&handle| {
        let rank = !priority(view, round, handle).to_bits();
        u64::from(rank) << 32 | u64::from(handle)
    }));
    keys.select_nth_unstable(count);

    let handle_in = |key: u64| key as u32;
    for &key in &keys[count..] {
        view.wheel.set(handle_in(key), round + 1);
    }
    due.clear();
    due.extend(keys[..count].iter().map(|&key| handle_in(key)));
    due.sort_unstable();
}

/// The rounds that an entry has waited times a weight, for its pose or its record, whichever is
/// more.
#[inline]
fn priority(view: &View, round: Round, handle: u32) -> f32 {
    let entry = &view.entries[handle as usize];
    let waited = |since: Round| (round + 1).saturating_sub(since) as f32;
    let pose = waited(entry.due) * TIER_WEIGHTS[entry.wanted as usize];
    // A plain pose is ranked without reading its standing.
    if !entry.has(Entry::RECORD | Entry::WEIGHTED) {
        return pose;
    }
    let standing = &view.standings[handle as usize];
    let weight = if entry.has(Entry::MUTE) {
        SIMULATED_WEIGHT
    } else {
        RECORD_WEIGHT * TIER_WEIGHTS[entry.wanted as usize]
    };
    let record = if entry.has(Entry::RECORD) {
        waited(standing.waiting) * weight
    } else {
        0.0
    };
    pose.max(record) * standing.weight
}
