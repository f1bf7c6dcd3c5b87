//! The packets that a client has not confirmed, and what follows when it does or does not.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::{
    prefetch::prefetch,
    scene::Scene,
    view::{Entry, NEVER, Phase, View},
};
use crate::mail::Ack;
use crate::time::Round;

/// The seconds after which an ack no longer counts.
const PATIENCE: f64 = 4.0;
const MAX_UNREAD: usize = 32;

/// Ascending handles. An item with the top bit set counts the handles that follow the item before it.
#[derive(Default)]
pub(super) struct Handles(Vec<u32>);

impl Handles {
    const RUN: u32 = 1 << 31;

    #[inline]
    pub fn push(&mut self, handle: u32) {
        self.0.push(handle);
    }

    /// Adds the `count` handles that follow the one just pushed.
    #[inline]
    pub fn extend_run(&mut self, count: u32) {
        self.0.push(Self::RUN | count);
    }

    #[inline]
    fn for_each(&self, entries: &mut [Entry], mut visit: impl FnMut(&mut Entry)) {
        let mut last = 0;
        for &item in &self.0 {
            if item & Self::RUN == 0 {
                last = item as usize;
                visit(&mut entries[last]);
            } else {
                entries[last + 1..][..(item ^ Self::RUN) as usize]
                    .iter_mut()
                    .for_each(&mut visit);
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Contents {
    /// The handles of its poses, and of its records.
    pub poses: Handles,
    pub records: SmallVec<[u32; 4]>,
    /// The serials of latest-only events.
    pub serials: Vec<u64>,
    /// Whether any of it must be sent again if it is lost. A pose is sent again anyway.
    pub needs_answer: bool,
}

struct Flight {
    round: Round,
    /// Taken when it is confirmed.
    contents: Option<Contents>,
}

pub(super) struct Flights {
    /// In order of sequence, which starts at 1.
    flights: VecDeque<Flight>,
    forgotten: u64,
    /// The sequences that need an answer and are not yet overdue.
    awaited: VecDeque<u64>,
    spare: Vec<Handles>,
    unread: VecDeque<Ack>,
    /// The rounds that an ack usually takes.
    delay: f32,
    newest_confirmed: Round,
    /// The longest that an entry went without news, in rounds, among the acks since this was last taken.
    pub staleness: Round,
}

impl Default for Flights {
    fn default() -> Self {
        let (flights, awaited, spare, unread) = Default::default();
        Self {
            flights,
            forgotten: 0,
            awaited,
            spare,
            unread,
            delay: 8.0,
            newest_confirmed: 0,
            staleness: 0,
        }
    }
}

impl Flights {
    /// Takes what `contents` holds, and returns the packet's sequence.
    pub fn launch(&mut self, round: Round, contents: &mut Contents) -> u64 {
        let sequence = self.forgotten + self.flights.len() as u64 + 1;
        if contents.needs_answer {
            self.awaited.push_back(sequence);
        }
        let next = Contents {
            poses: self.spare.pop().unwrap_or_default(),
            ..Contents::default()
        };
        self.flights.push_back(Flight {
            round,
            contents: Some(std::mem::replace(contents, next)),
        });
        sequence
    }

    /// Each ack repeats the few before it, so a backlog can lose its oldest.
    pub fn receive(&mut self, ack: Ack) {
        if self.unread.len() == MAX_UNREAD {
            self.unread.pop_front();
        }
        self.unread.push_back(ack);
    }

    pub fn prefetch_lists(&self) {
        let (older, newer) = self.flights.as_slices();
        [older, newer].into_iter().for_each(prefetch);
        self.unread.front().inspect(|ack| prefetch(*ack));
        self.awaited.front().inspect(|sequence| prefetch(*sequence));
        self.spare.last().inspect(|spare| prefetch(*spare));
    }

    /// The oldest flight is most likely the next to be confirmed.
    pub fn prefetch_items(&self) {
        self.flights
            .iter()
            .find_map(|flight| flight.contents.as_ref())
            .inspect(|contents| prefetch(&contents.poses.0[..]));
    }

    fn index(&self, sequence: u64) -> usize {
        sequence
            .saturating_sub(self.forgotten + 1)
            .min(self.flights.len() as u64) as usize
    }

    fn recycle(&mut self, mut contents: Contents) {
        contents.poses.0.clear();
        if self.spare.len() < 8 {
            self.spare.push(contents.poses);
        }
    }
}

impl View {
    pub fn read_acks(&mut self, scene: &Scene) {
        while let Some(ack) = self.flights.unread.pop_front() {
            self.on_ack(scene, &ack);
        }
    }

    /// A client that lies here confirms what it does not have, and harms only its own view.
    fn on_ack(&mut self, scene: &Scene, ack: &Ack) {
        for applied in ack.applied() {
            (self.flights.index(applied.start)..self.flights.index(applied.end))
                .for_each(|index| self.confirm(scene, index));
        }
    }

    fn confirm(&mut self, scene: &Scene, index: usize) {
        let flight = &mut self.flights.flights[index];
        let (round, Some(contents)) = (flight.round, flight.contents.take()) else {
            return;
        };
        self.flights.delay += ((scene.round - round) as f32 - self.flights.delay) / 8.0;
        self.flights.newest_confirmed = self.flights.newest_confirmed.max(round);
        let (entries, heals, mut stalest) =
            (&mut self.entries[..], !scene.rules.keyframe_all, round);
        contents.poses.for_each(entries, |entry| {
            if round > entry.base {
                entry.confirmed = entry.confirmed.unbounded_shl(round - entry.base) | 1;
                entry.base = round;
                stalest = stalest.min(entry.fresh);
                entry.fresh = entry.fresh.max(round);
                if heals {
                    entry.unanswered = 0;
                }
            }
        });
        self.flights.staleness = self.flights.staleness.max(round - stalest);
        contents
            .records
            .iter()
            .for_each(|&handle| self.confirm_record(scene, handle, round));
        self.outbox.confirm_latest(&contents.serials);
        self.flights.recycle(contents);
    }

    pub fn confirm_record(&mut self, scene: &Scene, handle: u32, round: Round) {
        let standing = &mut self.standings[handle as usize];
        match standing.phase {
            _ if round < standing.since => {}
            Phase::Free => {}
            Phase::Leaving => self.release(handle),
            Phase::Present => standing.known = standing.known.max(round),
            Phase::Spawning => {
                (standing.phase, standing.known) = (Phase::Present, round);
                // The pose that went with a spawn on the stream is no baseline.
                if self.entries[handle as usize].due == NEVER {
                    self.wake(scene, handle);
                }
            }
        }
    }

    /// Gives up on packets whose ack is overdue, and has their records and events sent again.
    pub fn detect_losses(&mut self, scene: &Scene) {
        let overdue = scene
            .round
            .saturating_sub((1.25 * self.flights.delay) as Round + 2);
        let overtaken = self.flights.newest_confirmed.saturating_sub(2);
        while let Some(&sequence) = self.flights.awaited.front() {
            let index = self.flights.index(sequence);
            let flight = &mut self.flights.flights[index];
            let round = flight.round;
            if flight.contents.is_some() && round > overdue.max(overtaken) {
                break;
            }
            if let Some(contents) = flight.contents.take() {
                self.resend(scene, &contents, round);
                // A late ack still counts.
                self.flights.flights[index].contents = Some(contents);
            }
            self.flights.awaited.pop_front();
        }

        let (flights, patience) = (
            &mut self.flights,
            scene.format.rates.rounds(PATIENCE).max(8),
        );
        while flights.awaited.front() != Some(&(flights.forgotten + 1))
            && flights
                .flights
                .pop_front_if(|flight| {
                    flight.contents.is_none() || scene.round - flight.round > patience
                })
                .is_some()
        {
            flights.forgotten += 1;
        }
    }

    fn resend(&mut self, scene: &Scene, lost: &Contents, round: Round) {
        for &handle in &lost.records {
            if self.standings[handle as usize].sent == round
                && !self.entries[handle as usize].has(Entry::LINGERING)
            {
                self.want_record(handle, scene.round);
            }
        }
        self.outbox.resend_latest(&lost.serials);
    }
}
