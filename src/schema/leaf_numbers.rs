//! A leaf as whole numbers, of which small changes are small differences.
//!
//! | Leaf | Numbers |
//! |---|---|
//! | An integer, a bool or an enum | Its value |
//! | A float or a double | Its steps, or with no quantum its bits, in the order of the values |
//! | A `Vec3` | Three floats |
//! | A `Quat` | Four floats, or with a quantum the four digits of its code |
//! | A short string or bytes | Its length, and three words of eight bytes, each with its last byte lowest |

use smallvec::SmallVec;

use super::{
    layout::{Shape, Value},
    leaves::Leaf,
    malformed::Result,
    numbers::{Int, Real, from_steps},
    rotation,
};
#[cfg(feature = "runtime")]
use super::{numbers::to_steps, read};

/// The numbers of one leaf. Those past its `number_count` are zero.
pub(crate) type LeafNumbers = [i64; 4];

/// The bytes of the longest text that has numbers.
const MAX_TEXT: usize = 24;

const OUT_OF_RANGE: &str = "is too large for its type";

impl Leaf {
    /// How many numbers it has. That is none for a list, an exported name, a reference or a message.
    #[inline]
    pub fn number_count(&self) -> usize {
        match self.field.value {
            _ if !self.field.shape.is_singular() => 0,
            Value::Int(_) | Value::Real(_) => 1,
            Value::Vec3(_) => 3,
            Value::Quat(_)
            | Value::Text {
                exported: false, ..
            } => 4,
            Value::Text { .. } | Value::Entity | Value::Message(_) => 0,
        }
    }

    #[inline]
    pub fn is_text(&self) -> bool {
        matches!(self.field.value, Value::Text { .. })
    }

    /// Whether numbers can stand for this stored leaf. They cannot if it has been left out, as
    /// opposed to being zero, or is a long text.
    #[inline]
    pub fn fits_numbers(&self, stored: &[u8]) -> bool {
        if stored.is_empty() {
            return self.field.shape != Shape::Optional;
        }
        !self.is_text()
            || matches!(self.field.single(stored), Ok(Some(text)) if text.body.len() <= MAX_TEXT)
    }

    /// The numbers of a stored leaf, as they are rounded for the wire. One that does not fit has zeros.
    #[cfg(feature = "runtime")]
    #[inline(always)]
    pub fn to_numbers(&self, stored: &[u8]) -> Result<LeafNumbers> {
        let Some(payload) = self.field.single(stored)? else {
            return Ok(LeafNumbers::default());
        };
        Ok(match self.field.value {
            Value::Int(int) => [int.value(payload.bits) as i64, 0, 0, 0],
            Value::Real(real) => [to_number(real, real.value(payload.bits)), 0, 0, 0],
            Value::Vec3(real) => {
                let [x, y, z] = read::floats(payload.body)?.map(|part| to_number(real, part));
                [x, y, z, 0]
            }
            Value::Quat(Some(grid)) => grid.digits(grid.code(read::floats(payload.body)?)?),
            Value::Quat(None) => {
                read::floats(payload.body)?.map(|part| to_number(Real::FLOAT, part))
            }
            Value::Text { .. } => text_to_numbers(payload.body),
            _ => return Err("is not a number".into()),
        })
    }

    /// Writes the stored leaf that has these numbers, which are a peer's and may be anything.
    pub fn put_numbers(&self, numbers: LeafNumbers, out: &mut Vec<u8>) -> Result {
        let field = &self.field;
        let [a, b, c, d] = numbers;
        match field.value {
            Value::Int(int) => {
                let value = match int {
                    Int::Uint64 | Int::Fixed64 => i128::from(a as u64),
                    _ => i128::from(a),
                };
                let bits = int.bits(value);
                if int.value(bits) != value {
                    return Err(OUT_OF_RANGE.into());
                }
                field.put_number(bits, out);
            }
            Value::Real(real) => field.put_number(real.bits(from_number(real, a)?), out),
            Value::Vec3(real) => {
                let part = |number| from_number(real, number);
                field.put_floats([part(a)?, part(b)?, part(c)?], out)?;
            }
            Value::Quat(Some(grid)) => {
                field.put_floats(grid.rotation(grid.code_of(numbers)?)?, out)?;
            }
            Value::Quat(None) => {
                let part = |number| from_number(Real::FLOAT, number);
                let quat = [part(a)?, part(b)?, part(c)?, part(d)?];
                rotation::check(quat)?;
                field.put_floats(quat, out)?;
            }
            Value::Text { utf8, .. } => {
                let text = text_from_numbers(numbers)?;
                if utf8 && str::from_utf8(&text).is_err() {
                    return Err("is not UTF-8".into());
                }
                field.put_text(&text, out);
            }
            _ => return Err("is not a number".into()),
        }
        Ok(())
    }
}

#[cfg(feature = "runtime")]
fn text_to_numbers(text: &[u8]) -> LeafNumbers {
    let mut numbers = LeafNumbers::default();
    if text.len() <= MAX_TEXT {
        numbers[0] = text.len() as i64;
        for (number, word) in numbers[1..].iter_mut().zip(text.chunks(8)) {
            let mut bytes = [0; 8];
            bytes[8 - word.len()..].copy_from_slice(word);
            *number = i64::from_be_bytes(bytes);
        }
    }
    numbers
}

fn text_from_numbers([length, words @ ..]: LeafNumbers) -> Result<SmallVec<[u8; MAX_TEXT]>> {
    let length = usize::try_from(length)
        .ok()
        .filter(|&length| length <= MAX_TEXT);
    let length = length.ok_or(OUT_OF_RANGE)?;
    let mut text = SmallVec::new();
    for word in words {
        let count = (length - text.len()).min(8);
        text.extend_from_slice(&word.to_be_bytes()[8 - count..]);
    }
    Ok(text)
}

fn sign_bit(real: Real) -> u64 {
    if real.double { 1 << 63 } else { 1 << 31 }
}

#[cfg(feature = "runtime")]
#[inline]
fn to_number(real: Real, value: f64) -> i64 {
    if let Some(step) = real.step {
        return to_steps(value, step);
    }
    // The bits below the sign rise with the magnitude. Negative zero becomes -1.
    let bits = real.bits(value);
    let magnitude = (bits & !sign_bit(real)) as i64;
    if value.is_sign_negative() {
        !magnitude
    } else {
        magnitude
    }
}

fn from_number(real: Real, number: i64) -> Result<f64> {
    let bits = match real.step {
        Some(step) => real.bits(from_steps(number, step)),
        None => {
            let (sign, magnitude) = if number < 0 {
                (sign_bit(real), !number as u64)
            } else {
                (0, number as u64)
            };
            if magnitude >= sign_bit(real) {
                return Err(OUT_OF_RANGE.into());
            }
            sign | magnitude
        }
    };
    let value = real.value(bits);
    real.check(value)?;
    Ok(value)
}
