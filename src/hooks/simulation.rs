//! The hooks that move things, on every peer alike.

use std::any::Any;

use crate::error::Result;
use crate::level::Level;
use crate::world::World;

/// The game's rules of motion, shared by the server, prediction and Standalone.
///
/// A client replays frames after a correction, so `step` must depend only on the world, the inputs
/// and what [`save`](Self::save) keeps.
#[allow(
    unused_variables,
    reason = "the defaults name their parameters for the documentation"
)]
pub trait Simulation: 'static {
    /// What a rollback must restore beside entities, such as a physics world. `()` if nothing.
    type Snapshot: Default + 'static;

    /// Logic and physics for one frame.
    fn step(&mut self, world: &mut World) -> Result;

    /// Keeps the simulation's own state, after each predicted frame.
    fn save(&self) -> Self::Snapshot {
        Self::Snapshot::default()
    }

    /// Goes back to a saved state. The entities are restored and corrected by the time of the next
    /// step.
    ///
    /// Proxies do not go back: a replay sees them where they are drawn now.
    ///
    /// It never goes back to before a level was loaded or unloaded. A rollback that reaches further
    /// restores the state from just after that.
    fn restore(&mut self, snapshot: &Self::Snapshot) {}

    /// A level is loaded. Loading a main level replaces all others, which are unloaded first.
    fn on_level_loaded(&mut self, world: &mut World, level: &Level) -> Result {
        Ok(())
    }

    /// A level is about to be unloaded.
    fn on_level_unloaded(&mut self, world: &mut World, level: &Level) -> Result {
        Ok(())
    }

    /// On the authority, before `step`: this frame's inputs are applied.
    fn begin_server_frame(&mut self, world: &mut World) -> Result {
        Ok(())
    }

    /// On the authority, after `step`: what the world holds after this is captured.
    fn end_server_frame(&mut self, world: &mut World) -> Result {
        Ok(())
    }

    /// Where there is a local player, before `step`. Replays call it too.
    fn begin_client_frame(&mut self, world: &mut World) -> Result {
        Ok(())
    }

    /// Where there is a local player, after `step`. Replays call it too.
    fn end_client_frame(&mut self, world: &mut World) -> Result {
        Ok(())
    }
}

/// No simulation.
impl Simulation for () {
    type Snapshot = ();

    fn step(&mut self, _: &mut World) -> Result {
        Ok(())
    }
}

/// One of the calls of a [`Simulation`], as a [`LentSimulation`](crate::LentSimulation) is given
/// it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Hook<'a> {
    /// See [`Simulation::begin_server_frame`].
    BeginServerFrame,
    /// See [`Simulation::begin_client_frame`].
    BeginClientFrame,
    /// See [`Simulation::step`].
    Step,
    /// See [`Simulation::end_client_frame`].
    EndClientFrame,
    /// See [`Simulation::end_server_frame`].
    EndServerFrame,
    /// See [`Simulation::on_level_loaded`].
    LevelLoaded(&'a Level),
    /// See [`Simulation::on_level_unloaded`].
    LevelUnloaded(&'a Level),
}

impl Hook<'_> {
    /// What a log calls it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::BeginServerFrame => "begin_server_frame",
            Self::BeginClientFrame => "begin_client_frame",
            Self::Step => "step",
            Self::EndClientFrame => "end_client_frame",
            Self::EndServerFrame => "end_server_frame",
            Self::LevelLoaded(_) => "on_level_loaded",
            Self::LevelUnloaded(_) => "on_level_unloaded",
        }
    }
}

/// A simulation whose snapshot type is out of sight.
pub(crate) trait AnySimulation {
    fn run(&mut self, hook: Hook<'_>, world: &mut World);
    fn save(&self) -> Box<dyn Any>;
    fn restore(&mut self, snapshot: &dyn Any);
}

impl<S: Simulation> AnySimulation for S {
    fn run(&mut self, hook: Hook<'_>, world: &mut World) {
        let result = match hook {
            Hook::BeginServerFrame => self.begin_server_frame(world),
            Hook::BeginClientFrame => self.begin_client_frame(world),
            Hook::Step => self.step(world),
            Hook::EndClientFrame => self.end_client_frame(world),
            Hook::EndServerFrame => self.end_server_frame(world),
            Hook::LevelLoaded(level) => self.on_level_loaded(world, level),
            Hook::LevelUnloaded(level) => self.on_level_unloaded(world, level),
        };
        world.report(hook.name(), result);
    }

    fn save(&self) -> Box<dyn Any> {
        Box::new(Simulation::save(self))
    }

    fn restore(&mut self, snapshot: &dyn Any) {
        if let Some(snapshot) = snapshot.downcast_ref() {
            Simulation::restore(self, snapshot);
        }
    }
}
