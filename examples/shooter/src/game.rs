//! The game's hooks. The `Simulation` moves things at both ends, and the `Mode` alone decides.

use greenroom::{
    BeginRequest, Blueprint, Bytes, Call, Entity, Error, Game, Level, Mode, Owner, Pose, Result,
    Schema, Simulation, Soul, Uuid, World,
};

use crate::shooter::{Gun, Health, Inventory, Launcher, Shop, Stance};
use crate::{bots, cars, combat, platforms, rounds, shop, soldiers};

const SOLDIER: Uuid = Uuid::from_u128(0x3b1f_6c0e_52a4_4d17_8c39_7e5d_a2f0_9b61);
/// Where a soldier holds its gun.
pub const HAND: [f32; 3] = [0.3, 1.4, 0.4];
/// The size of the map's picture, which stands for any large download.
pub const MAP_BYTES: usize = 512 * 512;

/// Bots fill the match up to this many `seats`.
pub fn game(seats: usize) -> Game {
    game_of_version("2", crate::schema(), seats)
}

/// The tests run the same rules on later schemas.
pub(crate) fn game_of_version(version: &str, schema: Schema, seats: usize) -> Game {
    let soldier = Blueprint::new()
        .with(Health {
            hp: combat::FULL_HP,
            ..Health::default()
        })
        .with(Inventory {
            gold: shop::FIRST_GOLD,
            items: Vec::new(),
        })
        .with(Stance::default())
        .with(Launcher::default());
    Game::new("shooter", version, schema)
        .prefab(SOLDIER, soldier)
        .class("", SOLDIER)
        .simulation(|| Motion)
        .mode(move || Match { seats })
}

struct Motion;

impl Simulation for Motion {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        platforms::glide(world)?;
        for (player, body, controls) in world.inputs() {
            if !combat::is_alive(world, body) {
                continue;
            }
            if let Some(car) = cars::seating(world, body) {
                cars::drive(world, player, car, &controls)?;
            } else {
                soldiers::walk(world, body, &controls)?;
                platforms::find_footing(world, body)?;
            }
            soldiers::aim_and_launch(world, player, body, &controls)?;
        }
        soldiers::fly_rockets(world)
    }
}

struct Match {
    seats: usize,
}

impl Mode for Match {
    fn on_level_loaded(&mut self, world: &mut World, _: &Level) -> Result {
        cars::spawn(world, Pose::at([-8.0, 0.0, 10.0])?)?;
        platforms::spawn(world, -20.0, 10.0)?;
        rounds::begin(world)
    }

    fn on_player_begin_request(
        &mut self,
        world: &mut World,
        soul: &Soul,
        request: &BeginRequest,
    ) -> Result<Entity> {
        let player = soul.owner();
        // The group is the player's team, which is shown what the player carries.
        world.set_groups(player, &[player.get() % 2])?;
        let body = world.spawn(request.blueprint(combat::start_of(player)?))?;
        world.spawn(Blueprint::at(Pose::at(HAND)?).child_of(body).with(Gun {}))?;
        Ok(body)
    }

    fn on_frame(&mut self, world: &mut World) -> Result {
        cars::use_doors(world)?;
        combat::fire_rifles(world)?;
        combat::burst_rockets(world)?;
        combat::respawn(world)?;
        rounds::keep_time(world)?;
        bots::fill_seats(world, self.seats)?;
        bots::think(world)
    }

    fn on_call(&mut self, world: &mut World, soul: &Soul, call: &Call) -> Result {
        let Some(order) = call.get(Shop::BUY) else {
            return Err(Error::Refused("there is only the shop".into()));
        };
        let receipt = shop::sell(world, soul, order.item())?;
        world.reply(call, Shop::BUY, receipt)
    }

    fn on_fetch(&mut self, _: &World, _: Owner, name: &str) -> Result<Bytes> {
        match name {
            "map" => Ok((0..MAP_BYTES).map(|at| (at ^ (at / 512)) as u8).collect()),
            _ => Err(Error::Refused("only the map can be fetched".into())),
        }
    }
}
