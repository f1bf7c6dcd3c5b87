//! A player's record, as a world has it.

use std::time::Duration;

use bytes::Bytes;
use uuid::Uuid;

use super::{EntityData, World, no_player};
use crate::error::{Error, Result};
use crate::ids::{Entity, Owner};
use crate::interest::Whom;
use crate::mail::{SoulRecord, Value, uuid_of};
use crate::message::AnyMessage;
use crate::schema::Input;

/// What a player gives one frame.
#[derive(Default)]
pub(crate) struct FrameInput {
    /// The input itself. `None` stands for the default.
    pub value: Option<Value>,
    /// The replica time at which the player made it.
    pub view_time: Option<f64>,
    /// It was made for this frame, and is no repeat of an older one.
    pub is_fresh: bool,
}

/// A player's record. It outlasts bodies, levels and short outages.
#[derive(Clone, Debug, Default)]
pub struct Soul {
    /// The player's id on this server.
    owner: Owner,
    /// The UUID that the client gave.
    client: Uuid,
    /// Who the admission hook found the player to be.
    identity: Option<String>,
    /// What the Mode that sent the player here gave it.
    payload: Bytes,
    /// The entity that the player's input controls.
    pub(crate) body: Option<Entity>,
    /// The player from whose body it sees, in place of its own.
    pub(crate) spectating: Option<Owner>,
    /// That player's body, as of the last frame boundary.
    pub(crate) spectated_body: Option<Entity>,
    /// The player has not dropped, or has resumed since.
    pub(crate) connected: bool,
    /// It has loaded the present level, so events reach it.
    pub(crate) arrived: bool,
    /// The groups that the player is in, for interest rules.
    pub(crate) groups: Vec<u32>,
    /// Where the player's interest is gathered, if not at its body.
    pub(crate) viewpoint: Option<[f32; 3]>,
    /// The player's input for this frame.
    input: Option<Value>,
    /// The replica time at which the player made this frame's input.
    pub(crate) view_time: Option<f64>,
    /// The sample gaps that the player draws proxies behind, within the server's bounds.
    pub(crate) interpolation_gaps: f64,
    /// How long the player's input has been missing.
    input_age: Duration,
    /// What stands for the player in the GUIDs that it predicts.
    pub(crate) spawner: u32,
    /// How many spawns the player has predicted in this frame.
    spawns: u8,
}

impl Soul {
    pub(crate) fn new(record: SoulRecord) -> Self {
        Self {
            owner: record.owner,
            client: uuid_of(&record.client),
            identity: record.identity,
            payload: record.payload,
            spawner: record.owner.0,
            connected: true,
            arrived: true,
            ..Self::default()
        }
    }

    /// The player's id on this server.
    pub fn owner(&self) -> Owner {
        self.owner
    }

    /// The UUID that the client gave. Anyone can claim any, so trust [`identity`](Self::identity)
    /// instead.
    pub fn client_id(&self) -> Uuid {
        self.client
    }

    /// Who the admission hook found the player to be.
    pub fn identity(&self) -> Option<&str> {
        self.identity.as_deref()
    }

    /// What the Mode that sent the player here gave it; see [`World::move_to_world`].
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// The entity that the player's input controls.
    pub fn body(&self) -> Option<Entity> {
        self.body
    }

    /// The player whom it [spectates](World::spectate).
    pub fn spectating(&self) -> Option<Owner> {
        self.spectating
    }

    /// That player's body, for a camera to follow. On a client it may not have spawned yet.
    pub fn spectated_body(&self) -> Option<Entity> {
        self.spectated_body
    }

    /// The entity from which the player sees, unless it has a viewpoint.
    pub(crate) fn eye(&self) -> Option<Entity> {
        match self.spectating {
            Some(_) => self.spectated_body,
            None => self.body,
        }
    }

    /// False while the player is dropped and may still resume.
    pub fn is_connected(&self) -> bool {
        self.connected
    }

    /// The player's input for this frame, body or not. With none of that type, the default.
    pub fn input<T: Input>(&self) -> T {
        self.input
            .as_ref()
            .and_then(Value::decode)
            .unwrap_or_default()
    }

    /// The player's input for this frame, of whatever type it is.
    pub fn any_input(&self) -> Option<AnyMessage> {
        self.input.as_ref().map(Value::to_any)
    }

    /// How long the player's input has been missing: zero in a frame that has its own.
    ///
    /// What was held goes on for [`input_timeout`](crate::Settings::input_timeout), and then the
    /// input is the default.
    pub fn input_age(&self) -> Duration {
        self.input_age
    }

    pub(crate) fn begin_frame(&mut self, input: FrameInput, frame_time: f64) {
        self.input = input.value;
        self.view_time = input.view_time;
        self.input_age = if input.is_fresh {
            Duration::ZERO
        } else {
            self.input_age + Duration::from_secs_f64(frame_time)
        };
        self.spawns = 0;
    }

    /// Numbers a predicted spawn within this frame. The numbers stop short of the one that is kept
    /// for bodies.
    pub(super) fn next_ordinal(&mut self) -> Result<u8> {
        if self.spawns == Entity::BODY_ORDINAL {
            return Err(Error::NotAllowed(format!(
                "a player can predict at most {} spawns in a frame",
                self.spawns
            )));
        }
        self.spawns += 1;
        Ok(self.spawns - 1)
    }
}

impl From<&Soul> for Owner {
    fn from(soul: &Soul) -> Self {
        soul.owner
    }
}

impl From<&Soul> for Whom {
    fn from(soul: &Soul) -> Self {
        Self::Player(soul.owner())
    }
}

impl World {
    /// The players in this world, by id. A client knows only its own.
    pub fn souls(&self) -> impl Iterator<Item = &Soul> {
        self.store.shared.souls.values()
    }

    /// A player in this world.
    pub fn soul(&self, owner: Owner) -> Option<&Soul> {
        self.store.shared.souls.get(&owner)
    }

    pub(crate) fn soul_mut(&mut self, owner: Owner) -> Result<&mut Soul> {
        self.store
            .shared
            .souls
            .get_mut(&owner)
            .ok_or_else(|| no_player(owner))
    }

    pub(crate) fn add_soul(&mut self, soul: Soul) {
        self.store.shared.souls.insert(soul.owner, soul);
    }

    /// Removes a player with all that does not outlast it, and every rule about it.
    pub(crate) fn remove_soul(&mut self, owner: Owner) {
        self.store.remove_soul(owner);
        self.rewind.forget_player(owner);
        self.lines.by_player.remove(&owner);
        self.bots.by_owner.remove(&owner);
    }

    /// Takes away the bodies that have despawned or changed hands, and returns whose they were.
    pub(crate) fn drop_lost_bodies(&mut self) -> Vec<Owner> {
        let has_lost = |soul: &&Soul| {
            soul.body
                .is_some_and(|body| self.entity(body).map(EntityData::owner) != Some(soul.owner))
        };
        let lost: Vec<_> = self.souls().filter(has_lost).map(Soul::owner).collect();
        for owner in &lost {
            if let Some(soul) = self.store.shared.souls.get_mut(owner) {
                soul.body = None;
            }
        }
        lost
    }
}
