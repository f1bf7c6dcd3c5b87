//! Where an entity's interpolated fields are drawn: between the values that it has and some others.

use std::panic::AssertUnwindSafe;

use super::{EntityData, Store};
use crate::ids::Entity;
use crate::mail::Value;
use crate::message::{AnyMessage, MessageType};
use crate::schema::{Component, Schema};

/// The other end of a blend. The entity's own components are one end.
#[derive(Debug)]
pub(crate) enum OtherEnd {
    /// Where they were a frame ago. This is for what is simulated here.
    Before(Vec<Value>),
    /// Where they will be next. This is for a proxy.
    After(Vec<Value>),
}

#[derive(Debug)]
pub(crate) struct Blend {
    /// A schema never changes, so a panic cannot break it.
    schema: AssertUnwindSafe<Schema>,
    other: OtherEnd,
    /// How far the picture is from the earlier end to the later.
    share: f32,
}

impl EntityData {
    /// A component to draw, as of the last update: its fields with a `(greenroom.interpolate)` move
    /// between their values, in step with [`drawn_pose`](Self::drawn_pose). The others are as
    /// [`get`](Self::get) gives them.
    pub fn drawn<T: Component>(&self) -> Option<T> {
        match self.blended(MessageType::of::<T>()) {
            Some(value) => value.decode(),
            None => self.get(),
        }
    }

    /// As [`drawn`](Self::drawn), for a type that is known only at run time.
    pub fn drawn_any(&self, ty: MessageType) -> Option<AnyMessage> {
        match self.blended(ty) {
            Some(value) => Some(value.to_any()),
            None => self.get_any(ty),
        }
    }

    /// The component on its way, if it is. This is worked out when it is read, so what nobody draws
    /// costs nothing.
    pub(super) fn blended(&self, key: MessageType) -> Option<Value> {
        let blend = self.rare.as_ref()?.blend.as_ref()?;
        let (OtherEnd::Before(others) | OtherEnd::After(others)) = &blend.other;
        let other = others.iter().find(|other| other.message_type() == key)?;
        let own = self.components.find(key)?.bytes();
        let ty = other.ty(&blend.schema);
        if !ty.is_interpolated || *own == other.bytes {
            return None;
        }
        let ends = match blend.other {
            OtherEnd::Before(_) => [&other.bytes[..], own],
            OtherEnd::After(_) => [own, &other.bytes[..]],
        };
        Some(other.with_bytes(ty.blend(own, ends, blend.share).ok()?))
    }

    /// Those of its components that have an interpolated field.
    pub(crate) fn interpolated_values(&self, schema: &Schema) -> Vec<Value> {
        self.components
            .iter()
            .filter(|stored| schema.types()[stored.ty as usize].is_interpolated)
            .map(|stored| stored.to_value())
            .collect()
    }
}

impl Store {
    /// Begins a blend at its earlier end, or with `None` has the entity drawn as it is.
    pub fn set_blend(&mut self, entity: Entity, other: Option<OtherEnd>) {
        let Some(slot) = self.slot(entity) else {
            return;
        };
        let data = &mut self.rows[slot as usize];
        let had_blend = data.rare.as_ref().is_some_and(|rare| rare.blend.is_some());
        if other.is_some() || had_blend {
            data.rare.get_or_insert_default().blend = other.map(|other| Blend {
                schema: AssertUnwindSafe(self.shared.catalog.schema().clone()),
                other,
                share: 0.0,
            });
            self.shared.journal.redraw(slot);
        }
    }

    /// Moves an entity's blend along, if it has one.
    pub fn advance_blend(&mut self, entity: Entity, share: f32) {
        if let Some(slot) = self.slot(entity)
            && let Some(rare) = &mut self.rows[slot as usize].rare
            && let Some(blend) = &mut rare.blend
        {
            blend.share = share;
            self.shared.journal.redraw(slot);
        }
    }
}
