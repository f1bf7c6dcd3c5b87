//! One end's transfers with one peer. A client and a world run the same.
//!
//! A transfer is offered, accepted, and then sent in chunks, each of which is acked. Only a window
//! of chunks is ever unacked, so a slow link or a stalled game holds the rest back here, and not in
//! the connection. How fast the window drains is for the transport to say.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::events::{TransferEvent, TransferId};
use crate::mail::transfer_message::Body;
use crate::mail::{TransferChunk, TransferMessage, TransferOffer};
use crate::settings::Limits;

/// The most transfers that are open in one direction.
const MAX_OPEN: usize = 64;
/// The most bytes in a chunk.
const CHUNK: usize = 16 << 10;
/// The window is what the link delivers in this many seconds, on top of the least one. On a lossy
/// link every ack waits for the unluckiest packet before it, which can take over a second. It is
/// also how long the chunks of a cancelled transfer take to clear.
const WINDOW_SECONDS: f64 = 4.0;
const MIN_WINDOW: usize = 384 << 10;
const MAX_WINDOW: usize = 1 << 20;
/// The seconds of a limited rate that can be saved up.
const BURST: f64 = 0.1;

struct Outgoing {
    id: TransferId,
    data: Bytes,
    /// The bytes that have been sent.
    sent: usize,
    /// Those of them that have arrived.
    acked: usize,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Offered,
    Accepted,
    /// It is kept only because its unacked chunks still take up the window.
    Cancelled,
}

struct Incoming {
    name: String,
    size: usize,
    data: Vec<u8>,
}

/// What the other end asks for, and the game is to decide.
pub(crate) enum Request {
    /// Answer with [`Transfers::accept`] or [`Transfers::refuse`].
    Offer { name: String, size: usize },
    /// Answer with [`Transfers::offer`] or [`Transfers::refuse`].
    Fetch { name: String },
}

pub(crate) struct Transfers {
    limits: Limits,
    /// What this end sends, oldest first.
    outgoing: Vec<Outgoing>,
    incoming: BTreeMap<TransferId, Incoming>,
    /// The fetches that have not been answered.
    asked: BTreeSet<TransferId>,
    /// Those whose progress has not been told.
    progressed: BTreeSet<TransferId>,
    /// The bytes acked lately. Each counts for less as it ages.
    recently_acked: f64,
    /// The bytes that a limited rate allows to be sent now.
    credit: f64,
    /// How long something has been open with no word from the other end.
    silence: Duration,
    /// The messages for the other end.
    pub outbox: Vec<TransferMessage>,
    /// The news for the game.
    pub events: Vec<TransferEvent>,
}

impl Transfers {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            outgoing: Vec::new(),
            incoming: BTreeMap::new(),
            asked: BTreeSet::new(),
            progressed: BTreeSet::new(),
            recently_acked: 0.0,
            credit: 0.0,
            silence: Duration::ZERO,
            outbox: Vec::new(),
            events: Vec::new(),
        }
    }

    /// Whether nothing is open.
    pub fn is_idle(&self) -> bool {
        self.outgoing.is_empty() && self.incoming.is_empty() && self.asked.is_empty()
    }

    /// Whether this end has anything to send.
    pub fn is_sending(&self) -> bool {
        !self.outgoing.is_empty()
    }

    /// The most bytes that it may have waiting in the connection.
    pub fn room_needed(&self) -> usize {
        if self.outgoing.is_empty() {
            0
        } else {
            self.max_window() + CHUNK
        }
    }

    fn max_window(&self) -> usize {
        MAX_WINDOW.min(self.limits.unsent_reliable / 4)
    }

    fn post(&mut self, id: TransferId, body: Body) {
        self.outbox.push(TransferMessage {
            id: id.0,
            body: Some(body),
        });
    }

    /// Fails unless another transfer fits beside `open` others of `bytes` in all.
    fn check_room(&self, name: &str, size: usize, open: usize, bytes: usize) -> Result {
        let limits = &self.limits;
        let what = "the length of a transfer's name";
        Error::check_limit(what, "name_length", limits.name_length, name.len())?;
        let what = "the size of the open transfers";
        Error::check_limit(
            what,
            "transfer",
            limits.transfer,
            bytes.saturating_add(size),
        )?;
        if open >= MAX_OPEN {
            return Err(Error::NotAllowed(format!(
                "{MAX_OPEN} transfers are open already"
            )));
        }
        Ok(())
    }

    /// Begins to send.
    pub fn offer(&mut self, id: TransferId, name: &str, data: Bytes) -> Result {
        let bytes = self.outgoing.iter().map(|open| open.data.len()).sum();
        self.check_room(name, data.len(), self.outgoing.len(), bytes)?;
        let offer = TransferOffer {
            name: name.into(),
            size: data.len() as u64,
        };
        self.post(id, Body::Offer(offer));
        self.outgoing.push(Outgoing {
            id,
            data,
            sent: 0,
            acked: 0,
            phase: Phase::Offered,
        });
        Ok(())
    }

    /// Asks the other end to send.
    pub fn fetch(&mut self, id: TransferId, name: &str) -> Result {
        self.check_room(name, 0, self.incoming.len() + self.asked.len(), 0)?;
        self.asked.insert(id);
        self.post(id, Body::Fetch(name.into()));
        Ok(())
    }

    pub fn accept(&mut self, id: TransferId, name: String, size: usize) {
        self.asked.remove(&id);
        self.post(id, Body::Received(0));
        self.events.push(TransferEvent::Started {
            id,
            name: name.clone(),
            size,
        });
        let data = Vec::new();
        self.incoming.insert(id, Incoming { name, size, data });
        self.finish_if_whole(id);
    }

    /// Ends a transfer or a request for one, and tells both ends why.
    pub fn refuse(&mut self, id: TransferId, why: &str) {
        self.fail(id, why);
        self.post(id, Body::Cancel(why.into()));
    }

    /// Ends a transfer at the game's own word.
    pub fn cancel(&mut self, id: TransferId) -> Result {
        if !self.close(id) {
            return Err(Error::NotFound("the transfer has ended already".into()));
        }
        self.post(id, Body::Cancel("the other end has cancelled it".into()));
        Ok(())
    }

    /// Returns whether it was open.
    fn close(&mut self, id: TransferId) -> bool {
        let mut was_open = self.incoming.remove(&id).is_some() || self.asked.remove(&id);
        for open in self.outgoing.iter_mut().filter(|open| open.id == id) {
            was_open |= open.phase != Phase::Cancelled;
            open.phase = Phase::Cancelled;
            open.data = Bytes::new();
        }
        self.forget_cancelled();
        was_open
    }

    fn forget_cancelled(&mut self) {
        self.outgoing
            .retain(|open| open.phase != Phase::Cancelled || open.acked < open.sent);
    }

    fn fail(&mut self, id: TransferId, why: &str) {
        if self.close(id) {
            let reason = format!("{why:.500}");
            self.events.push(TransferEvent::Failed { id, reason });
        }
    }

    fn open_ids(&self) -> Vec<TransferId> {
        let outgoing = self.outgoing.iter().map(|open| open.id);
        let incoming = self.incoming.keys().chain(&self.asked).copied();
        outgoing.chain(incoming).collect()
    }

    /// The other end is gone.
    pub fn fail_all(&mut self, why: &str) {
        for id in self.open_ids() {
            self.fail(id, why);
        }
        self.outgoing.clear();
        self.outbox.clear();
    }

    pub fn handle(&mut self, message: TransferMessage) -> Option<Request> {
        let id = TransferId(message.id);
        self.silence = Duration::ZERO;
        let is_taken =
            self.incoming.contains_key(&id) || self.outgoing.iter().any(|open| open.id == id);
        let (room, request) = match message.body? {
            Body::Fetch(_) | Body::Offer(_) if is_taken => return None,
            Body::Fetch(name) => {
                let room = self.check_room(&name, 0, self.outgoing.len(), 0);
                (room, Request::Fetch { name })
            }
            Body::Offer(TransferOffer { name, size }) => {
                let size = usize::try_from(size).unwrap_or(usize::MAX);
                let bytes = self.incoming.values().map(|open| open.size).sum();
                let room = self.check_room(&name, size, self.incoming.len(), bytes);
                (room, Request::Offer { name, size })
            }
            Body::Received(received) => {
                self.on_received(id, received);
                return None;
            }
            Body::Chunk(chunk) => {
                self.on_chunk(id, chunk);
                return None;
            }
            Body::Cancel(why) => {
                self.fail(id, &why);
                return None;
            }
        };
        match room {
            Ok(()) => Some(request),
            Err(error) => {
                self.refuse(id, &error.to_string());
                None
            }
        }
    }

    /// Whether this end has asked for that transfer, and still wants it.
    pub fn is_asked_for(&self, id: TransferId) -> bool {
        self.asked.contains(&id)
    }

    fn on_received(&mut self, id: TransferId, received: u64) {
        let Some(at) = self.outgoing.iter().position(|open| open.id == id) else {
            return;
        };
        let open = &mut self.outgoing[at];
        // The count is the other end's word, so it may neither fall nor pass what was sent.
        let acked = received.clamp(open.acked as u64, open.sent as u64) as usize;
        self.recently_acked += (acked - open.acked) as f64;
        open.acked = acked;
        if open.phase == Phase::Cancelled {
            self.forget_cancelled();
        } else if acked == open.data.len() {
            self.outgoing.remove(at);
            self.events.push(TransferEvent::Sent { id });
        } else {
            open.phase = Phase::Accepted;
            self.progressed.insert(id);
        }
    }

    fn on_chunk(&mut self, id: TransferId, TransferChunk { offset, data }: TransferChunk) {
        if let Some(open) = self.incoming.get_mut(&id) {
            if offset == open.data.len() as u64 && data.len() <= open.size - open.data.len() {
                open.data.extend_from_slice(&data);
                self.progressed.insert(id);
                self.finish_if_whole(id);
            } else {
                self.refuse(id, "a chunk does not fit the transfer");
            }
        }
        // A chunk of what has been cancelled is acked too, as that opens the sender's window.
        self.post(id, Body::Received(offset.saturating_add(data.len() as u64)));
    }

    fn finish_if_whole(&mut self, id: TransferId) {
        let is_whole = |_: &TransferId, open: &mut Incoming| open.data.len() == open.size;
        if let Some((id, Incoming { name, data, .. })) =
            self.incoming.extract_if(id..=id, is_whole).next()
        {
            let data = data.into();
            self.events.push(TransferEvent::Received { id, name, data });
        }
    }

    /// Once in an update or a frame, `elapsed` after the last. `rate` is the most bytes a second.
    pub fn update(&mut self, elapsed: Duration, rate: f64) {
        self.silence = if self.is_idle() {
            Duration::ZERO
        } else {
            self.silence + elapsed
        };
        if self.silence.as_secs_f64() > self.limits.load_timeout {
            for id in self.open_ids() {
                self.refuse(id, "it has stood still for the limit `load_timeout`");
            }
            self.outgoing.clear();
        }
        let seconds = elapsed.as_secs_f64();
        self.recently_acked *= (-seconds / WINDOW_SECONDS).exp();
        self.credit = (self.credit + rate * seconds).min(rate * BURST);
        self.send_chunks();
        self.tell_progress();
    }

    /// Fills the window, from the oldest transfer on.
    fn send_chunks(&mut self) {
        let window = (MIN_WINDOW + self.recently_acked as usize).min(self.max_window());
        let chunk_size = CHUNK.min(self.limits.reliable_message).min(window);
        let mut unacked: usize = self
            .outgoing
            .iter()
            .map(|open| open.sent - open.acked)
            .sum();
        for at in 0..self.outgoing.len() {
            while unacked < window && self.credit > 0.0 {
                let open = &mut self.outgoing[at];
                if open.phase != Phase::Accepted || open.sent == open.data.len() {
                    break;
                }
                let end = open.data.len().min(open.sent + chunk_size);
                let chunk = TransferChunk {
                    offset: open.sent as u64,
                    data: open.data.slice(open.sent..end),
                };
                open.sent = end;
                unacked += chunk.data.len();
                self.credit -= chunk.data.len() as f64;
                let id = open.id;
                self.post(id, Body::Chunk(chunk));
            }
        }
    }

    fn tell_progress(&mut self) {
        for id in std::mem::take(&mut self.progressed) {
            let is_it = |open: &&Outgoing| open.id == id && open.phase == Phase::Accepted;
            let (done, size) = match (self.outgoing.iter().find(is_it), self.incoming.get(&id)) {
                (Some(open), _) => (open.acked, open.data.len()),
                (None, Some(open)) => (open.data.len(), open.size),
                (None, None) => continue,
            };
            self.events.push(TransferEvent::Progress { id, done, size });
        }
    }
}
