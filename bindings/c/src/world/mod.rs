//! A world's handle, wherever the world is kept.

// This is the order of the header.
mod reading;
mod writing;

mod players;
mod sending;

mod levels;

use std::{cell::RefCell, rc::Rc, sync::Arc};

use greenroom::{ChangeTracker, World};

use crate::client::gr_client;
use crate::game::Types;
use crate::handles::{self, Owned};
use crate::loan::{Access, Loan};
use crate::outputs::Outputs;
use crate::server::gr_server;
use crate::sim::gr_sim;
use crate::status::{Result, gr_status, guard};
use sending::OpenCalls;

/// The entities and players of a client, or of one world of a server. It belongs to that, and works
/// both in its callbacks and between its updates.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct gr_world {
    id: u64,
}

pub enum WorldHome {
    Client(gr_client),
    Server(gr_server),
    Sim(gr_sim),
}

pub struct WorldObject {
    home: WorldHome,
    /// The runtime lends the world to each callback.
    pub loan: Loan<World>,
    pub calls: RefCell<OpenCalls>,
    types: Arc<Types>,
    tracker: RefCell<ChangeTracker>,
    outputs: Outputs,
}

impl gr_world {
    pub fn create(home: WorldHome, types: Arc<Types>) -> (Self, Owned) {
        let object = WorldObject {
            home,
            loan: Loan::default(),
            calls: RefCell::default(),
            types,
            tracker: RefCell::default(),
            outputs: Outputs::default(),
        };
        let owned = Owned::new(handles::reserve(), object);
        (Self::of(&owned), owned)
    }

    pub fn of(owned: &Owned) -> Self {
        Self { id: owned.0 }
    }

    pub fn object(self) -> Result<Rc<WorldObject>> {
        handles::get(self.id, "gr_world")
    }

    /// Runs the body of an exported function that reads the world.
    fn read(self, job: impl FnOnce(&World, &WorldObject) -> Result) -> gr_status {
        guard(|| self.reach(|world, object| job(world.read(), object)))
    }

    /// Runs the body of an exported function that changes it.
    fn write(self, job: impl FnOnce(&mut World, &WorldObject) -> Result) -> gr_status {
        guard(|| self.reach(|world, object| job(world.write()?, object)))
    }

    fn reach(self, job: impl FnOnce(Access<'_, World>, &WorldObject) -> Result) -> Result {
        let object = self.object()?;
        if object.loan.is_lent() {
            return object.loan.with("gr_world", |world| job(world, &object));
        }
        let job = |world: &mut World| job(Access::Write(world), &object);
        match object.home {
            WorldHome::Client(client) => client.object()?.with(|client| job(client.world_mut())),
            WorldHome::Server(server) => server
                .object()?
                .with_world(self.id, |it| job(it.world_mut())),
            WorldHome::Sim(sim) => sim.object()?.with(|sim| job(&mut *sim.world()?)),
        }
    }
}
