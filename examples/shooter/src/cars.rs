//! A car with two seats. Its driver owns it, and so predicts it.

use greenroom::{Blueprint, Entity, EntityData, Owner, Pose, Result, World};

use crate::shooter::{Car, Controls};

/// In the car's space. The first is the driver's.
pub const SEATS: [[f32; 3]; 2] = [[-0.5, 0.5, 0.0], [0.5, 0.5, 0.0]];
const KERB: [f32; 3] = [-2.0, 0.0, 0.0];
/// How near a player must be to get in, in metres.
const REACH: f32 = 3.0;
/// In metres and radians a second.
const SPEED: f32 = 15.0;
const TURN: f32 = 1.5;

pub fn spawn(world: &mut World, pose: Pose) -> Result<Entity> {
    world.spawn(Blueprint::at(pose).with(Car {}).outlasts_owner(true))
}

/// The car in which a body sits.
pub fn seating(world: &World, body: Entity) -> Option<Entity> {
    let parent = world.entity(body)?.parent()?;
    world.entity(parent)?.has::<Car>().then_some(parent)
}

/// In the shared step. A passenger's controls do nothing.
pub fn drive(world: &mut World, player: Owner, car: Entity, controls: &Controls) -> Result {
    if world.entity(car).map(EntityData::owner) != Some(player) {
        return Ok(());
    }
    let throttle = controls.advance.clamp(-1.0, 1.0) * world.dt();
    let turn = controls.strafe.clamp(-1.0, 1.0) * TURN * throttle;
    let step = Pose::at([0.0, 0.0, SPEED * throttle])?.with_yaw(turn)?;
    let mut car = world.entity_mut(car)?;
    car.set_pose(car.pose().compose(step));
    Ok(())
}

/// In the Mode, as two players may want one seat.
pub fn use_doors(world: &mut World) -> Result {
    for (player, body, Controls { door, .. }) in world.inputs() {
        if !door {
            continue;
        }
        if seating(world, body).is_some() {
            get_out(world, player, body)?;
        } else {
            get_in(world, player, body)?;
        }
    }
    Ok(())
}

fn get_in(world: &mut World, player: Owner, body: Entity) -> Result {
    let here = world.entity_mut(body)?.pose().position();
    let Some(car) = world.within(here, REACH).find(|it| it.has::<Car>()) else {
        return Ok(());
    };
    let car = car.id();
    for seat in SEATS {
        let place = Pose::at(seat)?;
        if world.children(car).all(|it| it.local_pose() != place) {
            if seat == SEATS[0] {
                world.entity_mut(car)?.set_owner(player)?;
            }
            return world.attach_at(body, car, place);
        }
    }
    Ok(())
}

pub fn get_out(world: &mut World, player: Owner, body: Entity) -> Result {
    let Some(car) = seating(world, body) else {
        return Ok(());
    };
    let mut car = world.entity_mut(car)?;
    if car.owner() == player {
        car.set_owner(Owner::SERVER)?;
    }
    world.entity_mut(body)?.set_local_pose(Pose::at(KERB)?);
    world.detach(body)
}
