//! Bit streams, least significant bit first, and the variable-length codes written into them.
//!
//! A stream is padded with zeros to a whole byte. Every item of a list starts with a code that
//! holds a one, so a reader needs no count: the list ends where only padding is left.

/// The most bits that one [`BitWriter::put`] or [`BitReader::take`] moves.
pub(crate) const MAX_BITS: u32 = 56;

/// A stream that ends early, or holds a value that no writer produces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed bit stream")]
pub(crate) struct BadBits;

/// Maps 0, -1, 1, -2, … to 0, 1, 2, 3, …, so that small values of either sign take few bits.
pub(crate) fn zigzag(value: i32) -> u32 {
    ((value << 1) ^ (value >> 31)) as u32
}

pub(crate) fn unzigzag(value: u32) -> i32 {
    (value >> 1) as i32 ^ -((value & 1) as i32)
}

/// As [`zigzag`], in 64 bits.
#[inline]
pub(crate) fn zigzag_wide(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

pub(crate) fn unzigzag_wide(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// Writes `value` after the first `bits` bits, of which `tail` is the unfinished byte. Returns the
/// new tail.
#[inline]
fn store(bytes: &mut [u8], bits: usize, tail: u64, value: u64, count: u32) -> u64 {
    debug_assert!(count <= MAX_BITS && value >> count == 0);
    let at = bits / 8;
    let used = bits as u32 % 8;
    let word = tail | (value << used);
    bytes[at..at + 8].copy_from_slice(&word.to_le_bytes());
    word >> ((used + count) & !7)
}

/// The first eight bytes as one number, with zeros past the end.
#[inline]
fn first_word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => bytes
            .iter()
            .rev()
            .fold(0, |word, &byte| (word << 8) | u64::from(byte)),
    }
}

/// Bits that are joined in a register, to be written at once. They must come to [`MAX_BITS`] at
/// most.
#[derive(Clone, Copy, Default)]
pub(crate) struct Code {
    /// The bits, with zeros above them.
    value: u64,
    /// How many bits there are.
    count: u32,
}

#[cfg(feature = "runtime")]
impl Code {
    #[inline]
    pub fn new(value: u32, count: u32) -> Self {
        Self {
            value: value.into(),
            count,
        }
    }

    #[inline]
    pub fn flag(flag: bool) -> Self {
        Self::new(flag.into(), 1)
    }

    /// As [`BitWriter::number`] writes it, for a value below 2^27.
    #[inline]
    pub const fn number(value: u32, order: u32) -> Self {
        let (prefix, rest) = Self::number_parts(value, order);
        prefix.then(rest)
    }

    /// This code, or none. It takes no branch.
    #[inline]
    pub fn only_if(self, wanted: bool) -> Self {
        std::hint::select_unpredictable(wanted, self, Self::default())
    }
}

impl Code {
    /// The two parts of an Exp-Golomb code: zeros and a one that give the width, then that many
    /// bits.
    #[inline]
    const fn number_parts(value: u32, order: u32) -> (Self, Self) {
        let shifted = value as u64 + (1 << order);
        let width = shifted.ilog2();
        let prefix = Self {
            value: 1 << (width - order),
            count: width - order + 1,
        };
        let rest = Self {
            value: shifted ^ (1 << width),
            count: width,
        };
        (prefix, rest)
    }

    #[inline]
    pub const fn then(self, next: Self) -> Self {
        Self {
            value: self.value | (next.value << self.count),
            count: self.count + next.count,
        }
    }
}

#[derive(Default)]
pub(crate) struct BitWriter {
    /// The stream. It is kept at least eight bytes longer than what is written, so that each put is
    /// one store.
    bytes: Vec<u8>,
    /// How many bits are written.
    bits: usize,
    /// The bits of the last, unfinished byte.
    tail: u64,
}

impl BitWriter {
    /// Writes the low `count` bits of `value`, whose other bits must be zero.
    #[inline]
    pub fn put(&mut self, value: u64, count: u32) {
        if self.bytes.len() < self.bits / 8 + 8 {
            self.grow();
        }
        self.tail = store(&mut self.bytes, self.bits, self.tail, value, count);
        self.bits += count as usize;
    }

    /// [`put`](Self::put)s values while one of any length would stay within `limit` bits, and
    /// returns how many. It takes no value that it does not put.
    #[inline]
    #[cfg(feature = "runtime")]
    pub fn put_all(&mut self, mut values: impl Iterator<Item = (u64, u32)>, limit: usize) -> usize {
        while self.bytes.len() < limit / 8 + 8 {
            self.grow();
        }
        // The state stays in registers.
        let bytes = &mut self.bytes[..];
        let mut bits = self.bits;
        let mut tail = self.tail;
        let mut done = 0;
        while bits + MAX_BITS as usize <= limit
            && let Some((value, count)) = values.next()
        {
            tail = store(bytes, bits, tail, value, count);
            bits += count as usize;
            done += 1;
        }
        self.bits = bits;
        self.tail = tail;
        done
    }

    #[cold]
    fn grow(&mut self) {
        self.bytes.resize(self.bytes.len() * 2 + 64, 0);
    }

    /// Writes one bit and returns it, so that the caller can branch on it as a reader does.
    #[inline]
    pub fn flag(&mut self, flag: bool) -> bool {
        self.put(flag.into(), 1);
        flag
    }

    /// An Exp-Golomb code: values below `1 << order` take `order + 1` bits, and each doubling two
    /// more.
    #[inline]
    pub fn number(&mut self, value: u32, order: u32) {
        let (prefix, rest) = Code::number_parts(value, order);
        self.codes([prefix, rest]);
    }

    /// Writes them in one store if they fit one.
    #[inline]
    pub fn codes<const N: usize>(&mut self, codes: [Code; N]) {
        if codes.iter().map(|code| code.count).sum::<u32>() <= MAX_BITS {
            let joined = codes.into_iter().fold(Code::default(), Code::then);
            self.put(joined.value, joined.count);
        } else {
            self.put_each(&codes);
        }
    }

    #[cold]
    fn put_each(&mut self, codes: &[Code]) {
        for code in codes {
            self.put(code.value, code.count);
        }
    }

    pub fn float(&mut self, value: f32) {
        self.put(value.to_bits().into(), 32);
    }

    /// A length, then the bytes.
    pub fn blob(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u32, 1);
        self.append(bytes, bytes.len() * 8);
    }

    /// Copies the first `count` bits of another stream.
    #[inline]
    pub fn append(&mut self, mut bytes: &[u8], mut count: usize) {
        while count > 0 {
            let step = count.min(MAX_BITS as usize);
            self.put(first_word(bytes) & ((1 << step) - 1), step as u32);
            bytes = &bytes[step / 8..];
            count -= step;
        }
    }

    #[cfg(feature = "runtime")]
    pub fn bits(&self) -> usize {
        self.bits
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.bits.div_ceil(8)]
    }

    /// All that is written, if that is no more than `most` bits. `most` is [`MAX_BITS`] or less.
    #[inline]
    #[cfg(feature = "runtime")]
    pub fn as_word(&self, most: u32) -> Option<u64> {
        let word = self
            .bytes
            .first_chunk()
            .map_or(0, |word| u64::from_le_bytes(*word));
        (self.bits <= most as usize).then(|| word & ((1 << self.bits) - 1))
    }

    /// Fills the last byte with zeros.
    #[cfg(feature = "runtime")]
    pub fn pad(&mut self) {
        self.put(0, self.bits.wrapping_neg() as u32 % 8);
    }

    /// The stream from a byte on, and then whatever lies behind its end. That lets
    /// [`append`](Self::append) read whole words.
    #[inline]
    #[cfg(feature = "runtime")]
    pub fn bytes_from(&self, start: usize) -> &[u8] {
        &self.bytes[start..]
    }

    pub fn clear(&mut self) {
        self.bits = 0;
        self.tail = 0;
    }
}

pub(crate) struct BitReader<'a> {
    bytes: &'a [u8],
    /// How many bits have been read.
    at: usize,
}

impl<'a> BitReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    /// At least the next [`MAX_BITS`] bits, with zeros past the end.
    #[inline]
    fn peek(&self) -> u64 {
        let rest = self.bytes.get(self.at / 8..).unwrap_or_default();
        first_word(rest) >> (self.at % 8)
    }

    fn left(&self) -> usize {
        self.bytes.len() * 8 - self.at
    }

    /// Whether only padding is left.
    pub fn is_done(&self) -> bool {
        self.left() < 8 && self.peek() == 0
    }

    #[inline]
    pub fn take(&mut self, count: u32) -> Result<u64, BadBits> {
        if count > MAX_BITS || count as usize > self.left() {
            return Err(BadBits);
        }
        let value = self.peek() & ((1 << count) - 1);
        self.at += count as usize;
        Ok(value)
    }

    #[inline]
    pub fn flag(&mut self) -> Result<bool, BadBits> {
        Ok(self.take(1)? == 1)
    }

    #[inline]
    pub fn number(&mut self, order: u32) -> Result<u32, BadBits> {
        let zeros = self.peek().trailing_zeros();
        self.take(zeros + 1)?;
        let low = self.take(zeros + order)?;
        u32::try_from((low | (1 << (zeros + order))) - (1 << order)).map_err(|_| BadBits)
    }

    pub fn float(&mut self) -> Result<f32, BadBits> {
        Ok(f32::from_bits(self.take(32)? as u32))
    }

    pub fn blob(&mut self) -> Result<Vec<u8>, BadBits> {
        let length = self.number(1)? as usize;
        if length > self.left() / 8 {
            return Err(BadBits);
        }
        (0..length).map(|_| Ok(self.take(8)? as u8)).collect()
    }
}

/// The indices of the ones in `word`, lowest first.
pub(crate) fn ones(mut word: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        if word == 0 {
            return None;
        }
        let bit = word.trailing_zeros();
        word &= word - 1;
        Some(bit)
    })
}

/// A set of small numbers that grows as needed.
#[derive(Default)]
pub(crate) struct BitSet(Vec<u64>);

impl BitSet {
    /// Returns whether `index` is new.
    #[inline]
    pub fn insert(&mut self, index: u32) -> bool {
        let at = index as usize / 64;
        if at >= self.0.len() {
            self.0.resize(at + 1, 0);
        }
        let new = (self.0[at] >> (index % 64)) & 1 == 0;
        self.0[at] |= 1 << (index % 64);
        new
    }

    #[inline]
    pub fn remove(&mut self, index: u32) {
        if let Some(word) = self.0.get_mut(index as usize / 64) {
            *word &= !(1 << (index % 64));
        }
    }

    #[inline]
    pub fn contains(&self, index: u32) -> bool {
        self.0
            .get(index as usize / 64)
            .is_some_and(|word| (word >> (index % 64)) & 1 == 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0
            .iter()
            .zip(0..)
            .flat_map(|(&word, at): (_, u32)| ones(word).map(move |bit| at * 64 + bit))
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
