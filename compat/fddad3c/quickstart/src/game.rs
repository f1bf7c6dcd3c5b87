//! The rules, which the server and its clients share.

use greenroom::{Blueprint, Game, Level, Message, Mode, Pose, Result, Simulation, Soul, To, Uuid, World};

greenroom::include_schema!();
use coins::{Chat, Coin, Purse, Walk};

/// The class under which a client asks for a body.
pub const WALKER: &str = "walker";
const WALKER_PREFAB: Uuid = Uuid::from_u128(0x6f1c_29d4_8a07_4b53_9e62_d0b7_35c8_41fa);
/// In metres a second.
const SPEED: f32 = 5.0;

pub fn game() -> Game {
    Game::new("quickstart", "1", schema())
        .prefab(WALKER_PREFAB, Blueprint::new().with(Purse::default()))
        .class(WALKER, WALKER_PREFAB)
        .simulation(|| Walking)
        .mode(|| CoinHunt)
}

/// Runs on the server, and on each client to predict its own body.
struct Walking;

impl Simulation for Walking {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        let stride = SPEED * world.dt();
        for (mut body, Walk { x, z }) in world.controlled::<Walk>() {
            // A client can send any numbers, so the rules cap its speed.
            let scale = stride / x.hypot(z).max(1.0);
            body.translate([x * scale, 0.0, z * scale])?;
        }
        Ok(())
    }
}

/// Runs on the server alone.
struct CoinHunt;

impl Mode for CoinHunt {
    fn on_level_loaded(&mut self, world: &mut World, _: &Level) -> Result {
        for number in 1..=3 {
            let pose = Pose::at([0.0, 0.0, 3.0 * number as f32])?;
            world.spawn(Blueprint::at(pose).with(Coin { radius: 0.5, gold: 10 * number }))?;
        }
        Ok(())
    }

    fn on_frame(&mut self, world: &mut World) -> Result {
        let coins: Vec<_> = world.entities().filter_map(|it| Some((it.id(), it.pose(), it.get::<Coin>()?))).collect();
        for (id, pose, coin) in coins {
            let finder = world.entities().find(|it| it.has::<Purse>() && it.pose().distance(pose) <= coin.radius);
            let Some(finder) = finder else { continue };
            world.entity_mut(finder.id())?.update(|purse: &mut Purse| {
                purse.coins += 1;
                purse.gold += coin.gold;
            })?;
            world.despawn(id)?;
        }
        Ok(())
    }

    fn on_message(&mut self, world: &mut World, soul: &Soul, message: &Message) -> Result {
        if let Some(Chat { text, .. }) = message.get() {
            world.send(To::All, Chat { text: text.chars().take(200).collect(), player: soul.owner().get() })?;
        }
        Ok(())
    }
}
