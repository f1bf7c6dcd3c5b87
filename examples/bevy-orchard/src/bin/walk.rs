//! A whole predicted game. Its argument is `lawn`, `lawn?listen` or a server's URL.

use bevy::{core_pipeline::tonemapping::Tonemapping, prelude::*};
use greenroom_bevy::prelude::*;

greenroom_bevy::include_schema!();
use orchard::Stick;

fn main() -> AppExit {
    let game = Game::new("walk", "1", schema()).level(greenroom::Level::named("lawn"));
    App::new()
        .set_error_handler(bevy::ecs::error::error)
        .add_plugins((DefaultPlugins, greenroom_plugin(game)))
        .add_systems(Startup, begin)
        .add_systems(ReadInput, read_keys)
        .add_systems(SharedStep, walk)
        .add_observer(dress)
        .run()
}

fn begin(mut net: Net, mut commands: Commands) -> Result {
    let eye = Transform::from_xyz(0.0, 12.0, 12.0).looking_at(Vec3::ZERO, Vec3::Y);
    commands.spawn((Camera3d::default(), Tonemapping::None, eye));
    commands.spawn((DirectionalLight::default(), eye));
    let url = std::env::args().nth(1).unwrap_or("lawn".into());
    Ok(net.client()?.open_level(&url)?)
}

fn read_keys(keys: Res<ButtonInput<KeyCode>>, mut net: Net) {
    let axis = |plus, minus| f32::from(keys.pressed(plus)) - f32::from(keys.pressed(minus));
    let x = axis(KeyCode::KeyD, KeyCode::KeyA);
    let z = axis(KeyCode::KeyS, KeyCode::KeyW);
    net.set_input(&Stick { x, z });
}

/// Runs on the server, and on each client to predict its own body.
fn walk(mut bodies: Query<(&mut Transform, &PlayerInput<Stick>)>, time: Res<Time>) {
    for (mut body, stick) in &mut bodies {
        // A client can send any numbers, so the rules cap its speed.
        let heading = Vec3::new(stick.x, 0.0, stick.z).clamp_length_max(1.0);
        body.translation += heading * 5.0 * time.delta_secs();
    }
}

fn dress(spawned: On<Spawned>, assets: Res<AssetServer>, mut commands: Commands) {
    let mesh = Mesh3d(assets.add(Capsule3d::default().into()));
    let paint = MeshMaterial3d::<StandardMaterial>(assets.add(Color::srgb(0.9, 0.4, 0.1).into()));
    commands.entity(spawned.entity).insert((mesh, paint));
}
