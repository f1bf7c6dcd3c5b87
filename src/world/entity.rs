//! One entity: what every peer can read of it, and what the peer that decides can write.

use std::{ops::Deref, sync::Arc};

use glam::Vec3;

use super::anchor::{Anchor, Parent};
use super::seams::Seam;
use super::{Shared, Tie, blend::Blend, components::Components, journal::Dirt};
use crate::error::{Error, Result};
use crate::fade::Fade;
use crate::ids::{Entity, Owner};
use crate::interest::{Interest, Prediction, Whom, check_rules};
use crate::mail::{EntityState, InterestRule, PoseData, Traits};
use crate::message::{AnyMessage, MessageType};
use crate::pose::Pose;
use crate::roles::Role;
use crate::schema::Component;

/// An entity, to read.
#[derive(Debug, Default)]
pub struct EntityData {
    /// Its GUID.
    pub(crate) id: Entity,
    /// The pose that the simulation works with, in the space of its parent if it has one.
    pub(crate) pose: Pose,
    /// Its owner, prefab and flags.
    pub(crate) traits: Traits,
    /// Its components, in the order of their names.
    pub(crate) components: Components,
    /// This peer's role.
    pub(crate) role: Role,
    /// The row holds an entity that has not despawned.
    pub(crate) alive: bool,
    /// What has changed in it since the last capture.
    pub(super) dirt: Dirt,
    /// Counts the teleports that this peer has made and its changes of parent, round and round.
    pub(crate) teleports: u8,
    /// It stays when its owner leaves, or its parent despawns.
    pub(super) outlasts_owner: bool,
    /// What few entities have, boxed to keep the rows small.
    pub(crate) rare: Option<Box<Rare>>,
}

/// What few entities have.
#[derive(Debug, Default)]
pub(crate) struct Rare {
    /// The rules that override distance for some clients.
    pub rules: Vec<InterestRule>,
    /// The local pose to draw, where that is not the pose of the simulation.
    pub drawn: Option<Pose>,
    /// Where its interpolated fields are drawn, while they are on their way.
    pub blend: Option<Blend>,
    /// What it is attached to.
    pub parent: Option<Parent>,
    /// Where its children read its pose, while it has any.
    pub anchor: Option<Arc<Anchor>>,
    /// How it was last drawn, if its parent has changed since.
    pub seam: Option<Seam>,
    /// What is left to hide of its last change of parent.
    pub fade: Fade,
}

impl EntityData {
    /// Its GUID.
    pub fn id(&self) -> Entity {
        self.id
    }

    /// Whether it has a pose.
    pub fn has_pose(&self) -> bool {
        self.traits.has_pose
    }

    /// A copy of a component. Fields that this peer may not see have their defaults.
    pub fn get<T: Component>(&self) -> Option<T> {
        self.components.find(MessageType::of::<T>())?.copy()
    }

    /// As [`get`](Self::get), with no copy.
    pub fn get_ref<T: Component>(&self) -> Option<&T> {
        self.components.find(MessageType::of::<T>())?.get()
    }

    /// As [`get`](Self::get), for a type that is known only at run time.
    pub fn get_any(&self, ty: MessageType) -> Option<AnyMessage> {
        Some(self.components.find(ty)?.to_value().to_any())
    }

    /// The types of its components, in the order of their names.
    pub fn component_types(&self) -> impl Iterator<Item = MessageType> {
        self.components.iter().map(|stored| stored.key)
    }

    /// Whether it has a component.
    pub fn has<T: Component>(&self) -> bool {
        self.components.find(MessageType::of::<T>()).is_some()
    }

    /// The player who owns it, or [`Owner::SERVER`].
    pub fn owner(&self) -> Owner {
        self.traits.owner
    }

    /// This peer's role.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The role at the other end. On a server, that is the strongest role that any client has.
    pub fn remote_role(&self) -> Role {
        let Traits {
            replicates,
            owner,
            all_predict,
            ..
        } = self.traits;
        if !replicates {
            Role::None
        } else if self.role != Role::Authority {
            Role::Authority
        } else if all_predict || (owner != Owner::SERVER && self.traits.is_simulated_by(owner)) {
            Role::AutonomousProxy
        } else {
            Role::SimulatedProxy
        }
    }

    /// Its own cap on sends a second, if it does not use the world's.
    pub fn update_frequency(&self) -> Option<f32> {
        self.traits.update_frequency
    }

    pub(crate) fn state(&self) -> EntityState {
        EntityState {
            traits: self.traits,
            pose: PoseData::of(self.pose),
            components: self.components.to_values(),
            parent: self.linked_parent(),
            outlasts_owner: self.outlasts_owner,
        }
    }

    /// Forgets how it is drawn, as something else is to draw it.
    pub(super) fn forget_picture(&mut self) {
        if let Some(rare) = &mut self.rare {
            rare.drawn = None;
            rare.blend = None;
        }
    }

    /// A pose in world space as a local one. A part that is as it was keeps every bit, so that a
    /// rider who only turns does not creep.
    #[inline]
    fn localise(&self, pose: Pose) -> Pose {
        let Some(parent) = self.link() else {
            return pose;
        };
        let before = self.pose();
        let local = pose.relative_to(parent.anchor.pose());
        let kept_or_new = |is_same| if is_same { self.pose } else { local };
        Pose::from_parts(
            kept_or_new(pose.position() == before.position()).vector(),
            kept_or_new(pose.rotation() == before.rotation()).quaternion(),
        )
    }

    pub(crate) fn rules(&self) -> &[InterestRule] {
        self.rare.as_ref().map_or(&[], |rare| &rare.rules)
    }
}

/// An entity, to write. It reads as an [`EntityData`].
///
/// A client may write the pose and components of what it predicts, and the server then corrects it.
/// The other setters are for the authority.
pub struct EntityMut<'w> {
    pub(super) data: &'w mut EntityData,
    pub(super) slot: u32,
    pub(super) shared: &'w Shared,
}

impl Deref for EntityMut<'_> {
    type Target = EntityData;

    fn deref(&self) -> &EntityData {
        self.data
    }
}

impl EntityMut<'_> {
    /// Moves it to a pose in world space. Clients draw it sliding there.
    #[inline]
    pub fn set_pose(&mut self, pose: Pose) {
        self.set_local_pose(self.localise(pose));
    }

    /// As [`set_pose`](Self::set_pose), in the space of its parent. A client predicts this exactly,
    /// wherever it draws the parent.
    #[inline]
    pub fn set_local_pose(&mut self, local: Pose) {
        if self.data.pose != local {
            self.write_pose(local, Dirt::POSE);
        }
    }

    /// Moves it by `offset`, in world space.
    pub fn translate(&mut self, offset: impl Into<[f32; 3]>) -> Result {
        let mut offset = Vec3::from(offset.into());
        if let Some(parent) = self.link() {
            offset = parent.anchor.pose().quaternion().conjugate() * offset;
        }
        self.set_local_pose(self.pose.with_position(self.pose.vector() + offset)?);
        Ok(())
    }

    /// Moves it to a pose in world space. Clients draw it jumping there.
    pub fn teleport(&mut self, pose: Pose) {
        self.write_pose(self.localise(pose), Dirt::POSE | Dirt::TELEPORT);
    }

    #[inline]
    fn write_pose(&mut self, pose: Pose, dirt: Dirt) {
        let Traits {
            has_pose,
            owner,
            all_predict,
            ..
        } = self.traits;
        let overrules = if self.traits.is_owner_written() {
            // Any move but the owner's own goes against what the owner writes.
            Some(owner) != self.shared.local
        } else {
            // A jump goes against what a client may have predicted.
            dirt.has(Dirt::TELEPORT) && (all_predict || owner != Owner::SERVER)
        };
        if overrules || !has_pose {
            self.overrule();
        }
        // There is nowhere for a first pose to slide from.
        let dirt = if has_pose {
            dirt
        } else {
            dirt | Dirt::TELEPORT
        };
        self.place(pose, dirt);
    }

    #[inline]
    fn place(&mut self, pose: Pose, dirt: Dirt) {
        self.touch(dirt);
        self.data.pose = pose;
        if dirt.has(Dirt::TELEPORT) {
            self.data.teleports = self.teleports.wrapping_add(1);
            self.data.jump();
        }
        self.data.publish();
    }

    /// Makes whoever simulates it snap to this pose, and voids what its owner has written
    /// meanwhile.
    #[cold]
    pub(crate) fn overrule(&mut self) {
        self.touch(Dirt::STATE);
        self.data.traits.has_pose = true;
        self.data.traits.ownership_epoch = self.traits.ownership_epoch.wrapping_add(1);
    }

    /// Moves it as its owner asked.
    pub(crate) fn accept_move(&mut self, pose: Pose) {
        self.place(pose, Dirt::POSE);
    }

    /// Teleports it as its owner asked.
    pub(crate) fn accept_teleport(&mut self, pose: Pose) {
        self.place(pose, Dirt::POSE | Dirt::TELEPORT);
    }

    /// Hands it to a player, or back to [`Owner::SERVER`].
    pub fn set_owner(&mut self, owner: impl Into<Owner>) -> Result {
        let owner = owner.into();
        self.shared.check_owner(owner)?;
        self.change_traits(|traits| traits.owner = owner)
    }

    /// [`set_owner`](Self::set_owner), where that cannot fail.
    pub(super) fn hand_to(&mut self, owner: Owner) {
        self.set_traits(Traits {
            owner,
            ..self.traits
        });
    }

    /// See [`Blueprint::outlasts_owner`](crate::Blueprint::outlasts_owner).
    pub fn set_outlasts_owner(&mut self, on: bool) -> Result {
        self.shared
            .require_authority("change an entity's owner or flags")?;
        self.shared
            .journal
            .keep_for_save(self.slot, self.data, Dirt::STATE);
        self.data.outlasts_owner = on;
        Ok(())
    }

    /// Overrides distance for some clients. `Interest::default()` takes their override away.
    pub fn set_interest(&mut self, whom: impl Into<Whom>, interest: Interest) -> Result {
        self.shared.require_authority("set an entity's interest")?;
        let whom = whom.into();
        let mut rules = self.rules().to_vec();
        interest.put(whom, &mut rules);
        check_rules(&rules)?;
        let player = match whom {
            Whom::Player(player) => Some(player),
            _ => None,
        };
        self.set_rules(rules, player);
        Ok(())
    }

    /// Of the rules for single players, only that for `player` may differ from before.
    pub(super) fn set_rules(&mut self, rules: Vec<InterestRule>, player: Option<Owner>) {
        if rules == self.rules() {
            return;
        }
        self.touch(Dirt::STATE);
        if let Some(player) = player {
            let is_named = rules.iter().any(|rule| rule.player == Some(player));
            self.shared
                .ties
                .set(player, Tie::IsNamed, self.slot, is_named);
        }
        self.data.rare.get_or_insert_default().rules = rules;
    }

    /// See [`Blueprint::replicates`](crate::Blueprint::replicates).
    pub fn set_replicates(&mut self, on: bool) -> Result {
        if self.id.placement().is_some()
            && self.traits.load_on_client
            && on != self.traits.replicates
        {
            let problem = "clients load this entity from its level, which fixes `replicates`; \
                           hide it instead";
            return Err(Error::NotAllowed(problem.into()));
        }
        self.change_traits(|traits| traits.replicates = on)
    }

    /// See [`Blueprint::replicates_movement`](crate::Blueprint::replicates_movement).
    pub fn set_replicates_movement(&mut self, on: bool) -> Result {
        self.change_traits(|traits| traits.replicates_movement = on)
    }

    /// See [`Blueprint::always_relevant`](crate::Blueprint::always_relevant).
    pub fn set_always_relevant(&mut self, on: bool) -> Result {
        self.change_traits(|traits| traits.always_relevant = on)
    }

    /// See [`Blueprint::owner_writes`](crate::Blueprint::owner_writes).
    pub fn set_owner_writes(&mut self, on: bool) -> Result {
        self.change_traits(|traits| traits.owner_writes = on)
    }

    /// See [`Blueprint::update_frequency`](crate::Blueprint::update_frequency).
    pub fn set_update_frequency(&mut self, hertz: f32) -> Result {
        self.change_traits(|traits| traits.update_frequency = Some(hertz))
    }

    /// See [`Blueprint::prediction`](crate::Blueprint::prediction).
    pub fn set_prediction(&mut self, prediction: Prediction) -> Result {
        self.change_traits(|traits| traits.set_prediction(prediction))
    }

    fn change_traits(&mut self, change: impl FnOnce(&mut Traits)) -> Result {
        self.shared
            .require_authority("change an entity's owner or flags")?;
        let mut new = self.traits;
        change(&mut new);
        new.check()?;
        self.set_traits(new);
        Ok(())
    }

    fn set_traits(&mut self, mut new: Traits) {
        let old = self.traits;
        // A new ownership epoch voids the moves that the last writer has on their way.
        if new.owner != old.owner || new.owner_writes != old.owner_writes {
            new.ownership_epoch = old.ownership_epoch.wrapping_add(1);
        }
        if new != old {
            self.touch(Dirt::STATE | Dirt::POSE);
            self.shared
                .ties
                .change_owner(self.slot, old.owner, new.owner);
            self.data.traits = new;
        }
    }

    #[inline]
    pub(super) fn touch(&mut self, dirt: Dirt) {
        self.shared.journal.touch(self.slot, self.data, dirt);
    }
}
