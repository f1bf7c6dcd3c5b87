//! Inputs on their way from the player to the server's simulation, and the client's prediction of
//! what they do.

mod frames;
mod history;
mod input_log;
mod move_queue;
mod move_writer;
mod sampler;
mod smoothing;
mod timelines;
mod tolerance;
mod unpredicted;

pub(crate) use frames::{InputFrame, InputHistory};
pub(crate) use history::Predictor;
#[cfg(feature = "runtime")]
pub(crate) use input_log::InputCounts;
pub(crate) use input_log::{InputLog, Timing};
pub(crate) use move_queue::{MoveQueue, Step};
pub(crate) use move_writer::{MoveWriter, Moves};
pub(crate) use sampler::Sampler;
pub use timelines::DriftAction;
pub(crate) use timelines::{DriftPolicy, InputStep, Timelines};
