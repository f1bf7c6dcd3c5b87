//! The poses of one handle that the server may still send differences from.

use smallvec::SmallVec;

use crate::interest::Tier;
use crate::pose_format::Steps;
use crate::replication::codec::{Body, Guesses, Mark, WINDOW};
use crate::time::Round;

/// The server's baselines only move forward. Older ones are kept this long for packets that were
/// overtaken.
const SLACK: Round = 8;

#[derive(Clone, Copy)]
pub(super) struct Baseline {
    pub round: Round,
    pub tier: Tier,
    pub steps: Steps,
    /// The entity has come to rest at this pose.
    pub resting: bool,
    /// The round of a teleport since the pose that this is a difference from, or 0.
    pub teleported: Round,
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
        let find = |round| {
            self.0
                .iter()
                .rfind(|kept| kept.key() == (round, tier))
                .map(|kept| kept.steps)
        };
        let (guesses, oldest) = if mark.age() == 0 {
            (Guesses::default(), round.saturating_sub(WINDOW))
        } else {
            let base = round.checked_sub(mark.age())?;
            let older = base.checked_sub(mark.span())?;
            (Guesses::new(mark, find(base)?, find(older)?), older)
        };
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
        };
        self.insert(pose);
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

    /// Those of `round` and after.
    pub fn since(&self, round: Round) -> impl Iterator<Item = &Baseline> {
        self.0.iter().filter(move |kept| kept.round >= round)
    }
}
