//! What a walker has in the battle workloads beside its pose: an aim, an animation and health.
//!
//! All three follow from the frame and the walker's number alone, so a client predicts its own.

use greenroom::{Blueprint, EntityMut, Result};

mod messages {
    greenroom::include_schema!("battle");
}
use messages::battle::{Aim, Anim, Health};
pub use messages::schema;

/// The frames by which each walker is ahead of the one before.
const STAGGER: u64 = 7;
/// The frames between two hits, and the health that each takes.
const HIT_INTERVAL: u64 = 50;
const HIT: u64 = 7;

/// One walker's components in one frame.
pub struct Fighter {
    aim: Aim,
    anim: Anim,
    health: Health,
}

impl Fighter {
    pub fn at(frame: u64, number: u32) -> Self {
        let own_frame = frame + STAGGER * u64::from(number);
        let time = own_frame as f64 / 30.0;
        let damage = own_frame / HIT_INTERVAL * HIT;
        Self {
            aim: Aim {
                pitch: (0.6 * time.sin()) as f32,
            },
            anim: Anim {
                clip: (time / 4.0) as u32 % 5,
                phase: time.fract() as f32,
            },
            health: Health {
                hp: ((100 - damage % 100) % 100) as u32,
                armour: 50,
                name: format!("walker-{number}"),
            },
        }
    }

    pub fn add_to(self, blueprint: Blueprint) -> Blueprint {
        blueprint.with(self.aim).with(self.anim).with(self.health)
    }

    pub fn write_to(self, entity: &mut EntityMut<'_>) -> Result {
        entity.set(self.aim)?;
        entity.set(self.anim)?;
        entity.set(self.health)
    }
}
