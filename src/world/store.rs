//! Puts entities into slots and takes them out, for the library's own use: nothing here is checked.

use super::{Dirt, EntityData, World};
use crate::ids::{Entity, GuidPrefix, Owner};
use crate::mail::{EntityState, InterestRule};
use crate::pose::Pose;
use crate::roles::{NetMode, Role};

impl World {
    pub(crate) fn slot(&self, entity: Entity) -> Option<u32> {
        self.slots.get(&entity).copied()
    }

    /// Creates an entity or replaces its state, with no questions asked.
    pub(crate) fn put(&mut self, entity: Entity, state: EntityState) -> u32 {
        let (slot, dirt) = match self.slot(entity) {
            Some(slot) => (slot, Dirt::STATE | Dirt::POSE),
            None => (self.allocate(entity), Dirt::STATE | Dirt::NEW),
        };
        let role = match self.shared.local {
            _ if self.is_authority() => Role::Authority,
            Some(local) if state.traits.replicates && state.traits.is_simulated_by(local) => Role::AutonomousProxy,
            _ => Role::SimulatedProxy,
        };
        let data = &mut self.rows[slot as usize];
        self.shared.journal.touch(slot, data, dirt);
        self.shared.ties.change_owner(slot, data.owner(), state.traits.owner);
        data.traits = state.traits;
        data.pose = state.pose.get();
        data.components = state.components;
        if role == Role::AutonomousProxy {
            self.autonomous.insert(slot);
        } else if data.role == Role::AutonomousProxy {
            self.autonomous.remove(&slot);
            data.rare = None;
        }
        (data.role, data.alive) = (role, true);
        slot
    }

    /// For an entity that has just been put.
    pub(crate) fn set_rules(&mut self, slot: u32, rules: Vec<InterestRule>) {
        if !rules.is_empty() {
            let data = &mut self.rows[slot as usize];
            data.rare.get_or_insert_default().rules = rules;
            self.shared.ties.set_named(slot, data, true);
        }
    }

    fn allocate(&mut self, entity: Entity) -> u32 {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.rows.push(EntityData::default());
            self.rows.len() as u32 - 1
        });
        self.rows[slot as usize].id = entity;
        self.slots.insert(entity, slot);
        slot
    }

    pub(crate) fn remove(&mut self, entity: Entity) {
        let Some(slot) = self.slots.remove(&entity) else { return };
        let data = &mut self.rows[slot as usize];
        self.shared.journal.touch(slot, data, Dirt::STATE);
        data.alive = false;
        self.shared.ties.change_owner(slot, data.owner(), Owner::SERVER);
        self.shared.ties.set_named(slot, data, false);
        if self.shared.net_mode == NetMode::Client {
            self.autonomous.remove(&slot);
            self.release(slot);
        }
    }

    pub(super) fn release(&mut self, slot: u32) {
        self.rows[slot as usize] = EntityData::default();
        self.free.push(slot);
    }

    pub(crate) fn remove_where(&mut self, doomed: impl Fn(&EntityData) -> bool) {
        let doomed: Vec<_> = self.entities().filter(|data| doomed(data)).map(EntityData::id).collect();
        doomed.into_iter().for_each(|entity| self.remove(entity));
    }

    /// Moves the proxy in `slot`, if it is `entity` and is still a proxy.
    #[inline]
    pub(crate) fn place_proxy(&mut self, slot: u32, entity: Entity, pose: Pose) -> bool {
        let proxy =
            self.rows.get_mut(slot as usize).filter(|data| data.id == entity && data.role == Role::SimulatedProxy);
        let Some(data) = proxy else { return false };
        if data.pose != pose {
            self.shared.journal.touch(slot, data, Dirt::POSE);
            data.pose = pose;
        }
        true
    }

    /// On a client: the entities that it predicts or writes.
    pub(crate) fn autonomous(&self) -> impl Iterator<Item = &EntityData> {
        self.autonomous.iter().map(|&slot| &self.rows[slot as usize])
    }

    /// With `None`, or its own pose, an entity is drawn wherever it is put.
    pub(crate) fn set_drawn(&mut self, entity: Entity, drawn: Option<Pose>) {
        let Some(slot) = self.slot(entity) else { return };
        let data = &mut self.rows[slot as usize];
        let drawn = drawn.filter(|&drawn| drawn != data.pose);
        if drawn.unwrap_or(data.pose) != data.drawn_pose() {
            self.shared.journal.touched.get_mut().insert(slot);
        }
        if drawn.is_some() || data.rare.is_some() {
            data.rare.get_or_insert_default().drawn = drawn;
        }
    }

    /// Makes a client's world the truth, when its server is lost.
    pub(crate) fn take_authority(&mut self, guid_prefix: GuidPrefix) {
        self.shared.net_mode = NetMode::Standalone;
        self.autonomous.clear();
        self.guid_prefix = guid_prefix;
        // A client frees a slot as its entity goes, and an authority when it reads its journal. None may be freed twice.
        for slot in self.shared.journal.dirty.take().iter() {
            self.rows[slot as usize].dirt = Dirt::default();
        }
        for (slot, data) in (0..).zip(&mut self.rows).filter(|(_, data)| data.alive) {
            self.shared.journal.touch(slot, data, Dirt::STATE);
            self.shared.ties.set_named(slot, data, false);
            data.role = Role::Authority;
            data.rare = None;
            data.traits.owner_writes &= Some(data.traits.owner) == self.shared.local;
        }
    }
}
