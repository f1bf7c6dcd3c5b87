//! A plain account of what the churn has done, and of what each client may therefore see.

use std::collections::{BTreeMap, BTreeSet};

use super::referee::{Report, is_weapon};
use crate::common::*;

/// An `Err` says which rule is broken.
pub type Verdict = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($words:tt)*) => {
        if !$condition {
            return Err(format!($($words)*));
        }
    };
}

/// An entity that the churn has spawned.
pub struct Thing {
    /// In its `Bag`, and in no other.
    pub tag: u32,
    pub world: String,
    /// It is hidden from all but those in `grants`.
    pub is_secret: bool,
    /// Each player that it has been forced for, and when that ended.
    pub grants: BTreeMap<Owner, Option<Duration>>,
    /// All who have owned it.
    pub owners: BTreeSet<Owner>,
}

/// What one client has told its game.
#[derive(Default)]
pub struct View {
    reconnect_for: Duration,
    /// The game has asked for no other session since this one began.
    pub may_resume: bool,
    /// It resumes by itself until then, at least.
    pub reconnects_until: Duration,
    /// The game has changed its world, and the client has not updated since.
    pub has_untold_changes: bool,
    entities: BTreeSet<Entity>,
    load_began: Duration,
    /// The number of the last chat from the server in this load.
    last_chat: Option<u32>,
}

impl View {
    pub fn new(reconnect_for: Duration) -> Self {
        Self {
            reconnect_for,
            ..Self::default()
        }
    }
}

#[derive(Default)]
pub struct Model {
    pub things: BTreeMap<Entity, Thing>,
    pub requested_bodies: BTreeSet<Entity>,
    pub views: BTreeMap<SimClient, View>,
    /// Clients' chats that `send` has accepted and no Mode has heard: the sender, and whether it has been told so.
    pub unheard: BTreeMap<u32, (SimClient, bool)>,
    /// How many chats each world has sent to each player.
    pub chats_down: BTreeMap<(String, Owner), u32>,
}

impl Model {
    pub fn take_report(&mut self, report: Report, now: Duration) -> Verdict {
        match report {
            Report::Fault(words) => return Err(words),
            Report::Heard { number } => {
                require!(
                    self.unheard.remove(&number).is_some(),
                    "chat {number} is heard twice"
                );
            }
            Report::Left { world, player } => {
                for thing in self
                    .things
                    .values_mut()
                    .filter(|thing| thing.world == world)
                {
                    if let Some(end) = thing.grants.get_mut(&player) {
                        end.get_or_insert(now);
                    }
                }
            }
        }
        Ok(())
    }

    /// `since` is when this client was last checked.
    pub fn check_client(&mut self, id: SimClient, client: &mut Client, since: Duration) -> Verdict {
        for event in client.events() {
            self.take_event(id, event, since)?;
        }
        let (view, world) = (&self.views[&id], client.world());
        let present = BTreeSet::from_iter(world.entities().map(EntityData::id));
        require!(present.len() == world.len(), "two entities share a GUID");
        require!(
            present == view.entities || view.has_untold_changes,
            "the game has not been told the truth about {:?}",
            Vec::from_iter(present.symmetric_difference(&view.entities))
        );
        for entity in world.entities() {
            self.check_entity(world, entity)?;
            if let Some(player) = world.local_player().filter(|_| !world.is_authority()) {
                self.check_privacy(view, player, entity)?;
            }
        }
        Ok(())
    }

    fn take_event(&mut self, id: SimClient, event: ClientEvent, since: Duration) -> Verdict {
        let view = self.views.get_mut(&id).unwrap();
        match event {
            ClientEvent::Spawned(entity) => {
                require!(view.entities.insert(entity), "{entity} spawns twice")
            }
            ClientEvent::Despawned(entity) => {
                require!(view.entities.remove(&entity), "{entity} despawns twice")
            }
            ClientEvent::LoadLevel {
                additive: false, ..
            } => {
                view.load_began = since;
                view.last_chat = None;
            }
            ClientEvent::Connected { .. } => {
                view.reconnects_until = Duration::ZERO;
                view.may_resume = true;
            }
            ClientEvent::Disconnected(reason)
                if reason.cause() == Cause::Timeout && view.may_resume =>
            {
                view.reconnects_until = since + view.reconnect_for;
            }
            ClientEvent::ConnectFailed(reason)
            | ClientEvent::Disconnected(reason)
            | ClientEvent::WorldClosed(reason) => {
                require!(
                    ![Cause::Protocol, Cause::Panic, Cause::Limit].contains(&reason.cause()),
                    "{reason:?}"
                );
            }
            ClientEvent::Message(message) => {
                let Some(Chat { number, .. }) = message.get() else {
                    return Ok(());
                };
                let last = view.last_chat.replace(number);
                require!(
                    last.is_none_or(|last| number == last + 1),
                    "chat {number} follows {last:?}"
                );
            }
            ClientEvent::Unconfirmed(message) => {
                if let Some((_, is_told)) = message
                    .get::<Chat>()
                    .and_then(|chat| self.unheard.get_mut(&chat.number))
                {
                    require!(!*is_told, "{message:?} is unconfirmed twice");
                    *is_told = true;
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn check_server(&self, world: &World) -> Verdict {
        for entity in world.entities() {
            self.check_entity(world, entity)?;
            let owner = entity.owner();
            require!(
                owner == Owner::SERVER || world.soul(owner).is_some(),
                "{} outlasts its owner",
                entity.id()
            );
        }
        Ok(())
    }

    fn check_entity(&self, world: &World, entity: &EntityData) -> Verdict {
        let id = entity.id();
        require!(
            world.entity(id).map(EntityData::id) == Some(id),
            "the GUID {id} names another entity"
        );
        let tag = entity.get::<Bag>().map(|bag| bag.count);
        require!(
            self.things
                .get(&id)
                .is_none_or(|thing| Some(thing.tag) == tag),
            "{id} has the tag {tag:?}"
        );
        require!(
            !(is_weapon(entity) && self.requested_bodies.contains(&id)),
            "a weapon has the body's GUID {id}"
        );
        Ok(())
    }

    fn check_privacy(&self, view: &View, player: Owner, entity: &EntityData) -> Verdict {
        let id = entity.id();
        let Some(thing) = self.things.get(&id) else {
            return Ok(());
        };
        let is_granted = thing
            .grants
            .get(&player)
            .is_some_and(|end| end.is_none_or(|end| end >= view.load_began));
        let has_owned = thing.owners.contains(&player);
        require!(
            !thing.is_secret || is_granted || has_owned,
            "the secret {id} has reached player {player}"
        );
        let ammo = entity.get::<Health>().map_or(0, |health| health.ammo);
        require!(
            ammo == 0 || has_owned,
            "the owner's field of {id} has reached player {player}"
        );
        require!(
            entity.role() != Role::AutonomousProxy || entity.owner() == player,
            "{id} is in the wrong hands"
        );
        Ok(())
    }

    /// When all is calm.
    pub fn check_nothing_has_vanished(&self) -> Verdict {
        let lost = Vec::from_iter(self.unheard.iter().filter(|(_, (_, is_told))| !is_told));
        require!(lost.is_empty(), "these chats have vanished: {lost:?}");
        Ok(())
    }

    /// Forgets what no world has any more, once all have travelled and are calm.
    pub fn forget(&mut self) {
        self.things.clear();
        self.requested_bodies.clear();
        self.unheard.clear();
        self.chats_down.clear();
        for view in self.views.values_mut() {
            view.last_chat = None;
        }
    }
}
