//! A game on the schema with every shape of field, which uses as much of the protocol as two
//! seconds allow.

use std::sync::LazyLock;

use uuid::Uuid;

use crate::blueprint::Blueprint;
use crate::error::Result;
use crate::game::Game;
use crate::hooks::{BeginRequest, Mode, Simulation};
use crate::ids::Entity;
use crate::level::Level;
use crate::message::Message;
use crate::pose::Pose;
use crate::world::{Soul, To, World};
pub(super) use generated::every::shape::{Everything, Pad, Scalars, pad};

#[allow(dead_code, reason = "the game names only some of the messages")]
mod generated {
    crate::include_schema!("every_shape");
}

pub(super) const LEVEL_FILE: &str = include_str!("level.toml");
const BODY: Uuid = Uuid::from_u128(1);

pub(super) static GAME: LazyLock<Game> = LazyLock::new(|| {
    let body = Blueprint::new().with(Everything {
        coarse: 1.0,
        ..Everything::default()
    });
    let game = Game::new("fuzz", "1", generated::schema())
        .prefab(BODY, body)
        .class("", BODY);
    let yard = Level::from_toml(LEVEL_FILE, "yard.toml", &game).expect("the level file is valid");
    let [annex, field] = ["annex", "field"].map(|name| Level::named(name).place(Pose::IDENTITY));
    game.level(yard)
        .level(annex)
        .level(field)
        .simulation(|| Motion)
        .mode(Script::default)
});

/// What a player does in its `update`th update.
pub(super) fn input(update: u32) -> Pad {
    let order = update
        .is_multiple_of(5)
        .then(|| pad::Order::Say("go".into()));
    Pad {
        x: (update / 4 % 3) as i32,
        turn: 0.5,
        jump: update.is_multiple_of(11),
        order,
        ..Pad::default()
    }
}

/// Moves the players' bodies by their inputs, and the entities that their owners write.
struct Motion;

impl Simulation for Motion {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        for mut entity in world
            .simulated()
            .filter(|entity| entity.traits.owner_writes)
        {
            entity.translate([0.0, 0.0, 0.1])?;
        }
        for (player, body, pad) in world.inputs::<Pad>() {
            world
                .entity_mut(body)?
                .translate([pad.x as f32, 0.0, 0.0])?;
            if pad.jump {
                world.spawn(Blueprint::at(Pose::IDENTITY).predicted_by(player))?;
            }
        }
        Ok(())
    }
}

/// Changes the chest's numbers in every frame, which makes them live, and now and then its lists.
fn stir_chest(world: &mut World) -> Result {
    let frame = world.frame();
    let Some(chest) = world.level().and_then(|level| level.find("chest")) else {
        return Ok(());
    };
    // A client that carries on alone may have lost it.
    let Ok(mut chest) = world.entity_mut(chest) else {
        return Ok(());
    };
    let time = frame as f32 / 30.0;
    let mut value = chest.get::<Everything>().unwrap_or_default();
    value.coarse = time;
    value.fine = Some(time.into());
    value.position = Some([time, 1.0, -time].into());
    value.exact_position = value.position;
    value.aim = Some([0.0, time, 0.0, 1.0].into());
    value.exact_aim = value.aim;
    if let Some(scalars) = &mut value.scalars {
        scalars.flag = frame.is_multiple_of(2);
        scalars.text = format!("é {frame}");
        scalars.uint64 = frame.wrapping_neg();
    }
    if frame.is_multiple_of(3) {
        let at = frame as usize / 3 % 4;
        value.packed.resize(4, -1);
        value.packed[at] = -(frame as i32 % 100);
        value
            .items
            .resize(4, value.item.clone().unwrap_or_default());
        value.items[at].wear = time;
        value
            .labels
            .insert(at as i64, format!("label {}", frame % 5));
        value.labels.remove(&((at as i64 + 1) % 4));
    }
    chest.set(value)
}

/// A Mode that does one thing after another at fixed frames.
#[derive(Default)]
struct Script {
    /// The entities that it moves. They start with one in each tier.
    walkers: Vec<Entity>,
}

impl Mode for Script {
    fn on_frame(&mut self, world: &mut World) -> Result {
        stir_chest(world)?;
        match world.frame() {
            1 => {
                for x in [5.0, 40.0, 100.0] {
                    self.walkers.push(world.spawn(Pose::at([x, 0.0, 0.0])?)?);
                }
            }
            22 => world.load_additive("annex")?,
            // A client that carries on alone starts a Mode at any frame.
            _ if self.walkers.len() < 2 => {}
            20 => {
                let everything = world
                    .with::<Everything>()
                    .map(|(_, value)| value)
                    .next()
                    .unwrap_or_default();
                world.entity_mut(self.walkers[0])?.set(everything)?;
                world.send(
                    To::Viewers(self.walkers[0]),
                    Scalars {
                        flag: true,
                        ..Scalars::default()
                    },
                )?;
            }
            26 => world.entity_mut(self.walkers[1])?.teleport(Pose::IDENTITY),
            28 => world.entity_mut(self.walkers[0])?.remove::<Everything>()?,
            30 => world.despawn(self.walkers.remove(0))?,
            32 => world.unload("annex")?,
            40 => {
                self.walkers.clear();
                world.travel("field")?;
            }
            _ => {}
        }
        for &walker in &self.walkers {
            world.entity_mut(walker)?.translate([0.1, 0.0, 0.2])?;
        }
        Ok(())
    }

    fn on_player_begin_request(
        &mut self,
        world: &mut World,
        soul: &Soul,
        request: &BeginRequest,
    ) -> Result<Entity> {
        world.spawn(
            Blueprint::at(request.wanted)
                .owned_by(soul.owner())
                .owner_writes(true),
        )?;
        world.spawn(request.blueprint(request.wanted))
    }

    /// Passes events on, so that whatever the server accepts reaches the other clients.
    fn on_message(&mut self, world: &mut World, _: &Soul, message: &Message) -> Result {
        if let Some(event) = message.get::<Scalars>() {
            world.send(To::All, event)?;
        }
        if let Some(event) = message.get::<pad::Type>() {
            world.send(To::All, event)?;
        }
        Ok(())
    }
}
