//! Rapier as the game's `Simulation`. Each step copies the world into the engine, runs it, and copies it back.

use std::collections::BTreeMap;

use greenroom::{Entity, EntityData, Pose, Result, Simulation, World};
use rapier3d::{math, prelude::*};

use crate::game::{Cargo, Motion, Walk};

/// In metres a second.
const SPEED: f32 = 2.0;
/// The share of the speed that a player lacks which it gains in a second.
const GRIP: f32 = 10.0;

pub struct Physics {
    engine: PhysicsWorld,
    /// Ordered, so that a replay visits them as the first run did.
    bodies: BTreeMap<Entity, Body>,
}

#[derive(Clone, Copy)]
struct Body {
    handle: RigidBodyHandle,
    /// What the last step wrote to the entity. If the entity has anything else, it was corrected or moved.
    written: Option<(Pose, Motion)>,
}

impl Default for Physics {
    fn default() -> Self {
        let mut engine = PhysicsWorld::new();
        engine.insert_collider(ColliderBuilder::cuboid(100.0, 1.0, 100.0).translation(Vector::NEG_Y), None);
        Self { engine, bodies: BTreeMap::new() }
    }
}

impl Simulation for Physics {
    /// The whole engine, with its contacts and sleep timers.
    type Snapshot = Self;

    fn step(&mut self, world: &mut World) -> Result {
        self.read(world);
        self.steer(world);
        self.engine.integration_parameters.dt = world.dt();
        self.engine.step();
        self.write(world)
    }

    fn save(&self) -> Self {
        // The pipelines are scratch space, and this game has no joints or soft bodies.
        let engine = PhysicsWorld {
            islands: self.engine.islands.clone(),
            broad_phase: self.engine.broad_phase.clone(),
            narrow_phase: self.engine.narrow_phase.clone(),
            bodies: self.engine.bodies.clone(),
            colliders: self.engine.colliders.clone(),
            ..PhysicsWorld::new()
        };
        Self { engine, bodies: self.bodies.clone() }
    }

    fn restore(&mut self, snapshot: &Self) {
        *self = snapshot.save();
    }
}

impl Physics {
    /// Makes the engine agree with the world. A body that agrees already is left alone, so that it can sleep.
    fn read(&mut self, world: &World) {
        let wanted: BTreeMap<_, _> =
            world.entities().filter_map(|it| Some((it.id(), (it, it.get::<Motion>()?)))).collect();
        for (_, gone) in self.bodies.extract_if(.., |id, _| !wanted.contains_key(id)) {
            self.engine.remove_body(gone.handle);
        }
        for (id, (entity, motion)) in wanted {
            let body = self.bodies.entry(id).or_insert_with(|| add_body(&mut self.engine, entity));
            let (rigid, pose) = (&mut self.engine.bodies[body.handle], entity.pose());
            // A proxy is put in place and given its velocity. Were the velocity derived from two poses, the jump
            // to its present pose at the start of a replay would be a kick.
            let decides = entity.role().decides();
            let kind = if decides { RigidBodyType::Dynamic } else { RigidBodyType::KinematicVelocityBased };
            if rigid.body_type() != kind {
                rigid.set_body_type(kind, true);
            }
            if body.written.take() != Some((pose, motion)) {
                let vector = |it: Option<greenroom::Vec3>| Vector::from_array(it.unwrap_or_default().into());
                let rotation = Rotation::from_array(pose.rotation());
                rigid.set_position(math::Pose::from_parts(pose.position().into(), rotation), true);
                rigid.set_linvel(vector(motion.linear), true);
                rigid.set_angvel(vector(motion.angular), true);
            }
        }
    }

    /// Pulls each player's velocity towards its stick.
    fn steer(&mut self, world: &World) {
        for (_, id, Walk { x, z }) in world.inputs() {
            let Some(body) = self.bodies.get(&id) else { continue };
            let rigid = &mut self.engine.bodies[body.handle];
            // A client can send any numbers, so the rules cap its speed.
            let wanted = Vector::new(x, 0.0, z).clamp_length_max(1.0) * SPEED;
            let change = (wanted - rigid.linvel().with_y(0.0)) * (GRIP * world.dt()).min(1.0);
            rigid.set_linvel(rigid.linvel() + change, wanted != Vector::ZERO);
        }
    }

    /// Gives the results to the entities that this peer simulates.
    fn write(&mut self, world: &mut World) -> Result {
        for mut entity in world.simulated() {
            let Some(body) = self.bodies.get_mut(&entity.id()) else { continue };
            let rigid = &self.engine.bodies[body.handle];
            let pose = Pose::new(rigid.translation(), rigid.rotation().to_array())?;
            let [linear, angular] = [rigid.linvel(), rigid.angvel()].map(|it| Some(it.to_array().into()));
            entity.set_pose(pose);
            entity.set(Motion { linear, angular })?;
            body.written = entity.get().map(|motion| (pose, motion));
        }
        Ok(())
    }
}

fn add_body(engine: &mut PhysicsWorld, entity: &EntityData) -> Body {
    let (handle, _) = if entity.has::<Cargo>() {
        engine.insert(RigidBodyBuilder::dynamic(), ColliderBuilder::cuboid(1.5, 0.5, 0.5).mass(40.0))
    } else {
        let ball = ColliderBuilder::ball(0.5).mass(80.0).friction(0.0);
        engine.insert(
            RigidBodyBuilder::dynamic().lock_rotations(),
            ball.friction_combine_rule(CoefficientCombineRule::Min),
        )
    };
    Body { handle, written: None }
}
