//! How many bytes may be in flight.
//!
//! The window answers to delay, because a queue makes state stale and random loss does not. Once
//! per round trip the least delay of that round is compared with the path's base. If it stands
//! above, the window drops to less than the path delivers, which empties the queue and so keeps the
//! base honest. Only heavy loss counts, as the sign of a shallow buffer. The window never leaves
//! `FLOOR..=CEILING`.

use std::time::Duration;

use super::bulk::{BulkWindow, Reading};
use super::{PACKET, delays::Delays};

/// Small enough to empty the queue of a 256 kbit/s link.
const FLOOR: u64 = 2 * PACKET;
/// Loss alone never takes the window below this.
const LOSS_FLOOR: u64 = 4 * PACKET;
const INITIAL: u64 = 24 * PACKET;
const CEILING: u64 = 1 << 20;

/// The delay over the base that means a queue, on a path without jitter.
const QUEUE: Duration = Duration::from_millis(40);
/// How long an ack usually waits for the peer's flush.
const ACK_WAIT: Duration = Duration::from_millis(25);
const LONGEST_BASE: Duration = Duration::from_secs(1);
/// A round lasts as long as the base delay, and at least this long.
const MIN_ROUND: Duration = Duration::from_millis(60);
/// Fewer acks than this in a round can all be late by chance.
const MIN_ACKS: u32 = 4;
/// The rounds without a queue that must follow a back-off before the window doubles again, as it
/// does at the start.
const CAUTION: u32 = 8;
/// The same after a back-off for loss, which takes longer to show.
const LOSS_CAUTION: u32 = 64;
/// Loss is judged over this many bytes, and is heavy if a third of them were lost.
const LOSS_SAMPLE: u64 = 72 * PACKET;

/// The congestion controller of one connection.
#[derive(Clone, Debug)]
pub(crate) struct Congestion {
    /// The bytes that may be in flight.
    window: u64,
    /// The part of it that bulk data may fill.
    bulk: BulkWindow,
    /// The bytes that are sent, and neither acknowledged nor given up for lost.
    in_flight: u64,
    /// The most that was in flight in this round.
    round_peak: u64,
    /// The most that was in flight in the round before.
    previous_peak: u64,
    /// The round that is being measured. After a back-off there is none until the next sample.
    round: Option<Round>,
    /// The rounds without a queue that are still to come before the window may double.
    caution: u32,
    /// Whether the last round showed the beginnings of a queue.
    queueing: bool,
    /// The bytes per second that the path delivered when it last had a queue.
    bottleneck: f64,
    /// The path's base delay and jitter.
    delays: Delays,
    /// The least round trip among the packets of the ack that is being read.
    sample: Option<Duration>,
    /// Packets sent before this say nothing about the present window.
    backed_off_at: Duration,
    /// What made the last round back off, if delay did.
    suspect: Option<Verdict>,
    /// The bytes that were acknowledged in the present sample of loss.
    delivered: u64,
    /// The bytes that were lost in the present sample of loss.
    lost: u64,
}

/// The acks of about one round trip.
#[derive(Clone, Copy, Debug)]
struct Round {
    /// When the round began.
    start: Duration,
    /// How many acks have given a sample.
    acks: u32,
    /// The bytes that were delivered.
    bytes: u64,
    /// The least round trip among the samples.
    least: Duration,
}

/// What a finished round has shown.
#[derive(Clone, Copy, Debug)]
struct Verdict {
    /// The round's least delay, or the transport's smoothed one if that is less.
    delay: Duration,
    /// The bytes that were delivered per second.
    rate: f64,
}

impl Default for Congestion {
    fn default() -> Self {
        Self {
            window: INITIAL,
            bulk: BulkWindow::default(),
            in_flight: 0,
            round_peak: 0,
            previous_peak: 0,
            round: None,
            caution: 0,
            queueing: false,
            bottleneck: 0.0,
            delays: Delays::new(),
            sample: None,
            backed_off_at: Duration::ZERO,
            suspect: None,
            delivered: 0,
            lost: 0,
        }
    }
}

impl Congestion {
    pub fn window(&self) -> u64 {
        self.window
    }

    /// The bytes in flight at which bulk data waits. It leaves room for datagrams.
    pub fn bulk_window(&self) -> u64 {
        self.bulk.bytes(self.cycle()).min(self.window * 7 / 8)
    }

    /// How long a packet is in flight if it meets no queue.
    pub fn cycle(&self) -> Duration {
        // Until the first ack there is no base.
        self.delays.base().min(LONGEST_BASE) + self.delays.jitter() + ACK_WAIT
    }

    pub fn in_flight(&self) -> u64 {
        self.in_flight
    }

    pub fn on_bulk_released(&mut self) {
        self.bulk.is_in_use = true;
    }

    pub fn on_sent(&mut self, bytes: u64) {
        self.in_flight += bytes;
        self.round_peak = self.round_peak.max(self.in_flight);
    }

    /// One packet was acknowledged. [`on_ack_end`](Self::on_ack_end) follows the last packet of
    /// each ack.
    pub fn on_delivered(&mut self, now: Duration, sent: Duration, bytes: u64) {
        if sent < self.backed_off_at {
            return;
        }
        let rtt = now.saturating_sub(sent);
        self.sample = Some(self.sample.map_or(rtt, |least| least.min(rtt)));
        self.delivered += bytes;
        if let Some(round) = &mut self.round {
            round.bytes += bytes;
        }
        if self.window < self.proven() {
            // Growing by all that is delivered doubles the window in a round trip.
            let growth = match self.caution {
                0 => bytes,
                1..=CAUTION if !self.queueing => bytes / 8,
                _ => bytes / 32,
            };
            self.window = (self.window + growth).min(CEILING);
        }
    }

    /// `smoothed` is the transport's own round-trip time, which leaves out how long the peer held
    /// its acks.
    pub fn on_ack_end(&mut self, now: Duration, in_flight: u64, smoothed: Duration) {
        self.in_flight = in_flight;
        let Some(sample) = self.sample.take() else {
            return;
        };
        self.delays.record(now, sample);
        let round = self.round.get_or_insert(Round {
            start: now,
            acks: 0,
            bytes: 0,
            least: sample,
        });
        round.acks += 1;
        round.least = round.least.min(sample);
        let length = now.saturating_sub(round.start);
        if round.acks >= MIN_ACKS && length >= self.delays.base().max(MIN_ROUND) {
            let verdict = Verdict {
                delay: round.least.min(smoothed),
                rate: round.bytes as f64 / length.as_secs_f64(),
            };
            self.round = Some(Round {
                start: now,
                acks: 0,
                bytes: 0,
                least: Duration::MAX,
            });
            self.bulk.on_round(Reading {
                cycle: self.cycle(),
                queue: verdict
                    .delay
                    .saturating_sub(self.delays.base() + self.delays.jitter().mul_f64(1.25)),
                peak: self.round_peak,
            });
            self.judge_delay(now, verdict);
            self.judge_loss(now);
            self.previous_peak = self.round_peak;
            self.round_peak = in_flight;
        }
    }

    /// Packets were given up for lost, of which the newest left at `sent`.
    pub fn on_lost(&mut self, sent: Duration, bytes: u64) {
        self.in_flight = self.in_flight.saturating_sub(bytes);
        if sent >= self.backed_off_at {
            self.lost += bytes;
        }
    }

    fn peak(&self) -> u64 {
        self.round_peak.max(self.previous_peak)
    }

    /// The largest window that the traffic of late gives grounds for.
    fn proven(&self) -> u64 {
        self.peak() * 5 / 2
    }

    fn judge_delay(&mut self, now: Duration, verdict: Verdict) {
        let suspect = self.suspect.take();
        let base = self.delays.base();
        let excess = verdict.delay.saturating_sub(base);
        let mut tolerated = QUEUE + 2 * self.delays.jitter();
        // Bulk data has given way already, so the rest need not yet.
        if self.bulk.is_draining() {
            tolerated *= 2;
        }
        self.queueing = excess > QUEUE / 4 + self.delays.jitter();
        if excess <= tolerated {
            // Doubling into a bottleneck that is still there would fill its buffer before the delay
            // showed.
            if !self.queueing && verdict.rate > 1.25 * self.bottleneck {
                self.caution = self.caution.saturating_sub(1);
            }
            return;
        }
        // A queue delivers at the same rate however short it gets. If the rate fell and the delay
        // stayed, there is none.
        let longer_route = suspect.is_some_and(|before| {
            verdict.rate < 0.75 * before.rate
                && verdict.delay.abs_diff(before.delay) < QUEUE / 2 + self.delays.jitter()
        });
        if longer_route {
            self.delays.rebase(now, verdict.delay);
            self.caution = 0;
            self.bottleneck = 0.0;
        } else if self.window == FLOOR {
            // The window can shrink no further, so this delay is taken for the path's own.
            self.delays.rebase(now, verdict.delay);
        } else if self.peak() > FLOOR {
            // Drop below what the path carries in a round trip, so that the queue empties.
            self.suspect = Some(verdict);
            self.bottleneck = verdict.rate;
            let carried = (verdict.rate * (base + ACK_WAIT).as_secs_f64()) as u64;
            self.back_off(now, (carried.min(self.window) * 4 / 5).max(FLOOR), CAUTION);
        }
    }

    fn judge_loss(&mut self, now: Duration) {
        let total = self.delivered + self.lost;
        if 3 * self.lost > total.max(LOSS_SAMPLE) {
            self.bottleneck = 0.0;
            let carried = self.window.min(self.proven()) * self.delivered / total;
            self.back_off(now, (carried * 7 / 8).max(LOSS_FLOOR), LOSS_CAUTION);
        } else if total >= LOSS_SAMPLE {
            self.delivered = 0;
            self.lost = 0;
        }
    }

    fn back_off(&mut self, now: Duration, window: u64, caution: u32) {
        self.window = self.window.min(window);
        self.backed_off_at = now;
        self.caution = caution;
        self.round = None;
        self.delivered = 0;
        self.lost = 0;
    }
}
