//! The range of every setting.

use std::{fmt::Display, ops::RangeInclusive};

use super::{ClientSettings, Limits, MAX_INPUT_BUFFER, Settings, WorldSettings};
use crate::error::Error;
use crate::pose_format;

/// A setting that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("`{key}` is {problem}")]
pub(crate) struct Mistake {
    /// This is the setting's dotted path, as in the file.
    pub key: String,
    /// This gives the value, and then what it must be.
    problem: String,
}

impl From<Mistake> for Error {
    fn from(mistake: Mistake) -> Self {
        Self::Invalid(format!("the setting {mistake}"))
    }
}

type Checked = Result<(), Mistake>;

fn within<T: PartialOrd + Display>(key: String, value: T, range: RangeInclusive<T>) -> Checked {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Mistake {
        key,
        problem: format!(
            "{value}, but must be from {} to {}",
            range.start(),
            range.end()
        ),
    })
}

/// Checks fields of `$of` against their ranges, and names them under `$prefix`.
macro_rules! check {
    ($prefix:expr, $of:expr; $($($field:ident),+ in $range:expr;)*) => {
        $($(within(format!("{}{}", $prefix, stringify!($field)), $of.$field, $range)?;)+)*
    };
}

const DAY: f64 = 86_400.0;

impl Settings {
    pub(super) fn check(&self) -> Checked {
        check!("", self;
            tick_rate, send_rate in 1..=128;
            max_catch_up in 1..=1_024;
            max_clients in 1..=65_535;
            resume_grace in 0.0..=DAY;
            input_timeout in 0.05..=DAY;
            overload in 0.05..=1.0;
            world_threads, replication_threads, net_threads in 0..=1_024;
        );
        check!("hub.", self.hub;
            seats in 1..=65_535;
            flush_interval in 0.01..=1.0;
            byte_budget in 1_000..=u32::MAX;
        );
        self.world.check("world.")?;
        self.client.check()?;
        self.limits.check()
    }
}

impl WorldSettings {
    /// `prefix` is the path to these settings in their file, such as `world.`.
    pub(crate) fn check(&self, prefix: &str) -> Checked {
        check!(prefix, self;
            cell_size, half_extent in 1.0..=100_000.0;
            near_radius, mid_radius, enter_radius, leave_radius in 0.0..=1e6;
            grace in 0.0..=3_600.0;
            update_frequency, keyframe_interval in -1e6..=1e6;
            max_rewind, max_interpolation_gaps in 0.0..=10.0;
        );
        for (name, tier) in [("near", self.near), ("mid", self.mid), ("far", self.far)] {
            check!(format!("{prefix}{name}."), tier;
                rate in 0.0..=128.0;
                position_quantum in pose_format::POSITION_QUANTA;
                rotation_error in pose_format::ROTATION_ERRORS;
            );
        }
        // Some settings are bounded by others.
        let at_least = |key: &str, value: f64, other: &str, least: f64| {
            if value >= least {
                return Ok(());
            }
            Err(Mistake {
                key: format!("{prefix}{key}"),
                problem: format!("{value}, but must not be below {other}, which is {least}"),
            })
        };
        at_least(
            "leave_radius",
            self.leave_radius,
            "`enter_radius`",
            self.enter_radius,
        )?;
        at_least(
            "mid_radius",
            self.mid_radius,
            "`near_radius`",
            self.near_radius,
        )?;
        at_least(
            "cell_size",
            self.cell_size,
            "`half_extent` / 1024",
            self.half_extent / 1_024.0,
        )?;
        if self.byte_budget != 0 {
            at_least(
                "byte_budget",
                self.byte_budget.into(),
                "the least budget (0 is none)",
                1_000.0,
            )?;
        }
        Ok(())
    }
}

impl ClientSettings {
    fn check(&self) -> Checked {
        check!("client.", self;
            interpolation_gaps in 0.0..=10.0;
            max_replica_delay, max_extrapolation, correction_smoothing in 0.0..=10.0;
            history, dead_band in 0.0..=10.0;
            snap_distance, position_tolerance, rotation_tolerance in 0.0..=1e6;
            prediction_timeout, drift_window in 0.05..=DAY;
            min_input_buffer in 0.0..=self.max_input_buffer;
            max_input_buffer in 1.0..=MAX_INPUT_BUFFER;
            lead_tolerance in 1.0..=30.0;
            max_fast_forward in 0..=128;
            reconnect_for in 0.0..=DAY;
        );
        Ok(())
    }
}

impl Limits {
    fn check(&self) -> Checked {
        check!("limits.", self;
            unreliable_message, hub_state in 1..=1_000;
            hub_event in 1..=1 << 20;
            worlds, hubs, hub_types in 0..=1 << 20;
            reliable_message, component in 1..=16 << 20;
            unsent_reliable in self.reliable_message.max(self.component) + 1_024..=1 << 30;
            client_messages, client_bytes, handshake_bytes in 200..=1 << 30;
            handshakes, handshakes_per_address, empty_worlds_per_address in 1..=1 << 30;
            names, name_length, file, transfer in 1..=1 << 30;
            clients_per_address in 0..=65_535;
            entities in 1..=1 << 24;
            handshake_timeout, load_timeout, silence in 0.1..=DAY;
        );
        Ok(())
    }
}
