//! Protobuf's numbers: from the bits of a record to a value and back, and the rounding of floats to
//! steps.

use super::{malformed::Result, read::Encoding};
use crate::bits::{unzigzag_wide, zigzag_wide};

/// The most steps that a quantised value may be from zero: few enough for an `f64` to count them
/// back exactly.
const MAX_STEPS: f64 = (1u64 << 48) as f64;

/// An integer type. An enum is an `Int32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Int {
    Bool,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
}

impl Int {
    pub fn encoding(self) -> Encoding {
        match self {
            Self::Fixed32 | Self::Sfixed32 => Encoding::Fixed32,
            Self::Fixed64 | Self::Sfixed64 => Encoding::Fixed64,
            _ => Encoding::Varint,
        }
    }

    /// The value that prost reads from these bits, which truncates what is too large.
    pub fn value(self, bits: u64) -> i128 {
        match self {
            Self::Bool => (bits != 0).into(),
            Self::Int32 | Self::Sfixed32 => (bits as i32).into(),
            Self::Int64 | Self::Sfixed64 => (bits as i64).into(),
            Self::Uint32 | Self::Fixed32 => (bits as u32).into(),
            Self::Uint64 | Self::Fixed64 => bits.into(),
            Self::Sint32 => unzigzag_wide((bits as u32).into()).into(),
            Self::Sint64 => unzigzag_wide(bits).into(),
        }
    }

    /// The bits that prost writes for the nearest value that the type has.
    pub fn bits(self, value: i128) -> u64 {
        let (min, max) = self.bounds();
        let value = value.clamp(min, max);
        if matches!(self, Self::Sint32 | Self::Sint64) {
            zigzag_wide(value as i64)
        } else {
            value as u64
        }
    }

    pub fn is_signed(self) -> bool {
        let (min, _) = self.bounds();
        min < 0
    }

    /// The least and the greatest value of the type.
    fn bounds(self) -> (i128, i128) {
        match self {
            Self::Bool => (0, 1),
            Self::Int32 | Self::Sint32 | Self::Sfixed32 => (i32::MIN.into(), i32::MAX.into()),
            Self::Int64 | Self::Sint64 | Self::Sfixed64 => (i64::MIN.into(), i64::MAX.into()),
            Self::Uint32 | Self::Fixed32 => (0, u32::MAX.into()),
            Self::Uint64 | Self::Fixed64 => (0, u64::MAX.into()),
        }
    }
}

/// A float or a double, and its quantum.
#[derive(Clone, Copy)]
pub(super) struct Real {
    /// This is true for a `double`, and false for a `float`.
    pub double: bool,
    /// Values travel as multiples of this, if the field has a quantum.
    pub step: Option<f64>,
}

impl Real {
    pub const FLOAT: Self = Self {
        double: false,
        step: None,
    };

    pub fn encoding(self) -> Encoding {
        if self.double {
            Encoding::Fixed64
        } else {
            Encoding::Fixed32
        }
    }

    pub fn value(self, bits: u64) -> f64 {
        if self.double {
            f64::from_bits(bits)
        } else {
            f32::from_bits(bits as u32).into()
        }
    }

    pub fn bits(self, value: f64) -> u64 {
        if self.double {
            value.to_bits()
        } else {
            (value as f32).to_bits().into()
        }
    }

    /// Refuses NaN, infinity and a value that is too many steps from zero.
    pub fn check(self, value: f64) -> Result {
        if !value.is_finite() {
            return Err("is NaN or infinite".into());
        }
        if let Some(step) = self.step
            && (value / step).round().abs() > MAX_STEPS
        {
            return Err(
                "is too large for its quantum: it must be within 2^48 steps of zero".into(),
            );
        }
        Ok(())
    }

    /// The sum, held to what `check` accepts.
    pub fn saturating_add(self, a: f64, b: f64) -> f64 {
        let largest = if self.double {
            f64::MAX
        } else {
            f32::MAX.into()
        };
        // The margin keeps the limit in range when it is rounded to an `f32`.
        let limit = match self.step {
            Some(step) => step * MAX_STEPS * (1.0 - f64::from(f32::EPSILON)),
            None => largest,
        };
        (a + b).clamp(-limit, limit)
    }
}

pub(super) fn to_steps(value: f64, step: f64) -> i64 {
    (value / step).round() as i64
}

pub(super) fn from_steps(steps: i64, step: f64) -> f64 {
    // Dividing gives 3 steps of 0.1 as 0.3, where multiplying gives 0.30000000000000004.
    if step < 1.0 {
        steps as f64 / step.recip()
    } else {
        steps as f64 * step
    }
}
