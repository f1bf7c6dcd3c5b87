//! Writes an entity's components. A write is checked at once, and one that fails changes nothing.

use super::{Dirt, EntityMut};
use crate::error::{Error, Result};
use crate::mail::Value;
use crate::message::{AnyMessage, MessageType};
use crate::roles::Role;
use crate::schema::{Component, Kind, Type};

impl EntityMut<'_> {
    /// Adds or replaces a component. Only what has changed in it is sent.
    pub fn set<T: Component>(&mut self, component: T) -> Result {
        self.write(component)?;
        Ok(())
    }

    /// Changes a component that it has.
    pub fn update<T: Component, R>(&mut self, change: impl FnOnce(&mut T) -> R) -> Result<R> {
        let key = MessageType::of::<T>();
        // The change is made to a copy, as its result may be refused.
        let stored = self.data.components.find_mut(key);
        let Some(mut draft) = stored.and_then(|stored| stored.draft()) else {
            // It may be missing because this client's `set` of it was ignored too.
            let ty = self.shared.catalog.schema().keyed(key.0);
            if ty.is_some_and(|ty| self.ignores_writes_to(ty)) {
                return Ok(change(&mut T::default()));
            }
            let problem = format!("entity {} has no `{}`", self.id, T::NAME);
            return Err(Error::NotFound(problem));
        };
        let result = change(&mut draft);
        if let Some(left_over) = self.write(draft)?
            && let Some(stored) = self.data.components.find_mut(key)
        {
            stored.keep_spare(left_over);
        }
        Ok(result)
    }

    /// Stores a value as it is if it can, and otherwise encoded. Returns whichever of the old and
    /// the new value is not needed any more.
    #[inline]
    fn write<T: Component>(&mut self, component: T) -> Result<Option<T>> {
        self.may_write_components()?;
        let key = MessageType::of::<T>();
        if let Some(shortcuts) = T::SHORTCUTS
            && let Some(stored) = self.components.find(key)
        {
            let is_same = |old| (shortcuts.eq)(old, &component);
            let ty = &self.shared.catalog.schema().types()[stored.ty as usize];
            if self.ignores_writes_to(ty) || stored.get().is_some_and(is_same) {
                return Ok(Some(component));
            }
            if self.shared.is_plain(&component, &shortcuts) {
                self.begin_edit(ty);
                let stored = self.data.components.find_mut(key);
                return Ok(stored.and_then(|stored| stored.replace(component, self.shared.frame)));
            }
        }
        self.set_any(&AnyMessage::of(&component))?;
        Ok(None)
    }

    /// As [`set`](Self::set), for a type that is known only at run time.
    pub fn set_any(&mut self, component: &AnyMessage) -> Result {
        self.may_write_components()?;
        let schema = self.shared.catalog.schema();
        let value = Value::from_any(schema, component, Kind::Component)?;
        let (key, ty) = (value.message_type(), value.ty(schema));
        let old = self.components.find(key);
        if self.ignores_writes_to(ty) || old.is_some_and(|old| *old.bytes() == value.bytes) {
            return Ok(());
        }
        self.shared.check(&value)?;
        let frame = self.shared.frame;
        if old.is_none() {
            self.change_types(|entity| entity.data.components.add(value, frame));
            return Ok(());
        }
        self.begin_edit(ty);
        if let Some(stored) = self.data.components.find_mut(key) {
            stored.replace_encoded(value, frame);
        }
        Ok(())
    }

    /// Removes a component, if it has it.
    pub fn remove<T: Component>(&mut self) -> Result {
        self.remove_any(MessageType::of::<T>())
    }

    /// As [`remove`](Self::remove), for a type that is known only at run time.
    pub fn remove_any(&mut self, ty: MessageType) -> Result {
        self.may_write_components()?;
        let types = self.shared.catalog.schema().types();
        if let Some(stored) = self.components.find(ty)
            && !self.ignores_writes_to(&types[stored.ty as usize])
        {
            self.change_types(|entity| entity.data.components.remove(ty));
        }
        Ok(())
    }

    /// Adds or removes a component.
    fn change_types(&mut self, change: impl FnOnce(&mut Self)) {
        self.touch(Dirt::STATE);
        self.shared.journal.note_types(self.id, self.shared.frame);
        self.shared.by_type.remove(self.data);
        change(self);
        self.shared.by_type.insert(self.slot, self.data);
    }

    /// Call it before a component that it has gets another value.
    #[inline]
    fn begin_edit(&mut self, ty: &Type) {
        self.touch(Dirt::EDIT);
        if let Some(still) = &self.shared.journal.still
            && let Some(stored) = self.components.find(ty.message_type())
        {
            still.borrow_mut().before_write(self.slot, stored);
        }
        if ty.is_interpolated {
            let schema = self.shared.catalog.schema();
            self.shared.journal.note_values(self.data, schema);
        }
    }

    /// A shared step may write what is not predicted. That counts on the authority alone.
    #[inline]
    fn ignores_writes_to(&self, ty: &Type) -> bool {
        !ty.is_predicted && self.role != Role::Authority
    }

    #[inline]
    fn may_write_components(&self) -> Result {
        if self.role == Role::AutonomousProxy && self.traits.is_owner_written() {
            return Err(Error::NotAllowed(format!(
                "the owner of entity {} may write its movement only",
                self.id
            )));
        }
        Ok(())
    }
}
