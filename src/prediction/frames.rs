//! The bits of `InputFrames`. `EG(k)` is an Exp-Golomb number of order k, and `x?` a flag, then x if it is set.
//!
//! ```text
//! frame   = zigzag change of the view lag EG(1) | (type + 1 EG(1) | field? until a flag of 0)?
//! field   = leaf gap EG(0) | length EG(1) | its bytes in wire form
//! ```
//!
//! Each frame holds what differs from the one before it in the packet, and the first what differs from no
//! input. The view lag is the frame less the replica time at which the input was made, in 64ths of a frame.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::bits::{BadBits, BitReader, BitWriter, unzigzag, zigzag};
use crate::error::{Error, Result};
use crate::mail::{InputFrames, Value};
use crate::schema::{Form, Kind, Schema};
use crate::settings::Limits;

/// The most frames in one packet.
const MAX_FRAMES: usize = 32;
/// A packet repeats older frames only while it stays under this many bytes.
const MAX_BYTES: usize = 1_100;
const LAG_STEPS: f64 = 64.0;

/// One frame's input.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InputFrame {
    pub frame: u64,
    pub value: Option<Value>,
    /// Replica time, as the player saw it.
    pub view_time: f64,
}

#[derive(Clone, Default, PartialEq)]
struct WireInput {
    /// The type's index plus one, or 0.
    ty: u32,
    leaves: Vec<Bytes>,
}

/// A client's newest inputs, which each packet repeats.
#[derive(Default)]
pub(crate) struct InputHistory(VecDeque<(u64, i32, WireInput)>);

impl InputHistory {
    pub fn push(&mut self, schema: &Schema, input: &InputFrame) {
        if self
            .0
            .back()
            .is_some_and(|(last, ..)| last + 1 != input.frame)
        {
            self.0.clear();
        } else if self.0.len() == MAX_FRAMES {
            self.0.pop_front();
        }
        let wire = input.value.as_ref().map(|value| {
            let (ty, mut inline) = (value.ty(schema), |_| None);
            let leaves = ty
                .split(&value.bytes)
                .unwrap_or_default()
                .into_iter()
                .enumerate();
            WireInput {
                ty: value.r#type + 1,
                leaves: leaves
                    .map(|(at, leaf)| ty.leaf_to_wire(at, &leaf, Form::PUBLIC, &mut inline))
                    .collect(),
            }
        });
        self.0.push_back((
            input.frame,
            ((input.frame as f64 - input.view_time) * LAG_STEPS).round() as i32,
            wire.unwrap_or_default(),
        ));
    }

    /// The frames after `done`, which the server has run already; at least the newest.
    pub fn packet(&self, done: u64) -> Option<InputFrames> {
        let newest = self.0.len().checked_sub(1)?;
        let mut out = BitWriter::default();
        let first = (self
            .0
            .partition_point(|(frame, ..)| *frame <= done)
            .min(newest)..=newest)
            .find(|&first| {
                self.write(first, &mut out);
                out.bytes().len() <= MAX_BYTES || first == newest
            })?;
        Some(InputFrames {
            first: self.0[first].0,
            frames: Bytes::copy_from_slice(out.bytes()),
        })
    }

    fn write(&self, first: usize, out: &mut BitWriter) {
        let (mut last_lag, mut last) = (0i32, &WireInput::default());
        out.clear();
        for (_, lag, input) in self.0.range(first..) {
            out.number(
                zigzag(lag.wrapping_sub(std::mem::replace(&mut last_lag, *lag))),
                1,
            );
            if out.flag(input != last) {
                out.number(input.ty, 1);
                let mut next = 0;
                for (at, leaf) in input.leaves.iter().enumerate() {
                    if last
                        .leaves
                        .get(at)
                        .filter(|_| last.ty == input.ty)
                        .map_or(!leaf.is_empty(), |old| old != leaf)
                    {
                        out.flag(true);
                        out.number((at - std::mem::replace(&mut next, at + 1)) as u32, 0);
                        out.blob(leaf);
                    }
                }
                out.flag(false);
            }
            last = input;
        }
    }
}

/// Reads a client's packet, whole or not at all.
pub(super) fn read(
    packet: &InputFrames,
    schema: &Schema,
    limits: &Limits,
) -> Result<Vec<InputFrame>> {
    let bad = |BadBits| Error::Invalid("an input packet is malformed".into());
    let (mut bits, mut frames) = (BitReader::new(&packet.frames), Vec::new());
    let (mut lag, mut value, mut leaves): (i32, Option<Value>, _) = (0, None, Vec::new());
    while !bits.is_done() {
        let frame = packet
            .first
            .checked_add(frames.len() as u64)
            .filter(|_| frames.len() < MAX_FRAMES)
            .ok_or(BadBits)
            .map_err(bad)?;
        lag = lag.wrapping_add(unzigzag(bits.number(1).map_err(bad)?));
        if bits.flag().map_err(bad)? {
            let index = bits.number(1).map_err(bad)?.checked_sub(1);
            let ty = index
                .map(|index| schema.of_kind(index, Kind::Input).ok_or(BadBits))
                .transpose()
                .map_err(bad)?;
            if index != value.as_ref().map(|value| value.r#type) {
                leaves = vec![Bytes::new(); ty.map_or(0, |ty| ty.leaf_count())];
            }
            let mut next = 0usize;
            while bits.flag().map_err(bad)? {
                let at = next.saturating_add(bits.number(0).map_err(bad)? as usize);
                let (ty, leaf) = ty.zip(leaves.get_mut(at)).ok_or(BadBits).map_err(bad)?;
                let wire = bits.blob().map_err(bad)?;
                *leaf = ty
                    .leaf_from_wire(at, &wire, false, &|_| None)
                    .map_err(|error| Error::Invalid(error.to_string()))?;
                next = at + 1;
            }
            value = ty.map(|ty| Value::new(ty, ty.join(&leaves)));
            if let Some(value) = &value {
                Error::check_limit(
                    "the size of an input",
                    "unreliable_message",
                    limits.unreliable_message,
                    value.bytes.len(),
                )?;
            }
        }
        frames.push(InputFrame {
            frame,
            value: value.clone(),
            view_time: frame as f64 - f64::from(lag) / LAG_STEPS,
        });
    }
    Ok(frames)
}
