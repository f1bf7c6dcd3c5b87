//! Writes the changes in a record. Its components are written once in a round, and kept for the
//! other clients that need the same ones.

use std::{collections::hash_map::Entry, ops::Range};

use rustc_hash::FxHashMap;

use super::{
    leaf::Place,
    mirror::{Component, Mirror},
    scene::Scene,
    tally::Tally,
};
use crate::bits::BitWriter;
use crate::entity_state::write_traits;
use crate::growth::relax;
use crate::ids::Owner;
use crate::replication::record::{Notes, Reparenting};
use crate::schema::Audience;
use crate::time::Round;

/// The bytes of drafts beyond which a round starts afresh, so that a burst of spawns keeps little.
const MAX_BYTES: usize = 1 << 20;

/// Tells which stamps are news to a client, and learns which other clients would get the same
/// answers.
pub(super) struct Cutoff {
    /// The round that the client has confirmed, or 0 for a spawn.
    known: Round,
    /// The confirmed rounds that have had the same answers so far.
    alike: Range<Round>,
}

impl Cutoff {
    #[inline]
    pub fn is_news(&mut self, stamp: Round) -> bool {
        let is_news = stamp > self.known;
        if is_news {
            self.alike.end = self.alike.end.min(stamp);
        } else {
            self.alike.start = self.alike.start.max(stamp);
        }
        is_news
    }
}

/// Whom a record is for.
#[derive(Clone, Copy)]
pub(super) struct Reader {
    pub player: Owner,
    pub audience: Audience,
    /// Its client has the feature "deltas".
    pub reads_deltas: bool,
    /// Its client has the feature "parents".
    pub reads_parents: bool,
    /// The round of the entity's last record that it has confirmed, or 0 for a spawn.
    pub known: Round,
}

/// What a draft depends on, beside the confirmed round.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    slot: u32,
    audience: Audience,
    reads_deltas: bool,
}

/// The components of one record.
#[derive(Clone)]
struct Draft {
    /// The confirmed rounds that it is right for.
    alike: Range<Round>,
    /// The byte at which it begins in [`Pages::bits`].
    start: usize,
    /// Its bits.
    length: usize,
    /// Its items in [`Pages::exports`].
    exports: Range<usize>,
    /// Its items in [`Pages::type_bits`].
    type_bits: Range<usize>,
}

/// The contents of all drafts, one after another.
#[derive(Default)]
struct Pages {
    bits: BitWriter,
    /// The exports that they use.
    exports: Vec<u32>,
    /// The type of each component in them, and its bits.
    type_bits: Vec<(u32, usize)>,
}

#[derive(Default)]
pub(super) struct Drafts {
    /// The round that they are for.
    round: Round,
    /// The newest draft under each key.
    newest: FxHashMap<Key, Draft>,
    pages: Pages,
}

impl Drafts {
    /// Writes what has changed in an entity for one client, and collects the exports used.
    pub fn write(
        &mut self,
        out: &mut BitWriter,
        scene: &Scene,
        slot: u32,
        reader: Reader,
        exports: &mut Vec<u32>,
        tally: &mut Tally,
    ) {
        if !write_own_part(out, scene, slot, reader) {
            return;
        }
        let mirror = &scene.mirrors[slot as usize];
        if mirror.reparented > reader.known && reader.reads_parents {
            write_parent(out, scene, slot);
        }
        let has_news = mirror.news.changed[reader.audience] > reader.known;
        if !mirror.components.is_empty() && (has_news || predicts_in_group(mirror, reader)) {
            let draft = self.find_or_write(scene, slot, reader);
            let pages = &self.pages;
            out.append(pages.bits.bytes_from(draft.start), draft.length);
            exports.extend(&pages.exports[draft.exports]);
            for &(ty, bits) in &pages.type_bits[draft.type_bits] {
                tally.count_type(ty, bits);
            }
        }
        // No more components follow.
        out.flag(false);
    }

    fn find_or_write(&mut self, scene: &Scene, slot: u32, reader: Reader) -> Draft {
        if self.round != scene.round || self.pages.bits.bytes().len() > MAX_BYTES {
            self.start_afresh(scene.round);
        }
        let key = Key {
            slot,
            audience: reader.audience,
            reads_deltas: reader.reads_deltas,
        };
        match self.newest.entry(key) {
            Entry::Occupied(draft) if draft.get().alike.contains(&reader.known) => {
                draft.get().clone()
            }
            entry => {
                let draft = self.pages.write_draft(scene, slot, reader);
                entry.insert_entry(draft).get().clone()
            }
        }
    }

    fn start_afresh(&mut self, round: Round) {
        self.round = round;
        // Clearing a table costs its capacity, so one that a burst has grown is let go.
        let used = self.newest.len();
        self.newest.clear();
        self.newest.shrink_to(4 * used);
        let pages = &mut self.pages;
        pages.bits.clear();
        pages.exports.clear();
        pages.type_bits.clear();
        relax(&mut pages.exports, used);
        relax(&mut pages.type_bits, used);
    }
}

/// Writes all that comes before the components. Returns false if nothing may follow.
fn write_own_part(out: &mut BitWriter, scene: &Scene, slot: u32, reader: Reader) -> bool {
    let Reader { player, known, .. } = reader;
    let mirror = &scene.mirrors[slot as usize];
    let traits = &mirror.traits;
    let exact = scene.exact(slot);
    let is_spawn = known == 0;
    let has_traits = mirror.traits_changed > known;
    let has_whole_pose = traits.is_simulated_by(player) && (has_traits || is_spawn);
    let is_predicted = traits.is_predicted_by(player);

    // A spawn that the client can make without being told more is a single flag.
    if is_spawn {
        let is_in_level = mirror.entity.placement().is_some() && traits.load_on_client;
        let prefab_is_known = traits.prefab == 0 || is_in_level;
        let has_changed = mirror.news.changed[reader.audience] > 0;
        if !out.flag(has_changed || has_whole_pose || !prefab_is_known) {
            return false;
        }
        out.number(traits.prefab, 0);
    }

    // Each part follows a flag that says whether it is there.
    if out.flag(has_traits) {
        write_traits(out, traits);
    }
    if out.flag(has_whole_pose || (is_predicted && exact.moved > known)) {
        for axis in exact.pose.position() {
            out.float(axis);
        }
    }
    if out.flag(has_whole_pose || (is_predicted && exact.turned > known)) {
        for part in exact.pose.rotation() {
            out.float(part);
        }
    }
    true
}

/// It takes the place of a component.
#[cold]
fn write_parent(out: &mut BitWriter, scene: &Scene, slot: u32) {
    let parent = scene.families.parent(slot);
    let reparenting = Reparenting {
        age: scene.round - scene.mirrors[slot as usize].reparented,
        parent: parent.map(|parent| scene.mirrors[parent as usize].entity),
    };
    out.flag(true);
    out.number(scene.schema.types().len() as u32 + 1, 1);
    reparenting.write(out);
}

fn predicts_in_group(mirror: &Mirror, reader: Reader) -> bool {
    reader.audience == Audience::Group && mirror.traits.is_predicted_by(reader.player)
}

fn notes(scene: &Scene, mirror: &Mirror, reader: Reader, cutoff: &mut Cutoff) -> Notes {
    let mut notes = Notes {
        is_in_group: predicts_in_group(mirror, reader),
        ..Notes::default()
    };
    // A spawn and a correction count as of their packet's frame.
    let is_spawn = cutoff.is_news(1);
    if !is_spawn && !mirror.traits.is_predicted_by(reader.player) {
        notes.age = scene.round - mirror.news.changed[reader.audience];
    }
    if let Some(live) = &mirror.news.live
        && cutoff.is_news(live.listed[reader.audience])
    {
        notes.live = Some(live.leaves(reader.audience));
    }
    notes
}

impl Pages {
    fn write_draft(&mut self, scene: &Scene, slot: u32, reader: Reader) -> Draft {
        let mirror = &scene.mirrors[slot as usize];
        self.bits.pad();
        let start = self.bits.bits();
        let first_export = self.exports.len();
        let first_type = self.type_bits.len();
        let mut cutoff = Cutoff {
            known: reader.known,
            alike: 0..Round::MAX,
        };

        if reader.reads_deltas {
            let notes = notes(scene, mirror, reader, &mut cutoff);
            if notes != Notes::default() {
                self.bits.flag(true);
                self.bits.number(scene.schema.types().len() as u32, 1);
                notes.write(&mut self.bits);
            }
        }
        for component in &mirror.components {
            let before = self.bits.bits();
            self.write_component(scene, mirror, component, reader, &mut cutoff);
            if self.bits.bits() > before {
                self.type_bits
                    .push((component.ty, self.bits.bits() - before));
            }
        }
        Draft {
            alike: cutoff.alike,
            start: start / 8,
            length: self.bits.bits() - start,
            exports: first_export..self.exports.len(),
            type_bits: first_type..self.type_bits.len(),
        }
    }

    /// Writes what is news in a component, if anything is.
    fn write_component(
        &mut self,
        scene: &Scene,
        mirror: &Mirror,
        component: &Component,
        reader: Reader,
        cutoff: &mut Cutoff,
    ) {
        let audience = reader.audience;
        let mut stamps = component.leaves.iter().map(|leaf| leaf.changed[audience]);
        if !cutoff.is_news(component.added_or_removed) && !stamps.any(|it| cutoff.is_news(it)) {
            return;
        }
        let out = &mut self.bits;
        out.flag(true);
        out.number(component.ty, 1);
        if out.flag(!component.is_present) {
            return;
        }

        // A leaf is named by how many were skipped before it.
        let ty = &scene.schema.types()[component.ty as usize];
        let form = mirror.news.forms[audience];
        let mut next = 0;
        for (index, leaf) in component.leaves.iter().enumerate() {
            if !cutoff.is_news(leaf.changed[audience]) {
                continue;
            }
            out.flag(true);
            out.number((index - next) as u32, 0);
            next = index + 1;
            let place = Place { ty, index };
            let form = place.shape().narrow(form);
            let is_edited = reader.reads_deltas
                && place.shape().is_list()
                && leaf.write_edits(out, form, cutoff, scene.round, &mut self.exports);
            if !is_edited {
                leaf.write_whole(out, place, form, &scene.exports, &mut self.exports);
            }
        }
        // No more leaves follow.
        out.flag(false);
    }
}
