//! Writes protobuf's records byte for byte as prost does.

use prost::encoding::encode_varint;

use super::{
    layout::{Field, Shape, Value},
    malformed::Result,
    numbers::Real,
    read::Encoding,
};

/// What becomes of a delimited record whose body is empty.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IfEmpty {
    Write,
    Omit,
}

impl Field {
    /// Writes all of this field, whose values `write` puts one by one.
    pub fn put_all(&self, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result) -> Result {
        if self.shape == Shape::Packed {
            put_delimited(self.number, IfEmpty::Omit, out, write)
        } else {
            write(out)
        }
    }

    /// Writes one value that is a number.
    pub fn put_number(&self, bits: u64, out: &mut Vec<u8>) {
        let is_default = match self.value {
            Value::Real(real) => real.value(bits) == 0.0,
            _ => bits == 0,
        };
        match self.shape {
            Shape::Implicit if is_default => {}
            Shape::Packed => put_bits(self.value.encoding(), bits, out),
            _ => put_record(self.number, self.value.encoding(), bits, out),
        }
    }

    /// Writes one value that is delimited.
    pub fn put_body(
        &self,
        out: &mut Vec<u8>,
        write: impl FnOnce(&mut Vec<u8>) -> Result,
    ) -> Result {
        let if_empty = match self.shape {
            Shape::Implicit => IfEmpty::Omit,
            _ => IfEmpty::Write,
        };
        put_delimited(self.number, if_empty, out, write)
    }

    /// Writes one string or bytes.
    pub fn put_text(&self, text: &[u8], out: &mut Vec<u8>) {
        if !text.is_empty() || self.shape != Shape::Implicit {
            put_record(self.number, Encoding::Delimited, text.len() as u64, out);
            out.extend_from_slice(text);
        }
    }

    /// Writes one `Vec3` or `Quat`.
    pub fn put_floats<const N: usize>(&self, floats: [f64; N], out: &mut Vec<u8>) -> Result {
        // prost leaves out a float that equals zero, and so negative zero too.
        let parts = floats.map(|part| {
            if part as f32 == 0.0 {
                0
            } else {
                Real::FLOAT.bits(part)
            }
        });
        self.put_parts(Encoding::Fixed32, parts, out)
    }

    /// Writes one `Entity`.
    pub fn put_guid(&self, guid: u64, out: &mut Vec<u8>) -> Result {
        self.put_parts(Encoding::Fixed64, [guid], out)
    }

    /// Writes a message of `N` fields of one encoding, numbered from 1, less those that are zero.
    fn put_parts<const N: usize>(
        &self,
        encoding: Encoding,
        parts: [u64; N],
        out: &mut Vec<u8>,
    ) -> Result {
        self.put_body(out, |out| {
            for (number, bits) in (1..).zip(parts) {
                if bits != 0 {
                    put_record(number, encoding, bits, out);
                }
            }
            Ok(())
        })
    }
}

/// Writes a number, or the length of something delimited.
pub(super) fn put_bits(encoding: Encoding, bits: u64, out: &mut Vec<u8>) {
    match encoding {
        Encoding::Varint | Encoding::Delimited => encode_varint(bits, out),
        Encoding::Fixed32 => out.extend((bits as u32).to_le_bytes()),
        Encoding::Fixed64 => out.extend(bits.to_le_bytes()),
    }
}

/// Writes a tag, and then a number or the length of a body that is to follow.
fn put_record(number: u32, encoding: Encoding, bits: u64, out: &mut Vec<u8>) {
    encode_varint((u64::from(number) << 3) | encoding as u64, out);
    put_bits(encoding, bits, out);
}

fn put_delimited(
    number: u32,
    if_empty: IfEmpty,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result,
) -> Result {
    let start = out.len();
    write(out)?;
    let len = out.len() - start;
    if len > 0 || if_empty == IfEmpty::Write {
        // The length is only known now, so the head is written behind the body and moved to its
        // front.
        put_record(number, Encoding::Delimited, len as u64, out);
        out[start..].rotate_left(len);
    }
    Ok(())
}
