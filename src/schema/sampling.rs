//! Inputs over time: what lasts when a frame's input is missing, and how two samples within a frame become one.

use bytes::Bytes;

use super::{
    Type,
    layout::{Field, Value},
    malformed::Result,
    options::Sampling,
    read::{self, Payload, Reader},
};

impl Type {
    /// Only the HELD fields of an input.
    pub fn held(&self, stored: &Bytes) -> Bytes {
        if self.is_all_held() {
            stored.clone()
        } else {
            self.try_held(stored).unwrap_or_default()
        }
    }

    /// Two samples as one: HELD fields from `newer`, DELTAs summed, and the ONE_SHOTs of both.
    ///
    /// A sum is not rounded to its quantum, so that small movements add up. `as_seen` does that.
    pub fn fold(&self, older: &Bytes, newer: &Bytes) -> Bytes {
        if self.is_all_held() {
            newer.clone()
        } else {
            self.try_fold(older, newer)
                .unwrap_or_else(|_| newer.clone())
        }
    }

    /// Whether a canonical input has a ONE_SHOT set.
    pub fn has_one_shot(&self, stored: &[u8]) -> bool {
        let mut reader = Reader(stored);
        self.layout().fields.iter().any(|field| {
            reader
                .run_of(field.number)
                .is_ok_and(|run| field.sampling == Sampling::OneShot && !run.is_empty())
        })
    }

    fn is_all_held(&self) -> bool {
        self.layout()
            .fields
            .iter()
            .all(|field| field.sampling == Sampling::Held)
    }

    fn try_held(&self, stored: &Bytes) -> Result<Bytes> {
        let stored = self.canonical(stored)?;
        let (mut reader, mut out) = (Reader(&stored), Vec::new());
        for field in &self.layout().fields {
            let run = reader.run_of(field.number)?;
            if field.sampling == Sampling::Held {
                out.extend_from_slice(run);
            }
        }
        Ok(out.into())
    }

    fn try_fold(&self, older: &Bytes, newer: &Bytes) -> Result<Bytes> {
        let (older, newer) = (self.canonical(older)?, self.canonical(newer)?);
        let (mut older, mut newer) = (Reader(&older), Reader(&newer));
        // Protobuf's own merging does the rest: of `first` and `second` in a row, lists are appended, and the
        // second's map entries and oneof members win.
        let (mut first, mut second) = (Vec::new(), Vec::new());
        for field in &self.layout().fields {
            let (old, new) = (older.run_of(field.number)?, newer.run_of(field.number)?);
            if field.sampling == Sampling::Held {
                second.extend_from_slice(new);
            } else if field.shape.is_singular()
                && let (Some(old), Some(new)) = (field.single(old)?, field.single(new)?)
            {
                combine(field, old, new, &mut second)?;
            } else {
                first.extend_from_slice(old);
                second.extend_from_slice(new);
            }
        }
        first.append(&mut second);
        self.canonical(&first.into())
    }
}

/// Writes a singular DELTA or ONE_SHOT that both samples have set.
fn combine(field: &Field, old: Payload, new: Payload, out: &mut Vec<u8>) -> Result {
    let delta = field.sampling == Sampling::Delta;
    match field.value {
        Value::Int(int) if delta => {
            field.put_number(int.bits(int.value(old.bits) + int.value(new.bits)), out)
        }
        Value::Real(real) if delta => {
            field.put_number(
                real.bits(real.saturating_add(real.value(old.bits), real.value(new.bits))),
                out,
            );
        }
        Value::Vec3(real) if delta => {
            let (old, new) = (read::floats::<3>(old.body)?, read::floats::<3>(new.body)?);
            field.put_floats(
                [0, 1, 2].map(|axis| real.saturating_add(old[axis], new[axis])),
                out,
            )?;
        }
        Value::Int(int) if !int.is_signed() => field.put_number(old.bits | new.bits, out),
        Value::Int(_) | Value::Real(_) => field.put_number(new.bits, out),
        _ => field.put_text(new.body, out),
    }
    Ok(())
}
