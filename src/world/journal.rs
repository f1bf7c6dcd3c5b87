//! Remembers what changed in a world, for the Replicator, the local player, an engine, spatial
//! queries and a save.
//!
//! Each pays only for what was touched, never for the size of the world.

use std::{
    cell::{Cell, RefCell},
    ops::BitOr,
};

use rustc_hash::FxHashMap;

use super::still::Still;
use super::tracker::Tracked;
use super::{EntityData, Store};
use crate::bits::BitSet;
use crate::events::ClientEvent;
use crate::ids::{Entity, Owner};
use crate::mail::Value;
use crate::pose::Pose;
use crate::roles::Role;
use crate::schema::Schema;

/// What changed in an entity since the last capture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Dirt(u8);

impl Dirt {
    /// It has moved or turned.
    pub const POSE: Self = Self(1);
    /// The move was a jump.
    pub const TELEPORT: Self = Self(2);
    /// Its traits, its rules, which components it has, or whether it is alive.
    pub const STATE: Self = Self(4);
    /// The Replicator has not heard of it.
    pub const NEW: Self = Self(8);
    /// The value of a component.
    pub const EDIT: Self = Self(16);
    /// Its parent, and so the space of its pose.
    pub const PARENT: Self = Self(32);

    /// Whether it has any of the flags of `other`.
    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for Dirt {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// An entity as the local player was last told of it.
struct Told {
    role: Role,
    owner: Owner,
    components: Vec<Value>,
}

impl Told {
    /// Tells how the entity differs now: its role, then the components that were set, then those
    /// that were removed. `retyped` is the last frame in which it gained or lost one.
    fn tell_changes(&self, data: &EntityData, retyped: u64, events: &mut Vec<ClientEvent>) {
        let entity = data.id;
        if self.role != data.role || self.owner != data.owner() {
            events.push(ClientEvent::RoleChanged {
                entity,
                role: data.role,
                owner: data.owner(),
            });
        }
        let changed = |component, frame| ClientEvent::Changed {
            entity,
            component,
            frame,
        };
        for new in data.components.iter() {
            let is_same = |old: &Value| old.r#type == new.ty && old.bytes == new.bytes();
            if !self.components.iter().any(is_same) {
                events.push(changed(new.key, new.frame));
            }
        }
        for old in &self.components {
            if data.components.find(old.message_type()).is_none() {
                events.push(changed(old.message_type(), retyped));
            }
        }
    }
}

/// An entity as it was before it moved.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub entity: Entity,
    pub parent: Option<Entity>,
    /// Its pose in the space of that parent.
    pub pose: Pose,
    /// Its count of teleports then. A different count later means that it has jumped since.
    pub teleports: u8,
}

/// The entities that have moved since the origins were last taken.
#[derive(Default)]
struct Origins {
    /// The slots that are in `list`, so that only the first move of each is kept.
    slots: BitSet,
    /// The origins, in the order of those first moves.
    list: Vec<Origin>,
    /// The interpolated components of each entity in which one has been written, as they were.
    values: FxHashMap<Entity, Vec<Value>>,
}

/// The slots whose entities may be elsewhere than the last spatial query found them.
#[derive(Default)]
struct Displaced {
    /// The slots that are in `list`.
    slots: BitSet,
    list: Vec<u32>,
}

/// Written through `&self`, so that many [`EntityMut`](super::EntityMut)s can be alive at once.
#[derive(Default)]
pub(super) struct Journal {
    /// The slots with dirt.
    pub dirty: RefCell<BitSet>,
    /// Whether there is a local player to tell.
    pub telling: Cell<bool>,
    /// Each entity whose state has changed since the player was last told, as it was then. `None`
    /// stands for one that the player did not know.
    told: RefCell<FxHashMap<Entity, Option<Told>>>,
    /// The last frame in which each of those gained or lost a component, if it did.
    retyped: RefCell<FxHashMap<Entity, u64>>,
    /// The slots touched in the present update.
    touched: RefCell<BitSet>,
    /// What a [`ChangeTracker`](super::ChangeTracker) has still to tell, once one has asked.
    pub tracked: RefCell<Option<Tracked>>,
    /// Where entities have moved from. It is kept only on an authority whose player draws between
    /// frames.
    origins: RefCell<Option<Origins>>,
    /// Whether a spatial query has been made, so that `displaced` is kept.
    locating: Cell<bool>,
    displaced: RefCell<Displaced>,
    /// The entities as of a save's frame, while they are being copied.
    pub still: Option<Box<RefCell<Still>>>,
}

impl Journal {
    /// Records that an entity is about to change. Call it before the change, as it keeps what was
    /// there.
    #[inline]
    pub fn touch(&self, slot: u32, data: &mut EntityData, dirt: Dirt) {
        self.keep_for_save(slot, data, dirt);
        if data.dirt == Dirt::default() {
            self.dirty.borrow_mut().insert(slot);
        }
        data.dirt = data.dirt | dirt;
        if self.locating.get() && dirt.has(Dirt::POSE | Dirt::STATE) {
            self.note_displaced(slot);
        }
        self.track(slot, !dirt.has(Dirt::STATE | Dirt::EDIT));
        if self.telling.get() {
            self.touched.borrow_mut().insert(slot);
            if dirt.has(Dirt::STATE | Dirt::EDIT) {
                self.note(data.id, data.alive.then_some(data));
            }
            if dirt.has(Dirt::POSE) {
                self.note_origin(slot, data);
            }
        }
    }

    /// The part of [`touch`](Self::touch) that a change needs even if no client hears of it.
    #[inline]
    pub fn keep_for_save(&self, slot: u32, data: &EntityData, dirt: Dirt) {
        if let Some(still) = &self.still {
            still.borrow_mut().before_change(slot, data, dirt);
        }
    }

    #[inline]
    pub fn track(&self, slot: u32, is_only_moved: bool) {
        if let Some(tracked) = &mut *self.tracked.borrow_mut() {
            tracked.note(slot, is_only_moved);
        }
    }

    /// Records that an entity is drawn differently, though its state is the same.
    pub fn redraw(&mut self, slot: u32) {
        self.touched.get_mut().insert(slot);
        self.track(slot, true);
    }

    fn note_displaced(&self, slot: u32) {
        let mut displaced = self.displaced.borrow_mut();
        if displaced.slots.insert(slot) {
            displaced.list.push(slot);
        }
    }

    /// The slots that may have moved, filled or emptied since the last call. The first call begins
    /// the record.
    pub fn take_displaced(&self) -> Vec<u32> {
        self.locating.set(true);
        let Displaced { slots, list } = &mut *self.displaced.borrow_mut();
        for &slot in &*list {
            slots.remove(slot);
        }
        std::mem::take(list)
    }

    /// Records that an entity gains or loses a component in this frame.
    pub fn note_types(&self, entity: Entity, frame: u64) {
        if self.telling.get() {
            self.retyped.borrow_mut().insert(entity, frame);
        }
    }

    /// Keeps an entity's interpolated components as they are, before the first write to one.
    pub fn note_values(&self, data: &EntityData, schema: &Schema) {
        if let Some(origins) = &mut *self.origins.borrow_mut() {
            origins
                .values
                .entry(data.id)
                .or_insert_with(|| data.interpolated_values(schema));
        }
    }

    fn note_origin(&self, slot: u32, data: &EntityData) {
        if let Some(origins) = &mut *self.origins.borrow_mut()
            && origins.slots.insert(slot)
        {
            origins.list.push(Origin {
                entity: data.id,
                parent: data.linked_parent(),
                pose: data.pose,
                teleports: data.teleports,
            });
        }
    }

    pub fn take_origins(&mut self) -> Vec<Origin> {
        let origins = self.origins.get_mut().get_or_insert_default();
        origins.slots.clear();
        std::mem::take(&mut origins.list)
    }

    /// Keeps what the player knows of an entity, unless an earlier change has done so.
    fn note(&self, entity: Entity, data: Option<&EntityData>) {
        self.told.borrow_mut().entry(entity).or_insert_with(|| {
            data.map(|data| Told {
                role: data.role,
                owner: data.owner(),
                components: data.components.to_values(),
            })
        });
    }

    /// Whether there is a local player, who has been told of this living entity.
    pub fn has_shown(&self, entity: Entity) -> bool {
        self.telling.get() && !matches!(self.told.borrow().get(&entity), Some(None))
    }

    /// An entity's components as the local player was last told them, if they may have changed
    /// since.
    pub fn components_told(&self, entity: Entity) -> Option<Vec<Value>> {
        Some(
            self.told
                .borrow()
                .get(&entity)?
                .as_ref()?
                .components
                .clone(),
        )
    }
}

impl Store {
    /// Starts telling the local player of changes, beginning with every entity there is.
    pub fn start_telling(&mut self) {
        let journal = &self.shared.journal;
        if journal.telling.get() {
            return;
        }
        journal.telling.set(true);
        for (slot, data) in (0..).zip(&self.rows) {
            if data.alive {
                journal.touched.borrow_mut().insert(slot);
                journal.note(data.id, None);
            }
        }
    }

    /// What has moved since the last call, and from where. The first call begins the record.
    pub fn take_origins(&mut self) -> Vec<Origin> {
        self.shared.journal.take_origins()
    }

    /// The interpolated components that have been written since the last call, as they were before.
    pub fn take_former_values(&mut self) -> FxHashMap<Entity, Vec<Value>> {
        let origins = self.shared.journal.origins.get_mut();
        std::mem::take(&mut origins.get_or_insert_default().values)
    }

    /// Begins an update: nothing is touched yet.
    pub fn forget_touched(&mut self) {
        self.shared.journal.touched.get_mut().clear();
    }

    /// Tells the net changes since the last call, so what a rollback undid and redid goes unsaid.
    /// `messages` come after the spawns that they may refer to, and before the despawns.
    pub fn tell(
        &mut self,
        messages: impl IntoIterator<Item = ClientEvent>,
        events: &mut Vec<ClientEvent>,
    ) {
        let journal = &mut self.shared.journal;
        let mut told = Vec::from_iter(journal.told.take());
        // The same order on every peer, whatever the order of arrival.
        told.sort_unstable_by_key(|&(entity, _)| entity);
        let retyped = journal.retyped.take();
        let mut gone = Vec::new();
        for (entity, told) in told {
            match (told, self.entity(entity)) {
                (None, None) => {}
                (None, Some(_)) => events.push(ClientEvent::Spawned(entity)),
                (Some(_), None) => gone.push(ClientEvent::Despawned(entity)),
                (Some(told), Some(data)) => {
                    let retyped = retyped.get(&entity).copied().unwrap_or_default();
                    told.tell_changes(data, retyped, events);
                }
            }
        }
        events.extend(messages.into_iter().chain(gone));
    }

    /// The entities that spawned, moved or changed in the present update.
    pub(super) fn touched(&self) -> impl Iterator<Item = &EntityData> {
        let mut slots: Vec<_> = self.shared.journal.touched.borrow().iter().collect();
        self.add_descendants_in_order(&mut slots);
        slots
            .into_iter()
            .filter_map(|slot| self.rows.get(slot as usize))
            .filter(|data| data.alive)
    }
}
