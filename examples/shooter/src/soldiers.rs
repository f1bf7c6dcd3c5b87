//! What a soldier does that its own client predicts.

use greenroom::{Blueprint, Entity, Owner, Result, World};

use crate::shooter::{Controls, Launcher, Rocket, Stance};

/// In metres a second.
const WALK_SPEED: f32 = 5.0;
const ROCKET_SPEED: f32 = 20.0;
/// In frames.
const RELOAD: u64 = 10;
const FUSE: u64 = 45;

pub fn walk(world: &mut World, body: Entity, controls: &Controls) -> Result {
    let stride = WALK_SPEED * world.dt();
    let way = [controls.strafe, 0.0, controls.advance];
    let step = way.map(|axis| axis.clamp(-1.0, 1.0) * stride);
    world.entity_mut(body)?.translate(step)
}

pub fn aim_and_launch(world: &mut World, player: Owner, id: Entity, controls: &Controls) -> Result {
    let frame = world.frame();
    let mut body = world.entity_mut(id)?;
    body.set(Stance {
        is_crouching: controls.crouch,
        yaw: controls.yaw,
    })?;
    let is_ready = body
        .get_ref::<Launcher>()
        .is_some_and(|it| it.ready_frame <= frame);
    if controls.rocket && is_ready {
        body.set(Launcher {
            ready_frame: frame + RELOAD,
        })?;
        let rocket = Blueprint::at(body.pose()).with(Rocket {
            yaw: controls.yaw,
            last_frame: frame + FUSE,
        });
        world.spawn(rocket.predicted_by(player))?;
    }
    Ok(())
}

pub fn fly_rockets(world: &mut World) -> Result {
    let (frame, stride) = (world.frame(), ROCKET_SPEED * world.dt());
    let mut spent = Vec::new();
    for mut rocket in world.simulated_with::<Rocket>() {
        let Rocket { yaw, last_frame } = rocket.get().unwrap_or_default();
        if frame < last_frame {
            rocket.translate([yaw.sin() * stride, 0.0, yaw.cos() * stride])?;
        } else {
            spent.push(rocket.id());
        }
    }
    for rocket in spent {
        world.despawn(rocket)?;
    }
    Ok(())
}
