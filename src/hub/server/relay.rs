//! A hub's events, from their senders' backlogs into batches that every member gets.
//!
//! Every event costs every member its bytes, so they are paid for before they leave: the budget is
//! split evenly among the senders, and a sender's share evenly among its types. One who floods then
//! waits, and the others do not.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use crate::ids::HubId;
use crate::mail::{HubRelay, HubRelayed, HubSeat, ToClient, encode, hub_down};

/// About what an event takes in a batch beyond its payload.
const HEAD: usize = 12;
/// About what a waiting event takes in memory beyond its payload.
const BOOKKEEPING: usize = 256;

/// One member's waiting events of one type.
#[derive(Default)]
struct Queue {
    events: VecDeque<Bytes>,
    /// The bytes that have been paid towards the first event.
    paid: usize,
}

/// One member's events that wait, by type.
#[derive(Default)]
pub(super) struct Backlog {
    /// A type has a queue only while events of it wait.
    queues: BTreeMap<u64, Queue>,
    /// The bytes that the events take, with their bookkeeping.
    size: usize,
}

impl Backlog {
    /// Queues an event. Returns false if the backlog is then past its capacity.
    pub fn push(&mut self, ty: u64, payload: Bytes, capacity: usize) -> bool {
        let queue = self.queues.entry(ty).or_default();
        // A copy, as a slice would keep its whole message alive.
        queue.events.push_back(Bytes::copy_from_slice(&payload));
        self.size += BOOKKEEPING + payload.len();
        self.size <= capacity
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    /// Spends up to `share`, hands over what is then paid for, and returns what it spent.
    fn pay(&mut self, share: usize, mut release: impl FnMut(u64, Bytes)) -> usize {
        let each = share.div_ceil(self.queues.len());
        let mut spent = 0;
        self.queues.retain(|&ty, Queue { events, paid }| {
            *paid += each;
            while let Some(event) = events.pop_front_if(|event| HEAD + event.len() <= *paid) {
                *paid -= HEAD + event.len();
                self.size -= BOOKKEEPING + event.len();
                release(ty, event);
            }
            // A queue that has emptied gives back what it did not need.
            spent += if events.is_empty() {
                each.saturating_sub(*paid)
            } else {
                each
            };
            !events.is_empty()
        });
        spent
    }
}

/// The events of one type in one flush.
pub(super) struct Batch {
    pub ty: u64,
    pub events: Vec<HubRelayed>,
    /// The events, encoded as a message to a client.
    pub bytes: Bytes,
    /// If one member sent them all, this is that member, who has no need of the batch.
    pub only_sender: Option<u32>,
}

impl Batch {
    /// `events` must not be empty.
    pub fn new(hub: HubId, ty: u64, events: Vec<HubRelayed>) -> Self {
        let first = events[0].member;
        let has_one_sender = events.iter().all(|event| event.member == first);
        let relay = HubRelay {
            hub: hub.0,
            r#type: ty,
            events: events.clone(),
        };
        Self {
            ty,
            events,
            bytes: encode(&ToClient::from(hub_down::Body::Relay(relay))),
            only_sender: has_one_sender.then_some(first),
        }
    }
}

#[derive(Default)]
pub(super) struct Relay {
    /// The bytes that events may still take. Shares are rounded up, so it can fall below zero.
    credit: isize,
    /// The bytes that have left, and that state has not yet made room for.
    uncharged: usize,
}

impl Relay {
    /// Takes the events that the credit pays for, in one batch for each type. A quiet hub saves up
    /// for one event of the `largest` size, which then leaves at once.
    pub fn release(
        &mut self,
        hub: HubId,
        mut senders: Vec<(&mut HubSeat, &mut Backlog)>,
        income: usize,
        largest: usize,
    ) -> Vec<Batch> {
        self.credit = (self.credit + income as isize).min((income + largest) as isize);
        let mut released = BTreeMap::<u64, Vec<_>>::new();
        // What one sender leaves of its share is split among the others in the next pass.
        loop {
            senders.retain(|(_, backlog)| !backlog.is_empty());
            if senders.is_empty() || self.credit <= 0 {
                break;
            }
            let share = (self.credit as usize).div_ceil(senders.len());
            for (seat, backlog) in &mut senders {
                let spent = backlog.pay(share, |ty, payload| {
                    seat.events += 1;
                    released.entry(ty).or_default().push(HubRelayed {
                        member: seat.member,
                        serial: seat.events,
                        payload,
                    });
                });
                self.credit -= spent as isize;
            }
        }
        let batches: Vec<_> = released
            .into_iter()
            .map(|(ty, events)| Batch::new(hub, ty, events))
            .collect();
        self.uncharged += batches.iter().map(|batch| batch.bytes.len()).sum::<usize>();
        batches
    }

    /// The part of this flush's budget, up to `most`, that events take.
    pub fn charge(&mut self, most: usize) -> usize {
        let charged = self.uncharged.min(most);
        self.uncharged -= charged;
        charged
    }
}
