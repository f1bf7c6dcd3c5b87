//! Works out how a proxy's interpolated fields come to a new state.

use super::baselines::Baseline;
use super::live::Live;
use crate::mail::{Approach, EntityState};
use crate::pose_format::Format;
use crate::schema::Schema;

/// States that are at most this many gaps apart are of one movement, with some of it lost.
const MAX_LOST_GAPS: f64 = 3.5;

/// For the state of `frame`, if it has an interpolated or a rewound component. `newest` is the
/// entity's newest pose, and `live` its live numbers.
pub(super) fn approach_to(
    state: &EntityState,
    frame: u64,
    newest: Option<&Baseline>,
    live: Option<&Live>,
    schema: &Schema,
    format: &Format,
) -> Option<Approach> {
    let mut types = state.components.iter().map(|value| value.ty(schema));
    let is_rewound = schema.has_rewound() && types.clone().any(|ty| ty.is_rewound);
    if !is_rewound && !types.any(|ty| ty.is_interpolated) {
        return None;
    }

    // A change that is not one of many is sent at once, so it was made within the last round.
    let rates = format.rates;
    let mut approach = Approach {
        length: rates.round_length(),
        gap: rates.round_length(),
        is_jump: false,
    };
    let Some(newest) = newest else {
        return Some(approach);
    };
    // A server can retrace when a state shows only if that is its tier's delay, moving or not.
    if live.is_some() || is_rewound {
        let cadence = format.cadence(newest.tier, state.traits.update_frequency);
        approach.gap = cadence.gap(rates);
    }
    if let Some(live) = live {
        // After a rest it sets off within the last gap, and does not glide across the silence.
        let since_last = frame.saturating_sub(live.reported) as f64;
        let has_rested = since_last > MAX_LOST_GAPS * approach.gap.max(live.reported_gap);
        approach.length = if has_rested { approach.gap } else { since_last };
    }
    if newest.teleported != 0
        && let Some(since_teleport) = frame.checked_sub(rates.frame_of(newest.teleported))
        && (since_teleport as f64) < approach.length
    {
        approach.length = since_teleport as f64;
        approach.is_jump = true;
    }
    Some(approach)
}
