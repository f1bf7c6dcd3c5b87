//! A server and its clients on a simulated network.

use std::{cell::RefCell, ffi::c_void, rc::Rc, time::Duration};

use greenroom::{AnyMessage, Link, Sim, SimClient};

use crate::client::{ClientHome, ClientObject, gr_client, gr_client_options};
use crate::game::{Declaration, gr_game};
use crate::handles::{self, Owned};
use crate::loan::Access;
use crate::outputs::Outputs;
use crate::rules::{Rules, gr_rules};
use crate::status::{Failure, Result, call_back, gr_status, guard, guard_destroy};
use crate::values::{duration, gr_text, required};
use crate::world::{WorldHome, gr_world};

/// A server and its clients in virtual time, for a game's tests. All runs on the calling thread,
/// and a run repeats exactly from its seed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct gr_sim {
    id: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct gr_sim_options {
    /// The server's rules. They are copied.
    rules: Option<&'static gr_rules>,
    seed: u64,
    /// Every client runs each predicted frame twice, and a difference is a fault.
    checks_determinism: bool,
    /// An entity that is drawn stepping backwards, jumping or freezing is a fault.
    checks_picture: bool,
    /// Room for later versions. Leave it zero.
    reserved: [u64; 4],
}

/// A client's network. All zeros is a perfect one.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct gr_link {
    rtt_ms: u32,
    /// Each packet's delay varies by up to this much either way.
    jitter_ms: u32,
    /// The shares of the packets that are dropped, doubled and held back, from 0 to 1.
    loss: f64,
    duplicate: f64,
    reorder: f64,
    /// 0 is no limit.
    kbps: u32,
    /// Nothing gets through.
    is_cut: bool,
    /// Room for later versions. Leave it zero.
    reserved: [u64; 2],
}

/// The body of a game's loop, which calls gr_client_update() once.
pub type gr_loop = Option<extern "C" fn(user: *mut c_void, client: gr_client)>;

pub struct SimObject {
    /// It is dropped before the handles, as its peers may still call back.
    sim: RefCell<Sim>,
    clients: RefCell<Vec<Owned>>,
    world: Owned,
    declaration: Declaration,
    outputs: Outputs,
}

impl SimObject {
    pub fn with<R>(&self, job: impl FnOnce(&mut Sim) -> Result<R>) -> Result<R> {
        let mut sim = self
            .sim
            .try_borrow_mut()
            .map_err(|_| Failure::busy("gr_sim"))?;
        job(&mut sim)
    }
}

impl gr_link {
    fn get(self) -> Link {
        let mut link = Link::rtt_ms(self.rtt_ms)
            .jitter_ms(self.jitter_ms)
            .loss(self.loss)
            .duplicate(self.duplicate)
            .reorder(self.reorder);
        if self.kbps != 0 {
            link = link.kbps(self.kbps);
        }
        if self.is_cut { link.cut() } else { link }
    }
}

impl gr_sim {
    pub fn object(self) -> Result<Rc<SimObject>> {
        handles::get(self.id, "gr_sim")
    }

    fn run(self, job: impl FnOnce(&mut Sim, &SimObject) -> Result) -> gr_status {
        guard(|| {
            let object = self.object()?;
            object.with(|sim| job(sim, &object))
        })
    }
}

/// Runs the body of an exported function on the sim that has this client.
fn in_sim(client: gr_client, job: impl FnOnce(&mut Sim, SimClient) -> Result) -> gr_status {
    guard(|| {
        let ClientHome::Sim(sim, id) = client.object()?.home else {
            return Err(Failure::not_allowed("this client is not in a gr_sim"));
        };
        sim.object()?.with(|sim| job(sim, id))
    })
}

/// Fails with the first fault that no call has returned yet.
fn take_fault(sim: &mut Sim) -> Result {
    Ok(sim.run_until(Duration::ZERO, |_| true)?)
}

fn drive(sim: &mut Sim, id: SimClient, handle: gr_client, body: gr_loop, user: *mut c_void) {
    sim.drive_updates(id, move |client| {
        let object = handle.object()?;
        match body {
            Some(body) => object
                .loan
                .lend(Access::Write(client), || call_back(|| body(user, handle))),
            None => object.update(client, &AnyMessage::of(&())),
        }
    });
}

/// Starts a server with one world, in the game's first level. `options` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_sim_create(
    game: gr_game,
    options: Option<&gr_sim_options>,
    out: Option<&mut gr_sim>,
) -> gr_status {
    guard(|| {
        let out = required(out, "out")?;
        let options = options.copied().unwrap_or_default();
        let declaration = game.declaration()?;
        let sim = gr_sim {
            id: handles::reserve(),
        };
        let (world, owned) = gr_world::create(WorldHome::Sim(sim), declaration.types.clone());
        let rules = Rules::new(options.rules, world, declaration.types.clone());
        let mut builder = Sim::builder(rules.govern(declaration.game.clone()))
            .seed(options.seed)
            .settings(declaration.settings.clone());
        if options.checks_determinism {
            builder = builder.check_determinism();
        }
        if options.checks_picture {
            builder = builder.check_picture();
        }
        let object = SimObject {
            sim: RefCell::new(builder.start()?),
            clients: RefCell::default(),
            world: owned,
            declaration,
            outputs: Outputs::default(),
        };
        handles::insert(sim.id, object);
        *out = sim;
        Ok(())
    })
}

/// Ends it, with its clients and worlds. If it has found a fault that no call has returned, it
/// ends all the same, with GR_FAILED.
#[unsafe(no_mangle)]
pub extern "C" fn gr_sim_destroy(sim: gr_sim) -> gr_status {
    guard_destroy(|| {
        let fault = sim.object()?.with(|sim| Ok(take_fault(sim)))?;
        handles::destroy::<SimObject>(sim.id, "gr_sim")?;
        fault
    })
}

/// The server's world.
#[unsafe(no_mangle)]
pub extern "C" fn gr_sim_world(sim: gr_sim, out: Option<&mut gr_world>) -> gr_status {
    guard(|| {
        *required(out, "out")? = gr_world::of(&sim.object()?.world);
        Ok(())
    })
}

/// The server's URL, for gr_client_open().
#[unsafe(no_mangle)]
pub extern "C" fn gr_sim_url(sim: gr_sim, out: Option<&mut gr_text>) -> gr_status {
    sim.run(|sim, object| {
        object
            .outputs
            .give("url", out, |memory| Ok(memory.text(&sim.server().url())))
    })
}

/// Adds a client with no session yet. The sim updates it in every frame, with no input until
/// gr_sim_drive(). `options` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_sim_add_client(
    sim: gr_sim,
    link: gr_link,
    options: Option<&gr_client_options>,
    out: Option<&mut gr_client>,
) -> gr_status {
    let handle = sim;
    handle.run(|sim, object| {
        let out = required(out, "out")?;
        let client = ClientObject::create(object.declaration.clone(), options, |builder| {
            Ok(ClientHome::Sim(
                handle,
                sim.add_client(link.get(), builder)?,
            ))
        })?;
        object.clients.borrow_mut().push(client.into_owned());
        if let ClientHome::Sim(_, id) = client.object()?.home {
            drive(sim, id, client, None, std::ptr::null_mut());
        }
        *out = client;
        Ok(())
    })
}

/// Has `body` make each of a sim's client's updates. With null, the sim makes them again.
#[unsafe(no_mangle)]
pub extern "C" fn gr_sim_drive(client: gr_client, body: gr_loop, user: *mut c_void) -> gr_status {
    in_sim(client, |sim, id| {
        drive(sim, id, client, body, user);
        Ok(())
    })
}

/// Changes the link of a sim's client.
#[unsafe(no_mangle)]
pub extern "C" fn gr_sim_set_link(client: gr_client, link: gr_link) -> gr_status {
    in_sim(client, |sim, id| Ok(sim.set_link(id, link.get())?))
}

/// Ends the process of a sim's client, with no word to its server.
#[unsafe(no_mangle)]
pub extern "C" fn gr_sim_kill(client: gr_client) -> gr_status {
    in_sim(client, |sim, id| {
        sim.kill(id);
        Ok(())
    })
}

/// Lets that many seconds pass, as fast as the code allows. It fails if a callback has, or a check.
#[unsafe(no_mangle)]
pub extern "C" fn gr_sim_run(sim: gr_sim, seconds: f64) -> gr_status {
    sim.run(|sim, _| {
        sim.run(duration(seconds)?);
        take_fault(sim)
    })
}

/// Runs until every client has exactly what it may see of its server's world, so stop whatever
/// moves first. After `limit` seconds it fails, and names the client, the entity and the field.
#[unsafe(no_mangle)]
pub extern "C" fn gr_sim_settle(sim: gr_sim, limit: f64) -> gr_status {
    sim.run(|sim, _| Ok(sim.settle(duration(limit)?)?))
}

/// A hash of every client's view after each of its updates so far. Equal runs have equal digests.
#[unsafe(no_mangle)]
pub extern "C" fn gr_sim_digest(sim: gr_sim, out: Option<&mut u64>) -> gr_status {
    sim.run(|sim, _| {
        *required(out, "out")? = sim.digest();
        Ok(())
    })
}
