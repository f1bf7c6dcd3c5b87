//! A game with much state, in which bodies walk along X.

use std::sync::Arc;

use greenroom::*;

mod generated {
    greenroom::include_schema!("squad");
}
pub use generated::{schema, squad::*};

type Script = Arc<dyn Fn(&mut World) -> Result + Send + Sync>;

struct Scripted(Script);

impl Simulation for Scripted {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        let dt = world.dt();
        for (mut body, orders) in world.controlled::<Orders>() {
            body.translate([orders.x as f32 * dt, 0.0, 0.0])?;
        }
        (self.0)(world)
    }
}

/// The game, with a shared step that also runs `script`.
pub fn stepping(script: impl Fn(&mut World) -> Result + Send + Sync + 'static) -> Game {
    let script: Script = Arc::new(script);
    Game::new("squad", "1", schema()).simulation(move || Scripted(script.clone()))
}

pub fn game() -> Game {
    stepping(|_| Ok(()))
}

pub fn item(id: u32) -> Item {
    Item {
        id,
        count: 1,
        name: format!("item-{id}"),
    }
}

/// Adds the empty levels `lobby` and `caves`.
pub fn with_levels(game: Game) -> Game {
    game.level(Level::named("lobby"))
        .level(Level::named("caves"))
}
