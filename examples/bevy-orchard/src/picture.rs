//! How it all looks. None of this is networked.

use std::f32::consts::{PI, TAU};

use bevy::light::{CascadeShadowConfigBuilder, DirectionalLightShadowMap};
use bevy::{core_pipeline::tonemapping::Tonemapping, ecs::system::SystemParam, prelude::*};
use greenroom_bevy::prelude::*;

use crate::orchard::{Apple, Basket, Wave};
use crate::rules::{LAWN, TREES};

const RED: Color = Color::srgb(0.85, 0.1, 0.08);
const WOOD: Color = Color::srgb(0.45, 0.3, 0.18);
const STRAW: Color = Color::srgb(0.93, 0.8, 0.45);
const HOP_SECONDS: f32 = 0.5;

/// Is on the child that holds a picker's meshes, which can hop while the networked body stands.
#[derive(Component, Default)]
#[require(Transform, Visibility)]
struct Figure {
    /// The seconds that are left of a hop.
    hop: f32,
}

/// Is on each apple of the pile on a picker's hat. It shows once the basket holds that many.
#[derive(Component)]
struct Piled {
    picker: Entity,
    number: u32,
}

/// Makes coloured shapes.
#[derive(SystemParam)]
struct Workshop<'w> {
    meshes: ResMut<'w, Assets<Mesh>>,
    materials: ResMut<'w, Assets<StandardMaterial>>,
}

impl Workshop<'_> {
    fn part(
        &mut self,
        shape: impl Into<Mesh>,
        color: Color,
        place: impl Into<Vec3>,
    ) -> (Mesh3d, MeshMaterial3d<StandardMaterial>, Transform) {
        let material = StandardMaterial {
            base_color: color,
            perceptual_roughness: 0.9,
            ..default()
        };
        (
            Mesh3d(self.meshes.add(shape)),
            MeshMaterial3d(self.materials.add(material)),
            Transform::from_translation(place.into()),
        )
    }
}

pub fn plugin(app: &mut App) {
    app.insert_resource(ClearColor(Color::srgb(0.62, 0.8, 0.93)))
        .insert_resource(GlobalAmbientLight {
            brightness: 450.0,
            ..default()
        })
        .add_systems(Startup, (light, plant))
        .add_systems(Update, (start_hops, hop, pile_apples))
        .add_observer(dress_apple)
        .add_observer(dress_picker);
}

fn light(mut commands: Commands) {
    let eye = Transform::from_xyz(0.0, 15.0, 19.0).looking_at(Vec3::Z * 2.0, Vec3::Y);
    commands.spawn((Camera3d::default(), Tonemapping::None, eye));
    // One small shadow map covers the lawn.
    commands.insert_resource(DirectionalLightShadowMap { size: 1024 });
    let shadows = CascadeShadowConfigBuilder {
        num_cascades: 1,
        minimum_distance: 14.0,
        maximum_distance: 34.0,
        ..default()
    };
    let sun = DirectionalLight {
        illuminance: 2500.0,
        shadow_maps_enabled: true,
        ..default()
    };
    let sky = Transform::from_xyz(-4.0, 9.0, 5.0).looking_at(Vec3::ZERO, Vec3::Y);
    commands.spawn((sun, shadows.build(), sky));
}

fn plant(mut shop: Workshop, mut commands: Commands) {
    let disc = |radius, height| Cylinder::new(radius, height).mesh().resolution(64);
    let grass = Color::srgb(0.45, 0.68, 0.3);
    commands.spawn(shop.part(disc(LAWN + 0.4, 0.3), grass, [0.0, -0.15, 0.0]));
    commands.spawn(shop.part(disc(LAWN + 0.2, 1.2), WOOD, [0.0, -0.9, 0.0]));
    for number in 0..48 {
        let at = Vec2::from_angle(TAU * number as f32 / 48.0) * LAWN;
        let post = Cuboid::new(0.16, 0.7, 0.16);
        commands.spawn(shop.part(post, Color::WHITE, [at.x, 0.35, at.y]));
    }
    for (number, tree) in TREES.into_iter().enumerate() {
        let foot = Vec3::new(tree.x, 0.0, tree.y);
        commands.spawn(shop.part(Cylinder::new(0.25, 2.2), WOOD, foot + Vec3::Y * 1.1));
        for bough in 0..3 {
            let turn = Quat::from_rotation_y(number as f32 + TAU * bough as f32 / 3.0);
            let middle = foot + turn * Vec3::new(0.55, 2.6 + 0.2 * bough as f32, 0.0);
            let leaves = Color::hsl(105.0 + 8.0 * bough as f32, 0.5, 0.33);
            commands.spawn(shop.part(Sphere::new(0.95), leaves, middle));
            let fruit = middle + turn * Vec3::new(0.75, 0.5, 0.2);
            commands.spawn(shop.part(Sphere::new(0.15), RED, fruit));
        }
    }
}

fn dress_apple(
    new: On<Spawned>,
    apples: Query<&Apple>,
    mut shop: Workshop,
    mut commands: Commands,
) {
    if apples.contains(new.entity) {
        let fruit = shop.part(Sphere::new(0.22), RED, [0.0, 0.22, 0.0]);
        let mut apple = commands.entity(new.entity);
        apple.insert(Visibility::default()).with_child(fruit);
    }
}

fn dress_picker(
    new: On<Spawned>,
    pickers: Query<&Networked, With<Basket>>,
    mut shop: Workshop,
    mut commands: Commands,
) {
    let picker = new.entity;
    let Ok(networked) = pickers.get(picker) else {
        return;
    };
    // The golden angle keeps the hues of any few players apart.
    let hue = (networked.owner().get() % 360) as f32 * 137.5 + 80.0;
    let coat = Color::hsl(hue % 360.0, 0.75, 0.55);
    let skin = Color::srgb(0.95, 0.75, 0.6);
    commands.entity(picker).insert(Visibility::default());
    let mut figure = commands.spawn((Figure::default(), ChildOf(picker)));
    figure
        .with_child(shop.part(Capsule3d::new(0.4, 0.5), coat, [0.0, 0.65, 0.0]))
        .with_child(shop.part(Sphere::new(0.33), skin, [0.0, 1.5, 0.0]))
        .with_child(shop.part(Sphere::new(0.1), skin, [0.0, 1.45, 0.35]))
        .with_child(shop.part(Cylinder::new(0.45, 0.08), STRAW, [0.0, 1.78, 0.0]));
    for number in 1..=8 {
        let place = [0.0, 1.65 + 0.34 * number as f32, 0.0];
        let fruit = shop.part(Sphere::new(0.19), RED, place);
        figure.with_child((fruit, Piled { picker, number }, Visibility::Hidden));
    }
}

fn pile_apples(baskets: Query<&Basket>, mut piled: Query<(&Piled, &mut Visibility)>) {
    for (apple, mut visibility) in &mut piled {
        let held = baskets.get(apple.picker).map_or(0, |basket| basket.apples);
        visibility.set_if_neq(if apple.number <= held {
            Visibility::Inherited
        } else {
            Visibility::Hidden
        });
    }
}

fn start_hops(
    mut waves: MessageReader<FromServer<Wave>>,
    mut figures: Query<(&ChildOf, &mut Figure)>,
) {
    for wave in waves.read() {
        for (picker, mut figure) in &mut figures {
            if wave.entity == Some(picker.parent()) {
                figure.hop = HOP_SECONDS;
            }
        }
    }
}

fn hop(mut figures: Query<(&mut Figure, &mut Transform)>, time: Res<Time>) {
    for (mut figure, mut transform) in &mut figures {
        if figure.hop > 0.0 {
            figure.hop = (figure.hop - time.delta_secs()).max(0.0);
            transform.translation.y = (PI * figure.hop / HOP_SECONDS).sin();
        }
    }
}
