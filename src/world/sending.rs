//! The events that a world's code sends to players, and the effects that it raises for its own.

use super::{EntityData, Order, Soul, World, no_entity, no_player};
use crate::error::{Error, Result};
use crate::events::ClientEvent;
use crate::ids::{Entity, Owner};
use crate::interest::is_hidden;
use crate::mail::{GameEvent, Sending, Value, durable};
use crate::message::{AnyMessage, Message};
use crate::reason::{Cause, Reason};
use crate::roles::NetMode;
use crate::schema::{Delivery, Event, Kind};

/// What an event takes on the stream beyond its payload, at most.
const ENVELOPE: usize = 64;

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
    /// dropped, unless the event is `(greenroom.durable)`.
    ///
    /// A reliable event for one player fails if more than the limit `unsent_reliable` would be
    /// waiting for that player. One for many is sent all the same, and disconnects whoever is that
    /// far behind.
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
        let ty = sending.event.ty(self.schema());
        let (is_reliable, is_durable) = (ty.delivery == Delivery::Reliable, ty.is_durable);
        let size = sending.event.bytes.len();
        if let Some(player) = sending.player.filter(|_| is_reliable) {
            self.check_room_for(player, size)?;
        }
        if is_durable {
            return self.send_durable(sending);
        }
        self.send_to_host(&sending);
        if self.net_mode() != NetMode::Standalone {
            if is_reliable {
                self.backlogs.count(sending.player, size + ENVELOPE);
            }
            self.orders.push_event(sending);
        }
        Ok(())
    }

    /// Fails if a reliable message of this size could overflow a player's connection.
    pub(super) fn check_room_for(&self, player: Owner, size: usize) -> Result {
        let has_connection = self.local_player() != Some(player) && !player.is_bot();
        let waiting = self.lines.room_needed(player) + self.backlogs.of(player);
        if !has_connection || player == Owner::SERVER || waiting == 0 {
            return Ok(());
        }
        // Some room is left for what else takes the stream: records, flow and a hub's events.
        let limit = self.limits().unsent_reliable;
        Error::check_limit(
            format_args!("the reliable data that would wait for player {player}"),
            "unsent_reliable",
            limit,
            waiting + size + ENVELOPE + limit / 32,
        )
    }

    fn send_durable(&mut self, sending: Sending) -> Result {
        let players = match (sending.player, sending.slot) {
            (Some(player), _) => vec![player],
            (None, None) => self.lines.by_player.keys().copied().collect(),
            (None, Some(_)) => {
                return Err(Error::NotAllowed(format!(
                    "`{}` is durable, so it cannot go to viewers: a player who waits for it sees \
                     nothing",
                    sending.event.ty(self.schema()).name
                )));
            }
        };
        let entity = sending.slot.map(|slot| self.store.rows[slot as usize].id);
        let event = GameEvent {
            r#type: sending.event.r#type,
            payload: sending.event.bytes,
            entity: entity.map(Entity::to_bits),
            ..GameEvent::default()
        };
        for player in players {
            self.push_durable(player, durable::Body::Event(event.clone()));
        }
        Ok(())
    }

    /// A player for whom too much waits is put out, as it cannot be told all that it was promised.
    pub(super) fn push_durable(&mut self, player: Owner, body: durable::Body) {
        let limit = self.limits().unsent_reliable;
        let is_over = |world: &Self| {
            let line = world.lines.by_player.get(&player);
            line.is_some_and(|line| line.unacked_bytes > limit)
                && world.local_player() != Some(player)
        };
        if is_over(self) {
            return;
        }
        self.lines.push(player, body);
        if is_over(self) {
            let text = "more than the limit `unsent_reliable` of replies and durable events waited";
            self.orders
                .push(Order::Kick(player, Reason::new(Cause::Limit, text)));
        }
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
        let hides =
            |data: &EntityData| is_hidden(data.rules(), data.owner(), host.owner(), &host.groups);
        if let Some(data) = data
            && self.store.lineage(data.id).any(hides)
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
