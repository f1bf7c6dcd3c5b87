//! What the churn does. Many acts do not fit the moment and are refused, which is part of the play.

use rand::{
    RngExt,
    seq::{IndexedRandom, IteratorRandom},
};

use super::{Churn, WORLDS, model::Thing};
use crate::{common::*, hubs::modules};

const LINKS: [Link; 7] = [
    HOME,
    HOME,
    HARSH,
    HOME.jitter_ms(60).reorder(0.3),
    HOME.loss(0.1).kbps(256),
    HOME.cut(),
    HOME.cut(),
];

impl Churn {
    /// An `Err` is a broken rule, and never a refusal.
    pub(super) fn act(&mut self) -> Result {
        let client = *self.clients.choose(&mut self.dice).unwrap();
        self.count += 1;
        let _refused = match self.dice.random_range(0..100) {
            0..8 => self.disturb(client),
            8..12 => self.change_session(client),
            12..15 => self.change_level(),
            15..21 => self.move_player(client),
            21..50 => self.change_things(client),
            50..62 => self.play_as(client),
            62..75 => self.chat_down(client),
            _ => return self.chat_up(client),
        };
        Ok(())
    }

    fn player_of(&mut self, client: SimClient) -> Owner {
        self.sim
            .client(client)
            .world()
            .local_player()
            .unwrap_or(Owner::SERVER)
    }

    /// The world that has this player on the server.
    fn world_of(&mut self, player: Owner) -> &'static str {
        WORLDS
            .into_iter()
            .find(|name| self.sim.world_named(name).unwrap().soul(player).is_some())
            .unwrap_or(WORLDS[0])
    }

    fn disturb(&mut self, client: SimClient) -> Result {
        match self.dice.random_range(0..8) {
            0 => {
                let time = secs(self.dice.random_range(0.0..2.0));
                self.paused_until = self.paused_until.max(self.sim.now() + time);
                self.sim.pause(client, time);
            }
            1 => self
                .sim
                .pause_server(secs(self.dice.random_range(0.0..1.0))),
            _ => self
                .sim
                .set_link(client, *LINKS.choose(&mut self.dice).unwrap())?,
        }
        Ok(())
    }

    fn change_session(&mut self, client: SimClient) -> Result {
        let view = self.model.views.get_mut(&client).unwrap();
        view.may_resume = false;
        view.reconnects_until = Duration::ZERO;
        let (url, player) = (self.sim.server().url(), self.player_of(client));
        let world = self.world_of(player);
        match self.dice.random_range(0..7) {
            0 | 1 => self.sim.client(client).connect_to_server(&url),
            2..=4 => self.sim.client(client).resume(),
            5 => self.sim.world_named(world)?.kick(player, ""),
            _ => {
                self.sim.client(client).disconnect();
                Ok(())
            }
        }
    }

    fn change_level(&mut self) -> Result {
        let mut world = self
            .sim
            .world_named(WORLDS.choose(&mut self.dice).unwrap())?;
        let level = *["lobby", "caves", "annex"].choose(&mut self.dice).unwrap();
        match self.dice.random_range(0..5) {
            0 => world.travel(level),
            1 | 2 => world.load_additive(level),
            3 => world.unload(level),
            _ => world.despawn(door(level)),
        }
    }

    fn move_player(&mut self, client: SimClient) -> Result {
        let (player, to) = (
            self.player_of(client),
            *WORLDS.choose(&mut self.dice).unwrap(),
        );
        let from = self.world_of(player);
        match self.dice.random_range(0..4) {
            0 => self.sim.client(client).join_world(to),
            _ => self.sim.world_named(from)?.move_to_world(player, to, &[]),
        }
    }

    /// A blueprint with the next tag.
    fn tagged(&mut self) -> Blueprint {
        let bag = Bag {
            count: self.count,
            ..Bag::default()
        };
        Blueprint::at(at(self.dice.random_range(-150.0..150.0), 0.0))
            .with(bag)
            .with(Health { hp: 1, ammo: 7 })
    }

    fn note_thing(&mut self, entity: Entity, world: &str, is_secret: bool) {
        let (grants, owners) = Default::default();
        let thing = Thing {
            tag: self.count,
            world: world.into(),
            is_secret,
            grants,
            owners,
        };
        assert!(
            self.model.things.insert(entity, thing).is_none(),
            "{:?}: the GUID {entity} is used again",
            self.sim
        );
    }

    fn change_things(&mut self, client: SimClient) -> Result {
        let (player, now) = (self.player_of(client), self.sim.now());
        let (name, action) = (self.world_of(player), self.dice.random_range(0..10));
        if action < 3 {
            let blueprint = match action {
                0 => self.tagged().with(flying([5.0, 0.0, 0.0])),
                _ => self.tagged().interest(Whom::Everyone, Interest::hidden()),
            };
            let entity = self.sim.world_named(name)?.spawn(blueprint)?;
            self.note_thing(entity, name, action > 0);
            return Ok(());
        }
        let mut world = self.sim.world_named(name)?;
        let known = world
            .entities()
            .map(EntityData::id)
            .filter(|entity| self.model.things.contains_key(entity));
        let Some(entity) = known
            .choose(&mut self.dice)
            .filter(|_| world.soul(player).is_some())
        else {
            return Ok(());
        };
        let thing = self.model.things.get_mut(&entity).unwrap();
        match action {
            3..=5 => {
                world
                    .entity_mut(entity)?
                    .set_interest(player, Interest::forced())?;
                thing.grants.insert(player, None);
            }
            6 => {
                world
                    .entity_mut(entity)?
                    .set_interest(player, Interest::default())?;
                if let Some(end) = thing.grants.get_mut(&player) {
                    end.get_or_insert(now);
                }
            }
            7 => {
                world.entity_mut(entity)?.set_owner(player)?;
                world
                    .entity_mut(entity)?
                    .set_owner_writes(self.dice.random())?;
                thing.owners.insert(player);
            }
            _ => world.despawn(entity)?,
        }
        Ok(())
    }

    fn play_as(&mut self, client: SimClient) -> Result {
        match self.dice.random_range(0..7) {
            0 | 1 => {
                self.model
                    .views
                    .get_mut(&client)
                    .unwrap()
                    .has_untold_changes = true;
                let body = self
                    .sim
                    .client(client)
                    .request_body("", at(self.dice.random_range(-99.0..99.0), 0.0))?;
                self.model.requested_bodies.insert(body);
            }
            2 => self
                .sim
                .client(client)
                .connect_to_hub(WORLDS.choose(&mut self.dice).unwrap(), modules)?,
            3 => {
                let controls = walking(self.dice.random_range(-9..9), 0);
                self.sim.drive(client, move |client| Controls {
                    throw: client.world().frame() % 50 == 0,
                    ..controls.clone()
                });
            }
            // Only a client that is on its own may spawn.
            _ if self.sim.client(client).is_ready() => {
                self.model
                    .views
                    .get_mut(&client)
                    .unwrap()
                    .has_untold_changes = true;
                for _ in 0..2 {
                    self.count += 1;
                    let blueprint = self.tagged();
                    let entity = self.sim.client(client).world_mut().spawn(blueprint)?;
                    self.note_thing(entity, "", false);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn chat_down(&mut self, client: SimClient) -> Result {
        let player = self.player_of(client);
        let name = self.world_of(player);
        let count = self
            .model
            .chats_down
            .entry((name.into(), player))
            .or_default();
        self.sim.world_named(name)?.send(player, chat(*count))?;
        *count += 1;
        Ok(())
    }

    fn chat_up(&mut self, client: SimClient) -> Result {
        if self.sim.client(client).send(chat(self.count)).is_err() {
            return Ok(());
        } else if self.sim.now() < self.model.views[&client].reconnects_until {
            return Err(Error::Runtime(format!(
                "{:?}: {client:?} takes a chat while it reconnects",
                self.sim
            )));
        }
        self.model.unheard.insert(self.count, (client, false));
        Ok(())
    }
}
