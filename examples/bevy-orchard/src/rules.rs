//! The rules, which need no window. Every peer has them.

use bevy::prelude::*;
use greenroom::{Error, Level};
use greenroom_bevy::prelude::*;

use crate::orchard::{Apple, Basket, Market, Receipt, Stick, Wave};
use crate::{greenroom_plugin, schema};

/// Where the trees stand, as x and z.
pub const TREES: [Vec2; 8] = [
    Vec2::new(-7.0, -4.0),
    Vec2::new(-2.5, -7.0),
    Vec2::new(3.0, -6.5),
    Vec2::new(7.5, -3.0),
    Vec2::new(-8.0, 2.0),
    Vec2::new(8.0, 3.0),
    Vec2::new(-4.0, -1.5),
    Vec2::new(4.0, 0.0),
];
/// The radius of the lawn, in metres.
pub const LAWN: f32 = 11.0;
const PICKER: Uuid = Uuid::from_u128(0x3b9e_51c7_04d2_4a6f_8c15_e7a0_92d4_6b38);
/// In metres a second.
const SPEED: f32 = 5.0;
/// How near a picker gets to a trunk, and must get to an apple.
const REACH: f32 = 0.8;
const MOST_APPLES: usize = 16;
const PRICE: u32 = 3;

pub fn game() -> Game {
    Game::new("orchard", "1", schema())
        .prefab(PICKER, Blueprint::new().with(Basket::default()))
        .class("", PICKER)
        .level(Level::named("orchard"))
}

pub fn plugin(app: &mut App) {
    app.add_plugins(greenroom_plugin(game()))
        .answer_calls(Market::SELL)
        .add_systems(SharedStep, walk)
        .add_systems(AuthorityStep, (drop_apples, pick, relay_waves, buy).chain());
}

fn walk(mut pickers: Query<(&mut Transform, &PlayerInput<Stick>)>, time: Res<Time>) {
    for (mut picker, stick) in &mut pickers {
        // A client can send any numbers, so the rules cap its speed.
        let heading = Vec2::new(stick.x, stick.z).clamp_length_max(1.0);
        if heading == Vec2::ZERO {
            continue;
        }
        let mut place = picker.translation.xz() + heading * SPEED * time.delta_secs();
        for tree in TREES {
            if place.distance(tree) < REACH {
                place = tree + (place - tree).normalize_or(Vec2::X) * REACH;
            }
        }
        place = place.clamp_length_max(LAWN - REACH);
        picker.translation = Vec3::new(place.x, 0.0, place.y);
        picker.rotation = Quat::from_rotation_y(heading.x.atan2(heading.y));
    }
}

/// One falls in every tenth frame, from each tree in turn.
fn drop_apples(apples: Query<&Apple>, net: Net, mut commands: Commands) {
    let frame = net.world().frame();
    if !frame.is_multiple_of(10) || apples.count() >= MOST_APPLES {
        return;
    }
    let turn = (frame / 10 % 1000) as usize;
    let spot = TREES[turn % TREES.len()] + Vec2::from_angle(turn as f32) * 1.9;
    let place = Transform::from_xyz(spot.x, 0.0, spot.y);
    commands.spawn((Replicate::default(), Apple {}, place));
}

fn pick(
    apples: Query<(Entity, &Transform), With<Apple>>,
    mut pickers: Query<(&Transform, &mut Basket)>,
    mut commands: Commands,
) {
    for (apple, place) in &apples {
        for (picker, mut basket) in &mut pickers {
            if picker.translation.distance(place.translation) < REACH {
                basket.apples += 1;
                commands.entity(apple).despawn();
                break;
            }
        }
    }
}

fn relay_waves(mut waves: MessageReader<FromClient<Wave>>, mut net: Net) -> Result {
    let world = net.world_mut();
    for wave in waves.read() {
        if let Some(body) = world.soul(wave.player).and_then(|soul| soul.body()) {
            world.send(To::Viewers(body), Wave {})?;
        }
    }
    Ok(())
}

fn buy(mut calls: MessageReader<Called>, mut all: Query<(&Networked, &mut Basket)>, mut net: Net) {
    for Called(call) in calls.read() {
        let own = all.iter_mut().find(|(it, _)| it.owner() == call.caller());
        let answered = match own {
            Some((_, mut basket)) if basket.apples > 0 => {
                let coins = PRICE * std::mem::take(&mut basket.apples);
                basket.coins += coins;
                net.world_mut().reply(call, Market::SELL, Receipt { coins })
            }
            _ => {
                let refusal = Error::Refused("your basket is empty".into());
                net.world_mut().refuse(call, refusal)
            }
        };
        // The caller may have left, which is no reason to end the app.
        if let Err(error) = answered {
            warn!("{error}");
        }
    }
}
