//! Every number that a game can change, with its default. Lengths are metres and times seconds.
//!
//! The structs are also the format of the settings file: a field's name is its key.

mod check;
mod client;
pub(crate) mod file;
mod limits;
mod world;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::time::Rates;
pub use client::ClientSettings;
use file::TomlFile;
pub use limits::Limits;
pub use world::{TierSettings, WorldSettings};

/// The most that `max_input_buffer` can be, in frames.
pub(crate) const MAX_INPUT_BUFFER: f64 = 30.0;

/// The most bytes of keys and values in a settings file. All that there are take 2,000.
const MAX_FILE: usize = 1 << 20;

/// The settings of a server or a client. Start from `default()`, or from a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Frames a second, 1 to 128. Default 30. Clients follow their server's.
    pub tick_rate: u32,
    /// How often a second state is sent; every frame if the tick rate is lower. Default 30.
    pub send_rate: u32,
    /// The most frames that a world runs at once after a hitch; the rest of the time is skipped.
    /// Default 8.
    pub max_catch_up: u32,
    /// Players at once, counting those who may still resume; up to 65,535. Default 1,024.
    pub max_clients: u32,
    /// How long a dropped player's Soul and body are kept. Default 30.
    pub resume_grace: f64,
    /// How long a player's held input goes on after its last one. Default 1.
    pub input_timeout: f64,
    /// A world refuses newcomers while more than this share of its sends are late. 1: never.
    /// Default 0.5.
    pub overload: f64,
    /// The most threads that worlds are spread over; their Replicators get as many. 0, the default:
    /// one per core.
    pub world_threads: u32,
    /// The threads that one world's sends are packed on. 0: one per core. Default 1.
    pub replication_threads: u32,
    /// The threads that run connections, each with a socket on the same port; Linux only. With more
    /// than one, a client whose address changes may have to resume. 0: one per core. Default 1.
    pub net_threads: u32,
    /// The settings of each world that has none of its own.
    pub world: WorldSettings,
    /// The settings of every hub.
    pub hub: HubSettings,
    /// The player's own settings.
    pub client: ClientSettings,
    /// What peers and local calls are held to.
    pub limits: Limits,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tick_rate: 30,
            send_rate: 30,
            max_catch_up: 8,
            max_clients: 1_024,
            resume_grace: 30.0,
            input_timeout: 1.0,
            overload: 0.5,
            world_threads: 0,
            replication_threads: 1,
            net_threads: 1,
            world: WorldSettings::default(),
            hub: HubSettings::default(),
            client: ClientSettings::default(),
            limits: Limits::default(),
        }
    }
}

impl Settings {
    pub(crate) fn rates(&self) -> Rates {
        Rates::new(self.tick_rate, self.send_rate)
    }

    /// Reads and checks the text of a settings file. `path` is what errors call it.
    pub fn from_toml(text: &str, path: &str) -> Result<Self> {
        let shortened;
        let text = if text.len() > MAX_FILE {
            shortened = without_comments(text, path)?;
            &shortened
        } else {
            text
        };
        let file = TomlFile::new(text, path);
        let settings: Self = file.read_versioned(1)?;
        settings
            .check()
            .map_err(|mistake| file.error_at_key(&mistake.key, &mistake.to_string()))?;
        Ok(settings)
    }

    /// Checks every value, as starting a server or a client does.
    pub fn validate(&self) -> Result {
        Ok(self.check()?)
    }
}

/// Parsing takes many times a file's size, so a long one is first cut down to what counts. No
/// setting is a string, so every `#` begins a comment.
fn without_comments(text: &str, path: &str) -> Result<String> {
    let mut short = String::new();
    for line in text.lines() {
        let line = line.split('#').next().unwrap_or_default().trim();
        if short.len() + line.len() > MAX_FILE {
            let message = format!(
                "it has over {MAX_FILE} bytes of keys and values, which no settings file has"
            );
            return Err(Error::File {
                path: path.into(),
                line: None,
                message,
            });
        }
        if !line.is_empty() {
            short.extend([line, "\n"]);
        }
    }
    tracing::warn!(
        path,
        "this settings file is very long; an error's line leaves out comments and blank lines"
    );
    Ok(short)
}

/// How a server runs its hubs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HubSettings {
    /// The members of one hub. Default 1,000.
    pub seats: u32,
    /// The time between two flushes, of a hub and of a client. Default 0.1.
    pub flush_interval: f64,
    /// Bytes a second for each member, of which events get half at most. Default 128,000.
    pub byte_budget: u32,
}

impl Default for HubSettings {
    fn default() -> Self {
        Self {
            seats: 1_000,
            flush_interval: 0.1,
            byte_budget: 128_000,
        }
    }
}
