//! Every number that a game can change, with its default. Lengths are metres and times seconds.
//!
//! The structs are also the format of the settings file: a field's name is its key.

mod check;
pub(crate) mod file;
mod world;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::time::Rates;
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
    /// The most frames that a world runs at once after a hitch; the rest of the time is skipped. Default 8.
    pub max_catch_up: u32,
    /// Players at once, counting those who may still resume; up to 65,535. Default 1,024.
    pub max_clients: u32,
    /// How long a dropped player's Soul and body are kept. Default 30.
    pub resume_grace: f64,
    /// How long a player's held input goes on after its last one. Default 1.
    pub input_timeout: f64,
    /// A world refuses newcomers while more than this share of its sends are late. 1: never. Default 0.5.
    pub overload: f64,
    /// The most threads that worlds are spread over; their Replicators get as many. 0, the default: one per core.
    pub world_threads: u32,
    /// The threads that one world's sends are packed on. 0: one per core. Default 1.
    pub replication_threads: u32,
    /// The threads that run connections, each with a socket on the same port; Linux only. With more than one, a
    /// client whose address changes may have to resume. 0: one per core. Default 1.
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
        let short;
        let mut file = file::TomlFile::new(text, path);
        if text.len() > MAX_FILE {
            short = without_comments(text, path)?;
            file = file::TomlFile::new(&short, path);
        }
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

/// Parsing takes many times a file's size, so a long one is first cut down to what counts. No setting is a string,
/// so every `#` begins a comment.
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
        } else if !line.is_empty() {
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

/// How a client keeps time, smooths and predicts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ClientSettings {
    /// How many of its own sample gaps a proxy is drawn behind. Default 1.5.
    pub interpolation_gaps: f64,
    /// The most that replica time trails the server. Default 0.5.
    pub max_replica_delay: f64,
    /// How long a proxy coasts when its data runs out. Default 0.25.
    pub max_extrapolation: f64,
    /// The time in which the visible error of a correction, or of a proxy's wrong guess, shrinks to a third.
    /// 0 snaps. Default 0.1.
    pub correction_smoothing: f64,
    /// An error larger than this snaps. Default 5.
    pub snap_distance: f64,
    /// How far a predicted position may be off without a rollback. Default 0.01.
    pub position_tolerance: f64,
    /// How far a predicted rotation may be off without a rollback, in degrees. Default 0.5.
    pub rotation_tolerance: f64,
    /// How far back a rollback can reach; never less than 32 frames. Default 1.
    pub history: f64,
    /// How long a predicted spawn waits for the server before it counts as rejected. Default 5.
    pub prediction_timeout: f64,
    /// The least buffer in the input lead, in frames. Default 1.
    pub min_input_buffer: f64,
    /// The most buffer in the input lead, in frames. Default 8.
    pub max_input_buffer: f64,
    /// An error of either time that is too small to correct. Default 0.002.
    pub dead_band: f64,
    /// How many frames from its lead a client may be before it fast-forwards or stalls. Default 2.
    pub lead_tolerance: f64,
    /// The most extra frames in one update. Default 8.
    pub max_fast_forward: u32,
    /// Drift beyond this calls the drift policy. Default 0.5.
    pub drift_window: f64,
    /// How long to keep trying to resume after an outage. 0, the default: not at all.
    pub reconnect_for: f64,
    /// Whether a client that has lost its server for good plays on alone, under a Mode of its own. If not, its world
    /// is emptied. Default true.
    pub take_over: bool,
}

impl Default for ClientSettings {
    fn default() -> Self {
        Self {
            interpolation_gaps: 1.5,
            max_replica_delay: 0.5,
            max_extrapolation: 0.25,
            correction_smoothing: 0.1,
            snap_distance: 5.0,
            position_tolerance: 0.01,
            rotation_tolerance: 0.5,
            history: 1.0,
            prediction_timeout: 5.0,
            min_input_buffer: 1.0,
            max_input_buffer: 8.0,
            dead_band: 0.002,
            lead_tolerance: 2.0,
            max_fast_forward: 8,
            drift_window: 0.5,
            reconnect_for: 0.0,
            take_over: true,
        }
    }
}

/// Past a limit, a local call returns an error that names it, and a peer is throttled or disconnected.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes in an input, or an unreliable or latest-only event. Default 1,000, which is also the most.
    pub unreliable_message: usize,
    /// Bytes in a reliable event. Default 1 MiB.
    pub reliable_message: usize,
    /// Bytes in a component. Default 64 KiB.
    pub component: usize,
    /// Bytes of reliable data that may wait for one peer. Default 4 MiB.
    pub unsent_reliable: usize,
    /// Messages a second from one client. Default 2,000.
    pub client_messages: usize,
    /// Bytes a second from one client. Default 1,000,000.
    pub client_bytes: usize,
    /// Bytes from a client before its handshake is accepted. Default 8 KiB.
    pub handshake_bytes: usize,
    /// The time for connecting, and again for the handshake to be accepted. Default 5.
    pub handshake_timeout: f64,
    /// Connections whose handshake is not accepted yet. Default 1,024.
    pub handshakes: usize,
    /// The same from one address, and never over half of `handshakes`. Loopback has no such limit. Default 256.
    pub handshakes_per_address: usize,
    /// Players who joined from one address, counting those who may still resume. 0, the default: no limit.
    pub clients_per_address: usize,
    /// The time for loading a level. Default 120.
    pub load_timeout: f64,
    /// The silence after which a peer counts as dropped. Default 10.
    pub silence: f64,
    /// Distinct exported names in a world, from one travel to the next. Default 65,536.
    pub names: usize,
    /// Bytes in an exported name. Default 256.
    pub name_length: usize,
    /// Entities in a world. Default 1,000,000.
    pub entities: usize,
    /// Worlds on a server that were opened on demand. Default 1,000.
    pub worlds: usize,
    /// Those of them that one address has asked for, and that nobody is in. Default 16.
    pub empty_worlds_per_address: usize,
    /// Hubs on a server. Default 10,000.
    pub hubs: usize,
    /// Bytes in a hub's event. Default 64 KiB.
    pub hub_event: usize,
    /// Bytes in one state of a hub's member. Default 1,000, which is also the most.
    pub hub_state: usize,
    /// Types of state for each member of a hub. Default 64.
    pub hub_types: usize,
    /// Bytes in a level file. Default 256 MiB.
    pub file: usize,
}

impl Limits {
    /// One address never gets all of `handshakes`, however low that is set.
    #[cfg(feature = "runtime")]
    pub(crate) fn handshakes_of_one_address(&self) -> usize {
        self.handshakes_per_address.min(self.handshakes.div_ceil(2))
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            unreliable_message: 1_000,
            reliable_message: 1 << 20,
            component: 64 << 10,
            unsent_reliable: 4 << 20,
            client_messages: 2_000,
            client_bytes: 1_000_000,
            handshake_bytes: 8 << 10,
            handshake_timeout: 5.0,
            handshakes: 1_024,
            handshakes_per_address: 256,
            clients_per_address: 0,
            load_timeout: 120.0,
            silence: 10.0,
            names: 65_536,
            name_length: 256,
            entities: 1_000_000,
            worlds: 1_000,
            empty_worlds_per_address: 16,
            hubs: 10_000,
            hub_event: 64 << 10,
            hub_state: 1_000,
            hub_types: 64,
            file: 256 << 20,
        }
    }
}
