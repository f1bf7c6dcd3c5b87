//! The events that wait for one member, whose link takes less than the hub relays.
//!
//! Senders take turns, so one who floods delays no other. When too much waits, the member misses
//! the events of those who have more than their share. The only other way out would be to
//! disconnect it for what another has sent.

use std::collections::{BTreeMap, VecDeque};

use super::relay::Batch;
use crate::ids::HubId;
use crate::mail::{HubRelayed, HubRoster, HubSeat};

/// About what a waiting event takes beyond its payload.
const BOOKKEEPING: usize = 64;

/// The waiting events of one sender.
#[derive(Default)]
struct Queue {
    /// The events, oldest first, each with its type.
    events: VecDeque<(u64, HubRelayed)>,
    /// The bytes that they take, with their bookkeeping.
    size: usize,
}

#[derive(Default)]
pub(super) struct Lag {
    /// The member's Connection last said that its link is full.
    pub is_link_full: bool,
    /// A sender has a queue only while events of its own wait.
    by_sender: BTreeMap<u32, Queue>,
    /// The sum of the sizes of the queues.
    size: usize,
    /// The next turn goes to the first sender with this number or a higher one.
    turn: u32,
    /// How many of each sender's events were dropped. A count is kept until that sender leaves.
    missed: BTreeMap<u32, u64>,
}

impl Lag {
    /// Whether the member's events must go through here.
    pub fn is_behind(&self) -> bool {
        self.is_link_full || !self.by_sender.is_empty()
    }

    /// Queues a batch, less the events of the member itself. Returns false if it misses any.
    pub fn push(&mut self, batch: &Batch, member: u32, capacity: usize) -> bool {
        let mut has_all = true;
        for event in batch.events.iter().filter(|event| event.member != member) {
            let share = capacity / (self.by_sender.len() + 1);
            let senders_size = self
                .by_sender
                .get(&event.member)
                .map_or(0, |queue| queue.size);
            // Past the capacity, only senders within their share get in. At twice that, none does.
            if self.size >= 2 * capacity || (self.size >= capacity && senders_size >= share) {
                *self.missed.entry(event.member).or_default() += 1;
                has_all = false;
                continue;
            }
            let queue = self.by_sender.entry(event.member).or_default();
            queue.events.push_back((batch.ty, event.clone()));
            queue.size += size_of_event(event);
            self.size += size_of_event(event);
        }
        has_all
    }

    /// Takes about `budget` bytes of events, one from each sender in turn, if the link has room.
    pub fn release(&mut self, hub: HubId, budget: usize) -> Vec<Batch> {
        let mut by_type = BTreeMap::<u64, Vec<_>>::new();
        let floor = self.size.saturating_sub(budget);
        while !self.is_link_full && self.size > floor {
            let next = self
                .by_sender
                .range(self.turn..)
                .next()
                .or(self.by_sender.first_key_value());
            let Some((&sender, _)) = next else { break };
            let queue = self.by_sender.entry(sender).or_default();
            if let Some((ty, event)) = queue.events.pop_front() {
                queue.size -= size_of_event(&event);
                self.size -= size_of_event(&event);
                by_type.entry(ty).or_default().push(event);
            }
            if queue.events.is_empty() {
                self.by_sender.remove(&sender);
            }
            self.turn = sender + 1;
        }
        by_type
            .into_iter()
            .map(|(ty, events)| Batch::new(hub, ty, events))
            .collect()
    }

    /// A client keeps a leaver until all its events have come. If this member has missed some, it
    /// gets a roster of its own, with the counts that it can reach.
    pub fn own_roster(&mut self, roster: &HubRoster) -> Option<HubRoster> {
        let has_missed = |seat: &HubSeat| self.missed.contains_key(&seat.member);
        if !roster.left.iter().any(has_missed) {
            return None;
        }
        let mut roster = roster.clone();
        for seat in &mut roster.left {
            seat.events -= self.missed.remove(&seat.member).unwrap_or(0);
        }
        Some(roster)
    }
}

fn size_of_event(event: &HubRelayed) -> usize {
    BOOKKEEPING + event.payload.len()
}
