//! The settings that a player has for itself.

use serde::{Deserialize, Serialize};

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
    /// The time in which the visible error of a correction, or of a proxy's wrong guess, shrinks to
    /// a third. 0 snaps. Default 0.1.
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
    /// Whether a client that has lost its server for good plays on alone, under a Mode of its own.
    /// If not, its world is emptied. Default true.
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
