//! The `Simulation` moves players and rockets at both ends. The `Mode` alone decides who is hit.

use greenroom::{
    BeginRequest, Blueprint, Client, Entity, Game, Mode, Owner, Pose, Result, Simulation, Soul, To, Uuid, World,
};

use crate::shooter::{Controls, Health, Killed, Launcher, Rocket};

const SOLDIER: Uuid = Uuid::from_u128(0x3b1f_6c0e_52a4_4d17_8c39_7e5d_a2f0_9b61);
pub const FULL_HP: u32 = 100;
pub const DAMAGE: u32 = 50;
/// Of a soldier, in metres.
const RADIUS: f32 = 0.5;
/// In metres a second.
const WALK_SPEED: f32 = 5.0;
const ROCKET_SPEED: f32 = 20.0;
/// In frames.
const RELOAD: u64 = 10;
const FUSE: u64 = 45;
const RESPAWN: u64 = 30;

pub fn game() -> Game {
    let soldier = Blueprint::new().with(Health { hp: FULL_HP, ..Health::default() }).with(Launcher::default());
    Game::new("shooter", "1", crate::schema())
        .prefab(SOLDIER, soldier)
        .class("", SOLDIER)
        .simulation(|| Motion)
        .mode(|| Duel)
}

fn is_alive(world: &World, body: Entity) -> bool {
    world.entity(body).and_then(|body| body.get::<Health>()).is_some_and(|health| health.hp > 0)
}

struct Motion;

impl Simulation for Motion {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        let (frame, dt) = (world.frame(), world.dt());
        for (player, id, Controls { strafe, yaw, rocket, .. }) in world.inputs() {
            if !is_alive(world, id) {
                continue;
            }
            let mut body = world.entity_mut(id)?;
            body.translate([strafe.clamp(-1.0, 1.0) * WALK_SPEED * dt, 0.0, 0.0])?;
            if rocket && body.get::<Launcher>().is_some_and(|launcher| launcher.ready_frame <= frame) {
                body.set(Launcher { ready_frame: frame + RELOAD })?;
                let rocket = Blueprint::at(body.pose()).with(Rocket { yaw, last_frame: frame + FUSE });
                world.spawn(rocket.predicted_by(player))?;
            }
        }
        let rockets: Vec<_> = world.simulated().filter_map(|it| Some((it.id(), it.get::<Rocket>()?))).collect();
        for (id, Rocket { yaw, last_frame }) in rockets {
            if frame < last_frame {
                world.entity_mut(id)?.translate([yaw.sin(), 0.0, yaw.cos()].map(|it| it * ROCKET_SPEED * dt))?;
            } else {
                world.despawn(id)?;
            }
        }
        Ok(())
    }
}

struct Duel;

impl Mode for Duel {
    fn on_player_begin_request(&mut self, world: &mut World, soul: &Soul, request: &BeginRequest) -> Result<Entity> {
        world.spawn(request.blueprint(start_of(soul.owner())?))
    }

    fn on_frame(&mut self, world: &mut World) -> Result {
        for (player, body, Controls { yaw, rifle, .. }) in world.inputs() {
            let Some(muzzle) = world.entity(body).filter(|_| rifle && is_alive(world, body)) else { continue };
            let hits = enemies(world, player)
                .filter_map(|(id, _)| Some((id, ray(muzzle.pose(), yaw, world.pose_seen_by(player, id)?)?)));
            if let Some((victim, _)) = hits.min_by(|a, b| a.1.total_cmp(&b.1)) {
                hurt(world, player, victim)?;
            }
        }
        let rockets: Vec<_> = world.with::<Rocket>().map(|(it, _)| (it.id(), it.owner(), it.pose())).collect();
        for (rocket, player, at) in rockets {
            let Some((victim, _)) = enemies(world, player).find(|it| it.1.distance(at) <= RADIUS) else { continue };
            world.despawn(rocket)?;
            hurt(world, player, victim)?;
        }
        let frame = world.frame();
        for mut body in world.simulated() {
            if let Some(health) = body.get::<Health>().filter(|it| it.hp == 0 && it.respawn_frame <= frame) {
                body.set(Health { hp: FULL_HP, ..health })?;
                body.teleport(start_of(body.owner())?);
            }
        }
        Ok(())
    }
}

fn start_of(player: Owner) -> Result<Pose> {
    Pose::at([0.0, 0.0, 10.0 * (player.get() % 8) as f32])
}

/// The living soldiers of the other players.
fn enemies(world: &World, player: Owner) -> impl Iterator<Item = (Entity, Pose)> {
    let living = world.with::<Health>().filter(move |(it, health)| it.owner() != player && health.hp > 0);
    living.map(|(it, _)| (it.id(), it.pose()))
}

/// How far along a level ray a soldier stands, if the ray hits.
fn ray(from: Pose, yaw: f32, soldier: Pose) -> Option<f32> {
    let (x, z) = offset(from, soldier);
    let (along, across) = (x * yaw.sin() + z * yaw.cos(), x * yaw.cos() - z * yaw.sin());
    (along > 0.0 && across.abs() <= RADIUS).then_some(along)
}

fn offset(from: Pose, to: Pose) -> (f32, f32) {
    (to.position()[0] - from.position()[0], to.position()[2] - from.position()[2])
}

fn hurt(world: &mut World, killer: Owner, victim: Entity) -> Result {
    let respawn_frame = world.frame() + RESPAWN;
    let mut body = world.entity_mut(victim)?;
    let Some(health) = body.get::<Health>() else { return Ok(()) };
    if health.hp > DAMAGE {
        return body.set(Health { hp: health.hp - DAMAGE, ..health });
    }
    body.set(Health { hp: 0, deaths: health.deaths + 1, respawn_frame })?;
    let killed = Killed { killer: killer.get(), victim: body.owner().get() };
    world.send(To::All, killed)
}

/// Aims at an enemy, where this client draws it.
pub fn aim(client: &Client) -> Option<Controls> {
    let body = client.body()?;
    let (x, z) = offset(body.pose(), enemies(client.world(), body.owner()).next()?.1);
    Some(Controls { yaw: x.atan2(z), ..Controls::default() })
}
