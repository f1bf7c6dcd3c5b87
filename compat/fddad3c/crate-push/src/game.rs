//! What is in the world: one crate, and a ball for each player.

use greenroom::{BeginRequest, Blueprint, Entity, Game, Level, Mode, Pose, Prediction, Result, Soul, Uuid, World};

use crate::physics::Physics;

greenroom::include_schema!();
pub use push::{Cargo, Motion, Walk};

/// The class under which a client asks for a body.
pub const PUSHER: &str = "pusher";
const PUSHER_PREFAB: Uuid = Uuid::from_u128(0x2b7e_94c1_50d3_4f68_a1c9_7e04_d6b2_83f5);

pub fn game() -> Game {
    Game::new("crate-push", "1", schema())
        .prefab(PUSHER_PREFAB, Blueprint::new().with(Motion::default()))
        .class(PUSHER, PUSHER_PREFAB)
        .simulation(Physics::default)
        .mode(|| Yard)
}

struct Yard;

impl Mode for Yard {
    fn on_level_loaded(&mut self, world: &mut World, _: &Level) -> Result {
        let cargo = Blueprint::at(Pose::at([0.0, 0.5, 2.0])?).with(Cargo {}).with(Motion::default());
        // As a proxy it would give way only a round trip after it was pushed.
        world.spawn(cargo.prediction(Prediction::Everyone)).map(drop)
    }

    fn on_player_begin_request(&mut self, world: &mut World, soul: &Soul, request: &BeginRequest) -> Result<Entity> {
        let x = if soul.owner().get().is_multiple_of(2) { 0.6 } else { -0.6 };
        world.spawn(request.blueprint(Pose::at([x, 0.5, 0.0])?))
    }
}
