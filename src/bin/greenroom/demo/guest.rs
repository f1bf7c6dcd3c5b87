//! A member of a hub, who walks between random points and shows an emotion every five seconds.

use std::{cell::RefCell, rc::Rc, time::Duration};

use greenroom::{Client, Emotions, HubMember, Module, Modules, Pose, Registry, Result, Transform};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{SPEED, point, walk, way};

/// The side of the square that guests walk on, in metres.
const SIDE: f32 = 50.0;
const EMOTION_GAP: Duration = Duration::from_secs(5);

/// What some guests have heard of the others.
#[derive(Default)]
pub struct Hearing {
    /// The longest time between two transforms of one member.
    pub longest_gap: Duration,
    /// A hash of every transform that has been heard, in order.
    pub digest: u64,
}

/// Keeps count of what one member sends.
pub struct Ear {
    hearing: Rc<RefCell<Hearing>>,
    /// When the member's last transform came.
    last: Option<Duration>,
    /// How many emotions the member has shown.
    pub emotions: u32,
}

impl Module for Ear {
    fn register(&mut self, registry: &mut Registry<'_, Self>) {
        registry.receive_raw_events("greenroom.Emotion", |this, _, _| this.emotions += 1);
        registry.receive_raw_state("greenroom.Transform", |this, bytes, now| {
            let gap = now - this.last.unwrap_or(now);
            this.last = Some(now);
            let mut hearing = this.hearing.borrow_mut();
            hearing.longest_gap = hearing.longest_gap.max(gap);
            hearing.digest = xxh3_64_with_seed(bytes, hearing.digest);
        });
    }
}

pub struct Guest {
    dice: Pcg64Mcg,
    pose: Pose,
    /// The X and Z that it walks to.
    goal: [f32; 2],
    /// It is set when the guest first acts.
    times: Option<Times>,
}

/// Both are on the hub's clock.
struct Times {
    /// When the guest last moved.
    moved: Duration,
    /// When it next shows an emotion.
    next_emotion: Duration,
}

impl Guest {
    pub fn new(seed: u64) -> Self {
        Self {
            dice: Pcg64Mcg::seed_from_u64(seed),
            pose: Pose::IDENTITY,
            goal: [0.0; 2],
            times: None,
        }
    }

    /// Makes the modules of each member of the hub.
    pub fn modules(hearing: Rc<RefCell<Hearing>>) -> impl FnMut(&HubMember) -> Modules {
        move |_| {
            let ear = Ear {
                hearing: hearing.clone(),
                last: None,
                emotions: 0,
            };
            Modules::new()
                .with(Transform::default())
                .with(Emotions::default())
                .with(ear)
        }
    }

    /// Walks for the time since the last call, and shows an emotion if one is due.
    pub fn act(&mut self, client: &mut Client) -> Result {
        let now = client.hub().time();
        let hub = client.hub_mut();
        // The first emotion comes at a random time, so that the guests do not all show theirs at
        // once.
        let times = self.times.get_or_insert_with(|| Times {
            moved: now,
            next_emotion: now + EMOTION_GAP.mul_f64(self.dice.random()),
        });
        let stride = SPEED * (now - times.moved).as_secs_f32().min(1.0);
        times.moved = now;
        match way(self.pose, self.goal, stride) {
            Some([dx, dz]) => {
                self.pose = walk(self.pose.with_yaw(dx.atan2(dz))?, [dx, dz], stride)?;
            }
            None => self.goal = point(SIDE, &mut self.dice),
        }
        if let Some(transform) = hub.local::<Transform>() {
            transform.set(self.pose, now);
        }
        if let Some(emotions) = hub.local::<Emotions>()
            && times.next_emotion <= now
        {
            times.next_emotion = now + EMOTION_GAP;
            emotions.show(self.dice.random_range(0..8));
            // Its own count is what the others' counts are compared with.
            if let Some(ear) = hub.local::<Ear>() {
                ear.emotions += 1;
            }
        }
        Ok(())
    }
}
