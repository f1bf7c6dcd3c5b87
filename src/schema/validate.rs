//! Checks stored bytes where they enter, from the game or from a peer.

use super::{
    Type,
    layout::{Field, Layout, Layouts, Shape, Value, deeper},
    malformed::Result,
    read::{self, Payload, Reader},
    rotation,
};

impl Type {
    /// Whether prost will decode `stored`, and it has no NaN, infinity, zero rotation, value too large for its
    /// quantum or unknown field. Calls `name` with each exported string or bytes.
    pub fn validate(&self, stored: &[u8], name: &mut dyn FnMut(&[u8])) -> Result {
        let layout = self.layout();
        Validator {
            layouts: &self.layouts,
            name,
        }
        .message(layout, stored, 0)
        .map_err(|error| error.within(&layout.name))
    }
}

pub(super) struct Validator<'a> {
    pub layouts: &'a Layouts,
    pub name: &'a mut dyn FnMut(&[u8]),
}

impl Validator<'_> {
    fn message(&mut self, layout: &Layout, body: &[u8], depth: usize) -> Result {
        let mut reader = Reader(body);
        while let Some(record) = reader.record()? {
            let field = layout.field(record.number)?;
            field
                .values_in(record, |value| self.value(field, value, depth))
                .map_err(|error| error.within(&field.name))?;
        }
        Ok(())
    }

    pub fn value(
        &mut self,
        field: &Field,
        Payload { bits, body }: Payload,
        depth: usize,
    ) -> Result {
        match field.value {
            Value::Int(_) => Ok(()),
            Value::Real(real) => real.check(real.value(bits)),
            Value::Text { utf8: true, .. } if str::from_utf8(body).is_err() => {
                Err("is not UTF-8".into())
            }
            Value::Text { exported, .. } => {
                if exported {
                    (self.name)(body);
                }
                Ok(())
            }
            Value::Vec3(real) => read::floats::<3>(body)?
                .into_iter()
                .try_for_each(|part| real.check(part)),
            Value::Quat(_) => rotation::check(read::floats(body)?),
            Value::Entity => read::guid(body).map(drop),
            Value::Message(nested) => {
                let layout = &self.layouts[nested];
                self.message(layout, body, deeper(depth)?)?;
                if field.shape == Shape::Map {
                    check_entry(layout, body)
                } else {
                    Ok(())
                }
            }
        }
    }
}

/// An entry that leaves out its value has the default one, and the default `Quat` is zero.
fn check_entry(entry: &Layout, body: &[u8]) -> Result {
    let value = entry.field(2)?;
    match value.value {
        Value::Quat(_) => rotation::check(read::floats(value.last_in(body)?.body)?),
        _ => Ok(()),
    }
}
