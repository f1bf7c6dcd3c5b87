//! The entities of one world, as one peer has them.
//!
//! Entities live in slots. On an authority a slot is not reused before its despawn has been captured,
//! so the Replicator can index by slot and still read a dying entity's last state.

mod capture;
mod entity;
mod guids;
mod journal;
mod orders;
mod rewind;
mod soul;
mod store;
mod strides;
mod ties;
mod trail;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::blueprint::Blueprint;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::ids::{Entity, GuidPrefix, Owner, WorldId};
use crate::interest::{check_rules, is_hidden};
use crate::level::{Level, LevelLoader};
use crate::mail::{Sending, Value};
use crate::message::Message;
use crate::roles::NetMode;
use crate::schema::{Event, Input, Schema};
use crate::settings::{Limits, Settings, WorldSettings};
use crate::time::Rates;
pub use entity::{EntityData, EntityMut};
pub(crate) use guids::BodyRequest;
use journal::{Dirt, Journal};
pub(crate) use orders::Order;
pub(crate) use rewind::Rewind;
pub(crate) use soul::FrameInput;
pub use soul::Soul;
use strides::Strides;
use ties::{Tie, Ties};

/// The events that may wait for the Replicator.
const MAX_SENDINGS: usize = 1 << 20;

/// What an [`EntityMut`] needs beside its own entity.
pub(crate) struct Shared {
    catalog: Catalog,
    limits: Limits,
    net_mode: NetMode,
    /// The player at this peer.
    local: Option<Owner>,
    souls: BTreeMap<Owner, Soul>,
    journal: Journal,
    ties: Ties,
    names: RefCell<FxHashSet<Bytes>>,
}

impl Shared {
    /// Checks a value of this peer's own, and counts its exported names.
    fn check(&self, value: &Value) -> Result {
        value.check(self.catalog.schema(), &self.limits, |name| {
            let mut names = self.names.borrow_mut();
            if !names.contains(name) {
                Error::check_limit("the number of exported names", "names", self.limits.names, names.len() + 1)?;
                names.insert(Bytes::copy_from_slice(name));
            }
            Ok(())
        })
    }

    fn require_authority(&self, action: &str) -> Result {
        match self.net_mode {
            NetMode::Client => Err(Error::NotAllowed(format!("only the server can {action}"))),
            _ => Ok(()),
        }
    }

    fn check_owner(&self, owner: Owner) -> Result {
        if owner == Owner::SERVER || self.souls.contains_key(&owner) { Ok(()) } else { Err(no_player(owner)) }
    }
}

fn no_player(owner: Owner) -> Error {
    Error::NotFound(format!("player {owner} is not in this world"))
}

fn no_entity(entity: Entity) -> Error {
    Error::NotFound(format!("there is no entity {entity} in this world"))
}

/// A world's entities and players. The server and each client have their own.
pub struct World {
    rows: Vec<EntityData>,
    slots: FxHashMap<Entity, u32>,
    free: Vec<u32>,
    /// On a client: the slots whose role decides.
    autonomous: BTreeSet<u32>,
    shared: Shared,
    loader: Box<dyn LevelLoader>,
    spawned: u64,
    pub(crate) guid_prefix: GuidPrefix,
    pub(crate) id: WorldId,
    pub(crate) name: String,
    pub(crate) rates: Rates,
    /// The world's own settings, which its level may override.
    pub(crate) settings: WorldSettings,
    pub(crate) frame: u64,
    pub(crate) replaying: bool,
    /// The main level, then the additive ones, each with the instance of its load.
    pub(crate) levels: Vec<(Arc<Level>, u32)>,
    pub(crate) rewind: Rewind,
    strides: Strides,
    pub(crate) orders: Vec<Order>,
    sendings: Vec<Sending>,
    /// For the local player: events sent to it, and effects.
    pub(crate) inbox: Vec<crate::events::ClientEvent>,
    /// On a client: what the simulation has spawned ahead of the server.
    pub(crate) predicted_spawns: Vec<Entity>,
    pub(crate) body_request: Option<BodyRequest>,
    pub(crate) first_failure: Option<String>,
}

impl World {
    pub(crate) fn new(catalog: Catalog, loader: Box<dyn LevelLoader>, settings: &Settings, net_mode: NetMode) -> Self {
        let limits = settings.limits;
        Self {
            rows: Vec::new(),
            slots: FxHashMap::default(),
            free: Vec::new(),
            autonomous: BTreeSet::new(),
            shared: Shared {
                catalog,
                limits,
                net_mode,
                local: None,
                souls: BTreeMap::new(),
                journal: Journal::default(),
                ties: Ties::default(),
                names: RefCell::default(),
            },
            loader,
            spawned: 0,
            guid_prefix: GuidPrefix::default(),
            id: WorldId::default(),
            name: String::new(),
            rates: settings.rates(),
            settings: settings.world.clone(),
            frame: 0,
            replaying: false,
            levels: Vec::new(),
            rewind: Rewind::default(),
            strides: Strides::default(),
            orders: Vec::new(),
            sendings: Vec::new(),
            inbox: Vec::new(),
            predicted_spawns: Vec::new(),
            body_request: None,
            first_failure: None,
        }
    }

    /// The world's name on its server.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The main level, once one is loaded.
    pub fn level(&self) -> Option<&Level> {
        self.levels().next()
    }

    /// The main level, then the additive ones.
    pub fn levels(&self) -> impl Iterator<Item = &Level> {
        self.levels.iter().map(|(level, _)| &**level)
    }

    /// How this world is networked.
    pub fn net_mode(&self) -> NetMode {
        self.shared.net_mode
    }

    /// Whether this world is the truth, which is so in every mode but [`NetMode::Client`].
    pub fn is_authority(&self) -> bool {
        self.net_mode() != NetMode::Client
    }

    /// The player at this peer. A dedicated server has none.
    pub fn local_player(&self) -> Option<Owner> {
        self.shared.local
    }

    pub(crate) fn set_local_player(&mut self, owner: Owner) {
        self.shared.local = Some(owner);
    }

    /// The frame that is being simulated, or else the last one that was.
    pub fn frame(&self) -> u64 {
        self.frame
    }

    /// The seconds in a frame.
    pub fn dt(&self) -> f32 {
        self.rates.frame_time() as f32
    }

    /// Whether this frame has been simulated before, and is run again after a correction.
    pub fn is_replay(&self) -> bool {
        self.replaying
    }

    /// The number of entities.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether there are no entities.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Every entity, in no order that peers share.
    pub fn entities(&self) -> impl Iterator<Item = &EntityData> {
        self.rows.iter().filter(|data| data.alive)
    }

    /// Every entity that has a component, with a copy of it.
    pub fn with<T: crate::schema::Component>(&self) -> impl Iterator<Item = (&EntityData, T)> {
        self.entities().filter_map(|data| Some((data, data.get()?)))
    }

    /// An entity, if this peer has it.
    pub fn entity(&self, entity: Entity) -> Option<&EntityData> {
        self.slot(entity).map(|slot| &self.rows[slot as usize])
    }

    /// The prefab that an entity was made from.
    pub fn prefab_of(&self, entity: Entity) -> Option<uuid::Uuid> {
        self.catalog().prefab_uuid(self.entity(entity)?.traits.prefab)
    }

    /// An entity whose role here [decides](Role::decides).
    pub fn entity_mut(&mut self, entity: Entity) -> Result<EntityMut<'_>> {
        let slot = self.slot(entity).ok_or_else(|| no_entity(entity))?;
        let data = &mut self.rows[slot as usize];
        if !data.role.decides() {
            return Err(Error::NotAllowed(format!("entity {entity} is a proxy here, and only the server writes it")));
        }
        Ok(EntityMut { data, slot, shared: &self.shared })
    }

    /// The entities that this peer's simulation moves: on a client those that it predicts or writes,
    /// on an authority all but those that other players write.
    pub fn simulated(&mut self) -> impl Iterator<Item = EntityMut<'_>> {
        let (local, replaying) = (self.shared.local, self.replaying);
        let (all, some) =
            if self.is_authority() { (self.rows.len() as u32, None) } else { (0, Some(&self.autonomous)) };
        pick(&mut self.rows, &self.shared, (0..all).chain(some.into_iter().flatten().copied()))
            .filter(move |entity| entity.is_simulated(local, replaying))
    }

    /// Each simulated body with its player's input for this frame.
    pub fn controlled<T: Input>(&mut self) -> impl Iterator<Item = (EntityMut<'_>, T)> {
        let inputs = self.inputs::<T>().into_iter();
        let mut bodies: Vec<_> = inputs.filter_map(|(_, body, input)| Some((self.slot(body)?, input))).collect();
        bodies.sort_by_key(|&(slot, _)| slot);
        let (slots, inputs): (Vec<_>, Vec<_>) = bodies.into_iter().unzip();
        pick(&mut self.rows, &self.shared, slots.into_iter()).zip(inputs)
    }

    /// As [`controlled`](Self::controlled), by player and body, for a loop that also spawns or sends.
    pub fn inputs<T: Input>(&self) -> Vec<(Owner, Entity, T)> {
        let bodies = self.souls().filter_map(|soul| Some((soul, self.entity(soul.body()?)?)));
        bodies
            .filter(|(soul, body)| body.owner() == soul.owner() && body.is_simulated(self.shared.local, self.replaying))
            .map(|(soul, body)| (soul.owner(), body.id, soul.input()))
            .collect()
    }

    /// Creates an entity. A client can create only what it [predicts](Blueprint::predicted_by).
    pub fn spawn(&mut self, blueprint: impl Into<Blueprint>) -> Result<Entity> {
        let blueprint = blueprint.into();
        if !(blueprint.predicted && Some(blueprint.owner) == self.shared.local) {
            self.shared.require_authority("spawn what this client does not predict")?;
        }
        let state = blueprint.resolve(self.catalog())?;
        state.traits.check()?;
        check_rules(&blueprint.rules)?;
        self.shared.check_owner(blueprint.owner)?;
        self.check_room(1)?;
        state.components.iter().try_for_each(|value| self.shared.check(value))?;

        let entity = self.next_guid(&blueprint)?;
        let slot = self.put(entity, state);
        self.set_rules(slot, blueprint.rules);
        if !self.is_authority() {
            self.predicted_spawns.push(entity);
        }
        Ok(entity)
    }

    pub(crate) fn check_room(&self, more: usize) -> Result {
        Error::check_limit("the number of entities", "entities", self.shared.limits.entities, self.len() + more)
    }

    /// Removes an entity whose role here [decides](Role::decides).
    pub fn despawn(&mut self, entity: Entity) -> Result {
        if self.entity_mut(entity)?.traits.is_owner_written() {
            self.shared.require_authority("despawn an entity that its owner writes")?;
        }
        self.remove(entity);
        Ok(())
    }

    /// Sends an event from the server. On a client it does nothing, so that a shared step can call it.
    ///
    /// It reaches the players who have loaded the level: not one who is still loading, or has dropped.
    pub fn send<T: Event>(&mut self, to: impl Into<To>, event: T) -> Result {
        let event = Value::encode(self.shared.catalog.schema(), &event)?;
        self.shared.check(&event)?;
        if !self.is_authority() {
            return Ok(());
        }
        if self.sendings.len() >= MAX_SENDINGS {
            return Err(Error::Runtime(format!("{MAX_SENDINGS} events wait for the next send already")));
        }
        let find = |entity| self.slot(entity).ok_or_else(|| no_entity(entity));
        let (player, slot) = match to.into() {
            To::All => (None, None),
            To::Player(owner) => (Some(self.soul(owner).ok_or_else(|| no_player(owner))?.owner()), None),
            To::OwnerOf(entity) => find(entity).map(|slot| (Some(self.rows[slot as usize].owner()), Some(slot)))?,
            To::Viewers(entity) => (None, Some(find(entity)?)),
        };
        let data = slot.map(|slot| &self.rows[slot as usize]);
        if let Some(host) = self.shared.local.and_then(|local| self.soul(local))
            && host.arrived
            && player.is_none_or(|player| player == host.owner())
            && data.is_none_or(|data| !is_hidden(data.rules(), data.owner(), host.owner(), &host.groups))
        {
            let message = Message::new(self.schema(), event.clone(), Owner::SERVER, data.map(EntityData::id));
            self.inbox.push(crate::events::ClientEvent::Message(message));
        }
        if self.net_mode() != NetMode::Standalone {
            self.sendings.push(Sending { event, player, slot });
        }
        Ok(())
    }

    /// Raises an effect, such as a sound, for this peer's own player. It never travels, and it is marked
    /// when a replay raises it. A dedicated server drops it.
    pub fn raise<T: Event>(&mut self, effect: T) -> Result {
        if let Some(sender) = self.shared.local {
            let schema = self.schema();
            let effect = Message::new(schema, Value::encode(schema, &effect)?, sender, None);
            self.inbox.push(crate::events::ClientEvent::Effect { effect, frame: self.frame, replayed: self.replaying });
        }
        Ok(())
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.shared.catalog
    }

    pub(crate) fn schema(&self) -> &Schema {
        self.catalog().schema()
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.shared.limits
    }
}

impl EntityData {
    /// What an owner writes is not rolled back, so a replay leaves it alone.
    fn is_simulated(&self, local: Option<Owner>, replaying: bool) -> bool {
        self.alive
            && self.role.decides()
            && (!self.traits.is_owner_written() || Some(self.owner()) == local && !replaying)
    }
}

/// The rows at `slots`, which must ascend.
fn pick<'w>(
    rows: &'w mut [EntityData],
    shared: &'w Shared,
    slots: impl Iterator<Item = u32>,
) -> impl Iterator<Item = EntityMut<'w>> {
    let (mut rows, mut next) = (rows.iter_mut(), 0);
    slots.map_while(move |slot| {
        let data = rows.nth((slot - next) as usize)?;
        next = slot + 1;
        Some(EntityMut { data, slot, shared })
    })
}

/// Where the server sends an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum To {
    /// Every player in the world.
    All,
    /// One player.
    Player(Owner),
    /// An entity's owner. The event is addressed to the entity.
    OwnerOf(Entity),
    /// All who see an entity. The event is addressed to the entity.
    Viewers(Entity),
}

impl From<Owner> for To {
    fn from(owner: Owner) -> Self {
        Self::Player(owner)
    }
}

impl From<&Soul> for To {
    fn from(soul: &Soul) -> Self {
        Self::Player(soul.owner())
    }
}
