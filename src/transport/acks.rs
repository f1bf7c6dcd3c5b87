//! Which packets a client has applied and is still to confirm.

#[cfg(feature = "runtime")]
use std::ops::Range;

use crate::mail::Ack;

/// How many acks name each packet. If all are lost, the server sends its contents again.
const REPEATS: u8 = 4;
/// Keeps an ack to about 200 bytes.
const MAX_RUNS: usize = 128;
/// The most packets that wait to be confirmed. Any more are never named.
const MAX_PACKETS: usize = 2_048;

#[derive(Default)]
pub(crate) struct Acks {
    /// The packets that are still to be named, in order of sequence.
    applied: Vec<AppliedPacket>,
    /// Whether a packet has been added since the last ack.
    fresh: bool,
}

struct AppliedPacket {
    sequence: u64,
    /// How many acks have been made since it was applied.
    acks: u8,
}

/// Packets whose sequences follow one another.
#[derive(Clone, Copy)]
struct Run {
    first: u64,
    count: u32,
}

impl Run {
    /// How many packets are missing between this run and the next.
    fn gap_to(self, next: Self) -> u32 {
        u32::try_from(next.first - self.first - u64::from(self.count)).unwrap_or(u32::MAX)
    }
}

impl Acks {
    pub fn insert(&mut self, sequence: u64) {
        let found = self
            .applied
            .binary_search_by_key(&sequence, |packet| packet.sequence);
        if let Err(at) = found
            && self.applied.len() < MAX_PACKETS
        {
            self.applied.insert(at, AppliedPacket { sequence, acks: 0 });
            self.fresh = true;
        }
    }

    /// Whether there is one that no ack has named. Repeats only ride along.
    pub fn is_fresh(&self) -> bool {
        self.fresh
    }

    /// Makes the next ack, if any packet is still to be named.
    pub fn take(&mut self) -> Option<Ack> {
        self.fresh = false;
        let mut runs: Vec<_> = self
            .applied
            .chunk_by(|packet, next| packet.sequence + 1 == next.sequence)
            .map(|packets| Run {
                first: packets[0].sequence,
                count: packets.len() as u32,
            })
            .collect();
        // Only the newest are kept. On the wire each takes two entries: the gap before it, and its
        // length.
        runs.drain(..runs.len().saturating_sub(MAX_RUNS / 2));
        self.applied.retain_mut(|packet| {
            packet.acks += 1;
            packet.acks < REPEATS
        });
        let &Run { first, count } = runs.first()?;
        let later = runs
            .windows(2)
            .flat_map(|pair| [pair[0].gap_to(pair[1]), pair[1].count]);
        Some(Ack {
            first,
            count,
            runs: later.collect(),
        })
    }
}

impl Ack {
    /// The sequences that it confirms. An ack that is far too long is read only in part.
    #[cfg(feature = "runtime")]
    pub fn applied(&self) -> impl Iterator<Item = Range<u64>> {
        let runs = std::iter::once(&self.count).chain(self.runs.iter().take(2 * MAX_RUNS));
        let ranges = runs.scan(self.first, |next, &run| {
            let start = *next;
            *next = start.saturating_add(run.into());
            Some(start..*next)
        });
        // The ranges are of applied and of missing packets by turns.
        ranges.step_by(2)
    }
}
