//! Rewrites any encoding of a value into the one that prost gives it, so that equal values have equal bytes.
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
        let (layout, mut out) = (self.layout(), Vec::with_capacity(stored.len()));
        message(&self.layouts, layout, stored, 0, &mut out)
            .map_err(|error| error.within(&layout.name))?;
        Ok(if out == *stored {
            stored.clone()
        } else {
            out.into()
        })
    }
}

/// What a `BTreeMap` would sort this entry by.
pub(super) fn map_key<'a>(
    layouts: &Layouts,
    map: &Field,
    entry: &'a [u8],
) -> Result<(i128, &'a [u8])> {
    let Value::Message(layout) = map.value else {
        return Err("is not a map".into());
    };
    let key = layouts[layout].field(1)?;
    let Payload { bits, body } = key.last_in(entry)?;
    Ok((
        if let Value::Int(int) = key.value {
            int.value(bits)
        } else {
            0
        },
        body,
    ))
}

fn message(
    layouts: &Layouts,
    layout: &Layout,
    body: &[u8],
    depth: usize,
    out: &mut Vec<u8>,
) -> Result {
    let mut records = SmallVec::<[(&Field, Record); 8]>::new();
    let mut reader = Reader(body);
    while let Some(record) = reader.record()? {
        records.push((layout.field(record.number)?, record));
    }
    records.sort_by_key(|(field, _)| field.slot);
    for slot in records.chunk_by(|(a, _), (b, _)| a.slot == b.slot) {
        // Each member of a oneof replaces the one before.
        if let Some(run @ [(field, _), ..]) = slot
            .chunk_by(|(a, _), (b, _)| a.number == b.number)
            .next_back()
        {
            let records = run.iter().map(|&(_, record)| record);
            merge(layouts, field, records, depth, out)
                .map_err(|error| error.within(&field.name))?;
        }
    }
    Ok(())
}

/// Writes the field that these records add up to.
fn merge<'a>(
    layouts: &Layouts,
    field: &Field,
    mut records: impl Iterator<Item = Record<'a>>,
    depth: usize,
    out: &mut Vec<u8>,
) -> Result {
    let put = |payload: Payload, out: &mut Vec<u8>| value(layouts, field, payload, depth, out);
    if matches!(field.shape, Shape::Repeated | Shape::Packed) {
        return field.put_all(out, |out| {
            records.try_for_each(|record| field.values_in(record, |each| put(each, out)))
        });
    }
    let mut values = SmallVec::<[Payload; 1]>::new();
    for record in records {
        field.values_in(record, |each| {
            values.push(each);
            Ok(())
        })?;
    }
    if field.shape == Shape::Map {
        let keyed = values
            .iter()
            .rev()
            .map(|&entry| Ok((map_key(layouts, field, entry.body)?, entry)));
        let mut entries = keyed.collect::<Result<Vec<_>>>()?;
        // Reversed and sorted stably, the first entry of a key is the one that was written last.
        entries.sort_by_key(|&(key, _)| key);
        entries.dedup_by_key(|&mut (key, _)| key);
        return entries
            .into_iter()
            .try_for_each(|(_, entry)| put(entry, out));
    }
    match (field.value, values.as_slice()) {
        (Value::Int(_) | Value::Real(_) | Value::Text { .. }, [.., last]) | (_, [last]) => {
            put(*last, out)
        }
        // Messages merge, which is the same as reading their bodies in a row.
        (_, parts) => put(
            Payload {
                bits: 0,
                body: &parts
                    .iter()
                    .flat_map(|part| part.body)
                    .copied()
                    .collect::<Vec<_>>(),
            },
            out,
        ),
    }
}

fn value(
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
            message(layouts, &layouts[nested], body, deeper(depth)?, out)
        })?,
    }
    Ok(())
}
