//! The player's keys, and what the player is told.

use std::time::Duration;

use bevy::prelude::*;
use greenroom_bevy::prelude::*;

use crate::orchard::{Basket, Market, Offer, Stick, Wave};

pub fn plugin(app: &mut App) {
    app.add_systems(ReadInput, steer)
        .add_systems(Update, (act.pipe(warn_of), hear_answers, show_score));
}

fn steer(keys: Res<ButtonInput<KeyCode>>, mut net: Net) {
    let axis = |plus, minus| f32::from(keys.pressed(plus)) - f32::from(keys.pressed(minus));
    net.set_input(&Stick {
        x: axis(KeyCode::KeyD, KeyCode::KeyA),
        z: axis(KeyCode::KeyS, KeyCode::KeyW),
    });
}

fn act(keys: Res<ButtonInput<KeyCode>>, mut net: Net) -> greenroom::Result {
    let client = net.client()?;
    if keys.just_pressed(KeyCode::Space) {
        client.send(Wave {})?;
    }
    if keys.just_pressed(KeyCode::KeyE) {
        client.call(Market::SELL, Offer {}, Duration::from_secs(5))?;
    }
    Ok(())
}

/// Sending fails while there is no world, and over the event's rate.
fn warn_of(In(result): In<greenroom::Result>) {
    if let Err(error) = result {
        warn!("{error}");
    }
}

fn hear_answers(mut events: MessageReader<NetEvent>) {
    for event in events.read() {
        if let NetEvent(ClientEvent::Answer(answer)) = event {
            match answer.get(Market::SELL) {
                Some(Ok(receipt)) => info!("sold for {} coins", receipt.coins),
                Some(Err(error)) => info!("not sold: {error}"),
                None => {}
            }
        }
    }
}

fn show_score(
    basket: Single<&Basket, (With<LocalBody>, Changed<Basket>)>,
    mut window: Single<&mut Window>,
) {
    window.title = format!("Orchard: {} apples, {} coins", basket.apples, basket.coins);
}
