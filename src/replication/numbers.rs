//! The bits of the live numbers that follow a pose. `EG(k)` is an Exp-Golomb number of order k.
//!
//! ```text
//! numbers  = count EG(0) | number, that many times        the rest are as the baseline
//! number   = 1 | residual                                 from the prediction
//!          | 0 | 1 | residual                             from the baseline
//!          | 0 | 0                                        as the baseline
//! residual = width EG(0) | the bits of a zigzag number of that width, but for its highest
//! ```
//!
//! The baseline and the prediction are those of the pose's mark. A number that a baseline lacks is
//! zero there. Which field each number is, only a record says, so these bits can be read without
//! one.

use smallvec::SmallVec;

use super::codec::Mark;
#[cfg(feature = "runtime")]
use crate::bits::zigzag_wide;
use crate::bits::{BadBits, BitReader, unzigzag_wide};
#[cfg(feature = "runtime")]
use crate::bits::{BitWriter, Code};

/// The most live numbers of one entity. They fit a datagram whatever their values.
pub(super) const MAX_NUMBERS: usize = 64;
/// The most bits that one number takes, with its share of the count.
#[cfg(feature = "runtime")]
pub(super) const MAX_NUMBER_BITS: usize = 3 + 2 + 13 + 63;

pub(super) type Numbers = SmallVec<[i64; 4]>;

/// Where `base` would be by now, had it kept the speed that it had since `older`.
#[inline]
pub(super) fn predict(mark: Mark, base: i64, older: i64) -> i64 {
    let travel =
        (i128::from(base.wrapping_sub(older)) * i128::from(mark.ratio()) + (1 << 15)) >> 16;
    base.wrapping_add(travel as i64)
}

#[cfg(feature = "runtime")]
#[inline]
pub(super) fn write_count(out: &mut BitWriter, count: usize) {
    out.number(count as u32, 0);
}

#[cfg(feature = "runtime")]
#[inline]
pub(super) fn write_number(out: &mut BitWriter, number: i64, base: i64, predicted: i64) {
    if number == base {
        out.put(0b00, 2);
        return;
    }
    let from_base = zigzag_wide(number.wrapping_sub(base));
    let from_predicted = zigzag_wide(number.wrapping_sub(predicted));
    // The baseline costs a bit more to name, so it must be clearly nearer.
    let (choice, residual) = if from_predicted / 2 <= from_base {
        (Code::flag(true), from_predicted)
    } else {
        (Code::new(0b10, 2), from_base)
    };
    let width = u64::BITS - residual.leading_zeros();
    let low_bits = width.saturating_sub(1);
    let low = residual & ((1 << low_bits) - 1);
    out.codes([
        choice.then(Code::number(width, 0)),
        Code::new(low as u32, low_bits.min(32)),
        Code::new((low >> 32) as u32, low_bits.saturating_sub(32)),
    ]);
}

/// What a number adds to one of its two guesses.
#[derive(Clone, Copy)]
struct Residual {
    is_predicted: bool,
    amount: i64,
}

/// Numbers as they are read, which needs no baseline.
#[derive(Default)]
pub(super) struct Residuals(SmallVec<[Residual; 4]>);

impl Residuals {
    pub fn read(bits: &mut BitReader) -> Result<Self, BadBits> {
        let count = bits.number(0)? as usize;
        if count > MAX_NUMBERS {
            return Err(BadBits);
        }
        let mut residuals = SmallVec::with_capacity(count);
        for _ in 0..count {
            let is_predicted = bits.flag()?;
            let has_residual = is_predicted || bits.flag()?;
            let amount = if has_residual {
                read_residual(bits)?
            } else {
                0
            };
            residuals.push(Residual {
                is_predicted,
                amount,
            });
        }
        Ok(Self(residuals))
    }

    /// `older` is from `mark.span()` rounds before `base`.
    pub fn resolve(&self, mark: Mark, base: &[i64], older: &[i64]) -> Numbers {
        let mut numbers = Numbers::from_slice(base);
        numbers.resize(base.len().max(self.0.len()), 0);
        for (at, (number, residual)) in numbers.iter_mut().zip(&self.0).enumerate() {
            if residual.is_predicted {
                *number = predict(mark, *number, older.get(at).copied().unwrap_or(0));
            }
            *number = number.wrapping_add(residual.amount);
        }
        numbers
    }
}

fn read_residual(bits: &mut BitReader) -> Result<i64, BadBits> {
    let width = bits.number(0)?;
    if width > u64::BITS {
        return Err(BadBits);
    }
    let Some(low_bits) = width.checked_sub(1) else {
        return Ok(0);
    };
    let low = bits.take(low_bits.min(32))? | bits.take(low_bits.saturating_sub(32))? << 32;
    Ok(unzigzag_wide(low | 1 << low_bits))
}

#[cfg(all(test, feature = "runtime"))]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::interest::Tier;

    fn number() -> impl Strategy<Value = i64> {
        prop_oneof![
            -3..3i64,
            -5_000..5_000i64,
            any::<i64>(),
            Just(i64::MIN),
            Just(i64::MAX)
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn any_numbers_read_back_and_keep_to_their_bound(
            rows in proptest::collection::vec((number(), number(), number()), 1..=MAX_NUMBERS),
            age in 1..32u32,
            span in 0..32u32,
        ) {
            let mark = Mark::new(Tier::Near, age, span);
            let mut out = BitWriter::default();
            write_count(&mut out, rows.len());
            for &(now, base, older) in &rows {
                write_number(&mut out, now, base, predict(mark, base, older));
            }
            prop_assert!(out.bits() <= rows.len() * MAX_NUMBER_BITS);

            let (now, base, older): (Vec<_>, Vec<_>, Vec<_>) = rows.into_iter().collect();
            let mut bits = BitReader::new(out.bytes());
            let read = Residuals::read(&mut bits).unwrap().resolve(mark, &base, &older);
            prop_assert_eq!(&read[..], &now[..]);
            prop_assert!(bits.is_done());
        }
    }
}
