//! The components of the `battle` workload, quantised by hand and set only when they change.

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

/// In steps of 0.005.
#[derive(Component, Serialize, Deserialize, Clone, PartialEq)]
pub struct Aim(i16);

#[derive(Component, Serialize, Deserialize, Clone, PartialEq)]
pub struct Anim {
    clip: u8,
    /// In steps of 0.004.
    phase: u8,
}

#[derive(Component, Serialize, Deserialize, Clone, PartialEq)]
pub struct Health {
    hp: u32,
    armour: u32,
    name: String,
}

pub fn components(frame: usize, number: usize) -> (Aim, Anim, Health) {
    let own_frame = frame + 7 * number;
    let time = own_frame as f64 / 30.0;
    let damage = own_frame / 50 * 7;
    (
        Aim((0.6 * time.sin() / 0.005).round() as i16),
        Anim {
            clip: ((time / 4.0) as u32 % 5) as u8,
            phase: (time.fract() / 0.004).round() as u8,
        },
        Health {
            hp: ((100 - damage % 100) % 100) as u32,
            armour: 50,
            name: format!("walker-{number}"),
        },
    )
}

pub fn update(entity: &mut EntityWorldMut, frame: usize, number: usize) {
    let (aim, anim, health) = components(frame, number);
    entity.get_mut::<Aim>().unwrap().set_if_neq(aim);
    entity.get_mut::<Anim>().unwrap().set_if_neq(anim);
    entity.get_mut::<Health>().unwrap().set_if_neq(health);
}

/// What the check at the end compares of one walker.
pub fn words((aim, anim, health): (&Aim, &Anim, &Health)) -> [u32; 5] {
    [
        aim.0 as u32,
        anim.clip.into(),
        anim.phase.into(),
        health.hp,
        health.name.len() as u32,
    ]
}
