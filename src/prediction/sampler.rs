//! Turns the inputs of a game's updates, at whatever rate, into one input for each frame.
//!
//! Samples between two frames are folded: held fields take the newest value, deltas add up and
//! one-shots are kept. A one-shot closes its frame's sample, so a shot keeps the aim and the view
//! that it was made with.

use super::InputFrame;
use crate::mail::Value;
use crate::schema::{Form, Schema};
use crate::settings::Limits;

#[derive(Clone, Default)]
struct Sample {
    value: Option<Value>,
    /// Replica time, as the player saw it.
    view_time: f64,
}

#[derive(Default)]
pub(crate) struct Sampler {
    /// A sample with a one-shot, which the next frame takes as it is.
    closed: Option<Sample>,
    /// The sample that new inputs are folded into.
    open: Option<Sample>,
    /// What is held of the newest sample, for a frame that has no sample of its own.
    held: Sample,
    /// The input of the last frame that took one.
    taken: Sample,
}

impl Sampler {
    pub fn push(
        &mut self,
        schema: &Schema,
        limits: &Limits,
        mut value: Option<Value>,
        view_time: f64,
    ) {
        self.held = Sample {
            value: held(schema, &value),
            view_time,
        };
        let older = self.open.take().and_then(|open| open.value);
        if let Some(older) = older
            && let Some(newer) = &mut value
            && older.key == newer.key
        {
            let folded = newer.ty(schema).fold(&older.bytes, &newer.bytes);
            if folded.len() <= limits.unreliable_message {
                newer.bytes = folded;
            }
        }
        self.open = Some(Sample { value, view_time });
        self.close_on_one_shot(schema);
    }

    fn close_on_one_shot(&mut self, schema: &Schema) {
        if self.closed.is_none() {
            self.closed = self.open.take_if(|open| {
                open.value
                    .as_ref()
                    .is_some_and(|value| value.ty(schema).has_one_shot(&value.bytes))
            });
        }
    }

    /// The input of `frame`, exactly as the server will have it.
    pub fn take(&mut self, schema: &Schema, frame: u64) -> InputFrame {
        let Sample { value, view_time } = self
            .closed
            .take()
            .or_else(|| self.open.take())
            .unwrap_or_else(|| self.held.clone());
        self.close_on_one_shot(schema);
        let value = value
            .map(|value| value.with_bytes(value.ty(schema).as_seen(&value.bytes, Form::PUBLIC)));
        self.taken = Sample {
            value: value.clone(),
            view_time,
        };
        InputFrame {
            frame,
            value,
            view_time,
        }
    }

    /// The input of a frame that the server may run before it hears of it: what the server repeats
    /// in its place. The samples wait for a later frame.
    pub fn repeat(&self, schema: &Schema, frame: u64) -> InputFrame {
        InputFrame {
            frame,
            value: held(schema, &self.taken.value),
            view_time: self.held.view_time,
        }
    }
}

/// The input with only its held fields.
fn held(schema: &Schema, input: &Option<Value>) -> Option<Value> {
    input
        .as_ref()
        .map(|value| value.with_bytes(value.ty(schema).held(&value.bytes)))
}
