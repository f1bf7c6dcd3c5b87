//! Frames, rounds, and the clocks that keep a client in step with its server.
//!
//! A *frame* is one step of the simulation. A *round* is one send of state: the first frame of each
//! round is captured and sent. A client's two times are continuous, and count in frames.

mod frame_clock;
mod pings;
mod sync;

pub(crate) use frame_clock::FrameClock;
pub(crate) use pings::PingLog;
pub(crate) use sync::ClockSync;

/// Rounds count from 1, so 0 is "never". At 30 Hz they last a world four years.
pub(crate) type Round = u32;

/// Leaves room to add any interval to a round without overflow.
const LAST_ROUND: Round = Round::MAX - (1 << 28);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rates {
    /// The frames in a second.
    tick: u32,
    /// The rounds in a second, which are never more than the frames.
    send: u32,
}

impl Default for Rates {
    fn default() -> Self {
        Self::new(30, 30)
    }
}

impl Rates {
    pub fn new(tick: u32, send: u32) -> Self {
        let tick = tick.clamp(1, 128);
        Self {
            tick,
            send: send.clamp(1, tick),
        }
    }

    /// Frames a second.
    pub fn tick(self) -> f64 {
        self.tick.into()
    }

    /// Rounds a second.
    pub fn send(self) -> f64 {
        self.send.into()
    }

    /// Seconds in a frame.
    pub fn frame_time(self) -> f64 {
        1.0 / self.tick()
    }

    /// Frames in a round.
    pub fn round_length(self) -> f64 {
        self.tick() / self.send()
    }

    /// The frames of interpolation delay in replica time. At a very low send rate, proxies add the
    /// rest.
    pub fn interpolation_delay(self, gaps: f64) -> f64 {
        (gaps * self.round_length()).min(0.15 * self.tick())
    }

    /// How far behind replica time a proxy is drawn whose samples are `gap` frames apart.
    pub fn extra_delay(self, gap: f64, gaps: f64) -> f64 {
        (gaps * gap - self.interpolation_delay(gaps)).max(0.0)
    }

    pub fn round_of(self, frame: u64) -> Round {
        let rounds_before = frame.saturating_mul(self.send.into()) / u64::from(self.tick);
        rounds_before.min((LAST_ROUND - 1).into()) as Round + 1
    }

    /// The first frame of a round.
    pub fn frame_of(self, round: Round) -> u64 {
        (u64::from(round.saturating_sub(1)) * u64::from(self.tick)).div_ceil(self.send.into())
    }

    /// The whole rounds that last at least `seconds`.
    #[cfg(feature = "runtime")]
    pub fn rounds(self, seconds: f64) -> Round {
        (seconds * self.send() - 1e-9).ceil() as Round
    }
}
