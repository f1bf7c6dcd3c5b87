//! Writes the wire form: what one client may see of a value, quantised, with table indices for names and entities.
//!
//! ```text
//! leaf      nothing if it is absent, else a field
//! message   a bit for each field, in prost's order, in at least one byte | the fields whose bit is set
//! field     a value, or if it is repeated or a map: count | values. A map's entry is a message.
//!
//! integer   a varint, zigzagged if it is signed; the fixed types keep their 4 or 8 bytes
//! float     4 or 8 bytes; quantised, a zigzagged varint of steps. A Vec3 is three floats.
//! Quat      four floats; quantised, its code in as few bytes as its grid needs
//! text      length | bytes
//! exported  a varint index, or 0 | text
//! Entity    a varint index, or 0 | 8 bytes
//! ```
//!
//! A hidden field looks exactly like an absent one. Stored bytes that are not valid give nothing, never a guess.

use bytes::Bytes;

use super::{
    Export, Form, Type,
    layout::{Field, Layout, Layouts, Shape, Value, deeper},
    malformed::Result,
    numbers::{Real, to_steps, zigzag},
    read::{self, Encoding, Payload, Reader},
    write::put_bits,
};
use crate::ids::Entity;

/// How many bytes of names one leaf or event may stand for by indices. Further names go inline, so that a receiver
/// can refuse a short message that would expand without bound.
pub(super) const MAX_INDEXED_NAME_BYTES: usize = 1 << 20;

/// How many bytes say which of a message's fields follow. With at least one, every value takes up some input.
pub(super) fn mask_len(layout: &Layout) -> usize {
    layout.fields.len().div_ceil(8).max(1)
}

type Exporter<'a> = &'a mut dyn FnMut(Export) -> Option<u32>;

impl Type {
    /// A leaf from `split` as it travels. It is empty if the leaf is absent, hidden, or rounds to an implicit zero.
    ///
    /// `export` gives an index from 1, or `None` to send the value inline. It only hears of what `form` may see.
    pub fn leaf_to_wire(&self, leaf: usize, stored: &[u8], form: Form, export: Exporter) -> Bytes {
        let Some(leaf) = self.leaves.get(leaf) else {
            return Bytes::new();
        };
        Packer::run(&self.layouts, form, export, |packer| {
            packer.field(&leaf.field, stored, leaf.depth)
        })
    }

    /// A whole value as it travels, in its public and quantised form.
    pub fn to_wire(&self, stored: &Bytes, export: Exporter) -> Bytes {
        self.pack(
            stored,
            Form {
                owner: false,
                exact: false,
            },
            export,
        )
    }

    /// The stored value that a client of this form ends up with. Applying it again changes nothing.
    pub fn as_seen(&self, stored: &Bytes, form: Form) -> Bytes {
        if form.admits(self.narrowest) && (form.exact || !self.quantised) {
            return self.canonical(stored).unwrap_or_default();
        }
        self.unpack(&self.pack(stored, form, &mut |_| None), form.exact, &|_| {
            None
        })
        .unwrap_or_default()
    }

    fn pack(&self, stored: &Bytes, form: Form, export: Exporter) -> Bytes {
        Packer::run(&self.layouts, form, export, |packer| {
            packer.message(self.layout(), &self.canonical(stored)?, 0)
        })
    }
}

/// Its methods return whether what they wrote matters: whether a field is there, or a value is not the default.
struct Packer<'a> {
    layouts: &'a Layouts,
    form: Form,
    export: Exporter<'a>,
    indexed_name_bytes: usize,
    out: Vec<u8>,
}

impl<'a> Packer<'a> {
    fn run(
        layouts: &'a Layouts,
        form: Form,
        export: Exporter<'a>,
        write: impl FnOnce(&mut Self) -> Result<bool>,
    ) -> Bytes {
        let mut packer = Self {
            layouts,
            form,
            export,
            indexed_name_bytes: 0,
            out: Vec::new(),
        };
        if matches!(write(&mut packer), Ok(true)) {
            packer.out.into()
        } else {
            Bytes::new()
        }
    }

    fn message(&mut self, layout: &Layout, body: &[u8], depth: usize) -> Result<bool> {
        let (mask, mut reader) = (self.out.len(), Reader(body));
        let fields = mask + mask_len(layout);
        self.out.resize(fields, 0);
        for (index, field) in layout.fields.iter().enumerate() {
            if self.field(field, reader.run_of(field.number)?, depth)? {
                self.out[mask + index / 8] |= 1 << (index % 8);
            }
        }
        reader.finish()?;
        Ok(self.out.len() > fields)
    }

    fn field(&mut self, field: &Field, run: &[u8], depth: usize) -> Result<bool> {
        if run.is_empty() || !self.form.admits(field.audience) {
            return Ok(false);
        }
        let start = self.out.len();
        let present = if field.shape.is_singular() {
            self.value(field, field.single(run)?.unwrap_or_default(), depth)?
                || field.shape == Shape::Optional
        } else {
            let mut count = 0;
            field.values(run, |_| {
                count += 1;
                Ok(())
            })?;
            self.varint(count);
            field.values(run, |value| self.value(field, value, depth).map(drop))?;
            count > 0
        };
        if !present {
            self.out.truncate(start);
        }
        Ok(present)
    }

    fn value(
        &mut self,
        field: &Field,
        Payload { bits, body }: Payload,
        depth: usize,
    ) -> Result<bool> {
        Ok(match field.value {
            Value::Int(int) => {
                let value = int.value(bits);
                let zigzagged = int.encoding() == Encoding::Varint && int.is_signed();
                put_bits(
                    int.encoding(),
                    if zigzagged {
                        zigzag(value as i64)
                    } else {
                        value as u64
                    },
                    &mut self.out,
                );
                value != 0
            }
            Value::Real(real) => self.reals(real, [real.value(bits)]),
            Value::Text { exported, .. } => {
                if !(exported && self.name_index(body)) {
                    self.varint(body.len() as u64);
                    self.out.extend_from_slice(body);
                }
                !body.is_empty()
            }
            Value::Vec3(real) => self.reals(real, read::floats::<3>(body)?),
            Value::Quat(Some(grid)) if !self.form.exact => {
                self.out.extend(
                    grid.code(read::floats(body)?)?
                        .to_le_bytes()
                        .into_iter()
                        .take(grid.code_len()),
                );
                true
            }
            Value::Quat(_) => self.reals(Real::FLOAT, read::floats::<4>(body)?),
            Value::Entity => {
                let guid = read::guid(body)?;
                if !self.index(Export::Object(Entity::from_bits(guid))) {
                    put_bits(Encoding::Fixed64, guid, &mut self.out);
                }
                guid != 0
            }
            Value::Message(nested) => self.message(&self.layouts[nested], body, deeper(depth)?)?,
        })
    }

    fn reals<const N: usize>(&mut self, real: Real, values: [f64; N]) -> bool {
        let mut any = false;
        for value in values {
            if let Some(step) = real.step.filter(|_| !self.form.exact) {
                let steps = to_steps(value, step);
                self.varint(zigzag(steps));
                any |= steps != 0;
            } else {
                put_bits(real.encoding(), real.bits(value), &mut self.out);
                any |= value != 0.0;
            }
        }
        any
    }

    /// Like `index`, for a name.
    fn name_index(&mut self, name: &[u8]) -> bool {
        self.indexed_name_bytes += name.len();
        if self.indexed_name_bytes > MAX_INDEXED_NAME_BYTES {
            self.varint(0);
            return false;
        }
        self.index(Export::Name(Bytes::copy_from_slice(name)))
    }

    /// Writes an entry's index, or else 0 and returns false: the value itself has to follow.
    fn index(&mut self, entry: Export) -> bool {
        let index = (self.export)(entry).unwrap_or(0);
        self.varint(index.into());
        index != 0
    }

    fn varint(&mut self, value: u64) {
        put_bits(Encoding::Varint, value, &mut self.out);
    }
}
