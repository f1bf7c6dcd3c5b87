//! A hub's events, from their senders' backlogs into batches that every member gets.
//!
//! Every event costs every member its bytes, so they are paid for before they leave: the budget is split evenly among
//! the senders, and a sender's share evenly among its types. One who floods then waits, and the others do not.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use crate::ids::HubId;
use crate::mail::{HubRelay, HubRelayed, HubSeat, ToClient, encode, hub_down};

/// About what an event takes in a batch beyond its payload, and in memory.
const HEAD: usize = 12;
const BOOKKEEPING: usize = 256;

#[derive(Default)]
struct Queue {
    events: VecDeque<Bytes>,
    /// What has been paid towards the first.
    paid: usize,
}

/// One member's events that wait, by type.
#[derive(Default)]
pub(super) struct Backlog {
    queues: BTreeMap<u64, Queue>,
    size: usize,
}

impl Backlog {
    /// Returns false if there is no room.
    pub fn push(&mut self, ty: u64, payload: Bytes, capacity: usize) -> bool {
        self.queues
            .entry(ty)
            .or_default()
            .events
            .push_back(Bytes::copy_from_slice(&payload));
        self.size += BOOKKEEPING + payload.len();
        self.size <= capacity
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    /// Spends up to `share`, hands over what is then paid for, and returns what it spent.
    fn pay(&mut self, share: usize, mut release: impl FnMut(u64, Bytes)) -> usize {
        let (each, mut spent) = (share.div_ceil(self.queues.len()), 0);
        self.queues.retain(|&ty, Queue { events, paid }| {
            *paid += each;
            while let Some(event) = events.pop_front_if(|event| HEAD + event.len() <= *paid) {
                (*paid, self.size) = (
                    *paid - HEAD - event.len(),
                    self.size - BOOKKEEPING - event.len(),
                );
                release(ty, event);
            }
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
    /// The events, encoded.
    pub bytes: Bytes,
    /// The member who sent them all, and so has no need of it.
    pub only_sender: Option<u32>,
}

impl Batch {
    /// There is at least one event.
    pub fn new(hub: HubId, ty: u64, events: Vec<HubRelayed>) -> Self {
        let only_sender = Some(events[0].member)
            .filter(|&first| events.iter().all(|event| event.member == first));
        let relay = HubRelay {
            hub: hub.0,
            r#type: ty,
            events: events.clone(),
        };
        Self {
            ty,
            events,
            bytes: encode(&ToClient::from(hub_down::Body::Relay(relay))),
            only_sender,
        }
    }
}

#[derive(Default)]
pub(super) struct Relay {
    credit: isize,
    /// Bytes that have left, and that state has not yet made room for.
    uncharged: usize,
}

impl Relay {
    /// A quiet hub saves up for one event of the `largest` size, which then leaves at once.
    pub fn release(
        &mut self,
        hub: HubId,
        mut senders: Vec<(&mut HubSeat, &mut Backlog)>,
        income: usize,
        largest: usize,
    ) -> Vec<Batch> {
        self.credit = (self.credit + income as isize).min((income + largest) as isize);
        let mut released = BTreeMap::<u64, Vec<_>>::new();
        loop {
            senders.retain(|(_, backlog)| !backlog.is_empty());
            if senders.is_empty() || self.credit <= 0 {
                break;
            }
            let share = (self.credit as usize).div_ceil(senders.len());
            for (seat, backlog) in &mut senders {
                self.credit -= backlog.pay(share, |ty, payload| {
                    seat.events += 1;
                    released.entry(ty).or_default().push(HubRelayed {
                        member: seat.member,
                        serial: seat.events,
                        payload,
                    });
                }) as isize;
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
