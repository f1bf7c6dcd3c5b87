//! The poses of one handle that the server may still send differences from.

use smallvec::SmallVec;

use crate::interest::Tier;
use crate::pose_format::Steps;
use crate::replication::codec::{Body, Guesses, Mark, WINDOW};
use crate::time::Round;

/// The server's baselines only move forward. Older ones are kept this long for packets that were overtaken.
const SLACK: Round = 8;

#[derive(Clone, Copy)]
pub(super) struct Baseline {
    pub round: Round,
    pub tier: Tier,
    pub steps: Steps,
    pub resting: bool,
    /// The round of a teleport since the pose that this is a difference from, or 0.
    pub teleported: Round,
}

/// By round.
#[derive(Default)]
pub(super) struct Baselines(SmallVec<[Baseline; 1]>);

impl Baselines {
    /// Decodes and keeps a pose. `None` if its baseline is gone.
    pub fn decode(&mut self, round: Round, mark: Mark, body: &Body) -> Option<Baseline> {
        let tier = mark.tier();
        let find = |round| {
            self.0
                .iter()
                .rfind(|kept| (kept.round, kept.tier) == (round, tier))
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

        let at = self
            .0
            .iter()
            .rposition(|kept| (kept.round, kept.tier) <= (round, tier));
        if at.is_none_or(|at| (self.0[at].round, self.0[at].tier) != (round, tier)) {
            self.0.insert(at.map_or(0, |at| at + 1), pose);
        }
        // In batches, as each pruning moves the rest.
        if self.0[0].round + 2 * SLACK < oldest || self.0.len() > 4 * WINDOW as usize {
            let newest = self.0[self.0.len() - 1].round;
            self.forget_until(
                oldest
                    .max(newest.saturating_sub(WINDOW))
                    .saturating_sub(SLACK),
            );
        }
        Some(pose)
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
