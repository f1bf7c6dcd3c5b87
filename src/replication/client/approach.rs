//! Works out how a proxy's interpolated fields come to a new state.

use super::baselines::Baseline;
use super::live::Live;
use crate::mail::Approach;
use crate::pose_format::Format;

/// States that are at most this many gaps apart are of one movement, with some of it lost.
const MAX_LOST_GAPS: f64 = 3.5;

/// For the state of `frame`. `newest` is the entity's newest pose, and `live` its live numbers.
pub(super) fn approach_to(
    frame: u64,
    newest: Option<&Baseline>,
    live: Option<&Live>,
    update_frequency: Option<f32>,
    format: &Format,
) -> Approach {
    // A change that is not one of many is sent at once, so it was made within the last round.
    let rates = format.rates;
    let mut approach = Approach {
        length: rates.round_length(),
        gap: rates.round_length(),
        is_jump: false,
    };
    let Some(newest) = newest else {
        return approach;
    };
    if let Some(live) = live {
        let cadence = format.cadence(newest.tier, update_frequency);
        approach.gap = cadence.gap(rates);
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
    approach
}
