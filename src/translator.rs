//! Reads data with the catalog that it was written with, and carries it into this game's own.
//!
//! A client of another version has one for its server, and a save is opened through one.

use bytes::Bytes;

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::mail::{EntityState, Update, Value};
use crate::message;
use crate::reason::{Cause, Reason};
use crate::schema::{Extent, Form, Schema};
use crate::text::printable;

/// The most conflicts that a refusal names.
const MAX_LISTED: usize = 16;

/// Two versions of a game's catalog. Cloning it is cheap.
#[derive(Clone)]
pub(crate) struct Translator {
    ours: Catalog,
    pub theirs: Catalog,
    extent: Extent,
}

impl Translator {
    /// For a save. Its reader [checks](Self::check_type) each type that it meets.
    pub fn for_save(ours: &Catalog, description: &Bytes) -> Result<Self> {
        Ok(Self {
            ours: ours.clone(),
            theirs: Catalog::from_description(description)?,
            extent: Extent::Whole,
        })
    }

    /// For the catalog in a server's accept. With none, the server is of the client's own version.
    pub fn for_server(ours: &Catalog, description: &Bytes) -> Result<Option<Self>, Reason> {
        if description.is_empty() {
            return Ok(None);
        }
        let theirs = Catalog::from_description(description).map_err(|error| {
            Reason::new(
                Cause::Schema,
                format!("the server's schema cannot be read: {error}"),
            )
        })?;
        let mut conflicts = ours.schema().conflicts(theirs.schema());
        if !conflicts.is_empty() {
            conflicts.truncate(MAX_LISTED);
            let text = format!(
                "the client's schema cannot play with the server's: {}",
                conflicts.join("; ")
            );
            return Err(Reason::new(Cause::Schema, text));
        }
        Ok(Some(Self {
            ours: ours.clone(),
            theirs,
            extent: Extent::Sent,
        }))
    }

    /// Fails if this game cannot read the other version's type of that index.
    pub fn check_type(&self, index: u32) -> Result {
        let theirs = self.theirs.schema().types().get(index as usize);
        let pair = theirs.and_then(|theirs| Some((theirs, self.ours.schema().keyed(theirs.key)?)));
        match pair.and_then(|(theirs, ours)| theirs.conflicts(ours).pop()) {
            Some(conflict) => Err(Error::Invalid(format!(
                "the save cannot be read with this schema: {}",
                printable(&conflict, 500)
            ))),
            None => Ok(()),
        }
    }

    /// `None` if this game lacks its type.
    pub fn to_ours(&self, value: &Value) -> Option<Value> {
        convert(value, self.theirs.schema(), self.ours.schema())
    }

    /// `None` if the other version lacks its type.
    pub fn to_theirs(&self, value: &Value) -> Option<Value> {
        convert(value, self.ours.schema(), self.theirs.schema())
    }

    /// An input exactly as the server will have it.
    pub fn input_to_theirs(&self, input: &Value) -> Option<Value> {
        let input = self.to_theirs(input)?;
        let rounded = input
            .ty(self.theirs.schema())
            .as_seen(&input.bytes, Form::PUBLIC);
        Some(input.with_bytes(rounded))
    }

    /// This game's prefab with the UUID of the other version's.
    pub fn prefab_to_ours(&self, index: u32) -> Option<&EntityState> {
        self.ours
            .prefab_by_uuid(self.theirs.prefab_uuid(index)?)
            .ok()
    }

    /// An entity loses what this game does not know. What the other version does not know, it gets
    /// from this game's prefab.
    pub fn state_to_ours(&self, state: &mut EntityState) {
        // Both schemas sort their types by name, so the order holds.
        state.components = state
            .components
            .iter()
            .filter_map(|value| self.to_ours(value))
            .collect();
        let prefab = self.prefab_to_ours(state.traits.prefab);
        state.traits.prefab = prefab.map_or(0, |prefab| prefab.traits.prefab);
        if let Some(prefab) = prefab {
            self.keep_own(prefab, state);
        }
    }

    /// Gives `state` the components and fields of `own` that the other version does not know.
    pub fn keep_own(&self, own: &EntityState, state: &mut EntityState) {
        let theirs = self.theirs.schema();
        state
            .components
            .retain(|value| theirs.keyed(value.key).is_some());
        for own in &own.components {
            let Some(counterpart) = theirs.keyed(own.key) else {
                message::put(&mut state.components, own.clone());
                continue;
            };
            let ty = own.ty(self.ours.schema());
            if !ty.is_like(counterpart)
                && let Some(shared) = state.components.iter_mut().find(|it| it.key == own.key)
                && let Ok(bytes) = ty.graft(counterpart, self.extent, &own.bytes, &shared.bytes)
            {
                shared.bytes = bytes;
            }
        }
    }

    /// A packet that was decoded with the server's catalog.
    pub fn update_to_ours(&self, update: &mut Update) {
        let proxies = update.states.iter_mut().map(|proxy| &mut proxy.state);
        let corrections = update.corrections.iter_mut().map(|it| &mut it.state);
        for state in proxies.chain(corrections).flatten() {
            self.state_to_ours(state);
        }
        update.events.retain_mut(|received| {
            let Some(event) = self.to_ours(&received.event) else {
                return false;
            };
            received.event = event;
            true
        });
    }
}

fn convert(value: &Value, from: &Schema, to: &Schema) -> Option<Value> {
    let ty = to.keyed(value.key)?;
    if ty.is_like(value.ty(from)) {
        return Some(Value::new(ty, value.bytes.clone()));
    }
    Some(Value::new(ty, ty.adapt(&value.bytes).ok()?))
}
