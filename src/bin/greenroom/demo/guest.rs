//! A member of a hub, who walks between random points and shows an emotion every five seconds.

use std::{cell::RefCell, rc::Rc, time::Duration};

use greenroom::{Client, Emotions, HubMember, Module, Modules, Pose, Registry, Result, Transform};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{SPEED, point, walk, way};

const SIDE: f32 = 50.0;
const EMOTION_GAP: Duration = Duration::from_secs(5);

/// What some guests have heard of the others.
#[derive(Default)]
pub struct Hearing {
    /// The longest time between two transforms of one member.
    pub longest_gap: Duration,
    pub digest: u64,
}

/// Keeps count of what one member sends.
pub struct Ear {
    hearing: Rc<RefCell<Hearing>>,
    last: Option<Duration>,
    pub emotions: u32,
}

impl Module for Ear {
    fn register(&mut self, registry: &mut Registry<'_, Self>) {
        registry.receive_raw_events("greenroom.Emotion", |this, _, _| this.emotions += 1);
        registry.receive_raw_state("greenroom.Transform", |this, bytes, now| {
            let (hearing, gap) = (
                &mut *this.hearing.borrow_mut(),
                now - this.last.replace(now).unwrap_or(now),
            );
            (hearing.longest_gap, hearing.digest) = (
                hearing.longest_gap.max(gap),
                xxh3_64_with_seed(bytes, hearing.digest),
            );
        });
    }
}

pub struct Guest {
    dice: Pcg64Mcg,
    pose: Pose,
    goal: [f32; 2],
    /// When it last moved, and when it next shows an emotion.
    times: Option<(Duration, Duration)>,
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

    pub fn act(&mut self, client: &mut Client) -> Result {
        let (now, hub) = (client.hub().time(), client.hub_mut());
        let (moved, emotes) = self
            .times
            .get_or_insert_with(|| (now, now + EMOTION_GAP.mul_f64(self.dice.random())));
        let stride = SPEED * (now - std::mem::replace(moved, now)).as_secs_f32().min(1.0);
        match way(self.pose, self.goal, stride) {
            Some([dx, dz]) => {
                self.pose = walk(self.pose.with_yaw(dx.atan2(dz))?, [dx, dz], stride)?
            }
            None => self.goal = point(SIDE, &mut self.dice),
        }
        if let Some(transform) = hub.local::<Transform>() {
            transform.set(self.pose, now);
        }
        if let Some(emotions) = hub.local::<Emotions>().filter(|_| *emotes <= now) {
            *emotes = now + EMOTION_GAP;
            emotions.show(self.dice.random_range(0..8));
            hub.local()
                .into_iter()
                .for_each(|own: &mut Ear| own.emotions += 1);
        }
        Ok(())
    }
}
