//! The demo's Mode: fills a world as a workload says, and moves all that no player moves.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use greenroom::{
    Approval, BeginRequest, Blueprint, Entity, Level, Mode, Pose, Result, Soul, World,
};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::{
    SPEED, Workload,
    messages::demo::{Health, Look, Roam, Team},
    point, walk, way,
};

/// Tells a [`Crowd`] from outside when its trace begins, and when everything stops.
#[derive(Default)]
pub struct Cue {
    pub begun: AtomicBool,
    pub stopped: AtomicBool,
}

struct Walker {
    entity: Entity,
    goal: [f32; 2],
}

pub struct Crowd {
    workload: Workload,
    cue: Arc<Cue>,
    dice: Pcg64Mcg,
    walkers: Vec<Walker>,
    resting: Vec<Entity>,
    /// The entity of each of the trace's tracks that has begun, and the frames that have been played.
    traced: Vec<Option<Entity>>,
    played: u32,
}

impl Crowd {
    pub fn new(workload: Workload, cue: Arc<Cue>, seed: u64) -> Self {
        let (walkers, resting, traced) = Default::default();
        Self {
            workload,
            cue,
            dice: Pcg64Mcg::seed_from_u64(!seed),
            walkers,
            resting,
            traced,
            played: 0,
        }
    }

    fn blueprint(&self, blueprint: Blueprint, number: usize) -> Blueprint {
        let (blueprint, number) = (
            blueprint.always_relevant(self.workload.always_relevant),
            number as u32,
        );
        if !self.workload.components {
            return blueprint;
        }
        let look = Look {
            mesh: format!("meshes/walker-{}", number % 8),
            scale: 1.0,
        };
        blueprint
            .with(Health { hp: 100, ammo: 30 })
            .with(look)
            .with(Team { number: number % 4 })
    }

    fn somewhere(&mut self) -> Result<Pose> {
        let [x, z] = point(self.workload.side, &mut self.dice);
        Pose::at([x, 0.0, z])
    }

    /// Adds walkers and resting entities until the world has as many as the workload.
    fn fill(&mut self, world: &mut World) -> Result {
        let players = world
            .souls()
            .filter(|soul| soul.is_connected() && soul.body().is_some())
            .count();
        for number in self.walkers.len() + self.resting.len() + players..self.workload.entities {
            let pose = self.somewhere()?;
            let entity = world.spawn(self.blueprint(pose.into(), number))?;
            if ((self.walkers.len() + players) as f32) < self.workload.walking * (number + 1) as f32
            {
                self.walkers.push(Walker {
                    entity,
                    goal: [pose.position()[0], pose.position()[2]],
                });
            } else {
                self.resting.push(entity);
            }
        }
        Ok(())
    }

    fn play_trace(&mut self, world: &mut World) -> Result {
        let Some(trace) = self.workload.trace.clone() else {
            return Ok(());
        };
        self.traced.resize(trace.len(), None);
        for (at, pose) in trace
            .poses(f64::from(self.played) * f64::from(world.dt()))
            .enumerate()
        {
            match (self.traced[at], pose) {
                (Some(entity), Some(pose)) => world.entity_mut(entity)?.set_pose(pose),
                (None, Some(pose)) => {
                    self.traced[at] = Some(world.spawn(self.blueprint(pose.into(), at))?)
                }
                (_, None) => {}
            }
        }
        self.played += u32::from(self.cue.begun.load(Relaxed));
        Ok(())
    }
}

impl Mode for Crowd {
    fn on_level_loaded(&mut self, world: &mut World, level: &Level) -> Result {
        if level.name() == "harbour" {
            world.load_additive("market")?;
        }
        if world.levels().count() == 1 {
            (self.walkers, self.resting, self.traced) = Default::default();
            self.fill(world)?;
        }
        Ok(())
    }

    fn on_frame(&mut self, world: &mut World) -> Result {
        if self.cue.stopped.load(Relaxed) {
            return Ok(());
        }
        let stride = SPEED * world.dt();
        for walker in &mut self.walkers {
            let mut entity = world.entity_mut(walker.entity)?;
            let pose = entity.pose();
            if let Some(way) = way(pose, walker.goal, stride) {
                entity.set_pose(walk(pose, way, stride)?);
            } else {
                walker.goal = point(self.workload.side, &mut self.dice);
                let [dx, dz] = way(pose, walker.goal, 0.0).unwrap_or([1.0, 0.0]);
                entity.set_pose(walk(pose.with_yaw(dx.atan2(dz))?, [dx, dz], stride)?);
            }
        }
        self.play_trace(world)
    }

    /// Whoever watches a trace plays with no body.
    fn on_player_loaded(&mut self, world: &mut World, soul: &Soul) -> Result<Approval> {
        self.workload
            .trace
            .as_ref()
            .map(|_| world.begin_play(soul.owner(), None))
            .transpose()?;
        Ok(Approval::Now)
    }

    /// Bodies count among the entities, so each takes the place of another.
    fn on_player_begin_request(
        &mut self,
        world: &mut World,
        soul: &Soul,
        request: &BeginRequest,
    ) -> Result<Entity> {
        if soul.body().is_none() {
            self.walkers
                .pop()
                .map(|walker| walker.entity)
                .or_else(|| self.resting.pop())
                .map(|entity| world.despawn(entity))
                .transpose()?;
        }
        let (pose, side) = (
            self.somewhere()?,
            if self.workload.walking > 0.0 {
                self.workload.side
            } else {
                0.0
            },
        );
        world.spawn(self.blueprint(
            request.blueprint(pose).with(Roam { side }),
            soul.owner().get() as usize,
        ))
    }

    fn on_player_left(&mut self, world: &mut World, _: &Soul) -> Result {
        self.fill(world)
    }
}
