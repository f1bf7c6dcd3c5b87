//! What generated code gives the library, so that a component is copied, compared and checked
//! without being encoded. It is not a public API.

use std::collections::BTreeMap;

use bytes::Bytes;
use rustc_hash::FxHashSet;

use super::{Schema, rotation};
use crate::values::{Quat, Vec3};

/// How deep a value may nest and be plain. Each level may be a map's, which counts twice towards
/// the real limit.
const MAX_PLAIN_DEPTH: u32 = 30;

/// The generated functions of one component.
pub struct Shortcuts<T> {
    /// The schema that it was generated from.
    pub schema: fn() -> &'static Schema,
    /// `Clone::clone`.
    pub clone: fn(&T) -> T,
    /// `PartialEq::eq`.
    pub eq: fn(&T, &T) -> bool,
    /// Makes the first value equal to the second, and copies only what differs.
    pub copy: fn(&mut T, &T),
    /// Whether a value is surely valid, and would come back from its encoding as it is. Any other
    /// is encoded and checked in full, which also words the error.
    pub is_plain: fn(&T, Check<'_>) -> bool,
}

/// Tells which values of a field are plain.
#[derive(Clone, Copy)]
pub struct Check<'a> {
    /// The exported names that have been checked and counted.
    names: &'a FxHashSet<Bytes>,
    /// How many messages hold the one that is being checked.
    depth: u32,
}

impl<'a> Check<'a> {
    pub(crate) fn new(names: &'a FxHashSet<Bytes>) -> Self {
        Self { names, depth: 0 }
    }

    /// `most` is the largest magnitude that is surely allowed. A negative zero is not plain, as
    /// prost leaves it out.
    #[inline]
    pub fn real(self, value: impl Into<f64>, most: f64) -> bool {
        let value = value.into();
        value.abs() <= most && value.to_bits() != (-0.0f64).to_bits()
    }

    /// `most` holds for each part.
    #[inline]
    pub fn vector(self, value: &Vec3, most: f64) -> bool {
        self.real(value.x, most) && self.real(value.y, most) && self.real(value.z, most)
    }

    /// One that can be normalised is plain.
    pub fn rotation(self, value: &Quat) -> bool {
        let parts = <[f32; 4]>::from(*value).map(f64::from);
        parts.iter().all(|&part| self.real(part, f64::MAX)) && rotation::check(parts).is_ok()
    }

    /// An exported name is plain once the world has counted it.
    pub fn name(self, name: impl AsRef<[u8]>) -> bool {
        self.names.contains(name.as_ref())
    }

    /// Checks a message within the present one.
    #[inline]
    pub fn message<T>(self, value: &T, is_plain: fn(&T, Self) -> bool) -> bool {
        let depth = self.depth + 1;
        depth <= MAX_PLAIN_DEPTH && is_plain(value, Self { depth, ..self })
    }
}

/// Leaves `to` and its memory alone if it is equal already.
#[inline]
pub fn copy_value<T: Clone + PartialEq>(to: &mut T, from: &T) {
    if to != from {
        to.clone_from(from);
    }
}

/// As [`copy_value`], for each element.
pub fn copy_list<T: Clone + PartialEq>(to: &mut Vec<T>, from: &[T]) {
    to.truncate(from.len());
    for (to, from) in to.iter_mut().zip(from) {
        copy_value(to, from);
    }
    to.extend_from_slice(&from[to.len()..]);
}

/// As [`copy_value`], for each value if the keys are the same.
pub fn copy_map<K: Clone + Ord, V: Clone + PartialEq>(
    to: &mut BTreeMap<K, V>,
    from: &BTreeMap<K, V>,
) {
    if !to.keys().eq(from.keys()) {
        to.clone_from(from);
        return;
    }
    for (to, from) in to.values_mut().zip(from.values()) {
        copy_value(to, from);
    }
}
