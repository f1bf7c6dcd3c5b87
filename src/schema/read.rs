//! Reads protobuf's records, each a tag and a payload, from bytes that may be anything.

use prost::encoding::decode_varint;

use super::{
    layout::{Field, Value},
    malformed::Result,
    numbers::Real,
};

const CUT_SHORT: &str = "is cut short";
const WRONG_ENCODING: &str = "is encoded as another type";

/// Protobuf's wire types, groups aside.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    Varint = 0,
    Fixed64 = 1,
    Delimited = 2,
    Fixed32 = 5,
}

impl Value {
    pub fn encoding(self) -> Encoding {
        match self {
            Self::Int(int) => int.encoding(),
            Self::Real(real) => real.encoding(),
            _ => Encoding::Delimited,
        }
    }
}

/// What follows a tag. The default stands for any type's default value.
#[derive(Clone, Copy, Default)]
pub(super) struct Payload<'a> {
    /// These are the bits of a number. They are zero for a delimited value.
    pub bits: u64,
    /// These are the bytes of a delimited value. They are empty for a number.
    pub body: &'a [u8],
}

/// One tag and its payload.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    /// This is the field number in the tag.
    pub number: u32,
    /// This is the wire type in the tag.
    pub encoding: Encoding,
    pub payload: Payload<'a>,
}

/// A cursor in some bytes. A copy of it can read ahead.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    /// These bytes are still to be read.
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// How many bytes are still to be read.
    pub fn left(&self) -> usize {
        self.rest.len()
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64> {
        decode_varint(&mut self.rest)
            .map_err(|_| "has a number that is cut short or too long".into())
    }

    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| CUT_SHORT.into())
    }

    /// An unsigned number of `len` bytes, which is at most 8.
    #[inline(always)]
    pub fn little_endian(&mut self, len: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        bytes[..len].copy_from_slice(self.take(len)?);
        Ok(u64::from_le_bytes(bytes))
    }

    #[inline(always)]
    pub fn payload(&mut self, encoding: Encoding) -> Result<Payload<'a>> {
        let bits = match encoding {
            Encoding::Varint => self.varint()?,
            Encoding::Fixed32 => self.little_endian(4)?,
            Encoding::Fixed64 => self.little_endian(8)?,
            Encoding::Delimited => {
                let len = self.varint()?.try_into().map_err(|_| CUT_SHORT)?;
                return Ok(Payload {
                    bits: 0,
                    body: self.take(len)?,
                });
            }
        };
        Ok(Payload { bits, body: &[] })
    }

    /// The next record, or `None` at the end.
    #[inline(always)]
    pub fn record(&mut self) -> Result<Option<Record<'a>>> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let tag =
            u32::try_from(self.varint()?).map_err(|_| "has a field number that is too large")?;
        let encoding = match tag & 7 {
            0 => Encoding::Varint,
            1 => Encoding::Fixed64,
            2 => Encoding::Delimited,
            5 => Encoding::Fixed32,
            _ => return Err("has a group or an unknown wire type".into()),
        };
        Ok(Some(Record {
            number: tag >> 3,
            encoding,
            payload: self.payload(encoding)?,
        }))
    }

    /// The records of field `number` that come next, tags included. In canonical bytes that is all
    /// of them.
    #[inline(always)]
    pub fn run_of(&mut self, number: u32) -> Result<&'a [u8]> {
        let start = self.rest;
        loop {
            let mut ahead = *self;
            if ahead.rest.is_empty() || ahead.varint()? >> 3 != u64::from(number) {
                break;
            }
            self.record()?;
        }
        Ok(&start[..start.len() - self.rest.len()])
    }

    /// Fails unless every byte has been read.
    pub fn finish(self) -> Result {
        if self.rest.is_empty() {
            Ok(())
        } else {
            Err("has bytes left over".into())
        }
    }
}

impl Field {
    /// Visits the values in one record of this field. Any repeated number may come packed or not.
    #[inline]
    pub fn values_in<'a>(
        &self,
        record: Record<'a>,
        mut visit: impl FnMut(Payload<'a>) -> Result,
    ) -> Result {
        let encoding = self.value.encoding();
        if record.encoding == encoding {
            return visit(record.payload);
        }
        if record.encoding != Encoding::Delimited || self.shape.is_singular() {
            return Err(WRONG_ENCODING.into());
        }
        let mut packed = Reader::new(record.payload.body);
        while !packed.rest.is_empty() {
            visit(packed.payload(encoding)?)?;
        }
        Ok(())
    }

    /// Visits the values in `run`, which is records of this field alone.
    #[inline]
    pub fn values<'a>(
        &self,
        run: &'a [u8],
        mut visit: impl FnMut(Payload<'a>) -> Result,
    ) -> Result {
        let mut reader = Reader::new(run);
        while let Some(record) = reader.record()? {
            if record.number != self.number {
                return Err("is mixed with another field".into());
            }
            self.values_in(record, &mut visit)?;
        }
        Ok(())
    }

    /// The value of a singular field whose records are `run`.
    #[inline]
    pub fn single<'a>(&self, run: &'a [u8]) -> Result<Option<Payload<'a>>> {
        // Nearly every run is one record of the field's own encoding.
        let mut reader = Reader::new(run);
        let Some(first) = reader.record()? else {
            return Ok(None);
        };
        if reader.rest.is_empty()
            && (first.number, first.encoding) == (self.number, self.value.encoding())
        {
            return Ok(Some(first.payload));
        }
        let mut last = None;
        self.values(run, |payload| {
            last = Some(payload);
            Ok(())
        })?;
        Ok(last)
    }

    /// The last value of this singular field in the `body` of its message, or the default.
    pub fn last_in<'a>(&self, body: &'a [u8]) -> Result<Payload<'a>> {
        let mut last = Payload::default();
        let mut reader = Reader::new(body);
        while let Some(record) = reader.record()? {
            if record.number == self.number {
                last = record.payload;
            }
        }
        Ok(last)
    }
}

/// The components of a `Vec3` or a `Quat`.
pub(super) fn floats<const N: usize>(body: &[u8]) -> Result<[f64; N]> {
    Ok(parts(Encoding::Fixed32, body)?.map(|bits| Real::FLOAT.value(bits)))
}

/// The GUID of an `Entity`.
pub(super) fn guid(body: &[u8]) -> Result<u64> {
    let [guid] = parts(Encoding::Fixed64, body)?;
    Ok(guid)
}

/// The fields of a message that has `N` of one encoding, numbered from 1.
fn parts<const N: usize>(encoding: Encoding, body: &[u8]) -> Result<[u64; N]> {
    let mut parts = [0; N];
    let mut reader = Reader::new(body);
    while let Some(record) = reader.record()? {
        // Field number 0 wraps to an index that is out of range.
        let index = (record.number as usize).wrapping_sub(1);
        match parts.get_mut(index) {
            Some(part) if record.encoding == encoding => *part = record.payload.bits,
            _ => return Err(WRONG_ENCODING.into()),
        }
    }
    Ok(parts)
}
