//! Reads the wire form, which `to_wire` describes, back into stored bytes.
//!
//! The input is a peer's and may be anything. What comes out is valid, and is what prost would
//! encode.

use bytes::Bytes;

use super::{
    Export, Malformed, Type,
    canonical::check_order,
    layout::{Field, Layout, Layouts, Shape, Value, deeper},
    leaves::Leaf,
    malformed::Result,
    numbers::{Int, Real, from_steps},
    options::Audience,
    read::{Encoding, Reader},
    to_wire::{MAX_INDEXED_NAME_BYTES, mask_len},
    validate::Validator,
};
use crate::bits::unzigzag_wide;

/// Looks up an index in the table of exported names and entities.
type Importer<'a> = &'a dyn Fn(u32) -> Option<Export>;

impl Type {
    /// The stored leaf for what `leaf_to_wire` wrote. `import` looks up a table index.
    pub fn leaf_from_wire(
        &self,
        leaf: usize,
        wire: &[u8],
        exact: bool,
        import: Importer,
    ) -> Result<Bytes> {
        let leaf = self
            .leaves
            .get(leaf)
            .ok_or_else(|| Malformed::from("has no such leaf").within(&self.layout().name))?;
        if wire.is_empty() {
            return Ok(Bytes::new());
        }
        self.unpack_leaf(leaf, wire, exact, import)
            .map_err(|error| error.within(&leaf.field.name))
    }

    fn unpack_leaf(
        &self,
        leaf: &Leaf,
        wire: &[u8],
        exact: bool,
        import: Importer,
    ) -> Result<Bytes> {
        let field = &leaf.field;
        let stored = Unpacker::run(&self.layouts, wire, exact, import, |unpacker, out| {
            unpacker.field(field, leaf.depth, out)
        })?;
        let mut validator = Validator {
            layouts: &self.layouts,
            on_name: &mut |_| (),
        };
        field.values(&stored, |value| validator.value(field, value, leaf.depth))?;
        Ok(stored)
    }

    /// The stored value for what `to_wire` wrote.
    #[allow(
        clippy::wrong_self_convention,
        reason = "it is the value that comes from the wire, not the type"
    )]
    pub fn from_wire(&self, wire: &[u8], import: Importer) -> Result<Bytes> {
        self.unpack(wire, false, import)
    }

    pub(super) fn unpack(&self, wire: &[u8], exact: bool, import: Importer) -> Result<Bytes> {
        if wire.is_empty() {
            return Ok(Bytes::new());
        }
        let layout = self.layout();
        let stored = Unpacker::run(&self.layouts, wire, exact, import, |unpacker, out| {
            unpacker.message(layout, 0, out)
        })
        .map_err(|error| error.within(&layout.name))?;
        self.validate(&stored, &mut |_| ())?;
        Ok(stored)
    }
}

/// Reads the wire form and writes stored bytes, which the caller still has to validate.
struct Unpacker<'a> {
    layouts: &'a Layouts,
    /// This is what is left of the input.
    wire: Reader<'a>,
    /// The sender has ignored quanta.
    exact: bool,
    import: Importer<'a>,
    /// This counts the bytes of names that indices have stood for, against
    /// `MAX_INDEXED_NAME_BYTES`.
    indexed_name_bytes: usize,
}

impl<'a> Unpacker<'a> {
    /// What `read` makes of `wire`, all of which it must use up.
    fn run(
        layouts: &'a Layouts,
        wire: &'a [u8],
        exact: bool,
        import: Importer<'a>,
        read: impl FnOnce(&mut Self, &mut Vec<u8>) -> Result,
    ) -> Result<Bytes> {
        let mut unpacker = Self {
            layouts,
            wire: Reader::new(wire),
            exact,
            import,
            indexed_name_bytes: 0,
        };
        let mut out = Vec::with_capacity(wire.len() + 16);
        read(&mut unpacker, &mut out)?;
        unpacker.wire.finish()?;
        Ok(out.into())
    }

    fn message(&mut self, layout: &Layout, depth: usize, out: &mut Vec<u8>) -> Result {
        let mask = self.wire.take(mask_len(layout))?;
        let bits = mask
            .iter()
            .flat_map(|byte| (0..8).map(move |bit| (byte >> bit) & 1 == 1));
        let mut last_slot = None;
        for (index, is_set) in bits.enumerate() {
            if !is_set {
                continue;
            }
            let field = layout
                .fields
                .get(index)
                .ok_or("has a field that the schema does not declare")?;
            // Fields are sorted by slot, so the members of a oneof are adjacent.
            if last_slot == Some(field.slot) {
                return Err("has two members of one oneof".into());
            }
            last_slot = Some(field.slot);
            self.field(field, depth, out)
                .map_err(|error| error.within(&field.name))?;
        }
        Ok(())
    }

    fn field(&mut self, field: &Field, depth: usize, out: &mut Vec<u8>) -> Result {
        if field.audience == Audience::Server {
            return Err("is for the server only, and never travels".into());
        }
        // A false count costs nothing: every value takes at least a byte, so the input runs out.
        let count = if field.shape.is_singular() {
            1
        } else {
            self.wire.varint()?
        };
        let start = out.len();
        field.put_all(out, |out| {
            for _ in 0..count {
                self.value(field, depth, out)?;
            }
            Ok(())
        })?;
        if field.shape == Shape::Map {
            check_order(self.layouts, field, &out[start..])?;
        }
        Ok(())
    }

    fn value(&mut self, field: &Field, depth: usize, out: &mut Vec<u8>) -> Result {
        match field.value {
            Value::Int(int) => field.put_number(self.int(int)?, out),
            Value::Real(real) => {
                let [value] = self.reals(real)?;
                field.put_number(real.bits(value), out);
            }
            Value::Text { exported, .. } => {
                if exported && let Some(name) = self.indexed_name()? {
                    field.put_text(&name, out);
                } else {
                    field.put_text(self.wire.payload(Encoding::Delimited)?.body, out);
                }
            }
            Value::Vec3(real) => field.put_floats(self.reals::<3>(real)?, out)?,
            Value::Quat(Some(grid)) if !self.exact => {
                let code = self.wire.little_endian(grid.code_len())?;
                field.put_floats(grid.rotation(code)?, out)?;
            }
            Value::Quat(_) => field.put_floats(self.reals::<4>(Real::FLOAT)?, out)?,
            Value::Entity => match self.entry()? {
                None => field.put_guid(self.wire.little_endian(8)?, out)?,
                Some(Export::Object(entity)) => field.put_guid(entity.to_bits(), out)?,
                Some(Export::Name(_)) => {
                    return Err("has the index of a name, not of an entity".into());
                }
            },
            Value::Message(nested) => field.put_body(out, |out| {
                self.message(&self.layouts[nested], deeper(depth)?, out)
            })?,
        }
        Ok(())
    }

    /// The name that an index stands for, or `None` if the name follows inline.
    fn indexed_name(&mut self) -> Result<Option<Bytes>> {
        let name = match self.entry()? {
            None => return Ok(None),
            Some(Export::Name(name)) => name,
            Some(Export::Object(_)) => {
                return Err("has the index of an entity, not of a name".into());
            }
        };
        self.indexed_name_bytes += name.len();
        if self.indexed_name_bytes > MAX_INDEXED_NAME_BYTES {
            return Err("stands for more than 1 MiB of names".into());
        }
        Ok(Some(name))
    }

    /// An integer's stored bits.
    fn int(&mut self, int: Int) -> Result<u64> {
        let wire = self.wire.payload(int.encoding())?.bits;
        let value = match int.encoding() {
            Encoding::Varint if int.is_signed() => unzigzag_wide(wire).into(),
            Encoding::Varint => wire.into(),
            _ => int.value(wire),
        };
        // `bits` clamps to the type, so a value that is out of range does not come back the same.
        let bits = int.bits(value);
        if int.value(bits) == value {
            Ok(bits)
        } else {
            Err("is too large for its type".into())
        }
    }

    fn reals<const N: usize>(&mut self, real: Real) -> Result<[f64; N]> {
        let mut values = [0.0; N];
        for value in &mut values {
            *value = match real.step {
                Some(step) if !self.exact => from_steps(unzigzag_wide(self.wire.varint()?), step),
                _ => real.value(self.wire.payload(real.encoding())?.bits),
            };
        }
        Ok(values)
    }

    /// The table entry that an index names, or `None` if the value follows inline.
    fn entry(&mut self) -> Result<Option<Export>> {
        let index = self.wire.varint()?;
        if index == 0 {
            return Ok(None);
        }
        match u32::try_from(index).ok().and_then(self.import) {
            Some(entry) => Ok(Some(entry)),
            None => Err("has an index that was never exported".into()),
        }
    }
}
