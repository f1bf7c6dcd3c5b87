//! Hits, death and respawn, which the Mode alone decides.

use greenroom::{Entity, EntityData, Owner, Pose, Result, To, World};

use crate::shooter::{Controls, Health, Inventory, Item, Killed, Rocket, Stance};
use crate::{cars, shop};

pub const FULL_HP: u32 = 100;
pub const DAMAGE: u32 = 50;
/// Of a soldier and of the rifle, in metres.
const RADIUS: f32 = 0.5;
const RANGE: f32 = 150.0;
/// In frames.
const RESPAWN: u64 = 30;

pub fn start_of(player: Owner) -> Result<Pose> {
    let column = if player.is_bot() { 20.0 } else { 0.0 };
    Pose::at([column, 0.0, 10.0 * (player.get() % 8) as f32])
}

pub fn is_alive(world: &World, body: Entity) -> bool {
    let health = world.entity(body).and_then(EntityData::get_ref::<Health>);
    health.is_some_and(|health| health.hp > 0)
}

/// Whether an entity is the living soldier of another player.
pub fn is_target(entity: &EntityData, player: Owner) -> bool {
    entity.owner() != player && entity.get_ref::<Health>().is_some_and(|it| it.hp > 0)
}

pub fn fire_rifles(world: &mut World) -> Result {
    for (player, body, Controls { yaw, rifle, .. }) in world.inputs() {
        if rifle
            && is_alive(world, body)
            && let Some(victim) = trace(world, player, body, yaw)
        {
            hurt(world, player, victim)?;
        }
    }
    Ok(())
}

/// The first soldier that a level shot meets, as the shooter saw things. It passes over one that
/// crouches.
fn trace(world: &World, player: Owner, body: Entity, yaw: f32) -> Option<Entity> {
    let muzzle = world.pose_seen_by(player, body)?.with_yaw(yaw).ok()?;
    let end = muzzle.transform_point([0.0, 0.0, RANGE]);
    for (entity, _) in world.along_ray_seen_by(player, muzzle.position(), end, RADIUS) {
        let stance = world.get_seen_by::<Stance>(player, entity.id());
        if is_target(entity, player) && stance.is_some_and(|it| !it.is_crouching) {
            return Some(entity.id());
        }
    }
    None
}

pub fn burst_rockets(world: &mut World) -> Result {
    let rockets: Vec<_> = world
        .with::<Rocket>()
        .map(|(it, _)| (it.id(), it.owner(), it.pose().position()))
        .collect();
    for (rocket, player, at) in rockets {
        let victim = world.within(at, RADIUS).find(|it| is_target(it, player));
        if let Some(victim) = victim.map(EntityData::id) {
            world.despawn(rocket)?;
            hurt(world, player, victim)?;
        }
    }
    Ok(())
}

fn hurt(world: &mut World, killer: Owner, victim: Entity) -> Result {
    let respawn_frame = world.frame() + RESPAWN;
    let mut body = world.entity_mut(victim)?;
    if body.update(|inventory: &mut Inventory| shop::use_up(inventory, Item::Armour))? {
        return Ok(());
    }
    let mut health: Health = body.get().unwrap_or_default();
    health.hp = health.hp.saturating_sub(DAMAGE);
    if health.hp == 0 && body.update(|it: &mut Inventory| shop::use_up(it, Item::Medkit))? {
        health.hp = FULL_HP;
    }
    if health.hp > 0 {
        return body.set(health);
    }

    body.set(Health {
        hp: 0,
        deaths: health.deaths + 1,
        respawn_frame,
    })?;
    let player = body.owner();
    cars::get_out(world, player, victim)?;
    shop::pay_bounty(world, killer)?;
    world.spectate(player, Some(killer))?;
    let killed = Killed {
        killer: killer.get(),
        victim: player.get(),
    };
    world.send(To::All, killed)
}

pub fn respawn(world: &mut World) -> Result {
    let due: Vec<_> = world
        .with::<Health>()
        .filter(|(_, health)| health.hp == 0 && health.respawn_frame <= world.frame())
        .map(|(body, _)| (body.id(), body.owner()))
        .collect();
    for (id, player) in due {
        world.detach(id)?;
        world.spectate(player, None)?;
        let mut body = world.entity_mut(id)?;
        body.update(|health: &mut Health| health.hp = FULL_HP)?;
        body.teleport(start_of(player)?);
    }
    Ok(())
}
