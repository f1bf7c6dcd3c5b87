//! Reads the changes in one record, and applies them to an entity's state.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::decoder::{BadPacket, Result};
use crate::bits::{BadBits, BitReader};
use crate::entity_state::read_traits;
use crate::mail::{EntityState, PoseData, Value};
use crate::message;
use crate::replication::record::{Notes, Reparenting, Splice};
use crate::schema::{Export, Kind, Schema, Type};
use crate::time::Round;

/// The most stored bytes that edits may make of a list: those of the largest message.
const MAX_LIST: usize = 64 << 20;

/// What a record says beside the entity's state.
#[derive(Default)]
pub(super) struct Remarks {
    pub notes: Notes,
    /// The round of the entity's last change of parent, if the server was unsure that the client
    /// has it.
    pub reparented: Option<Round>,
}

pub(super) struct ChangeReader<'a> {
    pub schema: &'a Schema,
    /// The names and objects that the server has exported, by index.
    pub exports: &'a FxHashMap<u32, Export>,
    /// The round of the record.
    pub round: Round,
    /// The state has the edits of this round and before.
    pub edited_until: Round,
}

impl ChangeReader<'_> {
    pub fn read(&self, bits: &mut BitReader, state: &mut EntityState) -> Result<Remarks> {
        if bits.flag()? {
            read_traits(bits, &mut state.traits)?;
        }
        let mut pose = Ok(state.pose.get());
        if bits.flag()? {
            let position = [bits.float()?, bits.float()?, bits.float()?];
            pose = pose.and_then(|pose| pose.with_position(position));
        }
        if bits.flag()? {
            let rotation = [bits.float()?, bits.float()?, bits.float()?, bits.float()?];
            pose = pose.and_then(|pose| pose.with_rotation(rotation));
        }
        state.pose = PoseData::of(pose.map_err(|_| BadPacket::Other("a pose is not valid"))?);

        let mut remarks = Remarks::default();
        while bits.flag()? {
            let index = bits.number(1)?;
            if index as usize == self.schema.types().len() {
                remarks.notes = Notes::read(bits)?;
                continue;
            }
            if index as usize == self.schema.types().len() + 1 {
                let Reparenting { age, parent } = Reparenting::read(bits)?;
                state.parent = parent;
                remarks.reparented = Some(self.round.saturating_sub(age));
                continue;
            }
            let ty = self
                .schema
                .of_kind(index, Kind::Component)
                .ok_or(BadPacket::Other("a component's type is unknown"))?;
            self.read_component(bits, ty, &mut state.components)?;
        }
        Ok(remarks)
    }

    fn read_component(
        &self,
        bits: &mut BitReader,
        ty: &Type,
        components: &mut Vec<Value>,
    ) -> Result {
        let is_removed = bits.flag()?;
        if is_removed {
            components.retain(|value| value.key != ty.key);
            return Ok(());
        }
        // Only the leaves that have changed are sent.
        let held = components.iter().find(|value| value.key == ty.key);
        let mut leaves = ty.split(held.map_or(&Bytes::new(), |value| &value.bytes))?;
        let mut next = 0usize;
        while bits.flag()? {
            let index = next.saturating_add(bits.number(0)? as usize);
            let leaf = leaves.get_mut(index).ok_or(BadBits)?;
            let exact = bits.flag()?;
            let wire = bits.blob()?;
            // An exact leaf is never empty, so that says that edits follow.
            *leaf = if exact && wire.is_empty() {
                self.read_edits(bits, ty, index, leaf)?
            } else {
                self.decode_leaf(ty, index, &wire, exact)?
            };
            next = index + 1;
        }
        message::put(components, Value::new(ty, ty.join(&leaves)));
        Ok(())
    }

    fn decode_leaf(&self, ty: &Type, index: usize, wire: &[u8], exact: bool) -> Result<Bytes> {
        let import = |export| self.exports.get(&export).cloned();
        Ok(ty.leaf_from_wire(index, wire, exact, &import)?)
    }

    /// The list that is `stored` for a leaf, after the edits that it lacks.
    fn read_edits(
        &self,
        bits: &mut BitReader,
        ty: &Type,
        index: usize,
        stored: &[u8],
    ) -> Result<Bytes> {
        let leaf = &ty.leaves()[index];
        if !leaf.is_list() {
            return Err(BadPacket::Other("a field that is not a list has edits"));
        }
        let exact = bits.flag()?;
        let mut edits = Vec::new();
        let mut size = stored.len();
        while bits.flag()? {
            let (splice, age) = Splice::read(bits)?;
            let wire = bits.blob()?;
            if self.round.saturating_sub(age) > self.edited_until {
                let added = self.decode_leaf(ty, index, &wire, exact)?;
                size += added.len();
                edits.push((splice, added));
            }
            if size > MAX_LIST {
                return Err(BadPacket::Other("edits make a list of over 64 MiB"));
            }
        }

        let mut elements = leaf.elements(stored)?;
        for (splice, added) in &edits {
            let start = splice.index as usize;
            let end = start.saturating_add(splice.removed as usize);
            if end > elements.len() {
                return Err(BadPacket::Other("an edit is beyond the end of its list"));
            }
            elements.splice(start..end, leaf.elements(added)?);
        }
        let edited = leaf.join_elements(&elements)?;
        ty.check_elements(leaf, &edited)?;
        Ok(edited.into())
    }
}
