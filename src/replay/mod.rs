//! Replays: what a client on a perfect link would have been sent, in a file.
//!
//! A [`Recorder`] runs a Replicator of its own on a world's changes, so the rules for who may see
//! what are those of play. A [`Playback`] hands the packets to an ordinary client's decoder.

mod file;
#[cfg(feature = "runtime")]
mod history;
mod playback;
#[cfg(feature = "runtime")]
mod recorder;
#[cfg(feature = "runtime")]
mod viewfinder;

pub use file::Replay;
#[cfg(feature = "runtime")]
pub(crate) use file::{PREAMBLE, check_preamble};
#[cfg(any(feature = "fuzzing", all(test, feature = "cli")))]
pub(crate) use file::{Records, write_header, write_record};
#[cfg(feature = "runtime")]
pub(crate) use history::History;
pub(crate) use playback::Jump;
pub use playback::Playback;
#[cfg(feature = "runtime")]
pub(crate) use recorder::{Recorder, Scope};
#[cfg(feature = "runtime")]
pub(crate) use viewfinder::Viewfinder;

/// The epoch of every packet in a replay.
const EPOCH: u32 = 1;
