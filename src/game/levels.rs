//! How a game finds a level by its name.

use std::sync::Arc;

use uuid::Uuid;

use super::Game;
use crate::error::{Error, Result};
use crate::level::{Level, LevelLoader};
use crate::panics::contain;
use crate::settings::Limits;

/// Where a game's levels come from. Both the server and each client ask it.
pub trait LevelSource: Send + Sync + 'static {
    /// The level of that name. On a client the name is the server's word: do not trust it as a
    /// path.
    fn load(&self, name: &str, game: &Game, limits: &Limits) -> Result<Level>;

    /// On a client: the level that the server has named, with its UUID. The default goes by the
    /// name.
    fn find(&self, uuid: Uuid, name: &str, game: &Game, limits: &Limits) -> Result<Level> {
        let _ = uuid;
        self.load(name, game, limits)
    }
}

impl Level {
    /// Reads the text of a level file. `path` is what errors call it. The game's prefabs must be
    /// declared.
    pub fn from_toml(text: &str, path: &str, game: &Game) -> Result<Self> {
        Self::read(text, path, game.catalog())
    }
}

impl LevelLoader for Game {
    fn load_level(&self, name: &str, limits: &Limits) -> Result<Arc<Level>> {
        self.get_level(None, name, limits)
    }
}

impl Game {
    #[cfg(feature = "runtime")]
    pub(crate) fn default_level(&self) -> &str {
        self.0.levels.first().map_or("default", Level::name)
    }

    /// The level that a server has named.
    pub(crate) fn find_level(&self, uuid: Uuid, name: &str, limits: &Limits) -> Result<Arc<Level>> {
        self.get_level(Some(uuid), name, limits)
    }

    /// Finds a level and prepares it. `uuid` is given where a server has named the level.
    fn get_level(&self, uuid: Option<Uuid>, name: &str, limits: &Limits) -> Result<Arc<Level>> {
        let mut level = self.unprepared_level(uuid, name, limits)?;
        level.prepare(name, self.catalog(), limits)?;
        if uuid.is_none() && self.accepts_other_versions() {
            level.description = level.describe(self.schema());
        }
        Ok(Arc::new(level))
    }

    /// Looks among the levels that were added to the game, and then asks its source.
    fn unprepared_level(&self, uuid: Option<Uuid>, name: &str, limits: &Limits) -> Result<Level> {
        let added = &self.0.levels;
        if let Some(level) = added.iter().find(|level| level.name() == name) {
            return Ok(level.clone());
        }
        if let Some(source) = &self.0.source {
            // The source is the game's code, so a panic in it becomes an error.
            return contain(|| match uuid {
                Some(uuid) => source.find(uuid, name, self, limits),
                None => source.load(name, self, limits),
            })?;
        }
        // In a game with no levels and no source, every name is an empty level.
        if added.is_empty() {
            return Ok(Level::named(name));
        }
        let known: Vec<_> = added.iter().map(Level::name).collect();
        Err(Error::NotFound(format!(
            "there is no level {name:?}; the game has: {}",
            known.join(", ")
        )))
    }
}
