//! Three versions of one game. Each has its own types, code, prefabs and level.

use std::path::Path;

use super::*;

macro_rules! version {
    ($module:ident, $file:literal) => {
        #[allow(dead_code, reason = "not every test uses every version's messages")]
        pub mod $module {
            greenroom::include_schema!($file);
            pub use quest::*;
        }
    };
}
version!(v1, "quest1");
version!(v2, "quest2");
version!(v3, "quest3");

pub const HERO: Uuid = Uuid::from_u128(5);
/// Only the second version has it, and it sorts first.
pub const GHOST: Uuid = Uuid::from_u128(1);

struct Step(fn(&mut World) -> Result);

impl Simulation for Step {
    type Snapshot = ();

    fn step(&mut self, world: &mut World) -> Result {
        (self.0)(world)
    }
}

fn step_1(world: &mut World) -> Result {
    for (mut body, input) in world.controlled::<v1::Move>() {
        body.translate([input.x as f32 * 0.1, 0.0, 0.0])?;
        body.update(|it: &mut v1::Stamina| it.steps += input.x.unsigned_abs())?;
    }
    Ok(())
}

fn step_2(world: &mut World) -> Result {
    for (mut body, input) in world.controlled::<v2::Move>() {
        let steps = input.x.unsigned_abs();
        body.translate([input.x as f32 * 0.1, 0.0, input.z as f32 * 0.1])?;
        body.update(|it: &mut v2::Stamina| {
            (it.steps, it.strides) = (it.steps + steps, it.strides + steps)
        })?;
        body.update(|it: &mut v2::Armour| it.wear += steps)?;
    }
    Ok(())
}

fn step_3(world: &mut World) -> Result {
    for (mut body, input) in world.controlled::<v3::Move>() {
        let steps = input.x.unsigned_abs();
        body.translate([input.x as f32 * 0.1, 0.0, input.z as f32 * 0.1])?;
        body.update(|it: &mut v3::Stamina| {
            (it.steps, it.leaps) = (it.steps + steps, it.leaps + steps)
        })?;
        body.update(|it: &mut v3::Armour| it.wear += steps)?;
    }
    Ok(())
}

fn first() -> Game {
    let title = v1::Title {
        text: "gate".into(),
    };
    Game::new("quest", "1", v1::schema())
        .simulation(|| Step(step_1))
        .prefab(HERO, Blueprint::new().with(v1::Stamina::default()))
        .level(Level::named("keep").place_named("gate", Blueprint::at(at(1.0, 0.0)).with(title)))
}

fn second() -> Game {
    let hero = Blueprint::new().with(v2::Stamina {
        steps: 0,
        strides: 7,
    });
    let gate = Blueprint::at(at(1.0, 0.0)).with(v2::Armour { wear: 4 });
    Game::new("quest", "2", v2::schema())
        .simulation(|| Step(step_2))
        .prefab(
            GHOST,
            Blueprint::new().with(v2::Stamina {
                steps: 13,
                strides: 0,
            }),
        )
        .prefab(HERO, hero.with(v2::Armour { wear: 9 }))
        .level(
            Level::named("keep")
                .place_named("gate", gate)
                .place_named("well", at(2.0, 0.0)),
        )
}

fn third() -> Game {
    let hero = Blueprint::new().with(v3::Stamina::default());
    let face = v3::Face {
        motto: "placed-motto".into(),
        plot: "placed-plot".into(),
        ..v3::Face::default()
    };
    let gate = Blueprint::at(at(3.0, 0.0)).with(face);
    Game::new("quest", "3", v3::schema())
        .simulation(|| Step(step_3))
        .prefab(HERO, hero.with(v3::Armour::default()))
        .level(Level::named("keep").place_named("gate", gate))
}

/// Version 1, 2 or 3, which accepts no other.
pub fn strict(version: usize) -> Game {
    let levels = ["moor", "tower"].map(|name| Level::named(name).place(at(version as f32, 9.0)));
    let game = [first, second, third][version - 1]().class("", HERO);
    levels.into_iter().fold(game, Game::level)
}

pub fn game(version: usize) -> Game {
    strict(version).accept_versions(|version| ["1", "2", "3"].contains(&version))
}

pub fn gate() -> Entity {
    door("keep")
}

/// The text of the first version's schema, with one change.
pub fn edited(from: &str, to: &str) -> String {
    let text = include_str!("../proto/quest1.proto");
    assert!(text.contains(from), "{from}");
    text.replacen(from, to, 1)
}

/// Calls `check` with the path of a .proto file that holds `text`.
pub fn with_proto<T>(text: &str, check: impl FnOnce(&Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("quest.proto");
    std::fs::write(&path, text).unwrap();
    check(&path)
}

pub fn schema_of(text: &str) -> Schema {
    let descriptors = with_proto(text, |path| greenroom::build::descriptors(&[path]).unwrap());
    Schema::from_descriptors(&descriptors).unwrap()
}
