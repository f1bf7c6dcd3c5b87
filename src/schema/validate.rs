//! Checks stored bytes where they enter, from the game or from a peer.

use super::{
    Type,
    layout::{Field, Layout, Layouts, Shape, Value, deeper},
    malformed::Result,
    options::MAP_VALUE,
    read::{self, Payload, Reader},
    rotation,
};

impl Type {
    /// Whether prost will decode `stored`, and it has no NaN, infinity, zero rotation, value too
    /// large for its quantum or unknown field. Calls `on_name` with each exported string or bytes.
    pub fn validate(&self, stored: &[u8], on_name: &mut dyn FnMut(&[u8])) -> Result {
        let layout = self.layout();
        let mut validator = Validator {
            layouts: &self.layouts,
            on_name,
        };
        validator
            .message(layout, stored, 0)
            .map_err(|error| error.within(&layout.name))
    }
}

pub(super) struct Validator<'a> {
    pub layouts: &'a Layouts,
    /// This is called with each exported string or bytes.
    pub on_name: &'a mut dyn FnMut(&[u8]),
}

impl Validator<'_> {
    fn message(&mut self, layout: &Layout, body: &[u8], depth: usize) -> Result {
        let mut reader = Reader::new(body);
        while let Some(record) = reader.record()? {
            let field = layout.field(record.number)?;
            field
                .values_in(record, |value| self.value(field, value, depth))
                .map_err(|error| error.within(&field.name))?;
        }
        Ok(())
    }

    /// Checks one value of `field`, which belongs to a message at `depth`.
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
                    (self.on_name)(body);
                }
                Ok(())
            }
            Value::Vec3(real) => {
                for part in read::floats::<3>(body)? {
                    real.check(part)?;
                }
                Ok(())
            }
            Value::Quat(_) => rotation::check(read::floats(body)?),
            Value::Entity => {
                read::guid(body)?;
                Ok(())
            }
            Value::Message(nested) => {
                let layout = &self.layouts[nested];
                self.message(layout, body, deeper(depth)?)?;
                if field.shape == Shape::Map {
                    check_entry(layout, body)?;
                }
                Ok(())
            }
        }
    }
}

/// An entry that leaves out its value has the default one, and the default `Quat` is zero.
fn check_entry(entry: &Layout, body: &[u8]) -> Result {
    let value = entry.field(MAP_VALUE)?;
    match value.value {
        Value::Quat(_) => rotation::check(read::floats(value.last_in(body)?.body)?),
        _ => Ok(()),
    }
}
