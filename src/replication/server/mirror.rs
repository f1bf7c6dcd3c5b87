//! One entity's traits and components, each part stamped with the round in which it last changed.
//!
//! Stamp 0 means "as in the template", which makes a spawn simply the changes since round 0.

use bytes::Bytes;

use super::{
    audiences::{AUDIENCES, ByAudience, forms_for},
    exports::Exports,
    leaf::{Leaf, Place},
    live::{Live, QUICK, QUICK_TEXT, Rows},
};
use crate::ids::Entity;
use crate::mail::{EntityState, InterestRule, Traits, Value};
use crate::prefetch::prefetch;
use crate::replication::record::LiveLeaf;
use crate::schema::{Audience, Form, Schema, Slices, Type};
use crate::time::Round;

pub(super) struct Component {
    /// The index of its type.
    pub ty: u32,
    /// The entity has it now.
    pub is_present: bool,
    /// The round in which it was last added or removed.
    pub added_or_removed: Round,
    /// Its leaves, in the order that its type gives them. Those of a removed one are empty.
    pub leaves: Box<[Leaf]>,
}

/// The last two rounds in which any of an entity's numbers changed.
#[derive(Clone, Copy, Default)]
struct Pace {
    last: Round,
    before: Round,
}

impl Pace {
    #[inline]
    fn note(&mut self, round: Round) {
        if self.last != round {
            self.before = self.last;
            self.last = round;
        }
    }

    #[inline]
    fn is_quick(self) -> bool {
        self.before != 0 && self.last - self.before <= QUICK
    }
}

/// What an entity's changes come to, for each audience.
pub(super) struct News {
    /// The form that it is sent.
    pub forms: ByAudience<Form>,
    /// The round of the last change of the traits or components.
    pub changed: ByAudience<Round>,
    /// The round of the last of those that does not ride with poses, and so needs a record.
    pub recorded: ByAudience<Round>,
    pace: ByAudience<Pace>,
    /// The round of the last change that must not wait for a loss to be noticed: of its parent, or
    /// of a rewound component. Its record is repeated until it is confirmed.
    pub urgent: Round,
    /// The numbers that ride with poses, once there are any.
    pub live: Option<Box<Live>>,
}

impl Default for News {
    fn default() -> Self {
        Self {
            // A template is in the public, quantised form, whatever its traits say.
            forms: ByAudience::all(Form::PUBLIC),
            changed: ByAudience::default(),
            recorded: ByAudience::default(),
            pace: ByAudience::default(),
            urgent: 0,
            live: None,
        }
    }
}

/// What an update works with.
pub(super) struct Update<'a> {
    pub schema: &'a Schema,
    pub exports: &'a mut Exports,
    pub rows: &'a mut Rows,
    /// The stamp for what changes.
    pub round: Round,
    /// Set when live numbers begin to change after a pause, in which views have stopped looking.
    pub has_woken: bool,
}

#[derive(Default)]
pub(super) struct Mirror {
    /// The entity that it mirrors.
    pub entity: Entity,
    /// The entity's present traits.
    pub traits: Traits,
    /// The game's rules on who sees it, and how.
    pub rules: Vec<InterestRule>,
    /// The instance of the level that placed it.
    pub level: Option<u32>,
    /// The round in which the traits last changed.
    pub traits_changed: Round,
    /// The round in which it last got another parent, or 0.
    pub reparented: Round,
    /// Every component that it has had, in order of type.
    pub components: Vec<Component>,
    pub news: News,
}

impl Mirror {
    /// `update` is of round 0.
    pub fn new(
        entity: Entity,
        level: Option<u32>,
        template: &EntityState,
        update: &mut Update,
    ) -> Self {
        let mut mirror = Self {
            entity,
            level,
            traits: template.traits,
            ..Self::default()
        };
        mirror.update_components(&template.components, update);
        mirror
    }

    /// Takes in the entity's whole state.
    pub fn update(&mut self, state: &EntityState, update: &mut Update) {
        let old = self.traits;
        let new = state.traits;
        self.traits = new;
        if old != new {
            self.traits_changed = update.round;
            self.news.record_for_all(update.round);
        }
        if !new.replicates {
            return;
        }
        let forms_before = self.news.forms;
        self.news.forms = forms_for(new);
        if forms_before != self.news.forms {
            self.change_forms(forms_before, update);
        }
        // A spawn's owner differs from its template's too, but no client has had it in any form.
        if old.owner != new.owner && old.ownership_epoch != new.ownership_epoch {
            let is_exact = |forms: ByAudience<Form>| forms[Audience::Owner].exact;
            let has_exact_form = is_exact(forms_before) || is_exact(self.news.forms);
            self.restamp(has_exact_form, update);
        }
        self.update_components(&state.components, update);
    }

    /// It has got another parent. As for new traits, its record then comes with a whole pose.
    pub fn note_parent(&mut self, round: Round) {
        self.reparented = round;
        self.traits_changed = round;
        self.news.urgent = round;
        self.news.record_for_all(round);
    }

    /// Takes in a new value for a component that it has.
    #[inline]
    pub fn edit(&mut self, ty: u32, value: &[u8], update: &mut Update) {
        if let Some(component) = self
            .components
            .iter_mut()
            .find(|component| component.ty == ty)
        {
            component.set(Some(value), &mut self.news, update);
        }
    }

    /// Asks for the fields that an edit reads.
    #[inline]
    pub fn prefetch_fields(&self) {
        prefetch(&self.components);
        prefetch(&self.news);
    }

    /// Asks for what those point to.
    #[inline]
    pub fn prefetch_parts(&self) {
        prefetch(&self.components[..]);
        if let Some(live) = &self.news.live {
            prefetch(&**live);
        }
    }

    /// Asks for the leaves of one of its components.
    #[inline]
    pub fn prefetch_leaves(&self, ty: u32) {
        if let Some(component) = self.components.iter().find(|component| component.ty == ty) {
            prefetch(&component.leaves[..]);
        }
    }

    /// Clients may have joined or left the group of its owner.
    pub fn regroup(&mut self, update: &mut Update) {
        let types = update.schema.types();
        let is_for_groups = |component: &Component| types[component.ty as usize].has_group_fields;
        if self.components.iter().any(is_for_groups) {
            self.restamp(false, update);
        }
    }

    /// Stamps what an audience now sees otherwise than in its form `before`.
    fn change_forms(&mut self, before: ByAudience<Form>, update: &mut Update) {
        let forms = self.news.forms;
        for (place, leaf) in leaves(&mut self.components, update.schema) {
            let shape = place.shape();
            if shape.number_count() == 0 && leaf.has_had_a_value() {
                leaf.match_forms(place, forms, update.exports, update.round);
            }
            for audience in AUDIENCES {
                if !leaf.stored.is_empty()
                    && shape.narrow(before[audience]) != shape.narrow(forms[audience])
                {
                    leaf.restamp(audience, update.round);
                    self.news.record(audience, update.round);
                }
            }
        }
    }

    /// Some clients have changed audiences, and their confirmed rounds say nothing about their new
    /// ones. So all that can differ between audiences is stamped, whatever its value.
    fn restamp(&mut self, has_exact_form: bool, update: &Update) {
        for (place, leaf) in leaves(&mut self.components, update.schema) {
            let shape = place.shape();
            if shape.is_private() || (has_exact_form && shape.is_quantised()) {
                for audience in AUDIENCES {
                    leaf.restamp(audience, update.round);
                }
            }
        }
        if let Some(live) = &mut self.news.live {
            live.relist(update.round);
        }
        self.news.record_for_all(update.round);
    }

    /// `values` holds all the components that the entity has now.
    fn update_components(&mut self, values: &[Value], update: &mut Update) {
        // A new one counts as removed until it is set.
        for value in values {
            let found = self
                .components
                .binary_search_by_key(&value.r#type, |component| component.ty);
            if let Err(at) = found {
                let leaves = value.ty(update.schema).leaves();
                let component = Component {
                    ty: value.r#type,
                    is_present: false,
                    added_or_removed: 0,
                    leaves: leaves.iter().map(|_| Leaf::default()).collect(),
                };
                self.components.insert(at, component);
            }
        }
        for component in &mut self.components {
            let value = values.iter().find(|value| value.r#type == component.ty);
            component.set(value.map(|value| &value.bytes[..]), &mut self.news, update);
        }
    }
}

/// Every leaf of these components.
fn leaves<'a>(
    components: &'a mut [Component],
    schema: &'a Schema,
) -> impl Iterator<Item = (Place<'a>, &'a mut Leaf)> {
    components.iter_mut().flat_map(|component| {
        let ty = &schema.types()[component.ty as usize];
        let leaves = component.leaves.iter_mut().enumerate();
        leaves.map(move |(index, leaf)| (Place { ty, index }, leaf))
    })
}

impl Component {
    /// Gives it a value, or with `None` removes it.
    #[inline]
    fn set(&mut self, value: Option<&[u8]>, news: &mut News, update: &mut Update) {
        if value.is_some() != self.is_present {
            self.is_present = value.is_some();
            self.added_or_removed = update.round;
            news.record_for_all(update.round);
        }
        let ty = &update.schema.types()[self.ty as usize];
        let value = value.unwrap_or_default();
        if let Ok(slices) = ty.leaves_in(value) {
            self.set_leaves(ty, &slices, news, update);
            return;
        }
        // A type that was not generated may write its fields in any order.
        let canonical = ty
            .canonical(&Bytes::copy_from_slice(value))
            .unwrap_or_default();
        self.set_leaves(
            ty,
            &ty.leaves_in(&canonical).unwrap_or_default(),
            news,
            update,
        );
    }

    #[inline]
    fn set_leaves(&mut self, ty: &Type, slices: &Slices, news: &mut News, update: &mut Update) {
        let round = update.round;
        for (index, (leaf, &slice)) in self.leaves.iter_mut().zip(slices).enumerate() {
            if *leaf.stored == *slice {
                continue;
            }
            let place = Place { ty, index };
            if place.shape().number_count() > 0 {
                let is_new_component = self.added_or_removed == round;
                news.set_number(leaf, slice, place, is_new_component, update);
                continue;
            }
            leaf.set(slice, place, news.forms, update.exports, round);
            for audience in AUDIENCES {
                if leaf.changed[audience] == round {
                    news.record(audience, round);
                }
            }
        }
        if ty.is_rewound && news.recorded.0.contains(&round) {
            news.urgent = round;
        }
    }
}

impl News {
    #[inline]
    fn record(&mut self, audience: Audience, round: Round) {
        self.changed[audience] = round;
        self.recorded[audience] = round;
    }

    fn record_for_all(&mut self, round: Round) {
        self.changed = ByAudience::all(round);
        self.recorded = ByAudience::all(round);
    }

    /// Gives a leaf that has numbers another stored value, and decides how that travels.
    #[inline]
    fn set_number(
        &mut self,
        leaf: &mut Leaf,
        new: &[u8],
        place: Place,
        is_new_component: bool,
        update: &mut Update,
    ) {
        let (shape, round) = (place.shape(), update.round);
        let numbers = shape.to_numbers(new).unwrap_or_default();
        let fits = shape.fits_numbers(new) && shape.fits_numbers(&leaf.stored);
        let is_another = match (&self.live, leaf.live) {
            (Some(live), Some(first)) => {
                let count = shape.number_count();
                !numbers
                    .iter()
                    .zip(&live.at(update.rows, round)[usize::from(first)..])
                    .take(count)
                    .all(|(new, old)| new == old)
            }
            _ => numbers != shape.to_numbers(&leaf.stored).unwrap_or_default(),
        };
        let shows = !fits || is_another;
        let since_its_last = round - leaf.changed[Audience::Owner];
        leaf.store(new);

        // 1. Stamp it for those who can tell. Whoever predicts it can tell any change.
        let forms = self.forms;
        let seeing = AUDIENCES
            .into_iter()
            .filter(|&audience| forms[audience].admits(shape.audience()));
        for audience in seeing.clone() {
            if shows || forms[audience].exact {
                leaf.changed[audience] = round;
                self.changed[audience] = round;
            }
            if shows {
                self.pace[audience].note(round);
            }
        }
        if !shows {
            return;
        }

        // 2. It rides with poses if it is one of many changes, and its audience gets poses at all.
        let is_quick = |widest| self.pace[widest].is_quick() && !forms[widest].exact;
        //    A rewound value that steps must show at its own frame, and poses skip frames.
        let rides = seeing.clone().next().is_some_and(is_quick)
            && (!place.ty.is_rewound || shape.is_interpolated())
            && fits
            && !is_new_component
            && (!shape.is_text() || since_its_last <= QUICK_TEXT);
        let was_live = leaf.live.is_some();
        if rides && !was_live {
            let id = LiveLeaf {
                ty: place.ty.id.0.into(),
                leaf: place.index as u32,
            };
            let live = self.live.get_or_insert_default();
            leaf.live = live.add(
                id,
                shape.number_count(),
                shape.audience(),
                update.rows,
                round,
            );
        }
        if let (Some(live), Some(first)) = (&mut self.live, leaf.live) {
            live.set(update.rows, first, &numbers[..shape.number_count()], round);
        }

        // 3. Anything else needs a record, and so does the news that a leaf has become live.
        for audience in seeing {
            if let Some(live) = &mut self.live
                && rides
                && was_live
            {
                update.has_woken |= !live.is_changing(audience, round);
                live.changed[audience] = round;
            } else {
                self.recorded[audience] = round;
            }
        }
    }
}
