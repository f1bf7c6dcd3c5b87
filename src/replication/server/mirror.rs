//! One entity's traits and components in wire form, each part stamped with the round it last
//! changed.
//!
//! A part is filtered and quantised once, for everyone and for the owner, before any client is
//! looked at. So a private field has no path to a public record, and a change too fine to show
//! stamps nothing. Stamp 0 means "as in the template", which makes a spawn simply the changes since
//! round 0.

use bytes::Bytes;

use super::{exports::Exports, tally::Tally};
use crate::bits::BitWriter;
use crate::entity_state::write_traits;
use crate::ids::{Entity, Owner};
use crate::mail::{EntityState, InterestRule, Traits, Value};
use crate::pose::Pose;
use crate::schema::{Form, Schema, Type};
use crate::time::Round;

/// One thing for each of an entity's two audiences.
#[derive(Clone, Copy, Default)]
struct ByAudience<T> {
    /// The one for everyone but the owner.
    public: T,
    /// The one for the owner.
    owner: T,
}

impl<T: Copy> ByAudience<T> {
    fn both(value: T) -> Self {
        Self {
            public: value,
            owner: value,
        }
    }
}

impl<T> ByAudience<T> {
    #[inline]
    fn get(&self, is_owner: bool) -> &T {
        if is_owner { &self.owner } else { &self.public }
    }
}

/// A leaf as one audience is sent it.
#[derive(Clone, Default, PartialEq)]
struct Wire {
    /// The encoded value.
    bytes: Bytes,
    /// Its quanta were ignored.
    exact: bool,
    /// The indices of the exports that it uses.
    exports: Box<[u32]>,
}

#[derive(Clone, Default, PartialEq)]
struct Stamped {
    /// What is sent.
    wire: Wire,
    /// The round in which that last changed.
    changed: Round,
}

impl Stamped {
    fn set(&mut self, wire: Wire, round: Round) {
        if self.wire != wire {
            self.wire = wire;
            self.changed = round;
        }
    }
}

/// The smallest part of a component that is sent on its own.
#[derive(Clone, Default)]
struct Leaf {
    /// Its slice of the component's stored value.
    stored: Bytes,
    /// What each audience is sent of it.
    forms: ByAudience<Stamped>,
}

struct Component {
    /// The index of its type.
    ty: u32,
    /// Its value as the World stores it, or `None` once it is removed.
    stored: Option<Bytes>,
    /// The round in which it was last added or removed.
    added_or_removed: Round,
    /// Its leaves, in the order that its type gives them.
    leaves: Box<[Leaf]>,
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
    /// Every component that it has had, in order of type.
    components: Vec<Component>,
    /// The newest stamp of the traits and components.
    changed: ByAudience<Round>,
}

/// An entity's pose bit for bit, for those who simulate it.
#[derive(Clone, Copy, Default)]
pub(super) struct ExactPose {
    /// The pose as the World has it.
    pub pose: Pose,
    /// The round in which its position last changed.
    moved: Round,
    /// The round in which its rotation last changed.
    turned: Round,
}

impl ExactPose {
    pub fn new(pose: Pose) -> Self {
        Self {
            pose,
            moved: 0,
            turned: 0,
        }
    }

    #[inline]
    pub fn set(&mut self, pose: Pose, round: Round) {
        if pose.position() != self.pose.position() {
            self.moved = round;
        }
        if pose.rotation() != self.pose.rotation() {
            self.turned = round;
        }
        self.pose = pose;
    }

    pub fn changed(&self) -> Round {
        self.moved.max(self.turned)
    }

    /// What it takes in a record, with a handle and the flags.
    pub fn bytes_since(&self, known: Round) -> u64 {
        2 + 12 * u64::from(self.moved > known) + 16 * u64::from(self.turned > known)
    }
}

/// How one update encodes an entity's components.
#[derive(Clone, Copy)]
struct Encoding {
    /// The form that each audience gets.
    forms: ByAudience<Form>,
    /// Even what is stored as before is encoded again.
    anew: bool,
    /// The stamp for what changes.
    round: Round,
}

/// The forms in which the components of an entity with these traits are sent.
fn forms_for(traits: Traits) -> ByAudience<Form> {
    let public = Form {
        owner: false,
        exact: traits.all_predict && !traits.is_owner_written(),
    };
    if traits.owner == Owner::SERVER {
        return ByAudience::both(public);
    }
    let owner = Form {
        owner: true,
        exact: traits.is_predicted_by(traits.owner),
    };
    ByAudience { public, owner }
}

impl Mirror {
    pub fn new(
        entity: Entity,
        level: Option<u32>,
        template: &EntityState,
        schema: &Schema,
        exports: &mut Exports,
    ) -> Self {
        let mut mirror = Self {
            entity,
            level,
            traits: template.traits,
            ..Self::default()
        };
        let encoding = Encoding {
            forms: ByAudience::both(Form::PUBLIC),
            anew: false,
            round: 0,
        };
        mirror.update_components(&template.components, encoding, schema, exports);
        mirror
    }

    /// The round of the last change that `player` may know of, apart from the pose.
    pub fn changed_for(&self, player: Owner) -> Round {
        *self.changed.get(self.traits.owner == player)
    }

    pub fn update(
        &mut self,
        state: &EntityState,
        schema: &Schema,
        exports: &mut Exports,
        round: Round,
    ) {
        let old = self.traits;
        let new = state.traits;
        self.traits = new;
        if old != new {
            self.traits_changed = round;
            self.changed = ByAudience::both(round);
        }
        if new.replicates {
            let forms = forms_for(new);
            // The template is in the public, quantised form, whatever its traits say.
            let anew = old != new || (forms.public.exact && self.changed.public == 0);
            let encoding = Encoding { forms, anew, round };
            self.update_components(&state.components, encoding, schema, exports);
        }
        if old.owner != new.owner && old.ownership_epoch != new.ownership_epoch {
            self.stamp_differing_forms(round);
        }
    }

    /// With a new owner, two clients change forms, and neither's confirmed round says anything
    /// about its new one.
    fn stamp_differing_forms(&mut self, round: Round) {
        for component in &mut self.components {
            for Leaf { forms, .. } in &mut component.leaves {
                if forms.public != forms.owner {
                    forms.public.changed = round;
                    forms.owner.changed = round;
                }
            }
        }
    }

    /// Gives each type in `values` a component. A new one counts as removed until it is updated.
    fn add_components(&mut self, values: &[Value], schema: &Schema) {
        for value in values {
            let found = self
                .components
                .binary_search_by_key(&value.r#type, |component| component.ty);
            if let Err(at) = found {
                let component = Component {
                    ty: value.r#type,
                    stored: None,
                    added_or_removed: 0,
                    leaves: vec![Leaf::default(); value.ty(schema).leaf_count()].into(),
                };
                self.components.insert(at, component);
            }
        }
    }

    /// `values` holds all the components that the entity has now.
    fn update_components(
        &mut self,
        values: &[Value],
        encoding: Encoding,
        schema: &Schema,
        exports: &mut Exports,
    ) {
        let Encoding { forms, anew, round } = encoding;
        self.add_components(values, schema);
        for component in &mut self.components {
            let stored = values
                .iter()
                .find(|value| value.r#type == component.ty)
                .map(|value| &value.bytes);
            if stored == component.stored.as_ref() && !anew {
                continue;
            }
            if stored.is_some() != component.stored.is_some() {
                component.added_or_removed = round;
                self.changed = ByAudience::both(round);
            }
            component.stored = stored.cloned();

            // The leaves of a removed component are empty.
            let ty = &schema.types()[component.ty as usize];
            let slices = stored.and_then(|stored| ty.split(stored).ok());
            let mut slices = slices.unwrap_or_default().into_iter();
            for (index, leaf) in component.leaves.iter_mut().enumerate() {
                let slice = slices.next().unwrap_or_default();
                let has_changed = slice != leaf.stored;
                // The new slice replaces an equal one too, which would keep a whole old value
                // alive.
                leaf.stored = slice;
                if has_changed || anew {
                    leaf.encode(ty, index, forms, exports, round);
                    self.changed.public = self.changed.public.max(leaf.forms.public.changed);
                    self.changed.owner = self.changed.owner.max(leaf.forms.owner.changed);
                }
            }
        }
    }

    /// Writes what changed after `known` for `player`, which is 0 for a spawn, and collects the
    /// exports used.
    pub fn write(
        &self,
        out: &mut BitWriter,
        exact: &ExactPose,
        player: Owner,
        known: Round,
        exports: &mut Vec<u32>,
        tally: &mut Tally,
    ) {
        let is_owner = self.traits.owner == player;
        let is_spawn = known == 0;
        let changed = *self.changed.get(is_owner);
        let has_traits = self.traits_changed > known;
        let has_whole_pose = self.traits.is_simulated_by(player) && (has_traits || is_spawn);
        let is_predicted = self.traits.is_predicted_by(player);

        // A spawn that the client can make without being told more is a single flag.
        if is_spawn {
            let is_in_level = self.entity.placement().is_some() && self.traits.load_on_client;
            let prefab_is_known = self.traits.prefab == 0 || is_in_level;
            let has_more = changed > 0 || has_whole_pose || !prefab_is_known;
            out.flag(has_more);
            if !has_more {
                return;
            }
            out.number(self.traits.prefab, 0);
        }

        // Each part follows a flag that says whether it is there.
        if out.flag(has_traits) {
            write_traits(out, &self.traits);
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
        if changed > known {
            for component in &self.components {
                component.write(out, is_owner, known, exports, tally);
            }
        }
        // No more components follow.
        out.flag(false);
    }
}

impl Component {
    /// Writes what changed after `known`, if anything did.
    #[inline]
    fn write(
        &self,
        out: &mut BitWriter,
        is_owner: bool,
        known: Round,
        exports: &mut Vec<u32>,
        tally: &mut Tally,
    ) {
        let is_news = |leaf: &Leaf| leaf.forms.get(is_owner).changed > known;
        if self.added_or_removed <= known && !self.leaves.iter().any(is_news) {
            return;
        }
        let start = out.bits();
        out.flag(true);
        out.number(self.ty, 1);
        let is_removed = self.stored.is_none();
        out.flag(is_removed);
        if is_removed {
            return;
        }

        // A leaf is named by how many were skipped before it.
        let mut next = 0;
        for (index, leaf) in (0..).zip(&self.leaves) {
            if !is_news(leaf) {
                continue;
            }
            let wire = &leaf.forms.get(is_owner).wire;
            out.flag(true);
            out.number(index - next, 0);
            next = index + 1;
            out.flag(wire.exact);
            out.blob(&wire.bytes);
            exports.extend(&wire.exports);
        }
        // No more leaves follow.
        out.flag(false);
        tally.count_type(self.ty, out.bits() - start);
    }
}

impl Leaf {
    /// Encodes what is stored for each audience, and stamps each form that comes out differently.
    fn encode(
        &mut self,
        ty: &Type,
        index: usize,
        forms: ByAudience<Form>,
        exports: &mut Exports,
        round: Round,
    ) {
        // Without what makes no difference to this leaf, the two forms are often the same, and one
        // encoding serves both.
        let narrow = |form: Form| Form {
            owner: form.owner && ty.leaf_is_private(index),
            exact: form.exact && ty.leaf_is_quantised(index) && !self.stored.is_empty(),
        };
        let public_form = narrow(forms.public);
        let owner_form = narrow(forms.owner);
        let mut encode = |form: Form| {
            let (bytes, exports) =
                exports.track(|export| ty.leaf_to_wire(index, &self.stored, form, export));
            Wire {
                exact: form.exact && !bytes.is_empty(),
                bytes,
                exports,
            }
        };
        let for_all = encode(public_form);
        let for_owner = if owner_form == public_form {
            for_all.clone()
        } else {
            encode(owner_form)
        };
        self.forms.public.set(for_all, round);
        self.forms.owner.set(for_owner, round);
    }
}
