//! One entity's traits and components in wire form, each part stamped with the round it last changed.
//!
//! A part is filtered and quantised once, for everyone and for the owner, before any client is looked at.
//! So a private field has no path to a public record, and a change too fine to show stamps nothing.
//! Stamp 0 means "as in the template", which makes a spawn simply the changes since round 0.

use bytes::Bytes;

use super::{exports::Exports, tally::Tally};
use crate::bits::BitWriter;
use crate::entity_state::write_traits;
use crate::ids::{Entity, Owner};
use crate::mail::{EntityState, InterestRule, Traits, Value};
use crate::pose::Pose;
use crate::schema::{Form, Schema, Type};
use crate::time::Round;

#[derive(Clone, Default, PartialEq)]
struct Wire {
    bytes: Bytes,
    exact: bool,
    exports: Box<[u32]>,
}

#[derive(Clone, Default)]
struct Leaf {
    stored: Bytes,
    /// For everyone, then for the owner.
    forms: [(Wire, Round); 2],
}

struct Component {
    ty: u32,
    /// `None` once it is removed.
    stored: Option<Bytes>,
    added_or_removed: Round,
    leaves: Box<[Leaf]>,
}

#[derive(Default)]
pub(super) struct Mirror {
    pub entity: Entity,
    pub traits: Traits,
    pub rules: Vec<InterestRule>,
    /// The instance of the level that placed it.
    pub level: Option<u32>,
    pub traits_changed: Round,
    components: Vec<Component>,
    /// The newest stamp of the traits and components: for everyone, then for the owner.
    changed: [Round; 2],
}

/// An entity's pose bit for bit, for those who simulate it.
#[derive(Clone, Copy, Default)]
pub(super) struct ExactPose {
    pub pose: Pose,
    moved: Round,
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
        self.moved = if pose.position() == self.pose.position() {
            self.moved
        } else {
            round
        };
        self.turned = if pose.rotation() == self.pose.rotation() {
            self.turned
        } else {
            round
        };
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
        mirror.update_components(
            &template.components,
            [Form::PUBLIC; 2],
            false,
            schema,
            exports,
            0,
        );
        mirror
    }

    /// The round of the last change that `player` may know of, apart from the pose.
    pub fn changed_for(&self, player: Owner) -> Round {
        self.changed[usize::from(self.traits.owner == player)]
    }

    pub fn update(
        &mut self,
        state: &EntityState,
        schema: &Schema,
        exports: &mut Exports,
        round: Round,
    ) {
        let (old, new) = (
            std::mem::replace(&mut self.traits, state.traits),
            state.traits,
        );
        if old != new {
            (self.traits_changed, self.changed) = (round, [round; 2]);
        }
        let public = Form {
            owner: false,
            exact: new.all_predict && !new.is_owner_written(),
        };
        let owners = Form {
            owner: true,
            exact: new.is_predicted_by(new.owner),
        };
        let forms = [
            public,
            if new.owner == Owner::SERVER {
                public
            } else {
                owners
            },
        ];
        if new.replicates {
            // The template is in the public, quantised form, whatever its traits say.
            let anew = old != new || public.exact && self.changed[0] == 0;
            self.update_components(&state.components, forms, anew, schema, exports, round);
        }
        if old.owner != new.owner && old.ownership_epoch != new.ownership_epoch {
            // Two clients change forms, and neither's confirmed round says anything about its new one.
            let leaves = self
                .components
                .iter_mut()
                .flat_map(|component| &mut component.leaves);
            for Leaf {
                forms: [public, owners],
                ..
            } in leaves.filter(|leaf| leaf.forms[0] != leaf.forms[1])
            {
                (public.1, owners.1) = (round, round);
            }
        }
    }

    /// With `anew`, even what is stored as before is encoded again.
    fn update_components(
        &mut self,
        values: &[Value],
        forms: [Form; 2],
        anew: bool,
        schema: &Schema,
        exports: &mut Exports,
        round: Round,
    ) {
        for value in values {
            if let Err(at) = self
                .components
                .binary_search_by_key(&value.r#type, |component| component.ty)
            {
                let leaves = vec![Leaf::default(); value.ty(schema).leaf_count()].into();
                self.components.insert(
                    at,
                    Component {
                        ty: value.r#type,
                        stored: None,
                        added_or_removed: 0,
                        leaves,
                    },
                );
            }
        }
        for component in &mut self.components {
            let stored = values
                .iter()
                .find(|value| value.r#type == component.ty)
                .map(|value| &value.bytes);
            if stored == component.stored.as_ref() && !anew {
                continue;
            }
            if stored.is_some() != component.stored.is_some() {
                (component.added_or_removed, self.changed) = (round, [round; 2]);
            }
            component.stored = stored.cloned();
            let ty = &schema.types()[component.ty as usize];
            let mut split = stored
                .and_then(|stored| ty.split(stored).ok())
                .unwrap_or_default()
                .into_iter();
            for (index, leaf) in component.leaves.iter_mut().enumerate() {
                // The new slice replaces an equal one too, which would keep a whole old value alive.
                if std::mem::replace(&mut leaf.stored, split.next().unwrap_or_default())
                    != leaf.stored
                    || anew
                {
                    leaf.encode(ty, index, forms, exports, round);
                    self.changed = [0, 1].map(|form| self.changed[form].max(leaf.forms[form].1));
                }
            }
        }
    }

    /// Writes what changed after `known` for `player`, which is 0 for a spawn, and collects the exports used.
    pub fn write(
        &self,
        out: &mut BitWriter,
        exact: &ExactPose,
        player: Owner,
        known: Round,
        exports: &mut Vec<u32>,
        tally: &mut Tally,
    ) {
        let (traits, form) = (
            self.traits_changed > known,
            usize::from(self.traits.owner == player),
        );
        let whole_pose = self.traits.is_simulated_by(player) && (traits || known == 0);
        let predicted = self.traits.is_predicted_by(player);
        if known == 0 {
            let prefab_is_known = self.traits.prefab == 0
                || self.entity.placement().is_some() && self.traits.load_on_client;
            if !out.flag(self.changed[form] > 0 || whole_pose || !prefab_is_known) {
                return;
            }
            out.number(self.traits.prefab, 0);
        }
        if out.flag(traits) {
            write_traits(out, &self.traits);
        }
        if out.flag(whole_pose || predicted && exact.moved > known) {
            exact
                .pose
                .position()
                .into_iter()
                .for_each(|axis| out.float(axis));
        }
        if out.flag(whole_pose || predicted && exact.turned > known) {
            exact
                .pose
                .rotation()
                .into_iter()
                .for_each(|part| out.float(part));
        }
        for component in self
            .components
            .iter()
            .filter(|_| self.changed[form] > known)
        {
            let leaves = (0..)
                .zip(&component.leaves)
                .filter(|(_, leaf)| leaf.forms[form].1 > known);
            if component.added_or_removed <= known && leaves.clone().next().is_none() {
                continue;
            }
            let start = out.bits();
            out.flag(true);
            out.number(component.ty, 1);
            if out.flag(component.stored.is_none()) {
                continue;
            }
            let mut next = 0;
            for (index, leaf) in leaves {
                let wire = &leaf.forms[form].0;
                out.flag(true);
                out.number(index - std::mem::replace(&mut next, index + 1), 0);
                out.flag(wire.exact);
                out.blob(&wire.bytes);
                exports.extend(&wire.exports);
            }
            out.flag(false);
            tally.count_type(component.ty, out.bits() - start);
        }
        out.flag(false);
    }
}

impl Leaf {
    fn encode(
        &mut self,
        ty: &Type,
        index: usize,
        forms: [Form; 2],
        exports: &mut Exports,
        round: Round,
    ) {
        let [public, owners] = forms.map(|form| Form {
            owner: form.owner && ty.leaf_is_private(index),
            exact: form.exact && ty.leaf_is_quantised(index) && !self.stored.is_empty(),
        });
        let mut encode = |form: Form| {
            let (bytes, exports) =
                exports.track(|export| ty.leaf_to_wire(index, &self.stored, form, export));
            Wire {
                exact: form.exact && !bytes.is_empty(),
                bytes,
                exports,
            }
        };
        let for_all = encode(public);
        let for_owner = if owners == public {
            for_all.clone()
        } else {
            encode(owners)
        };
        for (held, wire) in self.forms.iter_mut().zip([for_all, for_owner]) {
            if held.0 != wire {
                *held = (wire, round);
            }
        }
    }
}
