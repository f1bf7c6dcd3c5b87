//! Turns the packets of one epoch into whole entities, poses and events.
//!
//! It keeps each entity as the server last described it. A record older than the last of its handle is
//! skipped, so what comes out never goes back, in whatever order the packets come in.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::{
    baselines::{Baseline, Baselines},
    by_handle::ByHandle,
};
use crate::bits::{BadBits, BitReader};
use crate::catalog::Catalog;
use crate::entity_state::read_traits;
use crate::ids::{Entity, LevelKey, Owner};
use crate::mail::{
    EntityState, GameEvent, PoseData, PoseSample, ProxyState, ReceivedEvent, ServerPacket,
    StateCorrection, Templates, Update, Value, export_entry,
};
use crate::message;
use crate::pose::Pose;
use crate::pose_format::Format;
use crate::replication::codec::{Body, Heads};
use crate::replication::record::{Head, RecordHeads};
use crate::schema::{Export, Form, Kind, Malformed};
use crate::settings::Limits;
use crate::time::Round;

/// What no server sends.
#[derive(Debug, thiserror::Error)]
pub(super) enum BadPacket {
    #[error(transparent)]
    Bits(#[from] BadBits),
    #[error(transparent)]
    Value(#[from] Malformed),
    #[error("{0}")]
    Other(&'static str),
}

type Result<T = ()> = std::result::Result<T, BadPacket>;

#[derive(Default)]
struct Slot {
    entity: Entity,
    /// `None` before the spawn and after the despawn.
    state: Option<EntityState>,
    /// The rounds of the last record, and of the last despawn.
    round: Round,
    despawned: Round,
    baselines: Baselines,
    /// The serial of the last latest-only event of each type.
    serials: Vec<(u32, u64)>,
}

pub(super) struct Decoder {
    catalog: Catalog,
    limits: Limits,
    player: Owner,
    format: Format,
    slots: ByHandle<Slot>,
    /// Which handle has each placed entity. A level that is loaded again brings its GUIDs under new ones.
    placed: FxHashMap<Entity, u32>,
    templates: FxHashMap<LevelKey, Templates>,
    exports: FxHashMap<u32, Export>,
    serials: Vec<(u32, u64)>,
}

impl Decoder {
    pub fn new(catalog: Catalog, limits: Limits, player: Owner, format: Format) -> Self {
        let (slots, placed, templates, exports, serials) = Default::default();
        Self {
            catalog,
            limits,
            player,
            format,
            slots,
            placed,
            templates,
            exports,
            serials,
        }
    }

    pub fn add_level(&mut self, templates: Templates) {
        self.templates.insert(LevelKey(templates.level), templates);
    }

    pub fn remove_level(&mut self, level: LevelKey) {
        self.templates.remove(&level);
    }

    /// Returns what the packet says, and whether all of it could be applied.
    pub fn decode(&mut self, packet: ServerPacket) -> Result<(Update, bool)> {
        let (frame, round) = (packet.frame, self.format.rates.round_of(packet.frame));
        let mut update = Update {
            frame,
            epoch: packet.epoch,
            ..Update::default()
        };
        for entry in packet.exports {
            let export = match entry
                .value
                .ok_or(BadPacket::Other("an export has no value"))?
            {
                export_entry::Value::Name(name) => Export::Name(Bytes::copy_from_slice(&name)),
                export_entry::Value::Object(guid) => Export::Object(Entity::from_bits(guid)),
            };
            self.exports.insert(entry.index, export);
        }
        let whole = self.read_poses(&packet.poses, round, &mut update)?;
        let (mut bits, mut heads) = (BitReader::new(&packet.records), RecordHeads::default());
        while !bits.is_done() {
            let (handle, head) = heads.read(&mut bits)?;
            self.read_record(&mut bits, handle, head, round, &mut update)?;
        }
        for event in packet.events {
            update.events.extend(self.read_event(event, round)?);
        }
        for (guids, is_refused) in [(packet.missing, true), (packet.departed, false)] {
            let absent = |entity| StateCorrection {
                entity,
                frame,
                state: None,
                is_refused,
            };
            update
                .corrections
                .extend(guids.into_iter().map(Entity::from_bits).map(absent));
        }
        Ok((update, whole))
    }

    fn slot(&mut self, handle: u32) -> Result<&mut Slot> {
        // A handle stays taken until its despawn is confirmed, so there can be more than entities.
        if handle as usize >= 4 * self.limits.entities {
            return Err(BadPacket::Other("a handle is beyond the limit `entities`"));
        }
        Ok(self.slots.get_or_default(handle))
    }

    fn read_poses(&mut self, poses: &[u8], round: Round, update: &mut Update) -> Result<bool> {
        let (mut bits, mut heads, mut whole) = (BitReader::new(poses), Heads::default(), true);
        update.samples.reserve(poses.len() / 2);
        while !bits.is_done() {
            let (handle, mark) = heads.read(&mut bits)?;
            let body = Body::read(&mut bits, mark)?;
            let slot = self.slot(handle)?;
            if round < slot.despawned {
                continue;
            }
            let late = slot
                .baselines
                .newest()
                .is_some_and(|newest| newest.round > round);
            match slot.baselines.decode(round, mark, &body) {
                Some(pose) => update
                    .samples
                    .extend(self.sample(handle, &pose, late, update.frame)),
                None => whole = false,
            }
        }
        Ok(whole)
    }

    /// A pose that comes before its spawn is only kept. `sent` is the frame of the packet that is being read.
    fn sample(&self, handle: u32, pose: &Baseline, late: bool, sent: u64) -> Option<PoseSample> {
        let (slot, rates) = (&self.slots[handle], self.format.rates);
        // A server that runs several frames at once, as a host may, captures a round after its first frame.
        let frame = if pose.round == rates.round_of(sent) {
            sent
        } else {
            rates.frame_of(pose.round)
        };
        Some(PoseSample {
            update_frequency: slot.state.as_ref()?.traits.update_frequency,
            entity: slot.entity,
            frame,
            pose: PoseData::of(self.format.pose(pose.tier, &pose.steps)),
            tier: pose.tier as u32,
            resting: pose.resting,
            teleported: rates.frame_of(pose.teleported),
            late,
        })
    }

    fn read_record(
        &mut self,
        bits: &mut BitReader,
        handle: u32,
        head: Head,
        round: Round,
        update: &mut Update,
    ) -> Result {
        let slot = self.slot(handle)?;
        let (is_new, was) = (
            round > slot.round,
            slot.state.as_ref().map(|state| (slot.entity, state.traits)),
        );
        // A record that is skipped is read all the same, to get to the next.
        let (entity, mut state, has_changes) = match head {
            Head::Despawn => (slot.entity, None, false),
            Head::Update => (
                slot.entity,
                if is_new { slot.state.take() } else { None },
                true,
            ),
            Head::Spawn(entity) => {
                let has_changes = bits.flag()?;
                let prefab = if has_changes { bits.number(0)? } else { 0 };
                (entity, self.template(entity, prefab)?, has_changes)
            }
        };
        if has_changes {
            self.read_changes(bits, state.as_mut().unwrap_or(&mut EntityState::plain()))?;
        }
        if !is_new {
            return Ok(());
        }

        let slot = &mut self.slots[handle];
        (slot.entity, slot.round) = (entity, round);
        if head == Head::Despawn {
            (slot.despawned, slot.serials) = (round, Vec::new());
            slot.baselines.forget_until(round - 1);
        }
        let superseded = entity.placement().is_some()
            && !self.claim_placed(entity, handle, round, state.is_some());
        let slot = &mut self.slots[handle];
        slot.state = state.filter(|_| !superseded);
        let mut state = slot.state.clone();
        let Some(traits) = state
            .as_ref()
            .map(|state| state.traits)
            .or(was.map(|(_, traits)| traits))
            .filter(|_| !superseded)
        else {
            return Ok(());
        };
        if traits.is_predicted_by(self.player) {
            update.corrections.push(StateCorrection {
                entity,
                frame: update.frame,
                state,
                is_refused: false,
            });
            return Ok(());
        }
        let slot = &self.slots[handle];
        if let Some((state, newest)) = state
            .as_mut()
            .zip(slot.baselines.newest())
            .filter(|_| !traits.is_written_by(self.player))
        {
            state.pose = PoseData::of(self.format.pose(newest.tier, &newest.steps));
        }
        if was.is_none() {
            let sent = update.frame;
            update.samples.extend(
                slot.baselines
                    .since(round)
                    .filter_map(|pose| self.sample(handle, pose, false, sent)),
            );
        }
        update.states.push(ProxyState { entity, state });
        Ok(())
    }

    /// Whether this handle speaks for a placed entity, rather than one of an earlier or later load.
    fn claim_placed(&mut self, entity: Entity, handle: u32, round: Round, present: bool) -> bool {
        if let Some(other) = self
            .placed
            .get(&entity)
            .filter(|&&other| other != handle)
            .map(|&other| &mut self.slots[other])
        {
            if !present || other.round > round {
                return false;
            }
            other.state = None;
        }
        if present {
            self.placed.insert(entity, handle)
        } else {
            self.placed.remove(&entity)
        };
        true
    }

    /// What a spawn's changes apply to. `None` for an entity of a level that has been unloaded.
    fn template(&self, entity: Entity, prefab: u32) -> Result<Option<EntityState>> {
        let placed = match entity
            .placement()
            .map(|(level, index)| (self.templates.get(&level), index))
        {
            Some((None, _)) => return Ok(None),
            Some((Some(level), index)) => level
                .entities
                .get(index)
                .and_then(|template| template.state.as_ref()),
            None => None,
        };
        let mut state = match placed.or(self.catalog.prefab_by_index(prefab)) {
            Some(state) => state.clone(),
            None if prefab == 0 => EntityState::plain(),
            None => return Err(BadPacket::Other("a spawn names an unknown prefab")),
        };
        for value in &mut state.components {
            value.bytes = value
                .ty(self.catalog.schema())
                .as_seen(&value.bytes, Form::PUBLIC);
        }
        Ok(Some(state))
    }

    fn read_changes(&self, bits: &mut BitReader, state: &mut EntityState) -> Result {
        if bits.flag()? {
            read_traits(bits, &mut state.traits)?;
        }
        let mut pose: crate::error::Result<Pose> = Ok(state.pose.get());
        if bits.flag()? {
            let position = [bits.float()?, bits.float()?, bits.float()?];
            pose = pose.and_then(|pose| pose.with_position(position));
        }
        if bits.flag()? {
            let rotation = [bits.float()?, bits.float()?, bits.float()?, bits.float()?];
            pose = pose.and_then(|pose| pose.with_rotation(rotation));
        }
        state.pose = PoseData::of(pose.map_err(|_| BadPacket::Other("a pose is not valid"))?);

        while bits.flag()? {
            let index = bits.number(1)?;
            let ty = self
                .catalog
                .schema()
                .of_kind(index, Kind::Component)
                .ok_or(BadPacket::Other("a component's type is unknown"))?;
            if bits.flag()? {
                state.components.retain(|value| value.r#type != index);
                continue;
            }
            let held = state.components.iter().find(|value| value.r#type == index);
            let mut leaves = ty.split(held.map_or(&Bytes::new(), |value| &value.bytes))?;
            let mut next = 0usize;
            while bits.flag()? {
                let leaf = next.saturating_add(bits.number(0)? as usize);
                let (exact, wire) = (bits.flag()?, bits.blob()?);
                *leaves.get_mut(leaf).ok_or(BadBits)? =
                    ty.leaf_from_wire(leaf, &wire, exact, &|index| self.import(index))?;
                next = leaf + 1;
            }
            message::put(&mut state.components, Value::new(ty, ty.join(&leaves)));
        }
        Ok(())
    }

    fn import(&self, index: u32) -> Option<Export> {
        self.exports.get(&index).cloned()
    }

    /// `None` for an event that is superseded, or came before what it is addressed to.
    fn read_event(&mut self, event: GameEvent, round: Round) -> Result<Option<ReceivedEvent>> {
        let ty = self
            .catalog
            .schema()
            .of_kind(event.r#type, Kind::Event)
            .ok_or(BadPacket::Other("an event's type is unknown"))?;
        let value = Value::new(
            ty,
            ty.from_wire(&event.payload, &|index| self.import(index))?,
        );
        let entity = event.entity.map(Entity::from_bits);
        // One that comes with its entity's despawn, as an explosion does, is in time.
        let is_there = |slot: &Slot| match slot.state {
            Some(_) => slot.round >= event.needs,
            None => slot.despawned == round && event.needs == 0,
        };
        let serials = match event.handle.map(|handle| self.slots.get_mut(handle)) {
            None => &mut self.serials,
            Some(Some(slot)) if Some(slot.entity) == entity && is_there(slot) => &mut slot.serials,
            Some(_) => return Ok(None),
        };
        if event.serial != 0 {
            match serials.iter_mut().find(|(ty, _)| *ty == event.r#type) {
                Some((_, last)) if *last >= event.serial => return Ok(None),
                Some((_, last)) => *last = event.serial,
                None => serials.push((event.r#type, event.serial)),
            }
        }
        Ok(Some(ReceivedEvent {
            event: value,
            entity,
        }))
    }
}
