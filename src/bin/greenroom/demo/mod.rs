//! The demo game: bodies and other walkers on flat ground. It uses the public API alone.

mod bot;
mod crowd;
mod guest;
mod trace;
mod workload;

use std::path::Path;

use greenroom::{Game, Level, LevelFolder, Pose, Result, Simulation, World};

pub use bot::Bot;
pub use crowd::{Crowd, Cue};
pub use guest::{Ear, Guest, Hearing};
pub use trace::Trace;
pub use workload::{Kind, Workload};

mod messages {
    greenroom::include_schema!("demo");
}
pub use messages::demo::Controls;

/// Metres a second.
const SPEED: f32 = 5.0;

const LEVELS: [&str; 3] = [
    include_str!("levels/arena.toml"),
    include_str!("levels/harbour.toml"),
    include_str!("levels/market.toml"),
];

/// What a client needs. A server adds a [`Crowd`] as the Mode.
pub fn game(more_levels: Option<&Path>) -> Result<Game> {
    let mut game = Game::new("greenroom-demo", "1", messages::schema()).simulation(|| Walking);
    for text in LEVELS {
        let level = Level::from_toml(text, "a built-in level", &game)?;
        game = game.level(level);
    }
    Ok(match more_levels {
        Some(folder) => game.level_source(LevelFolder::new(folder)),
        None => game,
    })
}

struct Walking;

impl Simulation for Walking {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        let stride = SPEED * world.dt();
        for (mut body, Controls { x, z }) in world
            .controlled()
            .filter(|(_, controls)| *controls != Controls::default())
        {
            body.set_pose(walk(
                body.pose().with_yaw((x as f32).atan2(z as f32))?,
                [x as f32, z as f32],
                stride,
            )?);
        }
        Ok(())
    }
}

fn walk(pose: Pose, [dx, dz]: [f32; 2], stride: f32) -> Result<Pose> {
    let ([x, y, z], scale) = (pose.position(), stride / (dx * dx + dz * dz).sqrt());
    pose.with_position([x + dx * scale, y, z + dz * scale])
}

/// A random point of the square around the origin.
fn point(side: f32, dice: &mut impl rand::RngExt) -> [f32; 2] {
    [(); 2].map(|()| (dice.random::<f32>() - 0.5) * side)
}

/// The way from `pose` to `goal`, unless that is within `reach`.
fn way(pose: Pose, goal: [f32; 2], reach: f32) -> Option<[f32; 2]> {
    let (dx, dz) = (goal[0] - pose.position()[0], goal[1] - pose.position()[2]);
    (dx * dx + dz * dz > reach * reach).then_some([dx, dz])
}
