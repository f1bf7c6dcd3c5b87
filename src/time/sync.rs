//! A client's estimate of its link and of the server's clock, from pings and pongs.

use std::{collections::VecDeque, time::Duration};

use crate::mail::{LinkReport, PingProbe, PongProbe, micros, seconds};

const JOIN_PROBES: u32 = 8;
const PROBE_INTERVAL: Duration = Duration::from_millis(15);
const HEARTBEAT: Duration = Duration::from_millis(100);
const OFFSET_SAMPLES: usize = 5;
/// The loss estimate is over about this many packets.
const LOSS_MEMORY: f64 = 200.0;

#[derive(Default)]
pub(crate) struct ClockSync {
    next_ping: Duration,
    pongs: u32,
    last_pong: Duration,
    round_trip: f64,
    jitter: f64,
    offsets: VecDeque<f64>,
    /// The transport's counts of sent and lost packets when last seen, and their fading sums.
    counted: (u64, u64),
    recent: (f64, f64),
}

impl ClockSync {
    pub fn next_ping(&self) -> Duration {
        self.next_ping
    }

    /// Whether the probes of joining are done.
    pub fn is_synced(&self) -> bool {
        self.pongs >= JOIN_PROBES
    }

    /// The ping that leaves now, if one is due within `slack`: it rather rides early than alone.
    pub fn poll_ping(&mut self, now: Duration, slack: Duration) -> Option<PingProbe> {
        let (interval, slack) = if self.is_synced() {
            (HEARTBEAT, slack.min(HEARTBEAT / 2))
        } else {
            (PROBE_INTERVAL, Duration::ZERO)
        };
        (now + slack >= self.next_ping).then(|| {
            self.next_ping = (self.next_ping + interval).max(now + interval / 2);
            PingProbe { sent: micros(now) }
        })
    }

    pub fn count_packets(&mut self, sent: u64, lost: u64) {
        let new = (
            sent.saturating_sub(self.counted.0) as f64,
            lost.saturating_sub(self.counted.1) as f64,
        );
        let fade = (-new.0 / LOSS_MEMORY).exp();
        self.recent = (self.recent.0 * fade + new.0, self.recent.1 * fade + new.1);
        self.counted = (sent, lost);
    }

    /// Takes in a pong, and reports once the estimate can be used.
    pub fn on_pong(&mut self, now: Duration, pong: PongProbe) -> Option<LinkReport> {
        // A stall at either end releases a burst of old pongs, which counts as one.
        if self.is_synced() && now < self.last_pong + HEARTBEAT / 4 {
            return None;
        }
        let (sent, held) = (seconds(pong.ping_sent), seconds(pong.held.into()));
        let sample = (now.as_secs_f64() - sent - held).max(0.0);
        if self.pongs == 0 {
            self.round_trip = sample;
        }
        (self.pongs, self.last_pong) = (self.pongs.saturating_add(1), now);

        // An outlier says little about the clocks, and moves the averages no more than the worst plausible sample.
        let plausible = 2.0 * self.round_trip + 0.05;
        if sample <= plausible {
            if self.offsets.len() == OFFSET_SAMPLES {
                self.offsets.pop_front();
            }
            self.offsets
                .push_back(seconds(pong.received) - (sent + sample / 2.0));
        }
        let error = sample.min(plausible) - self.round_trip;
        self.round_trip += error / f64::from(self.pongs.min(8));
        self.jitter += (error.abs() - self.jitter) / f64::from(self.pongs.min(16));
        self.is_synced().then(|| self.report())
    }

    fn report(&self) -> LinkReport {
        let mut offsets = Vec::from(self.offsets.clone());
        offsets.sort_by(f64::total_cmp);
        LinkReport {
            round_trip: self.round_trip,
            jitter: self.jitter,
            offset: offsets[offsets.len() / 2],
            loss: (self.recent.1 / self.recent.0.max(1.0)).min(1.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The `number`th probe, a second after the one before. The server's clock is `offset` milliseconds ahead.
    fn probe(
        sync: &mut ClockSync,
        number: u64,
        round_trip: u64,
        offset: u64,
    ) -> Option<LinkReport> {
        let sent = number * 1_000;
        let pong = PongProbe {
            ping_sent: sent * 1_000,
            received: (sent + round_trip / 2 + offset) * 1_000,
            held: 0,
        };
        sync.on_pong(Duration::from_millis(sent + round_trip), pong)
    }

    fn synced() -> ClockSync {
        let mut sync = ClockSync::default();
        for number in 1..=8 {
            assert_eq!(probe(&mut sync, number, 100, 0).is_some(), number == 8);
        }
        sync
    }

    #[test]
    fn eight_probes_give_the_first_estimate_and_a_ninth_counts_an_eighth() {
        let report = probe(&mut synced(), 9, 180, 0).unwrap();
        assert!((report.round_trip - 0.110).abs() < 1e-9, "{report:?}");
    }

    #[test]
    fn offset_is_the_median_of_the_last_five() {
        let mut sync = synced();
        for (number, (offset, median)) in
            (9..).zip([(50, 0), (900, 0), (70, 50), (60, 60), (80, 70), (90, 80)])
        {
            let report = probe(&mut sync, number, 100, offset).unwrap();
            assert_eq!((report.offset * 1e3).round(), f64::from(median));
        }
    }
}
