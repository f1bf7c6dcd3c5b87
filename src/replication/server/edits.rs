//! The recent edits of one list or map, as one form shows them.
//!
//! A record holds every edit since the round that its client has confirmed, each with its own
//! round. The client may have had some of them since, and skips those.

use std::{collections::VecDeque, ops::Range};

use imara_diff::{Algorithm, Diff, InternedInput, Interner};

use super::{drafts::Cutoff, leaf::Wire};
use crate::bits::BitWriter;
use crate::replication::record::Splice;
use crate::time::Round;

/// The most edits that are kept of one list.
const MAX_EDITS: usize = 1_024;
/// About the bytes that an edit takes beside its elements.
const OVERHEAD: usize = 3;

/// Some elements of a list, and those that have taken their place.
pub(super) struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// What differs between two lists, in order.
pub(super) fn hunks<T: Eq + std::hash::Hash>(old: &[T], new: &[T]) -> Vec<Hunk> {
    let is_same = |(old, new): &(&T, &T)| old == new;
    let start = old.iter().zip(new).take_while(is_same).count();
    let (old, new) = (&old[start..], &new[start..]);
    let from_the_end = old.iter().rev().zip(new.iter().rev());
    let tail = from_the_end.take_while(is_same).count();
    let (old, new) = (&old[..old.len() - tail], &new[..new.len() - tail]);

    // Most changes are in one place, which needs no search.
    if old.is_empty() && new.is_empty() {
        return Vec::new();
    }
    if old.is_empty() || new.is_empty() || (old.len() == 1 && new.len() == 1) {
        return vec![Hunk {
            old: start..start + old.len(),
            new: start..start + new.len(),
        }];
    }
    let mut input = InternedInput {
        before: Vec::new(),
        after: Vec::new(),
        interner: Interner::new(old.len() + new.len()),
    };
    input.update_before(old.iter());
    input.update_after(new.iter());
    let shifted = |range: Range<u32>| start + range.start as usize..start + range.end as usize;
    Diff::compute(Algorithm::Myers, &input)
        .hunks()
        .map(|hunk| Hunk {
            old: shifted(hunk.before),
            new: shifted(hunk.after),
        })
        .collect()
}

pub(super) struct Edit {
    /// The round in which it was made.
    pub round: Round,
    pub splice: Splice,
    /// How many elements it puts in.
    pub added: u32,
    /// The list of those elements.
    pub wire: Wire,
}

impl Edit {
    fn keeps_length(&self) -> bool {
        self.added == self.splice.removed
    }

    fn size(&self) -> usize {
        OVERHEAD + self.wire.bytes.len()
    }
}

#[derive(Default)]
pub(super) struct EditLog {
    /// The edits, oldest first.
    edits: VecDeque<Edit>,
    /// The sum of their sizes.
    size: usize,
    /// Every change after this round is among them.
    complete_after: Round,
}

impl EditLog {
    /// The list has changed in a way that no edit tells.
    pub fn restart(&mut self, round: Round) {
        *self = Self {
            complete_after: round,
            ..Self::default()
        };
    }

    /// Adds the newest edit, and forgets the oldest ones that take the log over `most_bytes`.
    pub fn push(&mut self, edit: Edit, most_bytes: usize) {
        // An element that keeps changing is sent only as it now is, unless it has shifted since.
        if edit.keeps_length() {
            let unshifted = self.edits.iter().rev().take_while(|old| old.keeps_length());
            let overwritten = unshifted
                .into_iter()
                .position(|old| old.splice == edit.splice);
            if let Some(back) = overwritten
                && let Some(old) = self.edits.remove(self.edits.len() - 1 - back)
            {
                self.size -= old.size();
            }
        }
        self.size += edit.size();
        self.edits.push_back(edit);
        while (self.size > most_bytes || self.edits.len() > MAX_EDITS)
            && let Some(oldest) = self.edits.pop_front()
        {
            self.size -= oldest.size();
            self.complete_after = self.complete_after.max(oldest.round);
        }
    }

    /// Whether the edits can bring this client's list up to date. They cannot for a spawn.
    pub fn reaches(&self, cutoff: &mut Cutoff) -> bool {
        !cutoff.is_news(self.complete_after.max(1))
    }

    /// Writes the edits that are news, and collects the exports that they use.
    pub fn write(
        &self,
        out: &mut BitWriter,
        cutoff: &mut Cutoff,
        round: Round,
        exports: &mut Vec<u32>,
    ) {
        let newer = self.edits.iter().rev();
        let count = newer.take_while(|edit| cutoff.is_news(edit.round)).count();
        for edit in self.edits.range(self.edits.len() - count..) {
            out.flag(true);
            edit.splice.write(out, round - edit.round);
            out.blob(&edit.wire.bytes);
            exports.extend(&edit.wire.exports);
        }
        out.flag(false);
    }
}
