//! The events that a client sends: held to their rates, and the reliable ones kept until the server
//! has spoken of them.

use std::{collections::VecDeque, time::Duration};

use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::events::ClientEvent;
use crate::flow::Bucket;
use crate::mail::EventOutcome;
use crate::message::Message;
use crate::schema::Type;
use crate::settings::Limits;

/// What an event takes on the stream beyond its payload, at most.
const ENVELOPE: usize = 32;
/// A server of the first release tells no outcomes. If it is still heard this long after an event,
/// it has had that.
const PRESUMED_HEARD: Duration = Duration::from_secs(5);

struct Sent {
    /// The number by which the server names it in its outcome.
    number: u64,
    /// When it was sent.
    at: Duration,
    /// The most bytes that it takes on the stream.
    size: usize,
    /// The event, for the game to have back if it goes unconfirmed.
    message: Message,
}

#[derive(Default)]
pub(super) struct SentEvents {
    /// The reliable events that have no outcome yet, in the order of their numbers.
    unconfirmed: VecDeque<Sent>,
    /// The sum of their sizes.
    size: usize,
    /// The number of the last event that was kept.
    last_number: u64,
    /// The allowance of each type of event that declares a rate.
    rates: FxHashMap<u16, Bucket>,
}

impl SentEvents {
    /// Counts an event against the rate of its type, and fails if it is over that.
    pub fn pay(&mut self, ty: &Type, now: Duration) -> Result {
        let Some(rate) = ty.rate.map(|rate| rate as usize) else {
            return Ok(());
        };
        let bucket = self
            .rates
            .entry(ty.id.0)
            .or_insert_with(|| Bucket::new(rate));
        if bucket.refill(now) < 1.0 {
            let what = format!("the number of `{}` events in a second", ty.name);
            return Err(Error::Limit {
                what,
                limit: "rate",
                max: rate,
                actual: rate + 1,
            });
        }
        bucket.level -= 1.0;
        Ok(())
    }

    /// The bytes of the events that have no outcome yet.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Fails where so many more bytes would make the connection close.
    pub fn check_room(&self, payload: usize, limits: &Limits) -> Result {
        let size = self.size + payload + ENVELOPE;
        Error::check_limit(
            "the size of the unconfirmed events",
            "unsent_reliable",
            limits.unsent_reliable,
            size,
        )
    }

    /// Keeps a reliable event until its outcome comes, and returns its number.
    pub fn keep(&mut self, message: Message, payload: usize, now: Duration) -> u64 {
        let size = payload + ENVELOPE;
        self.last_number += 1;
        self.size += size;
        self.unconfirmed.push_back(Sent {
            number: self.last_number,
            at: now,
            size,
            message,
        });
        self.last_number
    }

    pub fn on_outcome(&mut self, outcome: EventOutcome, told: &mut Vec<ClientEvent>) {
        let found = self
            .unconfirmed
            .binary_search_by_key(&outcome.number, |sent| sent.number);
        let Some(sent) = found.ok().and_then(|at| self.unconfirmed.remove(at)) else {
            return;
        };
        self.size -= sent.size;
        if !outcome.is_heard {
            told.push(ClientEvent::Unconfirmed(sent.message));
        }
        if self.unconfirmed.is_empty() {
            self.unconfirmed.shrink_to(16);
        }
    }

    /// A server that tells no outcomes has been heard.
    pub fn presume_heard(&mut self, now: Duration) {
        while let Some(sent) = self
            .unconfirmed
            .pop_front_if(|sent| sent.at + PRESUMED_HEARD <= now)
        {
            self.size -= sent.size;
        }
    }

    /// No more outcomes will come for what has been sent so far.
    pub fn give_up(&mut self, told: &mut Vec<ClientEvent>) {
        self.size = 0;
        for sent in std::mem::take(&mut self.unconfirmed) {
            told.push(ClientEvent::Unconfirmed(sent.message));
        }
    }
}
