//! An entity's live numbers: the numeric leaves that keep changing, and their recent past.
//!
//! A number that changes now and then goes in a record, once. When an entity's numbers change in
//! quick succession, each that does becomes *live*. Such changes then ride with the entity's poses:
//! at its tier's rate, against the same baseline, and in bits that clients share.

use smallvec::SmallVec;

use super::audiences::{AUDIENCES, ByAudience};
use crate::bits::BitWriter;
use crate::prefetch::prefetch;
use crate::replication::codec::{Mark, WINDOW};
use crate::replication::numbers::{self, MAX_NUMBER_BITS, MAX_NUMBERS};
use crate::replication::record::LiveLeaf;
use crate::schema::Audience;
use crate::time::Round;

/// Changes that are at most this many rounds apart are in quick succession. What rides with poses
/// is repeated until it is confirmed, so for rarer ones a record costs less.
pub(super) const QUICK: Round = 6;
/// The same for the changes of one text, which is longer to repeat.
pub(super) const QUICK_TEXT: Round = 2;
/// The fewest numbers that an entity has room for. Rooms are powers of two from this on.
const MIN_ROOM: usize = 4;

/// The live numbers of all entities: a row for each round, modulo the window. So a round's changes
/// are written in the order of memory.
pub(super) struct Rows {
    rounds: [Vec<i64>; WINDOW as usize],
    /// Where each room begins that is not in use, by the power of two that is its size.
    free: [Vec<u32>; MAX_NUMBERS.ilog2() as usize + 1],
}

impl Default for Rows {
    fn default() -> Self {
        Self {
            rounds: std::array::from_fn(|_| Vec::new()),
            free: Default::default(),
        }
    }
}

fn room_for(width: usize) -> usize {
    width.next_power_of_two().max(MIN_ROOM)
}

impl Rows {
    /// Returns the start of a room for `width` numbers, which have always been zero.
    fn reserve(&mut self, width: usize) -> usize {
        let room = room_for(width);
        let reused = self.free[room.ilog2() as usize].pop();
        let start = reused.map_or(self.rounds[0].len(), |start| start as usize);
        for row in &mut self.rounds {
            if reused.is_some() {
                row[start..start + room].fill(0);
            } else {
                row.resize(start + room, 0);
            }
        }
        start
    }

    pub fn release(&mut self, live: &Live) {
        if !live.columns.is_empty() {
            self.free[room_for(live.columns.len()).ilog2() as usize].push(live.start);
        }
    }
}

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
    /// The round of its last change. Later rounds have the same numbers.
    newest: Round,
    /// Where its numbers begin in each of the [`Rows`]. Until one became live, it is zero.
    start: u32,
    /// What those numbers are.
    columns: SmallVec<[Column; 4]>,
}

impl Live {
    /// Makes a leaf live. Returns its first column, or `None` if there are too many.
    pub fn add(
        &mut self,
        leaf: LiveLeaf,
        count: usize,
        audience: Audience,
        rows: &mut Rows,
        round: Round,
    ) -> Option<u8> {
        let width = self.columns.len();
        if width + count > MAX_NUMBERS {
            return None;
        }
        if width == 0 || width + count > room_for(width) {
            let (old, new) = (self.start as usize, rows.reserve(width + count));
            for row in &mut rows.rounds {
                row.copy_within(old..old + width, new);
            }
            rows.release(self);
            self.start = new as u32;
        }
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

    /// Its part of the row of a round, which may be left over from a window before.
    #[inline]
    fn part<'a>(&self, rows: &'a Rows, round: Round) -> &'a [i64] {
        &rows.rounds[(round % WINDOW) as usize][self.start as usize..][..self.columns.len()]
    }

    /// Its numbers in a round within the window.
    #[inline]
    pub fn at<'a>(&self, rows: &'a Rows, round: Round) -> &'a [i64] {
        self.part(rows, round.min(self.newest))
    }

    /// Asks for what [`since`](Self::since) will read.
    #[inline]
    pub fn prefetch_since(&self, rows: &Rows, mark: Mark, round: Round) {
        let base = round - mark.age();
        for round in [round, base, base - mark.span()] {
            prefetch(self.at(rows, round));
        }
    }

    /// Gives the numbers from column `first` on new values, from `round` on.
    #[inline]
    pub fn set(&mut self, rows: &mut Rows, first: u8, values: &[i64], round: Round) {
        let start = self.start as usize;
        let part = start..start + self.columns.len();
        let index = |round: Round| (round % WINDOW) as usize;
        // The rounds since the last change get their numbers only now.
        for passed in (self.newest + 1..round + 1).rev().take(WINDOW as usize) {
            // A row that is a whole window later is the very same.
            if let Ok([from, to]) = rows
                .rounds
                .get_disjoint_mut([index(self.newest), index(passed)])
            {
                to[part.clone()].copy_from_slice(&from[part.clone()]);
            }
        }
        self.newest = round;
        let numbers = &mut rows.rounds[index(round)][start + usize::from(first)..];
        for (number, &value) in numbers.iter_mut().zip(values) {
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
    pub fn since<'a>(
        &'a self,
        rows: &'a Rows,
        mark: Mark,
        audience: Audience,
        round: Round,
    ) -> Difference<'a> {
        const ZEROS: &[i64] = &[0; MAX_NUMBERS];
        let (base, older) = if mark.age() == 0 {
            (ZEROS, ZEROS)
        } else {
            let base = round - mark.age();
            (self.at(rows, base), self.at(rows, base - mark.span()))
        };
        let now = self.at(rows, round);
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
