//! What one member has confirmed of each page, and which pages its budget covers next.
//!
//! A page gains priority as it waits, by its weight, so the bytes go to members in equal shares and none starves.

use std::collections::VecDeque;

use bytes::Bytes;
use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint},
};

use super::{Flush, Tick, pages::Pages};
use crate::mail::{Ack, HubPacket};
use crate::transport::MAX_DATAGRAM;

/// The field number of `ServerPacket.hub`.
const HUB: u32 = 11;
/// The most that a packet's own fields take, and what QUIC adds.
const ENVELOPE: usize = 26;
const QUIC_OVERHEAD: usize = 30;

#[derive(Clone, Copy, Default)]
struct Progress {
    known: Tick,
    sent: Tick,
}

pub(super) struct Feed {
    /// The bytes that the link can take in one flush.
    pub allowance: usize,
    credit: isize,
    /// By page.
    progress: Vec<Progress>,
    /// By sequence, after the `forgotten`: each packet's tick and pages.
    flights: VecDeque<(Tick, Vec<u32>)>,
    forgotten: u64,
    /// The flushes that an ack usually takes.
    delay: f32,
    /// The flushes after which an ack no longer counts.
    patience: Tick,
}

impl Feed {
    pub fn new(patience: Tick) -> Self {
        Self {
            allowance: 8_000,
            credit: 0,
            progress: Vec::new(),
            flights: VecDeque::new(),
            forgotten: 0,
            delay: 3.0,
            patience,
        }
    }

    pub fn on_ack(&mut self, ack: &Ack, now: Tick) {
        let (forgotten, count) = (self.forgotten, self.flights.len() as u64);
        let index = |sequence: u64| sequence.saturating_sub(forgotten + 1).min(count) as usize;
        for applied in ack.applied() {
            for (tick, pages) in self
                .flights
                .range_mut(index(applied.start)..index(applied.end))
                .filter(|(_, pages)| !pages.is_empty())
            {
                self.delay += ((now - *tick) as f32 - self.delay) / 8.0;
                for page in std::mem::take(pages) {
                    let known = &mut self.progress[page as usize].known;
                    *known = (*tick).max(*known);
                }
            }
        }
    }

    /// The pages with news, or with news that seems lost, most urgent first.
    fn due(&mut self, pages: &Pages, tick: Tick) -> Vec<(f32, usize)> {
        self.progress.resize(pages.pages.len(), Progress::default());
        let overdue = tick.saturating_sub((1.25 * self.delay) as Tick + 2);
        let mut due: Vec<_> = (pages.pages.iter().zip(&self.progress).enumerate())
            .filter(|(_, (page, Progress { known, sent }))| {
                page.changed > *sent || page.changed > *known && *sent <= overdue
            })
            .map(|(at, (page, progress))| ((tick - progress.sent) as f32 * page.weight, at))
            .collect();
        due.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        due
    }

    pub fn send(
        &mut self,
        pages: &mut Pages,
        (member, stint): (u32, u32),
        tick: Tick,
        budget: usize,
        flush: &mut Flush,
    ) -> Vec<Bytes> {
        while self
            .flights
            .pop_front_if(|(sent, pages)| pages.is_empty() || tick - *sent > self.patience)
            .is_some()
        {
            self.forgotten += 1;
        }
        // A link with no allowance still gets a packet, whose ack brings a new one.
        let income = budget.min(self.allowance.max(MAX_DATAGRAM / 4)) as isize;
        self.credit = (self.credit + income).min(income);

        let (mut datagrams, mut body, mut held) = (Vec::new(), Vec::new(), Vec::new());
        for (_, at) in self.due(pages, tick) {
            if self.credit <= body.len() as isize {
                break;
            }
            let (page, known) = (&mut pages.pages[at], self.progress[at].known);
            let own = u64::from(page.has_news_of(member, known));
            let piece = page.piece(known);
            self.progress[at].sent = tick;
            if piece.states == own {
                self.progress[at].known = tick;
                continue;
            }
            if body.len() + piece.bytes.len() > MAX_DATAGRAM - ENVELOPE {
                datagrams.push(self.launch(stint, tick, &mut body, &mut held));
            }
            body.extend_from_slice(&piece.bytes);
            held.push(at as u32);
            flush.states += piece.states - own;
            flush.state_bytes += piece.bytes.len() as u64;
        }
        if !held.is_empty() {
            datagrams.push(self.launch(stint, tick, &mut body, &mut held));
        }
        datagrams
    }

    fn launch(
        &mut self,
        stint: u32,
        tick: Tick,
        body: &mut Vec<u8>,
        pages: &mut Vec<u32>,
    ) -> Bytes {
        self.flights.push_back((tick, std::mem::take(pages)));
        let head = HubPacket {
            stint,
            sequence: self.forgotten + self.flights.len() as u64,
            tick,
            groups: Vec::new(),
        };
        let mut datagram = Vec::with_capacity(ENVELOPE + body.len());
        encode_key(HUB, WireType::LengthDelimited, &mut datagram);
        encode_varint((head.encoded_len() + body.len()) as u64, &mut datagram);
        head.encode_raw(&mut datagram);
        datagram.append(body);
        self.credit -= (datagram.len() + QUIC_OVERHEAD) as isize;
        datagram.into()
    }
}
