//! The events that a world's code sends to players, and the effects that it raises for its own.

use super::{EntityData, Soul, World, no_entity, no_player};
use crate::error::Result;
use crate::events::ClientEvent;
use crate::ids::{Entity, Owner};
use crate::interest::is_hidden;
use crate::mail::{Sending, Value};
use crate::message::{AnyMessage, Message};
use crate::roles::NetMode;
use crate::schema::{Event, Kind};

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

impl World {
    /// Sends an event from the server. On a client it does nothing, so that a shared step can call
    /// it.
    ///
    /// It reaches the players who have loaded the level: not one who is still loading, or has
    /// dropped.
    pub fn send<T: Event>(&mut self, to: impl Into<To>, event: T) -> Result {
        self.send_any(to, &AnyMessage::of(&event))
    }

    /// As [`send`](Self::send), for a type that is known only at run time.
    pub fn send_any(&mut self, to: impl Into<To>, event: &AnyMessage) -> Result {
        let event = Value::from_any(self.schema(), event, Kind::Event)?;
        self.store.shared.check(&event)?;
        if !self.is_authority() {
            return Ok(());
        }
        self.orders.check_room_for_event()?;
        let sending = self.address(to.into(), event)?;
        self.send_to_host(&sending);
        if self.net_mode() != NetMode::Standalone {
            self.orders.push_event(sending);
        }
        Ok(())
    }

    /// Finds the one player that an event is for and the entity that it is about, where it has
    /// them.
    fn address(&self, to: To, event: Value) -> Result<Sending> {
        let slot_of = |entity| self.store.slot(entity).ok_or_else(|| no_entity(entity));
        let mut sending = Sending {
            event,
            player: None,
            slot: None,
        };
        match to {
            To::All => {}
            To::Player(owner) => {
                if self.soul(owner).is_none() {
                    return Err(no_player(owner));
                }
                sending.player = Some(owner);
            }
            To::OwnerOf(entity) => {
                let slot = slot_of(entity)?;
                sending.player = Some(self.store.rows[slot as usize].owner());
                sending.slot = Some(slot);
            }
            To::Viewers(entity) => sending.slot = Some(slot_of(entity)?),
        }
        Ok(sending)
    }

    /// The Replicator has no view for the player at the authority, so that player's copy goes
    /// straight to the inbox.
    fn send_to_host(&mut self, sending: &Sending) {
        let Some(host) = self.local_player().and_then(|local| self.soul(local)) else {
            return;
        };
        if !host.arrived || sending.player.is_some_and(|player| player != host.owner()) {
            return;
        }
        let data = sending.slot.map(|slot| &self.store.rows[slot as usize]);
        if let Some(data) = data
            && is_hidden(data.rules(), data.owner(), host.owner(), &host.groups)
        {
            return;
        }
        let entity = data.map(EntityData::id);
        let message = Message::new(self.schema(), sending.event.clone(), Owner::SERVER, entity);
        self.inbox.push(ClientEvent::Message(message));
    }

    /// Raises an effect, such as a sound, for this peer's own player. It never travels, and it is
    /// marked when a replay raises it. A dedicated server drops it.
    pub fn raise<T: Event>(&mut self, effect: T) -> Result {
        self.raise_any(&AnyMessage::of(&effect))
    }

    /// As [`raise`](Self::raise), for a type that is known only at run time.
    pub fn raise_any(&mut self, effect: &AnyMessage) -> Result {
        if let Some(sender) = self.store.shared.local {
            let schema = self.schema();
            let value = Value::from_any(schema, effect, Kind::Event)?;
            let effect = Message::new(schema, value, sender, None);
            self.inbox.push(ClientEvent::Effect {
                effect,
                frame: self.frame,
                replayed: self.replaying,
            });
        }
        Ok(())
    }
}
