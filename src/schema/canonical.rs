//! Rewrites any encoding of a value into the one that prost gives it, so that equal values have
//! equal bytes.
//!
//! Other encoders order fields and map entries differently, write defaults out, or repeat a field.

use bytes::Bytes;
use smallvec::SmallVec;

use super::{
    Type,
    layout::{Field, Layout, Layouts, Shape, Value, deeper},
    malformed::Result,
    read::{self, Payload, Reader, Record},
};

impl Type {
    /// What prost would encode after decoding `stored`. It shares `stored` if that is the same.
    pub fn canonical(&self, stored: &Bytes) -> Result<Bytes> {
        let layout = self.layout();
        let mut out = Vec::with_capacity(stored.len());
        write_message(&self.layouts, layout, stored, 0, &mut out)
            .map_err(|error| error.within(&layout.name))?;
        if out == *stored {
            Ok(stored.clone())
        } else {
            Ok(out.into())
        }
    }
}

/// The field number of the key in a map's entry.
const MAP_KEY: u32 = 1;

/// The key of a map's entry. It sorts as prost's `BTreeMap` does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MapKey<'a> {
    /// This is the key if it is an integer or a bool, and otherwise zero.
    number: i128,
    /// This is the key if it is a string, and otherwise empty.
    text: &'a [u8],
}

/// The key of `entry`, which is the body of one entry of `map`.
pub(super) fn map_key<'a>(layouts: &Layouts, map: &Field, entry: &'a [u8]) -> Result<MapKey<'a>> {
    let Value::Message(layout) = map.value else {
        return Err("is not a map".into());
    };
    let key = layouts[layout].field(MAP_KEY)?;
    let Payload { bits, body } = key.last_in(entry)?;
    let number = match key.value {
        Value::Int(int) => int.value(bits),
        _ => 0,
    };
    Ok(MapKey { number, text: body })
}

/// Refuses a map whose keys do not strictly rise, as prost would not write it so.
pub(super) fn check_order(layouts: &Layouts, map: &Field, entries: &[u8]) -> Result {
    let mut last_key = None;
    map.values(entries, |entry| {
        let key = map_key(layouts, map, entry.body)?;
        if last_key.is_some_and(|last_key| last_key >= key) {
            return Err("has keys that repeat or are out of order".into());
        }
        last_key = Some(key);
        Ok(())
    })
}

fn write_message(
    layouts: &Layouts,
    layout: &Layout,
    body: &[u8],
    depth: usize,
    out: &mut Vec<u8>,
) -> Result {
    let mut records = SmallVec::<[(&Field, Record); 8]>::new();
    let mut reader = Reader::new(body);
    while let Some(record) = reader.record()? {
        records.push((layout.field(record.number)?, record));
    }
    // The sort is stable, so the records of one slot stay in the order in which they were written.
    records.sort_by_key(|(field, _)| field.slot);
    for slot in records.chunk_by(|(a, _), (b, _)| a.slot == b.slot) {
        // Each member of a oneof replaces the one before, so only the last run of one field counts.
        let mut runs = slot.chunk_by(|(a, _), (b, _)| a.number == b.number);
        if let Some(run @ [(field, _), ..]) = runs.next_back() {
            let records = run.iter().map(|&(_, record)| record);
            write_field(layouts, field, records, depth, out)
                .map_err(|error| error.within(&field.name))?;
        }
    }
    Ok(())
}

/// Writes the field that these records add up to.
fn write_field<'a>(
    layouts: &Layouts,
    field: &Field,
    records: impl Iterator<Item = Record<'a>>,
    depth: usize,
    out: &mut Vec<u8>,
) -> Result {
    // A list keeps every value, in order.
    if matches!(field.shape, Shape::Repeated | Shape::Packed) {
        return field.put_all(out, |out| {
            for record in records {
                field.values_in(record, |value| {
                    write_value(layouts, field, value, depth, out)
                })?;
            }
            Ok(())
        });
    }

    let mut values = SmallVec::<[Payload; 1]>::new();
    for record in records {
        field.values_in(record, |value| {
            values.push(value);
            Ok(())
        })?;
    }
    if field.shape == Shape::Map {
        return write_map(layouts, field, &values, depth, out);
    }
    match (field.value, values.as_slice()) {
        // A scalar's last value wins, and a message that comes once has nothing to merge with.
        (Value::Int(_) | Value::Real(_) | Value::Text { .. }, [.., last]) | (_, [last]) => {
            write_value(layouts, field, *last, depth, out)
        }
        // Messages merge, which is the same as reading their bodies in a row.
        (_, parts) => {
            let body: Vec<u8> = parts.iter().flat_map(|part| part.body).copied().collect();
            let merged = Payload {
                bits: 0,
                body: &body,
            };
            write_value(layouts, field, merged, depth, out)
        }
    }
}

/// Writes the last entry of each key, in the order of the keys.
fn write_map(
    layouts: &Layouts,
    map: &Field,
    entries: &[Payload],
    depth: usize,
    out: &mut Vec<u8>,
) -> Result {
    let mut keyed = Vec::with_capacity(entries.len());
    for &entry in entries.iter().rev() {
        keyed.push((map_key(layouts, map, entry.body)?, entry));
    }
    // Reversed and sorted stably, the first entry of a key is the one that was written last.
    keyed.sort_by_key(|&(key, _)| key);
    keyed.dedup_by_key(|&mut (key, _)| key);
    for (_, entry) in keyed {
        write_value(layouts, map, entry, depth, out)?;
    }
    Ok(())
}

fn write_value(
    layouts: &Layouts,
    field: &Field,
    Payload { bits, body }: Payload,
    depth: usize,
    out: &mut Vec<u8>,
) -> Result {
    match field.value {
        Value::Int(int) => field.put_number(int.bits(int.value(bits)), out),
        Value::Real(_) => field.put_number(bits, out),
        Value::Text { .. } => field.put_text(body, out),
        Value::Vec3(_) => field.put_floats(read::floats::<3>(body)?, out)?,
        Value::Quat(_) => field.put_floats(read::floats::<4>(body)?, out)?,
        Value::Entity => field.put_guid(read::guid(body)?, out)?,
        Value::Message(nested) => field.put_body(out, |out| {
            write_message(layouts, &layouts[nested], body, deeper(depth)?, out)
        })?,
    }
    Ok(())
}
