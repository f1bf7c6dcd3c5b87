//! Writes the wire form: what one client may see of a value, quantised, with table indices for
//! names and entities.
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
//! A hidden field looks exactly like an absent one. Stored bytes that are not valid give nothing,
//! never a guess.

use bytes::Bytes;

use super::{
    Export, Form, Type,
    layout::{Field, Layout, Layouts, Shape, Value, deeper},
    malformed::Result,
    numbers::{Real, to_steps},
    read::{self, Encoding, Payload, Reader},
    write::put_bits,
};
use crate::bits::zigzag_wide;
use crate::ids::Entity;

/// How many bytes of names one leaf or event may stand for by indices. Further names go inline, so
/// that a receiver can refuse a short message that would expand without bound.
pub(super) const MAX_INDEXED_NAME_BYTES: usize = 1 << 20;

/// How many bytes say which of a message's fields follow. With at least one, every value takes up
/// some input.
pub(super) fn mask_len(layout: &Layout) -> usize {
    layout.fields.len().div_ceil(8).max(1)
}

/// Gives a name or an entity its table index, from 1, or `None` to send it inline.
type Exporter<'a> = &'a mut dyn FnMut(Export) -> Option<u32>;

impl Type {
    /// A leaf from `split` as it travels. It is empty if the leaf is absent, hidden, or rounds to
    /// an implicit zero.
    ///
    /// `export` gives an index from 1, or `None` to send the value inline. It only hears of what
    /// `form` may see.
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
        self.pack(stored, Form::PUBLIC, export)
    }

    /// The stored value that a client of this form ends up with. Applying it again changes nothing.
    pub fn as_seen(&self, stored: &Bytes, form: Form) -> Bytes {
        let hides_nothing = form.admits(self.narrowest);
        let rounds_nothing = form.exact || !self.quantised;
        if hides_nothing && rounds_nothing {
            return self.canonical(stored).unwrap_or_default();
        }
        // The value goes to the wire form and back, as the client's does, with no export table.
        let wire = self.pack(stored, form, &mut |_| None);
        self.unpack(&wire, form.exact, &|_| None)
            .unwrap_or_default()
    }

    fn pack(&self, stored: &Bytes, form: Form, export: Exporter) -> Bytes {
        Packer::run(&self.layouts, form, export, |packer| {
            packer.message(self.layout(), &self.canonical(stored)?, 0)
        })
    }
}

/// Writes the wire form of canonical bytes.
///
/// Its methods return whether what they wrote matters: whether a field is there, or a value is not
/// the default.
struct Packer<'a> {
    layouts: &'a Layouts,
    /// This decides which fields are written, and whether they are quantised.
    form: Form,
    export: Exporter<'a>,
    /// This counts the bytes of exported names so far, against `MAX_INDEXED_NAME_BYTES`.
    indexed_name_bytes: usize,
    /// This is the wire form so far.
    out: Vec<u8>,
}

impl<'a> Packer<'a> {
    /// What `write` writes, or nothing if it fails or says that it does not matter.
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
        // The mask starts as zeros, and gains a bit as each field turns out to be there.
        let mask_start = self.out.len();
        let fields_start = mask_start + mask_len(layout);
        self.out.resize(fields_start, 0);

        let mut reader = Reader::new(body);
        for (index, field) in layout.fields.iter().enumerate() {
            let run = reader.run_of(field.number)?;
            if self.field(field, run, depth)? {
                self.out[mask_start + index / 8] |= 1 << (index % 8);
            }
        }
        reader.finish()?;
        Ok(self.out.len() > fields_start)
    }

    /// Writes the field whose records are `run`, unless it is absent, hidden or an implicit
    /// default.
    fn field(&mut self, field: &Field, run: &[u8], depth: usize) -> Result<bool> {
        if run.is_empty() || !self.form.admits(field.audience) {
            return Ok(false);
        }
        let start = self.out.len();
        let present = if field.shape.is_singular() {
            let payload = field.single(run)?.unwrap_or_default();
            let is_set = self.value(field, payload, depth)?;
            // An optional field is there even when its value is the default.
            is_set || field.shape == Shape::Optional
        } else {
            let mut count = 0;
            field.values(run, |_| {
                count += 1;
                Ok(())
            })?;
            self.varint(count);
            field.values(run, |value| {
                self.value(field, value, depth)?;
                Ok(())
            })?;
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
                let wire = if zigzagged {
                    zigzag_wide(value as i64)
                } else {
                    value as u64
                };
                put_bits(int.encoding(), wire, &mut self.out);
                value != 0
            }
            Value::Real(real) => self.reals(real, [real.value(bits)]),
            Value::Text { exported, .. } => {
                let is_indexed = exported && self.name_index(body);
                if !is_indexed {
                    self.varint(body.len() as u64);
                    self.out.extend_from_slice(body);
                }
                !body.is_empty()
            }
            Value::Vec3(real) => self.reals(real, read::floats::<3>(body)?),
            Value::Quat(Some(grid)) if !self.form.exact => {
                let code = grid.code(read::floats(body)?)?.to_le_bytes();
                self.out.extend(code.into_iter().take(grid.code_len()));
                true
            }
            Value::Quat(_) => self.reals(Real::FLOAT, read::floats::<4>(body)?),
            Value::Entity => {
                let guid = read::guid(body)?;
                let is_indexed = self.index(Export::Object(Entity::from_bits(guid)));
                if !is_indexed {
                    put_bits(Encoding::Fixed64, guid, &mut self.out);
                }
                guid != 0
            }
            Value::Message(nested) => self.message(&self.layouts[nested], body, deeper(depth)?)?,
        })
    }

    fn reals<const N: usize>(&mut self, real: Real, values: [f64; N]) -> bool {
        let mut any_nonzero = false;
        for value in values {
            if let Some(step) = real.step
                && !self.form.exact
            {
                let steps = to_steps(value, step);
                self.varint(zigzag_wide(steps));
                any_nonzero |= steps != 0;
            } else {
                put_bits(real.encoding(), real.bits(value), &mut self.out);
                any_nonzero |= value != 0.0;
            }
        }
        any_nonzero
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
