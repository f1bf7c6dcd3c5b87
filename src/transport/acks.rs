//! Which packets a client has applied and is still to confirm.

use crate::mail::Ack;

/// How many acks name each packet. If all are lost, the server sends its contents again.
const REPEATS: u8 = 4;
/// Keeps an ack to about 200 bytes.
const MAX_RUNS: usize = 128;
const MAX_PACKETS: usize = 2_048;

#[derive(Default)]
pub(crate) struct Acks {
    /// Sequences in order, each with the acks that have named it.
    applied: Vec<(u64, u8)>,
    fresh: bool,
}

impl Acks {
    pub fn insert(&mut self, sequence: u64) {
        if let Err(at) = self
            .applied
            .binary_search_by_key(&sequence, |&(sequence, _)| sequence)
            && self.applied.len() < MAX_PACKETS
        {
            self.applied.insert(at, (sequence, 0));
            self.fresh = true;
        }
    }

    /// Whether there is one that no ack has named. Repeats only ride along.
    pub fn is_fresh(&self) -> bool {
        self.fresh
    }

    pub fn take(&mut self) -> Option<Ack> {
        self.fresh = false;
        let mut runs: Vec<_> = self
            .applied
            .chunk_by(|a, b| a.0 + 1 == b.0)
            .map(|run| (run[0].0, run.len() as u32))
            .collect();
        runs.drain(..runs.len().saturating_sub(MAX_RUNS / 2));
        self.applied.retain_mut(|(_, named)| {
            *named += 1;
            *named < REPEATS
        });
        let &(first, count) = runs.first()?;
        let gap = |(start, count): (u64, u32), next: u64| {
            u32::try_from(next - start - u64::from(count)).unwrap_or(u32::MAX)
        };
        Some(Ack {
            first,
            count,
            runs: runs
                .windows(2)
                .flat_map(|pair| [gap(pair[0], pair[1].0), pair[1].1])
                .collect(),
        })
    }
}

impl Ack {
    /// The sequences that it confirms. An ack that is far too long is read only in part.
    #[cfg(feature = "runtime")]
    pub fn applied(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        let runs = std::iter::once(&self.count).chain(self.runs.iter().take(2 * MAX_RUNS));
        let ranges = runs.scan(self.first, |next, &run| {
            let start = std::mem::replace(next, next.saturating_add(run.into()));
            Some(start..*next)
        });
        ranges.step_by(2)
    }
}
