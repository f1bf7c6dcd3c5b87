//! The settings that each world has for itself, and that a level may override.

use serde::{Deserialize, Serialize};

use crate::mail::{PoseFormat, ReplicationRules, TierFormat};
use crate::time::Rates;

/// What a world sends to whom, how often and how precisely.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WorldSettings {
    /// The side of a cell of the interest grid. Default 64.
    pub cell_size: f64,
    /// How far the grid reaches from the origin; anything outside counts in the border cells.
    /// Default 8,192.
    pub half_extent: f64,
    /// The Near tier reaches this far. Default 30.
    pub near_radius: f64,
    /// The Mid tier reaches this far, and Far is the rest. Default 80.
    pub mid_radius: f64,
    /// A client gains an entity within this distance. Default 120.
    pub enter_radius: f64,
    /// A client loses an entity beyond this distance. Default 150.
    pub leave_radius: f64,
    /// How long a lost entity lingers on the client, without updates. Default 1.5.
    pub grace: f64,
    /// Default: every send, 1 mm, 0.25°.
    pub near: TierSettings,
    /// Default: 10 Hz, 1 cm, 0.5°.
    pub mid: TierSettings,
    /// Default: 3 Hz, 10 cm, 2°.
    pub far: TierSettings,
    /// The cap on sends a second, for entities without their own. 0 or less: no cap. Default
    /// 30.
    pub update_frequency: f64,
    /// A pose that has gone unconfirmed for this long is sent in full. 0 or less: off. Default 0.5.
    pub keyframe_interval: f64,
    /// Whether keyframes cover confirmed poses too. Default false.
    pub keyframe_all: bool,
    /// Bytes of state a second for each client. 0: as much as its link takes. Default 128,000.
    pub byte_budget: u32,
    /// How far back lag compensation reaches. 0: off. Default 1.
    pub max_rewind: f64,
    /// The most of a client's own `interpolation_gaps` that lag compensation follows, unless the
    /// server's is higher. Default 3.
    pub max_interpolation_gaps: f64,
}

/// The rate and precision of one tier.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TierSettings {
    /// Poses a second. 0: with every send.
    pub rate: f64,
    /// The step that positions are rounded to.
    pub position_quantum: f64,
    /// The largest error of a rotation, in degrees.
    pub rotation_error: f64,
}

impl TierSettings {
    fn format(self) -> TierFormat {
        TierFormat {
            rate: self.rate,
            position_quantum: self.position_quantum,
            rotation_error: self.rotation_error,
        }
    }
}

impl Default for WorldSettings {
    fn default() -> Self {
        Self {
            cell_size: 64.0,
            half_extent: 8_192.0,
            near_radius: 30.0,
            mid_radius: 80.0,
            enter_radius: 120.0,
            leave_radius: 150.0,
            grace: 1.5,
            near: TierSettings {
                rate: 0.0,
                position_quantum: 0.001,
                rotation_error: 0.25,
            },
            mid: TierSettings {
                rate: 10.0,
                position_quantum: 0.01,
                rotation_error: 0.5,
            },
            far: TierSettings {
                rate: 3.0,
                position_quantum: 0.1,
                rotation_error: 2.0,
            },
            update_frequency: 30.0,
            keyframe_interval: 0.5,
            keyframe_all: false,
            byte_budget: 128_000,
            max_rewind: 1.0,
            max_interpolation_gaps: 3.0,
        }
    }
}

impl WorldSettings {
    /// Says so if the default cap on pose sends undoes a higher send rate, which is seldom meant.
    pub(crate) fn warn_if_capped(&self, world: &str, rates: Rates) {
        let cap = self.update_frequency;
        let wanted = rates.send();
        let near_rate = if self.near.rate > 0.0 {
            self.near.rate.min(wanted)
        } else {
            wanted
        };
        if cap == Self::default().update_frequency && cap < near_rate {
            tracing::warn!(
                world,
                "`send_rate` is {wanted}, but `world.update_frequency` caps poses \
                 at {cap} a second: raise it, or set it to 0 for no cap"
            );
        }
    }

    /// The rates and precision of poses, in the form that messages carry.
    pub(crate) fn format(&self) -> PoseFormat {
        PoseFormat {
            tiers: [self.near, self.mid, self.far]
                .map(TierSettings::format)
                .into(),
            update_frequency: self.update_frequency,
        }
    }

    /// What the world's Replicator needs of these settings.
    pub(crate) fn rules(&self) -> ReplicationRules {
        ReplicationRules {
            format: self.format(),
            cell_size: self.cell_size as f32,
            half_extent: self.half_extent as f32,
            near_radius: self.near_radius as f32,
            mid_radius: self.mid_radius as f32,
            enter_radius: self.enter_radius as f32,
            leave_radius: self.leave_radius as f32,
            grace: self.grace,
            keyframe_interval: self.keyframe_interval,
            keyframe_all: self.keyframe_all,
            byte_budget: self.byte_budget,
            report_paces: self.max_rewind > 0.0,
        }
    }
}
