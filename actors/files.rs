//! Reads settings and levels from the disk.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use super::small_files::NOT_UTF8;
use crate::error::{Error, Result};
use crate::game::{Game, LevelSource};
use crate::level::{Level, count_entities};
use crate::settings::{Limits, Settings};

/// The size of a level from which loading it takes over a gigabyte, at about 80 times its size.
const LARGE_LEVEL: usize = 12 << 20;

impl Settings {
    /// Reads and checks a settings file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = read(path, &Limits::default())?;
        Self::from_toml(&text, &path.display().to_string())
    }
}

/// The level source for a folder of TOML files: the level `caves` is `caves.toml`.
#[derive(Clone, Debug)]
pub struct LevelFolder(PathBuf);

impl LevelFolder {
    /// Files are read each time that they are loaded.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }
}

impl LevelSource for LevelFolder {
    fn load(&self, name: &str, game: &Game, limits: &Limits) -> Result<Level> {
        // On a client the name is the server's, and must not lead out of the folder.
        if !name.split('/').all(is_plain_name) {
            return Err(Error::Invalid(format!(
                "{name:.64?} is no level name: use letters, digits, `-`, `_` and `/`"
            )));
        }
        let path = self.0.join(format!("{name}.toml"));
        if !path.exists() {
            return Err(Error::NotFound(format!(
                "there is no level {name:.64?}: {} does not exist",
                path.display()
            )));
        }
        let text = read(&path, limits)?;
        let what = format_args!("the number of entities in `{name}`");
        Error::check_limit(what, "entities", limits.entities, count_entities(&text))?;
        if text.len() > LARGE_LEVEL {
            tracing::warn!(
                ?path,
                bytes = text.len(),
                "this level takes about 80 times its size in memory while it loads"
            );
        }
        Level::from_toml(&text, &path.display().to_string(), game)
    }
}

/// Whether one part of a level's name can only name a visible entry of the folder that it is in.
fn is_plain_name(part: &str) -> bool {
    let is_allowed = |character: char| character.is_alphanumeric() || "-_ .".contains(character);
    !part.is_empty() && !part.starts_with('.') && part.chars().all(is_allowed)
}

/// Reads a text file that is within the limit `file`.
fn read(path: &Path, limits: &Limits) -> Result<String> {
    let error = |line, message| Error::File {
        path: path.display().to_string(),
        line,
        message,
    };
    let mut bytes = Vec::new();
    // A file that says it is too long is not read. Any other is read to one byte past the limit, as
    // a pipe or a device does not say how long it is.
    let length = File::open(path).and_then(|file| match file.metadata()?.len().try_into() {
        Ok(length) if length > limits.file => Ok(length),
        _ => file.take(limits.file as u64 + 1).read_to_end(&mut bytes),
    });
    let length = length.map_err(|cause| error(None, format!("cannot read it: {cause}")))?;
    Error::check_limit(
        format_args!("the size of {}, at the least,", path.display()),
        "file",
        limits.file,
        length,
    )?;
    String::from_utf8(bytes).map_err(|cause| {
        let valid = &cause.as_bytes()[..cause.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        error(Some(line), NOT_UTF8.into())
    })
}
