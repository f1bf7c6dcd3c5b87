//! The demo game: bodies and other walkers on flat ground. It uses the public API alone.

mod battle;
mod bot;
mod crowd;
mod guest;
mod trace;
mod workload;

use std::path::Path;

use greenroom::{Game, Level, LevelFolder, Pose, Result, Simulation, World};

use battle::Fighter;
pub use bot::Bot;
pub use crowd::{Crowd, Cue};
pub use guest::{Ear, Guest, Hearing};
pub use trace::Trace;
pub use workload::{Kind, Workload};

mod messages {
    greenroom::include_schema!("demo");
}
pub use messages::demo::Controls;

/// How fast everything walks, in metres a second.
const SPEED: f32 = 5.0;

const LEVELS: [&str; 3] = [
    include_str!("levels/arena.toml"),
    include_str!("levels/harbour.toml"),
    include_str!("levels/market.toml"),
];

/// What a client needs. A server adds a [`Crowd`] as the Mode.
pub fn game(kind: Kind, more_levels: Option<&Path>) -> Result<Game> {
    let is_battle = kind.is_battle();
    // A game of its own, as released bots know the demo by its schema.
    let game = if is_battle {
        Game::new("greenroom-battle", "1", battle::schema())
    } else {
        Game::new("greenroom-demo", "1", messages::schema())
    };
    let mut game = game.simulation(move || Walking { is_battle });
    for text in LEVELS {
        let level = Level::from_toml(text, "a built-in level", &game)?;
        game = game.level(level);
    }
    if let Some(folder) = more_levels {
        game = game.level_source(LevelFolder::new(folder));
    }
    Ok(game)
}

/// The Simulation: each body turns to where its controls point, and takes a stride.
struct Walking {
    /// A body that walks is a [`Fighter`] too.
    is_battle: bool,
}

impl Simulation for Walking {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        let stride = SPEED * world.dt();
        let frame = world.frame();
        for (mut body, controls) in world.controlled::<Controls>() {
            if controls == Controls::default() {
                continue;
            }
            let [dx, dz] = [controls.x as f32, controls.z as f32];
            let turned = body.pose().with_yaw(dx.atan2(dz))?;
            body.set_pose(walk(turned, [dx, dz], stride)?);
            if self.is_battle {
                Fighter::at(frame, body.owner().get()).write_to(&mut body)?;
            }
        }
        Ok(())
    }
}

/// The pose that is `stride` further in a direction, which must not be zero.
fn walk(pose: Pose, [dx, dz]: [f32; 2], stride: f32) -> Result<Pose> {
    let [x, y, z] = pose.position();
    let scale = stride / (dx * dx + dz * dz).sqrt();
    pose.with_position([x + dx * scale, y, z + dz * scale])
}

/// A random point of the square around the origin.
fn point(side: f32, dice: &mut impl rand::RngExt) -> [f32; 2] {
    let x = (dice.random::<f32>() - 0.5) * side;
    let z = (dice.random::<f32>() - 0.5) * side;
    [x, z]
}

/// The way from `pose` to `goal`, unless that is within `reach`.
fn way(pose: Pose, goal: [f32; 2], reach: f32) -> Option<[f32; 2]> {
    let [x, _, z] = pose.position();
    let dx = goal[0] - x;
    let dz = goal[1] - z;
    (dx * dx + dz * dz > reach * reach).then_some([dx, dz])
}
