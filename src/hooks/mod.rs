//! The traits through which the runtime calls a game.
//!
//! An `Err` from a hook ends that call alone: it is logged, and the frame goes on.

mod lent;
mod mode;
mod simulation;

use crate::error::Result;
use crate::world::World;
pub use lent::LentSimulation;
pub(crate) use lent::{KnownLevels, Lent};
pub use mode::{Approval, BeginRequest, Mode};
pub(crate) use simulation::AnySimulation;
pub use simulation::{Hook, Simulation};

impl World {
    /// Logs a hook's failure, and keeps the first for a `Sim` to fail on.
    pub(crate) fn report(&mut self, hook: &str, result: Result) {
        if let Err(error) = result {
            tracing::warn!(
                world = self.name(),
                frame = self.frame(),
                hook,
                %error,
                "the game's code failed"
            );
            if self.first_failure.is_none() {
                let failure = format!("`{hook}` failed in frame {}: {error}", self.frame);
                self.first_failure = Some(failure);
            }
        }
    }
}
