//! A moving platform. Every client predicts it, so a player steps on it where the server has it.

use greenroom::{Blueprint, Entity, Pose, Prediction, Result, World};

use crate::shooter::Platform;

/// In metres.
const RADIUS: f32 = 3.0;
const SWING: f32 = 6.0;
/// In radians a second.
const TEMPO: f64 = 0.5;

pub fn spawn(world: &mut World, x: f32, z: f32) -> Result<Entity> {
    let platform = Blueprint::at(Pose::at([x, 0.0, z])?).with(Platform { x, z });
    world.spawn(platform.prediction(Prediction::Everyone))
}

pub fn glide(world: &mut World) -> Result {
    let seconds = world.frame() as f64 * f64::from(world.dt());
    let offset = SWING * (TEMPO * seconds).sin() as f32;
    for mut platform in world.simulated_with::<Platform>() {
        let Platform { x, z } = platform.get().unwrap_or_default();
        platform.set_pose(Pose::at([x, 0.0, z + offset])?);
    }
    Ok(())
}

/// Attaches a body to the platform under it, or sets it on the ground.
pub fn find_footing(world: &mut World, body: Entity) -> Result {
    let here = world.entity_mut(body)?.pose().position();
    let under = world.within(here, RADIUS).find(|it| it.has::<Platform>());
    match under.map(|it| it.id()) {
        Some(platform) => world.attach(body, platform),
        None => world.detach(body),
    }
}
