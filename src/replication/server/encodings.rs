//! Each pose's bits in this round, kept for the other clients that need the same ones.

use super::{prefetch::prefetch, scene::Scene};
use crate::bits::{BitWriter, MAX_BITS};
use crate::replication::codec::{Heads, Mark};
use crate::time::Round;

/// Clients have few distinct marks, so this many encodings of an entity cover nearly all.
const WAYS: usize = 4;
/// The longest body that is written in one store, with the shortest head.
const MAX_SHORT: u32 = MAX_BITS - Heads::NEXT_BITS;
/// The low bits of `Encoded::word`, which hold a body's length.
const LENGTH_BITS: u32 = u64::BITS - MAX_SHORT;

/// The body of a pose.
#[derive(Clone, Copy, Default)]
pub(super) struct Encoded {
    /// What the poses of a run have in common, from the top: round, mark, a byte for "long" and one
    /// for the wait.
    kind: u64,
    /// Its length, and above that its bits, or where they start in `Encodings::long`.
    word: u64,
}

impl Encoded {
    const LONG: u64 = 1 << 8;

    /// The part of `kind` above its two low bytes.
    #[inline]
    fn key(round: Round, mark: Mark) -> u64 {
        u64::from(round) << 16 | u64::from(mark.bits())
    }

    /// The rounds until the next pose is due, or 0 if those are too many.
    #[inline]
    pub fn wait(self) -> Round {
        (self.kind as u8).into()
    }

    #[inline]
    pub fn is_short(self) -> bool {
        self.kind & Self::LONG == 0
    }

    #[inline]
    fn length(self) -> u32 {
        self.word as u32 & ((1 << LENGTH_BITS) - 1)
    }

    #[inline]
    fn body(self) -> u64 {
        self.word >> LENGTH_BITS
    }

    /// A short one's bits after the head [`Heads::NEXT`], and their count.
    #[inline]
    pub fn as_next(self) -> (u64, u32) {
        (
            Heads::NEXT | self.body() << Heads::NEXT_BITS,
            Heads::NEXT_BITS + self.length(),
        )
    }

    /// Whether it is for the same round and mark, is next due at the same time, and is short if
    /// `other` is.
    #[inline]
    pub fn runs_with(self, other: Self) -> bool {
        self.kind == other.kind
    }

    /// The most bits that it takes in a packet.
    #[inline]
    pub fn size(self) -> usize {
        Heads::MAX_BITS + self.length() as usize
    }
}

#[derive(Default)]
pub(super) struct Encodings {
    /// The encodings, in the way that their mark picks. Each way is by slot, so that a run under
    /// one mark reads memory in order.
    ways: [Vec<Encoded>; WAYS],
    /// This round's bodies that are too long for a word.
    long: Vec<u8>,
    /// The body that is being encoded.
    body: BitWriter,
}

impl Encodings {
    pub fn begin_round(&mut self, scene: &Scene) {
        // Old encodings can stay, as each holds the round that it is for.
        for way in &mut self.ways {
            way.resize(scene.mirrors.len(), Encoded::default());
        }
        self.long.clear();
    }

    #[inline]
    fn way(mark: Mark) -> usize {
        (mark.age() + 2 * mark.span() + mark.tier() as u32) as usize % WAYS
    }

    /// Where the encodings under `mark` are kept, by slot. Others may be among them.
    #[inline]
    pub fn under(&self, mark: Mark) -> &[Encoded] {
        &self.ways[Self::way(mark)]
    }

    /// The encoding that another client has been sent in this round, if there is one.
    #[inline]
    pub fn shared(&self, round: Round, slot: u32, mark: Mark) -> Option<Encoded> {
        let known = self.under(mark)[slot as usize];
        (known.kind >> 16 == Encoded::key(round, mark)).then_some(known)
    }

    #[inline]
    pub fn prefetch(&self, slot: u32, mark: Mark) {
        prefetch(&self.under(mark)[slot as usize]);
    }

    /// The shared encoding, or else a new one, which takes the place of what was in its way.
    pub fn get(&mut self, scene: &Scene, slot: u32, mark: Mark) -> Encoded {
        if let Some(shared) = self.shared(scene.round, slot, mark) {
            return shared;
        }
        let encoded = self.encode(scene, slot, mark);
        self.ways[Self::way(mark)][slot as usize] = encoded;
        encoded
    }

    fn encode(&mut self, scene: &Scene, slot: u32, mark: Mark) -> Encoded {
        let round = scene.round;
        self.body.clear();
        scene
            .motions
            .encode(&mut self.body, &scene.format, slot, mark, round);
        let short = self.body.as_word(MAX_SHORT);
        let body = if let Some(bits) = short {
            bits
        } else {
            let start = self.long.len();
            self.long.extend_from_slice(self.body.bytes());
            start as u64
        };
        let motion = &scene.motions.by_slot[slot as usize];
        let wait = motion.cadence(&scene.format, mark.tier()).after(round) - round;
        let long = if short.is_some() { 0 } else { Encoded::LONG };
        let kind =
            Encoded::key(round, mark) << 16 | long | u64::from(u8::try_from(wait).unwrap_or(0));
        Encoded {
            kind,
            word: body << LENGTH_BITS | self.body.bits() as u64,
        }
    }

    #[inline]
    pub fn write(&self, out: &mut BitWriter, encoded: Encoded) {
        if encoded.is_short() {
            out.put(encoded.body(), encoded.length());
        } else {
            out.append(
                &self.long[encoded.body() as usize..],
                encoded.length() as usize,
            );
        }
    }
}
