//! A player that walks between random points.

use greenroom::Client;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::{Controls, SPEED, messages::demo::Roam, point, way};

pub struct Bot {
    dice: Pcg64Mcg,
    goal: Option<[f32; 2]>,
    controls: Controls,
}

impl Bot {
    pub fn new(seed: u64) -> Self {
        Self {
            dice: Pcg64Mcg::seed_from_u64(seed),
            goal: None,
            controls: Controls::default(),
        }
    }

    pub fn steer(&mut self, client: &Client) -> Controls {
        let roaming = client
            .body()
            .and_then(|body| Some((body.pose(), body.get::<Roam>()?.side)));
        let Some((pose, side)) = roaming.filter(|&(_, side)| side > 0.0) else {
            return Controls::default();
        };
        // It holds its course until the goal is behind it, which also holds after a correction.
        let is_ahead =
            |[dx, dz]: [f32; 2]| dx * self.controls.x as f32 + dz * self.controls.z as f32 > 0.0;
        let reach = SPEED * client.world().dt();
        if !self
            .goal
            .and_then(|goal| way(pose, goal, reach))
            .is_some_and(is_ahead)
        {
            let [dx, dz] = way(pose, *self.goal.insert(point(side, &mut self.dice)), reach)
                .unwrap_or([1.0, 0.0]);
            let scale = 1_000.0 / dx.hypot(dz);
            self.controls = Controls {
                x: (dx * scale) as i32,
                z: (dz * scale) as i32,
            };
        }
        self.controls
    }
}
