//! What the targets share: writing their seeds, and a mutator for inputs that are protobuf.

use std::{fs, path::Path};

use greenroom::{
    fuzzing::Target,
    prost::encoding::{decode_varint, encode_varint},
};

/// Defines a fuzz target. With `protobuf`, most mutations keep the input well formed.
#[macro_export]
macro_rules! target {
    ($target:ident) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::write_seeds(env!("CARGO_BIN_NAME"), greenroom::fuzzing::$target),
            |data: &[u8]| (greenroom::fuzzing::$target.run)(data)
        );
    };
    ($target:ident, protobuf) => {
        $crate::target!($target);
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max: usize, seed: u32| {
            $crate::mutate(data, size, max, seed)
        });
    };
}

/// Puts the seeds where `cargo fuzz run` looks for the corpus.
pub fn write_seeds(name: &str, target: Target) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("corpus")
        .join(name);
    fs::create_dir_all(&folder).expect("the corpus folder can be made");
    for (index, seed) in (target.seeds)().iter().enumerate() {
        fs::write(folder.join(format!("seed-{index}")), seed).expect("a seed can be written");
    }
}

/// Changes one field, at any depth, and keeps the lengths around it right. Returns the new size.
pub fn mutate(data: &mut [u8], size: usize, max: usize, seed: u32) -> usize {
    let mutated = Mutator(seed.into()).message(&data[..size]);
    let size = mutated.len().min(max).min(data.len());
    data[..size].copy_from_slice(&mutated[..size]);
    size
}

/// The wire types of protobuf.
const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED32: u64 = 5;

/// A key, and the bytes of its value without their length.
type Field = (u64, Vec<u8>);

fn parse(mut rest: &[u8]) -> Option<Vec<Field>> {
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let key = decode_varint(&mut rest).ok().filter(|key| key >> 3 != 0)?;
        let length = match key & 7 {
            VARINT => 1 + rest.iter().position(|&byte| byte < 0x80)?,
            FIXED64 => 8,
            DELIMITED => decode_varint(&mut rest).ok()?.try_into().ok()?,
            FIXED32 => 4,
            _ => return None,
        };
        fields.push((key, rest.split_off(..length)?.to_vec()));
    }
    Some(fields)
}

fn write(fields: Vec<Field>) -> Vec<u8> {
    let mut out = Vec::new();
    for (key, value) in fields {
        encode_varint(key, &mut out);
        if key & 7 == DELIMITED {
            encode_varint(value.len() as u64, &mut out);
        }
        out.extend(value);
    }
    out
}

/// libFuzzer's own mutation, with room to grow by `slack` bytes.
fn scramble(bytes: &[u8], slack: usize) -> Vec<u8> {
    let (mut buffer, max) = (bytes.to_vec(), bytes.len() + slack);
    buffer.resize(max, 0);
    let size = libfuzzer_sys::fuzzer_mutate(&mut buffer, bytes.len(), max);
    buffer.truncate(if slack == 0 { max } else { size });
    buffer
}

struct Mutator(u64);

impl Mutator {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    /// Near the old value, small, or at the edge of a power of two.
    fn varint(&mut self, old: u64) -> Vec<u8> {
        let near = [old, 0, 1 << self.below(64), 1 << 32, 1 << 63][self.below(5)];
        let mut out = Vec::new();
        encode_varint(
            near.wrapping_add(self.below(5) as u64).wrapping_sub(2),
            &mut out,
        );
        out
    }

    fn message(&mut self, bytes: &[u8]) -> Vec<u8> {
        let Some(mut fields) = parse(bytes).filter(|_| self.below(24) != 0) else {
            return scramble(bytes, 32);
        };
        let (at, to) = (
            self.below(fields.len().max(1)),
            self.below(fields.len() + 1),
        );
        match if fields.is_empty() { 0 } else { self.below(20) } {
            0 | 1 => {
                let (kind, value) = match self.below(5) {
                    0 | 1 => (VARINT, self.varint(0)),
                    2 => (FIXED64, vec![0; 8]),
                    _ => (DELIMITED, self.message(&[])),
                };
                fields.insert(to, ((1 + self.below(13) as u64) << 3 | kind, value));
            }
            2 => drop(fields.remove(at)),
            3 => fields.insert(to, fields[at].clone()),
            4 => fields.swap(at, to.saturating_sub(1)),
            _ => {
                let (key, value) = &mut fields[at];
                *value = match *key & 7 {
                    VARINT => self.varint(decode_varint(&mut &value[..]).unwrap_or(0)),
                    DELIMITED => self.message(value),
                    _ => scramble(value, 0),
                };
            }
        }
        write(fields)
    }
}
