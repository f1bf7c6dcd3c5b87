//! One leaf of a mirrored component: what is stored for it, and when each audience last saw it
//! change.
//!
//! A leaf is filtered and quantised before any client is looked at. So a private field has no path
//! to a wider audience's record, and a change too fine to show stamps nothing.

use std::sync::OnceLock;

use bytes::Bytes;
use smallvec::SmallVec;

use super::{
    audiences::{AUDIENCES, ByAudience},
    drafts::Cutoff,
    edits::{self, Edit, EditLog, Hunk},
    exports::Exports,
};
use crate::bits::BitWriter;
use crate::replication::record::Splice;
use crate::schema::{self, Audience, Form, Type};
use crate::time::Round;

/// A list of fewer stored bytes is sent whole, which costs no more than an edit.
const MIN_EDITED: usize = 16;

/// A leaf, or some elements of one, in wire form.
#[derive(Default, PartialEq)]
pub(super) struct Wire {
    pub bytes: Bytes,
    /// The indices of the exports that it uses.
    pub exports: Box<[u32]>,
}

/// A leaf's place in the schema.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub ty: &'a Type,
    /// Its number in that type.
    pub index: usize,
}

impl<'a> Place<'a> {
    #[inline]
    pub fn shape(self) -> &'a schema::Leaf {
        &self.ty.leaves()[self.index]
    }

    /// Encodes stored bytes, and gives the names and entities in them indices.
    fn encode(self, stored: &[u8], form: Form, exports: &mut Exports) -> Wire {
        let (bytes, exports) =
            exports.track(|export| self.ty.leaf_to_wire(self.index, stored, form, export));
        Wire { bytes, exports }
    }

    /// As [`encode`](Self::encode), for bytes whose every part has been through that.
    fn encode_again(self, stored: &[u8], form: Form, exports: &Exports) -> Wire {
        let (bytes, exports) =
            exports.track_known(|export| self.ty.leaf_to_wire(self.index, stored, form, export));
        Wire { bytes, exports }
    }

    fn encode_elements(self, elements: &[&[u8]], form: Form, exports: &mut Exports) -> Wire {
        let stored = self.shape().join_elements(elements).unwrap_or_default();
        self.encode(&stored, form, exports)
    }
}

/// A leaf that has no numbers, as one form shows it.
struct Variant {
    /// The form, narrowed to the leaf.
    form: Form,
    /// The round in which it last changed.
    changed: Round,
    /// All of it. After an edit, that is encoded again only if a client needs it.
    whole: OnceLock<Wire>,
    /// The edits, if it is a list.
    log: EditLog,
}

/// How a list has changed, as it is stored.
struct ListChange<'a> {
    old: Vec<&'a [u8]>,
    new: Vec<&'a [u8]>,
    hunks: Vec<Hunk>,
}

impl<'a> ListChange<'a> {
    /// `None` if the leaf is better sent whole.
    fn between(shape: &schema::Leaf, old: &'a [u8], new: &'a [u8]) -> Option<Self> {
        if !shape.is_list() || old.is_empty() || new.len() < MIN_EDITED {
            return None;
        }
        let (old, new) = (shape.elements(old).ok()?, shape.elements(new).ok()?);
        let mut hunks = edits::hunks(&old, &new);
        let added: usize = hunks.iter().map(|hunk| hunk.new.len()).sum();
        // For a private leaf neither this choice nor the hunks may follow what is hidden. So all
        // from the first hunk to the last is compared again, as each form shows it.
        if shape.is_private() {
            let (first, last) = (hunks.first()?, hunks.last()?);
            hunks = vec![Hunk {
                old: first.old.start..last.old.end,
                new: first.new.start..last.new.end,
            }];
        } else if 4 * added > 3 * new.len() {
            return None;
        }
        Some(Self { old, new, hunks })
    }

    /// What a form shows of one hunk. Elements that are stored differently may look the same.
    fn visible(&self, hunk: &Hunk, place: Place, form: Form, exports: &mut Exports) -> Vec<Hunk> {
        let mut looks = |elements: &[&[u8]]| -> Vec<Bytes> {
            let encode = |&element| place.encode_elements(&[element], form, exports).bytes;
            elements.iter().map(encode).collect()
        };
        let old = looks(&self.old[hunk.old.clone()]);
        let new = looks(&self.new[hunk.new.clone()]);
        let mut hunks = edits::hunks(&old, &new);
        for Hunk { old, new } in &mut hunks {
            *old = hunk.old.start + old.start..hunk.old.start + old.end;
            *new = hunk.new.start + new.start..hunk.new.start + new.end;
        }
        hunks
    }
}

#[derive(Default)]
pub(super) struct Leaf {
    /// Its part of the component's stored value.
    pub stored: SmallVec<[u8; 16]>,
    /// The round in which each audience last saw it change. 0 means "as in the template".
    pub changed: ByAudience<Round>,
    /// The first column of its numbers, if they are live.
    pub live: Option<u8>,
    /// One for each form that shows it differently, once it has had a value. A leaf with numbers
    /// has none: it may change often, and is quick to encode when a record wants it.
    variants: Vec<Variant>,
}

impl Leaf {
    #[inline]
    pub fn store(&mut self, stored: &[u8]) {
        self.stored.clear();
        self.stored.extend_from_slice(stored);
    }

    /// Whether a leaf that has no numbers has anything to keep for its forms.
    pub fn has_had_a_value(&self) -> bool {
        !self.stored.is_empty() || !self.variants.is_empty()
    }

    /// Gives a leaf that has no numbers another value, and stamps the audiences that can tell.
    pub fn set(
        &mut self,
        new: &[u8],
        place: Place,
        forms: ByAudience<Form>,
        exports: &mut Exports,
        round: Round,
    ) {
        self.match_forms(place, forms, exports, round);
        let list = ListChange::between(place.shape(), &self.stored, new);
        for variant in &mut self.variants {
            match &list {
                Some(list) => variant.edit(list, new.len(), place, exports, round),
                None => variant.replace([&self.stored, new], place, exports, round),
            }
            for audience in AUDIENCES {
                if place.shape().narrow(forms[audience]) == variant.form {
                    self.changed[audience] = self.changed[audience].max(variant.changed);
                }
            }
        }
        self.store(new);
    }

    /// Keeps a variant for each of these forms that may see the leaf, and no other.
    pub fn match_forms(
        &mut self,
        place: Place,
        forms: ByAudience<Form>,
        exports: &mut Exports,
        round: Round,
    ) {
        let shape = place.shape();
        let forms = forms.0.map(|form| shape.narrow(form));
        self.variants
            .retain(|variant| forms.contains(&variant.form));
        for form in forms {
            if form.admits(shape.audience()) && self.variant(form).is_none() {
                let mut log = EditLog::default();
                log.restart(round);
                self.variants.reserve_exact(1);
                self.variants.push(Variant {
                    form,
                    changed: 0,
                    whole: place.encode(&self.stored, form, exports).into(),
                    log,
                });
            }
        }
    }

    fn variant(&self, form: Form) -> Option<&Variant> {
        self.variants.iter().find(|variant| variant.form == form)
    }

    /// Has it sent whole to an audience, as some of its clients have had it in another form.
    pub fn restamp(&mut self, audience: Audience, round: Round) {
        self.changed[audience] = round;
        for variant in &mut self.variants {
            variant.log.restart(round);
        }
    }

    /// Writes all of it, in a narrowed form. `used` collects the exports that it uses.
    pub fn write_whole(
        &self,
        out: &mut BitWriter,
        place: Place,
        form: Form,
        exports: &Exports,
        used: &mut Vec<u32>,
    ) {
        let encode = || place.encode_again(&self.stored, form, exports);
        let wire = match self.variant(form) {
            Some(variant) => variant.whole.get_or_init(encode),
            None => &encode(),
        };
        out.flag(form.exact && !wire.bytes.is_empty());
        out.blob(&wire.bytes);
        used.extend(&wire.exports);
    }

    /// Writes the edits that are news, if those will do. Returns whether they will.
    pub fn write_edits(
        &self,
        out: &mut BitWriter,
        form: Form,
        cutoff: &mut Cutoff,
        round: Round,
        used: &mut Vec<u32>,
    ) -> bool {
        let Some(variant) = self
            .variant(form)
            .filter(|variant| variant.log.reaches(cutoff))
        else {
            return false;
        };
        // An exact leaf is never empty, so this says that edits follow.
        out.flag(true);
        out.blob(&[]);
        out.flag(form.exact);
        variant.log.write(out, cutoff, round, used);
        true
    }
}

impl Variant {
    fn replace(
        &mut self,
        [old, new]: [&[u8]; 2],
        place: Place,
        exports: &mut Exports,
        round: Round,
    ) {
        let wire = place.encode(new, self.form, exports);
        let before = self
            .whole
            .get_or_init(|| place.encode(old, self.form, exports));
        if wire != *before {
            self.whole = wire.into();
            self.changed = round;
            self.log.restart(round);
        }
    }

    /// `length` is that of the list as it is now stored.
    fn edit(
        &mut self,
        list: &ListChange,
        length: usize,
        place: Place,
        exports: &mut Exports,
        round: Round,
    ) {
        let shape = place.shape();
        let shows_all = !shape.is_private() && (self.form.exact || !shape.is_quantised());
        let mut visible = Vec::new();
        if !shows_all {
            for hunk in &list.hunks {
                visible.extend(list.visible(hunk, place, self.form, exports));
            }
        }
        for hunk in if shows_all { &list.hunks } else { &visible } {
            let edit = Edit {
                round,
                splice: Splice {
                    index: hunk.new.start as u32,
                    removed: hunk.old.len() as u32,
                },
                added: hunk.new.len() as u32,
                wire: place.encode_elements(&list.new[hunk.new.clone()], self.form, exports),
            };
            // Past this size, the whole list is likely to be shorter than its edits.
            self.log.push(edit, 3 * length / 4);
            self.whole.take();
            self.changed = round;
        }
    }
}
