//! A game as the page describes it.

use greenroom::{Error, Game, Level, LevelSource, Limits, Result, Schema, Uuid};

use crate::bridge::Setup;
use crate::convert::{blueprint, uuid};

/// The game of a module that has none built in.
pub fn described(setup: &Setup) -> Result<Game> {
    let wanted = match setup.game.clone() {
        Some(game) => game,
        None if setup.hubs_only => Default::default(),
        None => {
            let text = "a client needs `game`, a `module` with a game built in, or `hubsOnly`";
            return Err(Error::Invalid(text.into()));
        }
    };
    let schema = Schema::from_descriptors(&wanted.descriptors)?;
    let mut game = Game::new(&wanted.name, &wanted.version, schema.clone());
    for (id, prefab) in wanted.prefabs {
        game = game.prefab(uuid(&id)?, blueprint(&schema, prefab)?);
    }
    for (name, prefab) in &wanted.classes {
        game = game.class(name, uuid(prefab)?);
    }
    for (index, text) in wanted.levels.iter().enumerate() {
        let level = Level::from_toml(text, &format!("levels[{index}]"), &game)?;
        game = game.level(level);
    }
    Ok(game.level_source(EmptyLevels {
        has_files: !wanted.levels.is_empty(),
    }))
}

/// A page need not list the levels that the server makes by `Level::named` and leaves empty.
struct EmptyLevels {
    /// Where the game has level files, any other name that the page itself gives is a mistake.
    has_files: bool,
}

fn lacking(name: &str) -> Error {
    Error::NotFound(format!("the game's `levels` lack {name:?}"))
}

impl LevelSource for EmptyLevels {
    fn load(&self, name: &str, _: &Game, _: &Limits) -> Result<Level> {
        if self.has_files {
            return Err(lacking(name));
        }
        Ok(Level::named(name))
    }

    fn find(&self, uuid: Uuid, name: &str, _: &Game, _: &Limits) -> Result<Level> {
        Some(Level::named(name))
            .filter(|level| level.uuid() == uuid)
            .ok_or_else(|| lacking(name))
    }
}
