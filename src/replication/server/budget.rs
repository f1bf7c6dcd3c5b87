//! How much one client is sent in a round, and what goes first when that is not all.
//!
//! An entry's priority grows with every round that it waits, so nothing starves.

use super::{
    scene::Scene,
    view::{Entry, View},
};
use crate::time::Round;

/// How fast priority grows: by tier, for a record, and for what the client simulates.
const TIER_WEIGHTS: [f32; 3] = [1.0, 0.5, 0.25];
const RECORD_WEIGHT: f32 = 2.0;
const SIMULATED_WEIGHT: f32 = 32.0;

pub(super) struct Budget {
    /// The bytes that the link can take in one round.
    pub allowance: f32,
    /// The bytes that may be sent now. A large record overdraws it, and later rounds pay that off.
    credit: f32,
    event_credit: f32,
    event_share: f32,
    /// The bytes that a due entry has cost lately.
    cost: f32,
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
    pub fn refill(&mut self, scene: &Scene) {
        let budget = match scene.rules.byte_budget {
            0 => f32::INFINITY,
            bytes => bytes as f32 / scene.format.rates.send() as f32,
        };
        let (income, rounds) = (
            budget.min(self.allowance),
            scene.round - std::mem::replace(&mut self.refilled, scene.round),
        );
        self.credit = (self.credit + income * rounds as f32).min(1.5 * income);
        self.event_credit =
            (self.event_credit + self.event_share * income * rounds as f32).min(1.5 * income);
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

impl View {
    /// Keeps the `count` most urgent of `due`, still in order, and puts the others off to the next round.
    pub fn keep_most_urgent(
        &mut self,
        round: Round,
        count: usize,
        due: &mut Vec<u32>,
        keys: &mut Vec<u64>,
    ) {
        // Ties go to the lower handle, so that runs of neighbours, whose gaps are cheap, stay together.
        keys.clear();
        keys.extend(due.iter().map(|&handle| {
            u64::from(!self.priority(round, handle).to_bits()) << 32 | u64::from(handle)
        }));
        keys.select_nth_unstable(count);
        keys[count..]
            .iter()
            .for_each(|&key| self.wheel.set(key as u32, round + 1));
        due.clear();
        due.extend(keys[..count].iter().map(|&key| key as u32));
        due.sort_unstable();
    }

    #[inline]
    fn priority(&self, round: Round, handle: u32) -> f32 {
        let entry = &self.entries[handle as usize];
        let waited = |since: Round| (round + 1).saturating_sub(since) as f32;
        let pose = waited(entry.due) * TIER_WEIGHTS[entry.wanted as usize];
        if !entry.has(Entry::RECORD | Entry::WEIGHTED) {
            return pose;
        }
        let standing = &self.standings[handle as usize];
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
}
