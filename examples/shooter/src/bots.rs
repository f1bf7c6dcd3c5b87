//! Bots, which take the seats that people leave empty and play by the same inputs.

use greenroom::{Owner, Result, Soul, World};

use crate::combat::is_target;
use crate::shooter::Controls;

/// The frames between two of a bot's shots with one weapon.
const PATIENCE: u64 = 60;

fn bots(world: &World) -> Vec<Owner> {
    let players = world.souls().map(Soul::owner);
    players.filter(|player| player.is_bot()).collect()
}

pub fn fill_seats(world: &mut World, seats: usize) -> Result {
    let players = world.souls().count();
    if players < seats {
        world.add_bot("")?;
    } else if players > seats
        && let Some(&bot) = bots(world).last()
    {
        world.kick(bot, "a person has taken its seat")?;
    }
    Ok(())
}

pub fn think(world: &mut World) -> Result {
    for bot in bots(world) {
        let beat = world.frame() + u64::from(bot.get());
        let controls = Controls {
            strafe: if (beat / PATIENCE).is_multiple_of(2) {
                0.5
            } else {
                -0.5
            },
            rocket: beat.is_multiple_of(PATIENCE),
            rifle: beat % PATIENCE == PATIENCE / 2,
            ..aim(world, bot).unwrap_or_default()
        };
        world.set_bot_input(bot, &controls)?;
    }
    Ok(())
}

/// Aims at the nearest target, where this peer has it.
pub fn aim(world: &World, player: Owner) -> Option<Controls> {
    let from = world.entity(world.soul(player)?.body()?)?.pose().position();
    let target = world.nearest(from).find(|it| is_target(it, player))?;
    let to = target.pose().position();
    Some(Controls {
        yaw: (to[0] - from[0]).atan2(to[2] - from[2]),
        ..Controls::default()
    })
}
