//! A player that walks between random points.

use greenroom::{Client, Pose};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::{Controls, SPEED, messages::demo::Roam, point, way};

pub struct Bot {
    dice: Pcg64Mcg,
    /// The X and Z that it walks to, once it has chosen any.
    goal: Option<[f32; 2]>,
    /// The course that it holds, as a direction of length 1,000.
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
        let Some(body) = client.body() else {
            return Controls::default();
        };
        let side = match body.get::<Roam>() {
            Some(roam) if roam.side > 0.0 => roam.side,
            _ => return Controls::default(),
        };
        let pose = body.pose();
        let reach = SPEED * client.world().dt();
        // It holds its course until the goal is behind it, which also holds after a correction.
        if !self.is_goal_ahead(pose, reach) {
            let goal = point(side, &mut self.dice);
            self.goal = Some(goal);
            let [dx, dz] = way(pose, goal, reach).unwrap_or([1.0, 0.0]);
            let scale = 1_000.0 / dx.hypot(dz);
            self.controls = Controls {
                x: (dx * scale) as i32,
                z: (dz * scale) as i32,
            };
        }
        self.controls
    }

    /// Whether it has a goal beyond `reach` that its course leads towards.
    fn is_goal_ahead(&self, pose: Pose, reach: f32) -> bool {
        let Some([dx, dz]) = self.goal.and_then(|goal| way(pose, goal, reach)) else {
            return false;
        };
        dx * self.controls.x as f32 + dz * self.controls.z as f32 > 0.0
    }
}
