//! Inputs over time: what lasts when a frame's input is missing, and how two samples within a frame
//! become one.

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
        let mut reader = Reader::new(stored);
        for field in &self.layout().fields {
            // Every field's run is read, to move the reader past it.
            let is_set = reader.run_of(field.number).is_ok_and(|run| !run.is_empty());
            if is_set && field.sampling == Sampling::OneShot {
                return true;
            }
        }
        false
    }

    fn is_all_held(&self) -> bool {
        self.layout()
            .fields
            .iter()
            .all(|field| field.sampling == Sampling::Held)
    }

    fn try_held(&self, stored: &Bytes) -> Result<Bytes> {
        let stored = self.canonical(stored)?;
        let mut reader = Reader::new(&stored);
        let mut out = Vec::new();
        for field in &self.layout().fields {
            let run = reader.run_of(field.number)?;
            if field.sampling == Sampling::Held {
                out.extend_from_slice(run);
            }
        }
        Ok(out.into())
    }

    fn try_fold(&self, older: &Bytes, newer: &Bytes) -> Result<Bytes> {
        let older = self.canonical(older)?;
        let newer = self.canonical(newer)?;
        let mut older = Reader::new(&older);
        let mut newer = Reader::new(&newer);
        // Protobuf's own merging does most of the work: of `first` and `second` in a row, lists are
        // appended, and the second's map entries and oneof members win.
        let mut first = Vec::new();
        let mut second = Vec::new();
        for field in &self.layout().fields {
            let old = older.run_of(field.number)?;
            let new = newer.run_of(field.number)?;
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
    let is_delta = field.sampling == Sampling::Delta;
    match field.value {
        Value::Int(int) if is_delta => {
            let sum = int.value(old.bits) + int.value(new.bits);
            field.put_number(int.bits(sum), out);
        }
        Value::Real(real) if is_delta => {
            let sum = real.saturating_add(real.value(old.bits), real.value(new.bits));
            field.put_number(real.bits(sum), out);
        }
        Value::Vec3(real) if is_delta => {
            let old = read::floats::<3>(old.body)?;
            let new = read::floats::<3>(new.body)?;
            let sum = [0, 1, 2].map(|axis| real.saturating_add(old[axis], new[axis]));
            field.put_floats(sum, out)?;
        }
        // A ONE_SHOT that is a bool or unsigned is a mask, and keeps the bits of both.
        Value::Int(int) if !int.is_signed() => field.put_number(old.bits | new.bits, out),
        // Of any other ONE_SHOT, the newer wins.
        Value::Int(_) | Value::Real(_) => field.put_number(new.bits, out),
        _ => field.put_text(new.body, out),
    }
    Ok(())
}
