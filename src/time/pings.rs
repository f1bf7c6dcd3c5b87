//! Tells a link's loss from its pings, for a transport that counts no packets.
//!
//! A server answers only the newest ping that it holds. So jitter that brings two together reads as
//! a little loss, which errs towards sending inputs twice.

use std::collections::VecDeque;

use crate::mail::{PingProbe, PongProbe};

/// A ping is lost once one that left this many microseconds later has been answered. Less could be
/// reordering.
const OVERTAKEN: u64 = 250_000;
/// The pings that are remembered. At ten a second, only an outage leaves more unanswered.
const MAX_WAITING: usize = 64;

#[derive(Default)]
pub(crate) struct PingLog {
    /// When each unanswered ping left, oldest first.
    waiting: VecDeque<u64>,
    /// How many pings have been answered.
    answered: u64,
    /// How many pings have been given up on.
    lost: u64,
}

impl PingLog {
    pub fn on_ping(&mut self, ping: PingProbe) {
        if self.waiting.len() == MAX_WAITING {
            self.waiting.pop_front();
            self.lost += 1;
        }
        self.waiting.push_back(ping.sent);
    }

    pub fn on_pong(&mut self, pong: PongProbe) {
        let Ok(at) = self.waiting.binary_search(&pong.ping_sent) else {
            return;
        };
        self.waiting.remove(at);
        self.answered += 1;
        let is_overtaken = |sent: &mut u64| *sent + OVERTAKEN <= pong.ping_sent;
        while self.waiting.pop_front_if(is_overtaken).is_some() {
            self.lost += 1;
        }
    }

    /// An answered ping was two packets. Another was one or two, as nothing tells in which
    /// direction it was lost.
    pub fn sent_packets(&self) -> u64 {
        2 * self.answered + 3 * self.lost / 2
    }

    pub fn lost_packets(&self) -> u64 {
        self.lost
    }
}
