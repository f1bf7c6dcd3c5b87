//! Turns the packets of one epoch into whole entities, poses and events.
//!
//! It keeps each entity as the server last described it. A record older than the last of its handle
//! is skipped, and live numbers wait for the record that they belong with. So what comes out is a
//! state that the entity had and never goes back, in whatever order the packets come in.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::approach::approach_to;
use super::baselines::{Baseline, Baselines};
use super::by_handle::ByHandle;
use super::changes::{ChangeReader, Remarks};
use super::live::{Buffers, Live};
use crate::bits::{BadBits, BitReader};
use crate::catalog::Catalog;
use crate::ids::{Entity, LevelKey, Owner};
use crate::mail::{
    EntityState, ExportEntry, GameEvent, PoseData, PoseSample, ProxyState, ReceivedEvent,
    ServerPacket, StateCorrection, Templates, Traits, Update, Value, export_entry,
};
use crate::pose_format::{Format, precision};
use crate::replication::codec::{Body, Heads};
use crate::replication::flags::Usual;
use crate::replication::record::{Head, Notes, RecordHeads};
use crate::schema::{Export, Form, Kind, Malformed, Schema};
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

pub(super) type Result<T = ()> = std::result::Result<T, BadPacket>;

/// A packet, decoded.
pub(super) struct Decoded {
    pub update: Update,
    /// No pose of it lacked its baseline.
    pub is_whole: bool,
}

/// The newest latest-only event of one type.
struct LatestEvent {
    ty: u32,
    serial: u64,
}

/// What is known under one handle.
#[derive(Default)]
struct Slot {
    /// The entity that was last spawned under this handle.
    entity: Entity,
    /// The entity as the server last described it. It is `None` before the spawn and after the
    /// despawn.
    state: Option<EntityState>,
    /// The round of the last record.
    round: Round,
    /// The round of the last despawn.
    despawned: Round,
    /// The round of the last change of parent. Older poses are in another space.
    reparented: Round,
    baselines: Baselines,
    /// The numbers that ride with its poses, once a record has listed any.
    live: Option<Box<Live>>,
    /// The newest latest-only events that were addressed to the entity.
    latest_events: Vec<LatestEvent>,
}

impl Slot {
    /// Applies the newest live numbers that belong with the state. Returns their round, if they
    /// change it.
    fn catch_up(&mut self, schema: &Schema, buffers: &mut Buffers) -> Result<Option<Round>> {
        let (Some(live), Some(state)) = (&mut self.live, &mut self.state) else {
            return Ok(None);
        };
        let after = self.round.max(live.round);
        let Some((round, reading)) = self.baselines.newest_reading(after, self.round) else {
            return Ok(None);
        };
        live.round = round;
        let has_changed = live.apply(reading, &mut state.components, schema, buffers)?;
        Ok(has_changed.then_some(round))
    }

    /// Does what a new record means for all but the state.
    fn follow_record(
        &mut self,
        head: Head,
        round: Round,
        notes: &Notes,
        schema: &Schema,
    ) -> Result {
        if head == Head::Despawn {
            self.despawned = round;
            self.reparented = 0;
            self.latest_events = Vec::new();
            self.baselines.forget_until(round - 1);
        }
        if head != Head::Update {
            self.live = None;
        }
        if let Some(leaves) = &notes.live {
            self.live.get_or_insert_default().list(leaves, schema)?;
        }
        if let Some(live) = &mut self.live {
            live.applied = None;
        }
        Ok(())
    }

    /// Whether numbers from after this round have been applied. Nothing else has changed since the
    /// last record then, so a record of that round has only older numbers to add.
    fn is_ahead_of(&self, round: Round) -> bool {
        self.state.is_some() && self.live.as_ref().is_some_and(|live| live.round >= round)
    }
}

/// What goes with a handle's newest state.
#[derive(Default)]
struct Occasion {
    /// The traits that it had before. `None` if the handle had no entity until now.
    traits_before: Option<Traits>,
    /// The frame since which it has had this state, or this parent if that is new.
    frame: u64,
    /// The client shares a group with the entity's owner.
    is_in_group: bool,
    /// The entity has got another parent since the state before.
    is_reparented: bool,
}

pub(super) struct Decoder {
    catalog: Catalog,
    limits: Limits,
    player: Owner,
    format: Format,
    slots: ByHandle<Slot>,
    /// Which handle has each entity. A level that is loaded again, or a save that is restored,
    /// brings its GUIDs under new ones.
    holders: FxHashMap<Entity, u32>,
    /// The placed entities of each loaded level, which their spawns are relative to.
    templates: FxHashMap<LevelKey, Templates>,
    /// The names and objects that the server has exported, by index.
    exports: FxHashMap<u32, Export>,
    /// The newest latest-only events that came without a handle.
    latest_events: Vec<LatestEvent>,
    /// The handles for which the packet that is being read has live numbers.
    with_numbers: Vec<u32>,
    /// The memory in which those are applied.
    buffers: Buffers,
}

impl Decoder {
    pub fn new(catalog: Catalog, limits: Limits, player: Owner, format: Format) -> Self {
        Self {
            catalog,
            limits,
            player,
            format,
            slots: ByHandle::default(),
            holders: FxHashMap::default(),
            templates: FxHashMap::default(),
            exports: FxHashMap::default(),
            latest_events: Vec::new(),
            with_numbers: Vec::new(),
            buffers: Buffers::default(),
        }
    }

    pub fn add_level(&mut self, templates: Templates) {
        self.templates.insert(LevelKey(templates.level), templates);
    }

    pub fn remove_level(&mut self, level: LevelKey) {
        self.templates.remove(&level);
    }

    pub fn decode(&mut self, packet: ServerPacket) -> Result<Decoded> {
        let frame = packet.frame;
        let round = self.format.rates.round_of(frame);
        let mut update = Update {
            frame,
            epoch: packet.epoch,
            ..Update::default()
        };

        // Records and events may refer to the packet's exports, a spawn takes up its poses, and an
        // event needs its entity's record. Hence this order.
        let usual = Usual::of(&packet);
        for entry in packet.exports {
            self.add_export(entry)?;
        }
        let is_whole = self.read_poses(&packet.poses, usual, round, &mut update)?;
        self.read_records(&packet.records, round, &mut update)?;
        self.apply_numbers(&mut update)?;
        for event in packet.events {
            if let Some(event) = self.read_event(event, round)? {
                update.events.push(event);
            }
        }
        for (guids, is_refused) in [(packet.missing, true), (packet.departed, false)] {
            let absent = guids.into_iter().map(|guid| StateCorrection {
                entity: Entity::from_bits(guid),
                frame,
                state: None,
                is_refused,
                is_in_group: false,
            });
            update.corrections.extend(absent);
        }
        Ok(Decoded { update, is_whole })
    }

    fn add_export(&mut self, entry: ExportEntry) -> Result {
        let export = match entry.value {
            Some(export_entry::Value::Name(name)) => Export::Name(Bytes::copy_from_slice(&name)),
            Some(export_entry::Value::Object(guid)) => Export::Object(Entity::from_bits(guid)),
            None => return Err(BadPacket::Other("an export has no value")),
        };
        self.exports.insert(entry.index, export);
        Ok(())
    }

    fn slot(&mut self, handle: u32) -> Result<&mut Slot> {
        // A handle stays taken until its despawn is confirmed, so there can be more than entities.
        if handle as usize >= 4 * self.limits.entities {
            return Err(BadPacket::Other("a handle is beyond the limit `entities`"));
        }
        Ok(self.slots.get_or_default(handle))
    }

    /// Returns whether every pose found its baseline.
    fn read_poses(
        &mut self,
        poses: &[u8],
        usual: Usual,
        round: Round,
        update: &mut Update,
    ) -> Result<bool> {
        let mut bits = BitReader::new(poses);
        let mut heads = Heads::default();
        let mut is_whole = true;
        update.samples.reserve(poses.len() / 2);
        while !bits.is_done() {
            let (handle, mark) = heads.read(&mut bits)?;
            let body = Body::read(&mut bits, mark, usual)?;
            let slot = self.slot(handle)?;
            // It is of an entity that had the handle before.
            if round < slot.despawned {
                continue;
            }
            let late = slot
                .baselines
                .newest()
                .is_some_and(|newest| newest.round > round);
            let Some(pose) = slot.baselines.decode(round, mark, &body) else {
                is_whole = false;
                continue;
            };
            if pose.reading.is_some() {
                self.with_numbers.push(handle);
            }
            let is_old = body.flags.rider.is_some_and(|rider| rider.is_pose_old);
            if !is_old && let Some(sample) = self.sample(handle, &pose, update.frame) {
                update.samples.push(PoseSample { late, ..sample });
            }
        }
        Ok(is_whole)
    }

    /// Passes on the states that the packet's live numbers make.
    fn apply_numbers(&mut self, update: &mut Update) -> Result {
        update.states.reserve(self.with_numbers.len());
        for at in 0..self.with_numbers.len() {
            let handle = self.with_numbers[at];
            let slot = &mut self.slots[handle];
            if let Some(round) = slot.catch_up(self.catalog.schema(), &mut self.buffers)? {
                let occasion = Occasion {
                    traits_before: slot.state.as_ref().map(|state| state.traits),
                    frame: self.frame_of(round, update.frame),
                    ..Occasion::default()
                };
                self.report(handle, occasion, update);
            }
        }
        self.with_numbers.clear();
        Ok(())
    }

    /// The frame in which a round was captured. `sent` is that of the packet that is being read.
    fn frame_of(&self, round: Round, sent: u64) -> u64 {
        let rates = self.format.rates;
        // A server that runs several frames at once, as a host may, captures a round after its
        // first frame.
        if round == rates.round_of(sent) {
            sent
        } else {
            rates.frame_of(round)
        }
    }

    /// A pose that comes before its spawn is only kept. `sent` is the frame of the packet that is
    /// being read.
    fn sample(&self, handle: u32, pose: &Baseline, sent: u64) -> Option<PoseSample> {
        let slot = &self.slots[handle];
        let rates = self.format.rates;
        let state = slot.state.as_ref()?;
        if pose.round < slot.reparented {
            return None;
        }
        Some(PoseSample {
            update_frequency: state.traits.update_frequency,
            entity: slot.entity,
            frame: self.frame_of(pose.round, sent),
            pose: self.pose_of(pose, state),
            tier: pose.tier as u32,
            resting: pose.resting,
            teleported: rates.frame_of(pose.teleported),
            late: false,
        })
    }

    /// The local pose that an entity in this state was sent.
    #[inline]
    fn pose_of(&self, pose: &Baseline, state: &EntityState) -> PoseData {
        let precision = precision(pose.tier, state.parent.is_some());
        PoseData::of(self.format.pose(precision, &pose.steps))
    }

    fn read_records(&mut self, records: &[u8], round: Round, update: &mut Update) -> Result {
        let mut bits = BitReader::new(records);
        let mut heads = RecordHeads::default();
        while !bits.is_done() {
            let (handle, head) = heads.read(&mut bits)?;
            self.read_record(&mut bits, handle, head, round, update)?;
        }
        Ok(())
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
        let recorded = slot.round;
        let is_later = round > recorded;
        let is_new = is_later && (head == Head::Despawn || !slot.is_ahead_of(round));
        let traits_before = slot.state.as_ref().map(|state| state.traits);
        slot.round = recorded.max(round);

        // A record that is skipped is read all the same, to get to the next.
        let (entity, mut state, has_changes) = match head {
            Head::Despawn => (slot.entity, None, false),
            Head::Update if is_new => (slot.entity, slot.state.take(), true),
            Head::Update => (slot.entity, None, true),
            Head::Spawn(entity) => {
                let has_changes = bits.flag()?;
                let prefab = if has_changes { bits.number(0)? } else { 0 };
                (entity, self.template(entity, prefab)?, has_changes)
            }
        };
        let mut remarks = Remarks::default();
        if has_changes {
            let reader = ChangeReader {
                schema: self.catalog.schema(),
                exports: &self.exports,
                round,
                edited_until: if state.is_some() {
                    recorded
                } else {
                    Round::MAX
                },
            };
            remarks = reader.read(bits, state.as_mut().unwrap_or(&mut EntityState::plain()))?;
        }
        if !is_new {
            return Ok(());
        }

        let Remarks { notes, reparented } = remarks;
        let slot = &mut self.slots[handle];
        slot.entity = entity;
        let reparented = reparented.filter(|&round| round > slot.reparented);
        slot.reparented = reparented.unwrap_or(slot.reparented);
        slot.follow_record(head, round, &notes, self.catalog.schema())?;
        let is_holder = head == Head::Update && state.is_some();
        if !is_holder && !self.claim(entity, handle, round, state.is_some()) {
            self.slots[handle].state = None;
            return Ok(());
        }
        self.slots[handle].state = state;
        let reparented = reparented.filter(|_| traits_before.is_some());
        let since = reparented.unwrap_or(round.saturating_sub(notes.age));
        let occasion = Occasion {
            traits_before,
            frame: self.frame_of(since, update.frame),
            is_in_group: notes.is_in_group,
            is_reparented: reparented.is_some(),
        };
        self.report(handle, occasion, update);

        // Numbers may have been waiting for this record.
        if self.slots[handle].live.is_some() {
            self.with_numbers.push(handle);
        }
        Ok(())
    }

    /// Adds a handle's newest state to `update`.
    fn report(&mut self, handle: u32, occasion: Occasion, update: &mut Update) {
        let Occasion {
            traits_before,
            frame,
            is_in_group,
            is_reparented,
        } = occasion;
        let slot = &self.slots[handle];
        let entity = slot.entity;
        let mut state = slot.state.clone();
        // An entity that is gone is reported by the traits that it had.
        let Some(traits) = state.as_ref().map(|state| state.traits).or(traits_before) else {
            return;
        };
        if traits.is_predicted_by(self.player) {
            update.corrections.push(StateCorrection {
                entity,
                frame: update.frame,
                state,
                is_refused: false,
                is_in_group,
            });
            return;
        }
        if let Some(state) = &mut state
            && let Some(newest) = slot.baselines.newest()
            && !newest.is_at_home
            && !traits.is_written_by(self.player)
        {
            state.pose = self.pose_of(newest, state);
        }
        let mut approach = None;
        if let Some(state) = state.as_ref().filter(|_| traits_before.is_some()) {
            let (newest, live) = (slot.baselines.newest(), slot.live.as_deref());
            let schema = self.catalog.schema();
            approach = approach_to(state, frame, newest, live, schema, &self.format);
        }
        // The poses that came before a spawn have only been kept so far, and those that came with a
        // new parent were read in the old one's space.
        if is_reparented {
            update.samples.retain(|sample| sample.entity != entity);
        }
        if traits_before.is_none() || is_reparented {
            for pose in slot
                .baselines
                .since(slot.round)
                .filter(|pose| !pose.is_at_home)
            {
                if let Some(sample) = self.sample(handle, pose, update.frame) {
                    update.samples.push(sample);
                }
            }
        }
        if let Some(live) = &mut self.slots[handle].live {
            live.reported = frame;
            live.reported_gap = approach.map_or(0.0, |approach| approach.gap);
        }
        update.states.push(ProxyState {
            entity,
            state,
            frame,
            approach,
            is_reparented,
        });
    }

    /// Whether this handle speaks for an entity, rather than one of an earlier or later life of it.
    fn claim(&mut self, entity: Entity, handle: u32, round: Round, present: bool) -> bool {
        if let Some(&holder) = self.holders.get(&entity)
            && holder != handle
        {
            let other = &mut self.slots[holder];
            if !present || other.round > round {
                return false;
            }
            other.state = None;
        }
        if present {
            self.holders.insert(entity, handle);
        } else {
            self.holders.remove(&entity);
        }
        true
    }

    /// What a spawn's changes apply to. `None` for an entity of a level that has been unloaded.
    fn template(&self, entity: Entity, prefab: u32) -> Result<Option<EntityState>> {
        let mut placed = None;
        if let Some((level, index)) = entity.placement() {
            let Some(level) = self.templates.get(&level) else {
                return Ok(None);
            };
            placed = level
                .entities
                .get(index)
                .and_then(|template| template.state.as_ref());
        }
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
        let latest_events = match event.handle {
            None => &mut self.latest_events,
            Some(handle) => match self.slots.get_mut(handle) {
                Some(slot) if Some(slot.entity) == entity && is_there(slot) => {
                    &mut slot.latest_events
                }
                _ => return Ok(None),
            },
        };
        // Only a latest-only event has a serial.
        if event.serial != 0 {
            match latest_events
                .iter_mut()
                .find(|latest| latest.ty == event.r#type)
            {
                Some(latest) if latest.serial >= event.serial => return Ok(None),
                Some(latest) => latest.serial = event.serial,
                None => latest_events.push(LatestEvent {
                    ty: event.r#type,
                    serial: event.serial,
                }),
            }
        }
        Ok(Some(ReceivedEvent {
            event: value,
            entity,
        }))
    }
}
