//! The server's log of one player's inputs. Each frame takes exactly one, and never waits for it.
//!
//! An input counts on its own frame or not at all, so sending more, faster or further ahead gains
//! nothing.

use std::collections::VecDeque;

use super::{InputFrame, frames};
use crate::error::Result;
use crate::mail::InputFrames;
use crate::schema::Schema;
use crate::settings::{MAX_INPUT_BUFFER, Settings};
use crate::time::Rates;
use crate::world::FrameInput;

/// How far ahead of the server an input may be, in seconds, beyond the input buffer.
const HORIZON: f64 = 0.5;
/// What a view may lag beyond the delays that are measured, in seconds: one slow update, and the
/// clocks' error.
const VIEW_SLACK: f64 = 0.06;
/// The most jitter that counts, in seconds. A client can feign any, by the frames that it claims.
const MAX_JITTER: f64 = 0.05;

/// How many frames ahead of the server a client may be, whatever buffer it has chosen.
pub(super) fn horizon(rates: Rates) -> u64 {
    (HORIZON * rates.tick() + MAX_INPUT_BUFFER) as u64
}

/// What the server knows of how old a packet's picture can be.
#[derive(Clone, Copy)]
pub(crate) struct Timing {
    /// When the packet arrived, in frames.
    pub arrived: f64,
    /// How long the link takes there and back, in frames.
    pub round_trip: f64,
    /// The sample gaps that its client draws behind.
    pub interpolation_gaps: f64,
}

#[derive(Default)]
pub(crate) struct InputLog {
    /// The inputs of frames that have not run yet, by frame.
    waiting: VecDeque<InputFrame>,
    /// The last input that was taken, or what is still held of it.
    last: Option<InputFrame>,
    /// When the last packet arrived, in frames.
    last_arrival: f64,
    /// How early the newest frame of a packet usually is, in frames.
    earliness: Option<f64>,
    /// How much that varies, in frames.
    jitter: f64,
    pub counts: InputCounts,
}

impl InputLog {
    /// `frame` is the last one that has run.
    pub fn receive(
        &mut self,
        packet: &InputFrames,
        frame: u64,
        timing: Timing,
        schema: &Schema,
        settings: &Settings,
    ) -> Result {
        let rates = settings.rates();
        let inputs = frames::read(packet, schema, &settings.limits)?;
        let Some(newest) = inputs.last().map(|input| input.frame) else {
            return Ok(());
        };
        if newest > frame + horizon(rates) {
            return Ok(());
        }
        self.measure_jitter(newest as f64 - timing.arrived, rates);

        // The picture that an honest player acted on is a round trip and an interpolation delay
        // older than the input's arrival. An input that is repeated after a silence is older by up
        // to that silence.
        let interpolation =
            rates.interpolation_delay(timing.interpolation_gaps) + 3.0 * self.jitter;
        let downstream = (timing.round_trip / 2.0 + interpolation)
            .min(settings.client.max_replica_delay * rates.tick() + self.jitter);
        let oldest =
            timing.arrived - timing.round_trip / 2.0 - downstream - 1.0 - VIEW_SLACK * rates.tick();
        let silence =
            (timing.arrived - self.last_arrival).clamp(0.0, settings.client.max_input_buffer);
        self.last_arrival = timing.arrived;
        for mut input in inputs {
            if input.frame <= frame {
                continue;
            }
            let oldest_view = oldest - silence.min((newest - input.frame) as f64);
            input.view_time = input.view_time.max(oldest_view).min(frame as f64);
            self.insert(input);
        }
        Ok(())
    }

    /// Takes in a packet whose newest frame came `early` frames before it was due.
    fn measure_jitter(&mut self, early: f64, rates: Rates) {
        let usual = self.earliness.get_or_insert(early);
        self.jitter += ((early - *usual).abs() - self.jitter) / 16.0;
        self.jitter = self.jitter.min(MAX_JITTER * rates.tick());
        *usual += (early - *usual) / 16.0;
    }

    /// A repeat changes nothing. A different input replaces the old, as after a resynchronisation.
    pub fn insert(&mut self, input: InputFrame) {
        match self
            .waiting
            .binary_search_by_key(&input.frame, |waiting| waiting.frame)
        {
            Ok(at) if self.waiting[at].value == input.value => {}
            Ok(at) => self.waiting[at] = input,
            Err(at) => self.waiting.insert(at, input),
        }
    }

    /// The input of `frame`. For a missing one, what was held in the one before, for up to
    /// `patience` frames.
    pub fn take(&mut self, frame: u64, patience: f64, schema: &Schema) -> FrameInput {
        while self
            .waiting
            .front()
            .is_some_and(|input| input.frame < frame)
        {
            self.waiting.pop_front();
        }
        if let Some(input) = self.waiting.pop_front_if(|input| input.frame == frame) {
            self.counts.on_time += 1;
            self.last = Some(input);
        } else if let Some(last) = &mut self.last {
            self.counts.missed += 1;
            last.view_time += 1.0;
            if (frame - last.frame) as f64 > patience {
                last.value = None;
            }
            if let Some(value) = &mut last.value {
                value.bytes = value.ty(schema).held(&value.bytes);
            }
        }
        match &self.last {
            Some(last) => FrameInput {
                value: last.value.clone(),
                view_time: Some(last.view_time),
                is_fresh: last.frame == frame,
            },
            None => FrameInput::default(),
        }
    }
}

/// How many frames had their input in time, and how many went without.
#[derive(Default)]
pub(crate) struct InputCounts {
    pub on_time: u64,
    pub missed: u64,
}
