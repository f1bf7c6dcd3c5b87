//! A table by handle, whose memory follows the handles that a server has used and not the highest
//! that it has named.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

/// A server counts its handles up from 0, so they stay below this many times their number, plus
/// [`SLACK`].
const DENSITY: usize = 2;
const SLACK: usize = 4_096;

#[derive(Default)]
pub(super) struct ByHandle<T> {
    /// The values, indexed by handle.
    dense: Vec<Option<T>>,
    /// The values of handles that were far ahead of the others when they came, as after a loss.
    strays: FxHashMap<u32, T>,
    /// How many different handles have been used.
    used: usize,
}

impl<T: Default> ByHandle<T> {
    #[inline]
    pub fn get_or_default(&mut self, handle: u32) -> &mut T {
        if self.dense.get(handle as usize).is_none_or(Option::is_none) {
            self.make_room(handle);
        }
        &mut self[handle]
    }

    /// A stray moves in once the others have caught up with it.
    #[cold]
    fn make_room(&mut self, handle: u32) {
        let at = handle as usize;
        let stray = self.strays.remove(&handle);
        self.used += usize::from(stray.is_none());
        let value = stray.unwrap_or_default();
        if at < DENSITY * self.used + SLACK {
            self.dense
                .resize_with(self.dense.len().max(at + 1), || None);
            self.dense[at] = Some(value);
        } else {
            self.strays.insert(handle, value);
        }
    }
}

impl<T> ByHandle<T> {
    #[inline]
    pub fn get_mut(&mut self, handle: u32) -> Option<&mut T> {
        self.dense
            .get_mut(handle as usize)
            .and_then(Option::as_mut)
            .or_else(|| self.strays.get_mut(&handle))
    }
}

impl<T> Index<u32> for ByHandle<T> {
    type Output = T;

    #[inline]
    fn index(&self, handle: u32) -> &T {
        self.dense
            .get(handle as usize)
            .and_then(Option::as_ref)
            .unwrap_or_else(|| &self.strays[&handle])
    }
}

impl<T> IndexMut<u32> for ByHandle<T> {
    #[inline]
    fn index_mut(&mut self, handle: u32) -> &mut T {
        self.get_mut(handle).expect("the handle has been used")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stray_keeps_its_value_when_the_others_catch_up() {
        let mut table = ByHandle::<u32>::default();
        *table.get_or_default(10_000) = 7;
        assert!(table.dense.is_empty() && table.get_mut(0).is_none());
        for handle in (0..10_000).chain([10_001]) {
            *table.get_or_default(handle) = 1;
        }
        assert_eq!(table[10_000], 7);
        assert_eq!(*table.get_or_default(10_000), 7);
        assert!(table.strays.is_empty());
    }
}
