//! One half of a pose, position or rotation, over the rounds that a baseline can be from.
//!
//! Only what has changed within that window has a *track*. For anything else the past is the
//! present.

use crate::growth::push_thriftily;
use crate::prefetch::prefetch;
use crate::replication::codec::WINDOW;
use crate::time::Round;

pub(super) const NO_TRACK: u32 = u32::MAX;

pub(super) struct Past {
    /// The slot that has each track.
    slots: Vec<u32>,
    /// The values by round, modulo the window, and then by track.
    rounds: [Vec<[f32; 3]>; WINDOW as usize],
}

impl Default for Past {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            rounds: std::array::from_fn(|_| Vec::new()),
        }
    }
}

impl Past {
    /// Returns a new track, in which `slot` has always had `value`.
    pub fn begin(&mut self, slot: u32, value: [f32; 3]) -> u32 {
        for values in &mut self.rounds {
            push_thriftily(values, value);
        }
        self.slots.push(slot);
        self.slots.len() as u32 - 1
    }

    /// Ends a track, and moves the last one into its place. Returns the slot that has `track` from
    /// now on, if any.
    pub fn end(&mut self, track: u32) -> Option<u32> {
        self.slots.swap_remove(track as usize);
        for values in &mut self.rounds {
            values.swap_remove(track as usize);
        }
        self.slots.get(track as usize).copied()
    }

    /// Each track's slot, and the place for its value in `round`.
    pub fn record(&mut self, round: Round) -> impl Iterator<Item = (u32, &mut [f32; 3])> {
        self.slots
            .iter()
            .copied()
            .zip(&mut self.rounds[(round % WINDOW) as usize])
    }

    #[inline]
    pub fn at(&self, round: Round, track: u32) -> Option<&[f32; 3]> {
        self.rounds[(round % WINDOW) as usize].get(track as usize)
    }

    #[inline]
    pub fn prefetch(&self, round: Round, track: u32) {
        if let Some(value) = self.at(round, track) {
            prefetch(value);
        }
    }
}
