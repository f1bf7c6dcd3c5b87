//! The poses of one handle that the server may still send differences from.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::interest::Tier;
use crate::pose_format::Steps;
use crate::replication::codec::{Body, Guesses, Mark, WINDOW};
use crate::replication::numbers::Numbers;
use crate::time::Round;

/// The server's baselines only move forward. Older ones are kept this long for packets that were
/// overtaken.
const SLACK: Round = 8;

/// An entity's live numbers in some round.
#[derive(Default, PartialEq)]
pub(super) struct Reading {
    pub numbers: Numbers,
    /// They belong to the state that a record of this round or a later one has.
    pub needs: Round,
}

#[derive(Clone)]
pub(super) struct Baseline {
    pub round: Round,
    pub tier: Tier,
    pub steps: Steps,
    /// The entity has come to rest at this pose.
    pub resting: bool,
    /// The round of a teleport since the pose that this is a difference from, or 0.
    pub teleported: Round,
    /// The pose is only the rounding of the one that the entity's template has exactly.
    pub is_at_home: bool,
    /// The live numbers, if there are any.
    pub reading: Option<Arc<Reading>>,
}

impl Baseline {
    /// What baselines are sorted and found by.
    fn key(&self) -> (Round, Tier) {
        (self.round, self.tier)
    }
}

/// Sorted by round, then by tier.
#[derive(Default)]
pub(super) struct Baselines(SmallVec<[Baseline; 1]>);

impl Baselines {
    /// Decodes and keeps a pose. `None` if its baseline is gone.
    pub fn decode(&mut self, round: Round, mark: Mark, body: &Body) -> Option<Baseline> {
        let tier = mark.tier();
        let find = |round| self.0.iter().rfind(|kept| kept.key() == (round, tier));
        let mut guesses = Guesses::default();
        let mut oldest = round.saturating_sub(WINDOW);
        let (mut base, mut older) = (None, None);
        if mark.age() > 0 {
            let base = base.insert(find(round.checked_sub(mark.age())?)?);
            let older = older.insert(find(base.round.checked_sub(mark.span())?)?);
            guesses = Guesses::new(mark, base.steps, older.steps);
            oldest = older.round;
        }

        // What a pose does not say of the numbers is as in its baseline.
        let mut reading = base.and_then(|base| base.reading.clone());
        let mut is_at_home = false;
        if let Some(rider) = body.flags.rider {
            let none = Reading::default();
            let before = reading.as_deref().unwrap_or(&none);
            let older = older
                .and_then(|older| older.reading.as_deref())
                .unwrap_or(&none);
            let needs = rider.needs.map(|rounds| round.saturating_sub(rounds));
            reading = Some(Arc::new(Reading {
                numbers: body.numbers.resolve(mark, &before.numbers, &older.numbers),
                needs: needs.unwrap_or(before.needs),
            }));
            is_at_home = rider.is_pose_old && base.is_none_or(|base| base.is_at_home);
        }
        let teleported = body
            .flags
            .teleported
            .map_or(0, |rounds| round.saturating_sub(rounds));
        let pose = Baseline {
            round,
            tier,
            steps: body.resolve(&guesses),
            resting: body.flags.resting,
            teleported,
            is_at_home,
            reading,
        };
        self.insert(pose.clone());
        self.prune(oldest);
        Some(pose)
    }

    /// A duplicate changes nothing.
    fn insert(&mut self, pose: Baseline) {
        match self.0.iter().rposition(|kept| kept.key() <= pose.key()) {
            Some(at) if self.0[at].key() == pose.key() => {}
            Some(at) => self.0.insert(at + 1, pose),
            None => self.0.insert(0, pose),
        }
    }

    /// Forgets what is well before the round `oldest`. It does so in batches, as each pruning moves
    /// the rest.
    fn prune(&mut self, oldest: Round) {
        if self.0[0].round + 2 * SLACK < oldest || self.0.len() > 4 * WINDOW as usize {
            let newest = self.0[self.0.len() - 1].round;
            let oldest_needed = oldest.max(newest.saturating_sub(WINDOW));
            self.forget_until(oldest_needed.saturating_sub(SLACK));
        }
    }

    pub fn forget_until(&mut self, round: Round) {
        self.0.retain(|kept| kept.round > round);
    }

    pub fn newest(&self) -> Option<&Baseline> {
        self.0.last()
    }

    /// The newest numbers from after the round `after` that belong to the state of a record from
    /// the round `recorded`, with their own round.
    pub fn newest_reading(&self, after: Round, recorded: Round) -> Option<(Round, &Arc<Reading>)> {
        let newer = self.0.iter().rev().take_while(|kept| kept.round > after);
        newer
            .filter_map(|kept| Some((kept.round, kept.reading.as_ref()?)))
            .find(|(_, reading)| reading.needs <= recorded)
    }

    /// Those of `round` and after.
    pub fn since(&self, round: Round) -> impl Iterator<Item = &Baseline> {
        self.0.iter().filter(move |kept| kept.round >= round)
    }
}
