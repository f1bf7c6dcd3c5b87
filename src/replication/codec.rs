//! The bits of a pose. `EG(k)` is an Exp-Golomb number of order k.
//!
//! ```text
//! pose   = handle gap EG(0) | mark | flags | group (position) | group (rotation) | [numbers]
//! mark   = 1                                       as the pose before
//!        | 0 | tier EG(0) | 1                      as the last pose of that tier
//!        | 0 | tier EG(0) | 0 | age EG(2) | span EG(1), if age > 0
//! group  = 0                                       as the baseline
//!        | 1 | [predicted, if span > 0] | all axes | width | a zigzag residual for each axis
//! ```
//!
//! The baseline is the pose `age` rounds ago, or zero if `age` is 0. A predicted group starts from
//! where the baseline would be by now, at the speed it had over the `span` rounds before. Without
//! "all axes" a position has only X and Z, and a rotation only Y.
//!
//! `flags.rs` and `numbers.rs` have those parts. All from `flags` on is the *body*. It depends on the
//! entity and the mark, and not on the client.

use super::flags::{Flags, Usual};
use super::numbers::Residuals;
use crate::bits::{BadBits, BitReader, unzigzag};
#[cfg(feature = "runtime")]
use crate::bits::{BitWriter, Code, zigzag};
use crate::interest::Tier;
use crate::pose_format::Steps;
#[cfg(feature = "runtime")]
use crate::schema::Audience;
use crate::time::Round;

/// Both ends keep poses for this many rounds, so a mark reaches back less than this.
pub(super) const WINDOW: Round = 64;
/// The shortest span. Over a shorter one, rounding swamps the speed.
#[cfg(feature = "runtime")]
pub(super) const MIN_SPAN: Round = 2;

/// Three axes of a pose that are coded together.
struct Group {
    /// The index of its first axis in [`Steps`].
    first_axis: usize,
    /// A mask of the axes that are sent even without "all axes".
    usual_axes: u8,
    /// The bits in which the width of its residuals is written.
    width_bits: u32,
}

impl Group {
    #[inline]
    fn is_usual(&self, axis: usize) -> bool {
        (self.usual_axes >> axis) & 1 == 1
    }

    /// The highest value of the width field. It says that five more bits follow, to be added.
    #[inline]
    fn escape(&self) -> u32 {
        (1 << self.width_bits) - 1
    }
}

/// The position, then the rotation.
const GROUPS: [Group; 2] = [
    Group {
        first_axis: 0,
        usual_axes: 0b101,
        width_bits: 4,
    },
    Group {
        first_axis: 3,
        usual_axes: 0b010,
        width_bits: 3,
    },
];

#[cfg(feature = "runtime")]
const TIER_CODES: [Code; 3] = [Code::number(0, 0), Code::number(1, 0), Code::number(2, 0)];

/// Which baseline a pose is relative to. From the lowest bit up: six bits of age, six of span, and
/// two of the tier. On a server, two more say whose live numbers go with it, and are not sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Mark(u32);

impl Mark {
    #[inline]
    pub fn new(tier: Tier, age: Round, span: Round) -> Self {
        Self(age | (span << 6) | ((tier as u32) << 12))
    }

    pub fn absolute(tier: Tier) -> Self {
        Self::new(tier, 0, 0)
    }

    #[inline]
    pub fn tier(self) -> Tier {
        Tier::from_index((self.0 >> 12) & 3)
    }

    #[inline]
    pub fn age(self) -> Round {
        self.0 & 63
    }

    #[inline]
    pub fn span(self) -> Round {
        (self.0 >> 6) & 63
    }

    /// The age over the span, in 16.16 fixed point, so that both ends round alike.
    #[inline]
    pub fn ratio(self) -> i64 {
        i64::from((self.age() << 16).checked_div(self.span()).unwrap_or(0))
    }
}

#[cfg(feature = "runtime")]
impl Mark {
    /// The bits that say whose live numbers go with a pose.
    pub const AUDIENCE: u16 = 3 << 14;

    /// Those bits for an audience. With `None`, a pose has no numbers.
    pub fn audience_bits(audience: Option<Audience>) -> u16 {
        audience.map_or(0, |audience| (audience as u16 + 1) << 14)
    }

    /// The same baseline, for the audience in these bits. Any others among them are ignored.
    #[inline]
    pub fn for_audience(self, bits: u16) -> Self {
        Self(self.0 | u32::from(bits & Self::AUDIENCE))
    }

    /// Whose live numbers go with the pose, if any do.
    #[inline]
    pub fn audience(self) -> Option<Audience> {
        let audiences = [Audience::Everyone, Audience::Group, Audience::Owner];
        audiences
            .get((self.0 as usize >> 14).wrapping_sub(1))
            .copied()
    }

    /// As a client reads it.
    #[inline]
    fn on_wire(self) -> Self {
        Self(self.0 & !u32::from(Self::AUDIENCE))
    }

    #[inline]
    pub fn bits(self) -> u16 {
        self.0 as u16
    }
}

/// What the writer and the reader of one packet remember from pose to pose.
pub(super) struct Heads {
    /// The handle that a gap of 0 stands for.
    next_handle: u32,
    /// The mark of the pose before.
    pub last: Mark,
    /// The mark of the last pose of each tier.
    by_tier: [Mark; 3],
}

impl Default for Heads {
    fn default() -> Self {
        Self {
            next_handle: 0,
            last: Mark::absolute(Tier::Near),
            by_tier: Tier::ALL.map(Mark::absolute),
        }
    }
}

#[cfg(feature = "runtime")]
impl Heads {
    /// The most bits that a handle gap and a mark take.
    pub const MAX_BITS: usize = 51 + 26;

    /// The head of a pose that has the next handle and the same mark.
    pub const NEXT: u64 = 0b11;
    pub const NEXT_BITS: u32 = 2;

    /// Whether the head is [`NEXT`](Self::NEXT). If so, the caller writes that.
    #[inline]
    pub fn follow(&mut self, handle: u32, mark: Mark) -> bool {
        let follows = handle == self.next_handle && mark.on_wire() == self.last;
        self.next_handle += u32::from(follows);
        follows
    }

    /// The caller has written [`NEXT`](Self::NEXT) for that many more poses.
    #[inline]
    pub fn skip(&mut self, poses: u32) {
        self.next_handle += poses;
    }

    /// Handles must ascend, and be below 2^27.
    #[inline]
    pub fn write(&mut self, out: &mut BitWriter, handle: u32, mark: Mark) {
        let mark = mark.on_wire();
        let gap = handle - self.next_handle;
        self.next_handle = handle + 1;
        let as_before = mark == self.last;
        self.last = mark;
        let last_of_tier = &mut self.by_tier[mark.tier() as usize];
        let as_its_tier = mark == *last_of_tier;
        *last_of_tier = mark;
        // Tiers alternate at random, so they take no branch. Within a tier, marks seldom differ.
        let mut other = TIER_CODES[mark.tier() as usize].then(Code::flag(as_its_tier));
        if !as_its_tier {
            other = other
                .then(Code::number(mark.age(), 2))
                .then(Code::number(mark.span(), 1).only_if(mark.age() > 0));
        }
        out.codes([
            Code::number(gap, 0),
            Code::flag(as_before).then(other.only_if(!as_before)),
        ]);
    }
}

impl Heads {
    pub fn read(&mut self, bits: &mut BitReader) -> Result<(u32, Mark), BadBits> {
        let handle = self
            .next_handle
            .checked_add(bits.number(0)?)
            .ok_or(BadBits)?;
        self.next_handle = handle.checked_add(1).ok_or(BadBits)?;
        let as_before = bits.flag()?;
        if !as_before {
            let tier = *Tier::ALL.get(bits.number(0)? as usize).ok_or(BadBits)?;
            let as_its_tier = bits.flag()?;
            if !as_its_tier {
                let age = bits.number(2)?;
                let span = if age > 0 { bits.number(1)? } else { 0 };
                if age.saturating_add(span) >= WINDOW {
                    return Err(BadBits);
                }
                self.by_tier[tier as usize] = Mark::new(tier, age, span);
            }
            self.last = self.by_tier[tier as usize];
        }
        Ok((handle, self.last))
    }
}

/// The two guesses that a pose can be a difference from.
#[derive(Default)]
pub(super) struct Guesses {
    /// The baseline as it was.
    base: Steps,
    /// Where the baseline would be by now, had it kept its speed.
    predicted: Steps,
}

impl Guesses {
    /// `older` is the pose `mark.span()` rounds before `base`.
    #[inline]
    pub fn new(mark: Mark, base: Steps, older: Steps) -> Self {
        let ratio = mark.ratio();
        let travel = |axis: usize| {
            (i64::from(base[axis].wrapping_sub(older[axis])) * ratio + (1 << 15)) >> 16
        };
        Self {
            base,
            predicted: std::array::from_fn(|axis| base[axis].wrapping_add(travel(axis) as i32)),
        }
    }
}

/// Writes all but the numbers, which must follow if the flags have a rider.
#[inline]
#[cfg(feature = "runtime")]
pub(super) fn write_body(
    out: &mut BitWriter,
    mark: Mark,
    flags: Flags,
    usual: Usual,
    steps: &Steps,
    guesses: &Guesses,
) {
    flags.write(out, usual);
    for group in GROUPS {
        let first = group.first_axis;
        let residuals_from = |guess: &Steps| {
            [0, 1, 2].map(|axis| zigzag(steps[first + axis].wrapping_sub(guess[first + axis])))
        };
        // The highest bit of the union is that of the largest residual.
        let union = |[x, y, z]: [u32; 3]| x | y | z;
        let plain = residuals_from(&guesses.base);
        let predicted = residuals_from(&guesses.predicted);
        if union(plain) == 0 {
            out.flag(false);
            continue;
        }
        let is_predicted = mark.span() > 0 && union(predicted) < union(plain);
        let residuals = if is_predicted { predicted } else { plain };
        let all_axes = (0..3).any(|axis| !group.is_usual(axis) && residuals[axis] != 0);
        let width = 32 - union(residuals).leading_zeros();
        let escape = group.escape();
        let head = Code::flag(true)
            .then(Code::flag(is_predicted).only_if(mark.span() > 0))
            .then(Code::flag(all_axes))
            .then(Code::new(width.min(escape), group.width_bits))
            .then(Code::new(width.saturating_sub(escape), 5).only_if(width >= escape));
        let [x, y, z] = [0, 1, 2].map(|axis| {
            Code::new(residuals[axis], width).only_if(all_axes || group.is_usual(axis))
        });
        out.codes([head, x, y, z]);
    }
}

/// A body as it is read, which needs no baseline.
pub(super) struct Body {
    pub flags: Flags,
    /// What each axis adds to its guess.
    residuals: Steps,
    /// Whether each group starts from the predicted guess, and not from the baseline.
    predicted: [bool; 2],
    /// The live numbers. There are none unless the flags have a rider.
    pub numbers: Residuals,
}

impl Body {
    pub fn read(bits: &mut BitReader, mark: Mark, usual: Usual) -> Result<Self, BadBits> {
        let mut body = Self {
            flags: Flags::read(bits, usual)?,
            residuals: [0; 6],
            predicted: [false; 2],
            numbers: Residuals::default(),
        };
        for group in GROUPS {
            let first = group.first_axis;
            if !bits.flag()? {
                continue;
            }
            body.predicted[first / 3] = mark.span() > 0 && bits.flag()?;
            let all_axes = bits.flag()?;
            let mut width = bits.take(group.width_bits)? as u32;
            if width == group.escape() {
                width += bits.take(5)? as u32;
            }
            if width > 32 {
                return Err(BadBits);
            }
            for axis in 0..3 {
                if all_axes || group.is_usual(axis) {
                    body.residuals[first + axis] = unzigzag(bits.take(width)? as u32);
                }
            }
        }
        if body.flags.rider.is_some() {
            body.numbers = Residuals::read(bits)?;
        }
        Ok(body)
    }

    pub fn resolve(&self, guesses: &Guesses) -> Steps {
        std::array::from_fn(|axis| {
            let guess = if self.predicted[axis / 3] {
                &guesses.predicted
            } else {
                &guesses.base
            };
            guess[axis].wrapping_add(self.residuals[axis])
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::pose::Pose;
    use crate::pose_format::{Format, rotation_vector};
    use crate::replication::flags::Rider;
    use crate::settings::WorldSettings;
    use crate::time::Rates;

    fn steps() -> impl Strategy<Value = Steps> {
        proptest::array::uniform6(prop_oneof![Just(0), -3..3, -5_000..5_000, any::<i32>()])
    }

    fn mark() -> impl Strategy<Value = Mark> {
        (0..3u32, prop_oneof![0..3u32, 0..32u32], 0..32u32).prop_map(|(tier, age, span)| {
            Mark::new(Tier::from_index(tier), age, if age == 0 { 0 } else { span })
        })
    }

    fn flags() -> impl Strategy<Value = Flags> {
        let rider = any::<(bool, Option<u32>)>()
            .prop_map(|(is_pose_old, needs)| Rider { is_pose_old, needs });
        (any::<(bool, Option<u32>)>(), proptest::option::of(rider)).prop_map(
            |((resting, teleported), rider)| Flags {
                resting,
                teleported,
                rider,
            },
        )
    }

    fn handle_gap() -> impl Strategy<Value = u32> {
        prop_oneof![Just(0), 0..100_000u32]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn any_list_of_poses_reads_back(
            poses in proptest::collection::vec(
                (handle_gap(), mark(), flags(), steps(), steps(), steps()),
                0..20,
            ),
            usual in prop_oneof![Just(Usual::Alone), Just(Usual::WithNumbers)],
        ) {
            let mut out = BitWriter::default();
            let mut heads = Heads::default();
            let mut handle = 0;
            let mut written = Vec::new();
            for (gap, mark, flags, now, base, older) in poses {
                let guesses = Guesses::new(mark, base, older);
                let before = out.bits();
                heads.write(&mut out, handle + gap, mark);
                prop_assert!(out.bits() - before <= Heads::MAX_BITS);
                write_body(&mut out, mark, flags, usual, &now, &guesses);
                if flags.rider.is_some() {
                    crate::replication::numbers::write_count(&mut out, 0);
                }
                written.push((handle + gap, mark, flags, now, guesses));
                handle += gap + 1;
            }

            let mut bits = BitReader::new(out.bytes());
            let mut heads = Heads::default();
            for (handle, mark, flags, now, guesses) in written {
                prop_assert!(!bits.is_done());
                prop_assert_eq!(heads.read(&mut bits), Ok((handle, mark)));
                let body = Body::read(&mut bits, mark, usual).unwrap();
                prop_assert_eq!((body.flags, body.resolve(&guesses)), (flags, now));
            }
            prop_assert!(bits.is_done());
        }

        #[test]
        fn any_bytes_give_valid_poses_or_an_error(
            bytes: Vec<u8>,
            base in steps(),
            older in steps(),
        ) {
            let format = Format::new(&WorldSettings::default().format(), Rates::default()).unwrap();
            let mut bits = BitReader::new(&bytes);
            let mut heads = Heads::default();
            while let Ok((_, mark)) = heads.read(&mut bits)
                && let Ok(body) = Body::read(&mut bits, mark, Usual::Alone)
            {
                let steps = body.resolve(&Guesses::new(mark, base, older));
                let pose = format.pose(mark.tier(), &steps);
                prop_assert!(Pose::new(pose.position(), pose.rotation()).is_ok());
            }
        }

        #[test]
        fn a_pose_is_right_to_half_a_quantum_in_every_tier(
            position in proptest::array::uniform3(
                prop_oneof![-10.0..10.0f32, -Pose::RANGE..=Pose::RANGE],
            ),
            rotation in proptest::array::uniform4(prop_oneof![Just(0.0), -1.0..1.0f32]),
        ) {
            let Ok(pose) = Pose::new(position, rotation) else { return Ok(()) };
            let settings = WorldSettings::default();
            let format = Format::new(&settings.format(), Rates::default()).unwrap();
            let [x, y, z] = position;
            let [rx, ry, rz] = rotation_vector(pose);
            let precisions = [settings.near, settings.mid, settings.far];
            for (tier, precision) in Tier::ALL.into_iter().zip(precisions) {
                let seen = format.pose(tier, &format.quantise(tier, &[x, y, z, rx, ry, rz]));
                for (seen, truth) in seen.position().into_iter().zip(position) {
                    let step = f64::from(truth.abs().next_up() - truth.abs());
                    let error = (f64::from(seen) - f64::from(truth)).abs();
                    prop_assert!(error <= precision.position_quantum / 2.0 + step);
                }
                prop_assert!(f64::from(seen.angle(pose).to_degrees()) <= precision.rotation_error);
            }
        }
    }
}
