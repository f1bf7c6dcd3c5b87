//! The borrowed step: a simulation that the game lends to one update, so that it can borrow an
//! engine's own world.

use std::{any::Any, sync::Arc};

use super::{AnySimulation, Hook};
use crate::error::Result;
use crate::level::Level;
use crate::world::{LevelInstance, World};

/// A simulation that is lent to one update, and so may borrow from its caller.
///
/// Give it to `update_with` of a client or a hosted world, at every update. Each of its hooks runs
/// after that of the game's own [`Simulation`](crate::Simulation), if there is one, and the same
/// rules hold for both.
///
/// Levels can come and go between two updates, when nothing is lent. So it hears of them later than
/// a `Simulation` does: before its next frame or at the end of the update, whichever comes first.
/// By then the entities of a level that was unloaded are gone.
#[allow(
    unused_variables,
    reason = "the defaults name their parameters for the documentation"
)]
pub trait LentSimulation {
    /// What a rollback must restore beside entities, such as a physics world. `()` if nothing.
    type Snapshot: Default + 'static;

    /// Runs one hook. [`Hook::Step`] is the one that every simulation needs.
    fn run(&mut self, hook: Hook<'_>, world: &mut World) -> Result;

    /// See [`Simulation::save`](crate::Simulation::save).
    fn save(&self) -> Self::Snapshot {
        Self::Snapshot::default()
    }

    /// See [`Simulation::restore`](crate::Simulation::restore).
    fn restore(&mut self, snapshot: &Self::Snapshot) {}
}

/// A [`LentSimulation`] whose snapshot type is out of sight.
trait AnyLent {
    fn run(&mut self, hook: Hook<'_>, world: &mut World);
    fn save(&self) -> Box<dyn Any>;
    fn restore(&mut self, snapshot: &dyn Any);
}

impl<S: LentSimulation> AnyLent for S {
    fn run(&mut self, hook: Hook<'_>, world: &mut World) {
        let result = LentSimulation::run(self, hook, world);
        world.report(hook.name(), result);
    }

    fn save(&self) -> Box<dyn Any> {
        Box::new(LentSimulation::save(self))
    }

    fn restore(&mut self, snapshot: &dyn Any) {
        if let Some(snapshot) = snapshot.downcast_ref() {
            LentSimulation::restore(self, snapshot);
        }
    }
}

/// The levels that lent simulations have been told are loaded. It lasts from one loan to the next.
#[derive(Default)]
pub(crate) struct KnownLevels(Vec<Arc<Level>>);

/// A lent simulation, and what it has been told of levels.
struct Loan<'a> {
    simulation: &'a mut dyn AnyLent,
    known: &'a mut KnownLevels,
}

/// What the game has lent to this update. The default is nothing.
#[derive(Default)]
pub(crate) struct Lent<'a>(Option<Loan<'a>>);

impl<'a> Lent<'a> {
    pub fn new(simulation: &'a mut impl LentSimulation, known: &'a mut KnownLevels) -> Self {
        Self(Some(Loan { simulation, known }))
    }

    /// Tells of the levels that have gone from `world`, or come to it, since it was last told.
    /// Returns whether there were any.
    pub fn tell_levels(&mut self, world: &mut World) -> bool {
        let Some(loan) = &mut self.0 else {
            return false;
        };
        let simulation = &mut *loan.simulation;
        let KnownLevels(known) = &mut *loan.known;
        // Each load has an `Arc` of its own, so travel to the same level shows too.
        let is_gone = |known: &Arc<Level>, world: &World| {
            world
                .levels
                .iter()
                .all(|loaded| !Arc::ptr_eq(&loaded.level, known))
        };
        let mut has_told = false;
        while let Some(at) = known.iter().rposition(|level| is_gone(level, world)) {
            let level = known.remove(at);
            simulation.run(Hook::LevelUnloaded(&level), world);
            has_told = true;
        }
        // A world adds levels at the end of its list, so those that are left are its first.
        while let Some(LevelInstance { level, .. }) = world.levels.get(known.len()).cloned() {
            known.push(level.clone());
            simulation.run(Hook::LevelLoaded(&level), world);
            has_told = true;
        }
        has_told
    }

    /// The game's own simulation and the lent one, as one.
    pub fn after<'b>(
        &'b mut self,
        own: &'b mut dyn AnySimulation,
    ) -> impl AnySimulation + use<'a, 'b> {
        Both { own, lent: self }
    }
}

/// Runs each hook of the game's own simulation, and then of the lent one.
struct Both<'a, 'b> {
    own: &'b mut dyn AnySimulation,
    lent: &'b mut Lent<'a>,
}

/// What `Both` saves while something is lent.
struct BothSnapshots {
    own: Box<dyn Any>,
    lent: Box<dyn Any>,
}

impl AnySimulation for Both<'_, '_> {
    fn run(&mut self, hook: Hook<'_>, world: &mut World) {
        self.lent.tell_levels(world);
        self.own.run(hook, world);
        if let Some(loan) = &mut self.lent.0 {
            loan.simulation.run(hook, world);
        }
    }

    fn save(&self) -> Box<dyn Any> {
        let own = self.own.save();
        match &self.lent.0 {
            Some(loan) => Box::new(BothSnapshots {
                own,
                lent: loan.simulation.save(),
            }),
            None => own,
        }
    }

    fn restore(&mut self, snapshot: &dyn Any) {
        // A snapshot may be from an update to which nothing was lent.
        let Some(both) = snapshot.downcast_ref::<BothSnapshots>() else {
            self.own.restore(snapshot);
            return;
        };
        self.own.restore(&*both.own);
        if let Some(loan) = &mut self.lent.0 {
            loan.simulation.restore(&*both.lent);
        }
    }
}
