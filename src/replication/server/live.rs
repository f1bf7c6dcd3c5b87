//! An entity's live numbers: the numeric leaves that keep changing, and their recent past.
//!
//! A number that changes now and then goes in a record, once. When an entity's numbers change in
//! quick succession, each that does becomes *live*. Such changes then ride with the entity's poses:
//! at its tier's rate, against the same baseline, and in bits that clients share.

use smallvec::SmallVec;

use super::audiences::{AUDIENCES, ByAudience};
use super::prefetch::prefetch;
use crate::bits::BitWriter;
use crate::replication::codec::{Mark, WINDOW};
use crate::replication::numbers::{self, MAX_NUMBER_BITS, MAX_NUMBERS};
use crate::replication::record::LiveLeaf;
use crate::schema::Audience;
use crate::time::Round;

/// Changes that are at most this many rounds apart are in quick succession. What rides with poses
/// is repeated until it is confirmed, so for rarer ones a record costs less.
pub(super) const QUICK: Round = 6;

/// One live number.
#[derive(Clone, Copy)]
struct Column {
    /// The leaf that it is of. A vector has several columns in a row.
    leaf: LiveLeaf,
    /// Who may see it.
    audience: Audience,
}

/// A number stays live for the life of its entity, so an audience's list only grows at its end.
#[derive(Default)]
pub(super) struct Live {
    /// The round in which a number last changed in a way that only poses tell.
    pub changed: ByAudience<Round>,
    /// The round in which the list last changed.
    pub listed: ByAudience<Round>,
    /// The round of the newest row. Later rounds have the same numbers.
    newest: Round,
    /// A row of numbers for each round, modulo the window. Until a number became live, it is zero.
    rows: Vec<i64>,
    /// The numbers of a row.
    columns: SmallVec<[Column; 4]>,
}

impl Live {
    /// Makes a leaf live. Returns its first column, or `None` if there are too many.
    pub fn add(
        &mut self,
        leaf: LiveLeaf,
        count: usize,
        audience: Audience,
        round: Round,
    ) -> Option<u8> {
        let width = self.columns.len();
        if width + count > MAX_NUMBERS {
            return None;
        }
        let mut rows = vec![0; (width + count) * WINDOW as usize];
        for (new, old) in rows
            .chunks_mut(width + count)
            .zip(self.rows.chunks(width.max(1)))
        {
            new[..width].copy_from_slice(old);
        }
        self.rows = rows;
        self.columns
            .resize(width + count, Column { leaf, audience });
        for seeing in AUDIENCES.into_iter().filter(|&seeing| audience <= seeing) {
            self.listed[seeing] = round;
        }
        Some(width as u8)
    }

    /// Has every client told its list again.
    pub fn relist(&mut self, round: Round) {
        self.listed = ByAudience::all(round);
    }

    /// Where the row of a round begins.
    #[inline]
    fn start_of(&self, round: Round) -> usize {
        (round % WINDOW) as usize * self.columns.len()
    }

    #[inline]
    fn row(&self, round: Round) -> &[i64] {
        &self.rows[self.start_of(round.min(self.newest))..][..self.columns.len()]
    }

    /// The newest numbers from column `first` on.
    #[inline]
    pub fn newest_from(&self, first: u8) -> &[i64] {
        &self.row(self.newest)[usize::from(first)..]
    }

    /// Asks for what [`set`](Self::set) will touch in `round`.
    #[inline]
    pub fn prefetch_to_set(&self, round: Round) {
        prefetch(self.row(self.newest));
        prefetch(&self.rows[self.start_of(round)..][..self.columns.len()]);
    }

    /// Asks for what [`since`](Self::since) will read.
    #[inline]
    pub fn prefetch_since(&self, mark: Mark, round: Round) {
        let base = round - mark.age();
        for round in [round, base, base - mark.span()] {
            prefetch(self.row(round));
        }
    }

    /// Gives the numbers from column `first` on new values, from `round` on.
    #[inline]
    pub fn set(&mut self, first: u8, values: &[i64], round: Round) {
        // The rounds since the last change get their rows only now.
        let last = self.start_of(self.newest);
        let width = self.columns.len();
        for passed in (self.newest + 1..round + 1).rev().take(WINDOW as usize) {
            let start = self.start_of(passed);
            self.rows.copy_within(last..last + width, start);
        }
        self.newest = round;
        let start = self.start_of(round) + usize::from(first);
        for (number, &value) in self.rows[start..].iter_mut().zip(values) {
            *number = value;
        }
    }

    /// Whether views keep the entity on their wheels for this audience's numbers.
    #[inline]
    pub fn is_changing(&self, audience: Audience, round: Round) -> bool {
        self.changed[audience] != 0 && round - self.changed[audience] <= QUICK
    }

    /// The leaves that an audience is sent, in the order of their numbers.
    pub fn leaves(&self, audience: Audience) -> Vec<LiveLeaf> {
        let seen = self
            .columns
            .iter()
            .filter(|column| column.audience <= audience);
        let mut leaves: Vec<_> = seen.map(|column| column.leaf).collect();
        leaves.dedup();
        leaves
    }

    /// The most bits that the numbers take.
    pub fn max_bits(&self) -> usize {
        self.columns.len() * MAX_NUMBER_BITS
    }

    /// How an audience's numbers differ from the baseline of `mark`.
    #[inline]
    pub fn since(&self, mark: Mark, audience: Audience, round: Round) -> Difference<'_> {
        const ZEROS: &[i64] = &[0; MAX_NUMBERS];
        let (base, older) = if mark.age() == 0 {
            (ZEROS, ZEROS)
        } else {
            let base = round - mark.age();
            (self.row(base), self.row(base - mark.span()))
        };
        let now = self.row(round);
        let differs = |&at: &usize| now[at] != base[at] && self.columns[at].audience <= audience;
        let end = (0..now.len()).rfind(differs).map_or(0, |last| last + 1);
        Difference {
            columns: &self.columns[..end],
            audience,
            mark,
            now,
            base,
            older,
        }
    }
}

/// An audience's numbers, with the baseline that they are to be written against.
pub(super) struct Difference<'a> {
    /// The columns up to the last that the audience sees and that differs.
    columns: &'a [Column],
    audience: Audience,
    mark: Mark,
    /// The rows of the present round, of the baseline, and of a span before that.
    now: &'a [i64],
    base: &'a [i64],
    older: &'a [i64],
}

impl Difference<'_> {
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// Writes the numbers, and tells `count_bits` the type and the bits of each.
    #[inline]
    pub fn write(&self, out: &mut BitWriter, mut count_bits: impl FnMut(u32, usize)) {
        let seen = || {
            let columns = self.columns.iter().enumerate();
            columns.filter(|(_, column)| column.audience <= self.audience)
        };
        // The count goes to the account of the first.
        let mut counted = out.bits();
        numbers::write_count(out, seen().count());
        for (at, column) in seen() {
            let predicted = numbers::predict(self.mark, self.base[at], self.older[at]);
            numbers::write_number(out, self.now[at], self.base[at], predicted);
            count_bits(column.leaf.ty, out.bits() - counted);
            counted = out.bits();
        }
    }
}
