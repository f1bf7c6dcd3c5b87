//! A server whose worlds the host's loop steps.

use std::{cell::RefCell, ffi::c_void, future, rc::Rc, thread, time::Duration};

use greenroom::{Applicant, HostedWorld, Identity, Server, ServerBuilder, WorldSpec};

use crate::game::{Declaration, gr_game};
use crate::handles::{self, Owned};
use crate::outputs::{Memory, Outputs};
use crate::rules::{Rules, gr_rules};
use crate::status::{Failure, Result, call_back, gr_status, guard, guard_destroy};
use crate::values::{User, gr_bytes, gr_player, gr_text, gr_uuid, offer, required};
use crate::world::{WorldHome, gr_world};

/// How long a server with no world has its host wait.
const IDLE: Duration = Duration::from_millis(100);

/// A dedicated server. Its sockets and hubs run on threads of its own, and its worlds on the host's.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct gr_server {
    id: u64,
}

/// A client that asks to join.
#[repr(C)]
pub struct gr_applicant {
    /// The UUID that it claims, which proves nothing.
    client_id: gr_uuid,
    credential: gr_bytes,
    /// The world that it asks for. Empty for the first.
    world: gr_text,
    address: gr_text,
}

#[repr(C)]
pub struct gr_server_options {
    /// Such as "0.0.0.0:7777". Port 0 picks a free one. Default: "127.0.0.1:7777".
    bind: gr_text,
    /// Where the server keeps a certificate of its own making, so that its URL outlasts a restart.
    identity_file: gr_text,
    /// Or the operator's certificate chain and its key, as PEM files.
    certificate_file: gr_text,
    key_file: gr_text,
    /// Calls gr_refuse(), or returns the player's verified identity, or null for none. The text
    /// must outlast the return. It runs on a thread of the server, where no handle works, and
    /// other applicants wait for it. Default: everyone is let in.
    admit: Option<extern "C" fn(user: *mut c_void, applicant: &gr_applicant) -> gr_text>,
    user: *mut c_void,
    /// Room for later versions. Leave it zero.
    reserved: [u64; 12],
}

#[repr(C)]
pub struct gr_server_info {
    connections: usize,
    playing: usize,
    /// Players who may still resume.
    dropped: usize,
    worlds: usize,
    hubs: usize,
    received_bytes: u64,
    sent_bytes: u64,
}

struct Hosted {
    /// It is dropped before `handle`, as closing may still call back.
    world: RefCell<HostedWorld>,
    handle: Owned,
}

pub struct ServerObject {
    server: Server,
    worlds: RefCell<Vec<Rc<Hosted>>>,
    declaration: Declaration,
    outputs: Outputs,
}

impl ServerObject {
    pub fn with_world<R>(
        &self,
        id: u64,
        job: impl FnOnce(&mut HostedWorld) -> Result<R>,
    ) -> Result<R> {
        let hosted = self
            .worlds
            .borrow()
            .iter()
            .find(|it| it.handle.0 == id)
            .cloned();
        let hosted = hosted.ok_or_else(|| Failure::busy("gr_world"))?;
        let mut world = hosted
            .world
            .try_borrow_mut()
            .map_err(|_| Failure::busy("gr_world"))?;
        job(&mut world)
    }

    /// Runs each world, and lets go of those that have closed. Returns the time to the next frame.
    fn run_worlds(&self, run: impl Fn(&mut HostedWorld) -> greenroom::Result) -> Result<Duration> {
        if let Some(failure) = self.server.failure() {
            return Err(Failure::new(gr_status::GR_FAILED, failure.to_string()));
        }
        // A callback may open another world, so this goes through a copy of the list.
        let worlds = self.worlds.borrow().clone();
        if worlds.iter().any(|it| it.world.try_borrow().is_err()) {
            return Err(Failure::busy("gr_server"));
        }
        for hosted in worlds {
            if run(&mut hosted.world.borrow_mut()).is_err() {
                self.worlds
                    .borrow_mut()
                    .retain(|it| !Rc::ptr_eq(it, &hosted));
            }
        }
        let worlds = self.worlds.borrow();
        let waits = worlds.iter().map(|it| it.world.borrow().until_next_frame());
        Ok(waits.min().unwrap_or(IDLE))
    }
}

impl Drop for ServerObject {
    /// The worlds go on until the server has stopped, so that their rules see each player leave.
    fn drop(&mut self) {
        let mut stopped = self.server.shut_down();
        while stopped.try_take().is_none() {
            for hosted in self.worlds.get_mut() {
                // An error means that it has closed.
                let _ = hosted.world.borrow_mut().update();
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl gr_server_options {
    fn apply(&self, mut builder: ServerBuilder) -> Result<ServerBuilder> {
        if let Some(address) = self.bind.optional("bind")? {
            builder = builder.bind(address);
        }
        if let Some(identity) = self.identity()? {
            builder = builder.identity(identity);
        }
        if let Some(admit) = self.admit {
            let user = User::new(self.user);
            builder = builder.admission(move |applicant| {
                future::ready(ask(&applicant, |shown| admit(user.get(), shown)))
            });
        }
        Ok(builder)
    }

    fn identity(&self) -> Result<Option<Identity>> {
        let own = self.identity_file.optional("identity_file")?;
        let certificate = self.certificate_file.optional("certificate_file")?;
        match (own, certificate, self.key_file.optional("key_file")?) {
            (None, None, None) => Ok(None),
            (Some(path), None, None) => Ok(Some(Identity::load_or_create(path)?)),
            (None, Some(certificate), Some(key)) => {
                Ok(Some(Identity::from_pem_files(certificate, key)?))
            }
            _ => Err(Failure::invalid(
                "give either `identity_file`, or both `certificate_file` and `key_file`",
            )),
        }
    }
}

fn ask(
    applicant: &Applicant,
    admit: impl FnOnce(&gr_applicant) -> gr_text,
) -> greenroom::Result<Option<String>> {
    let mut memory = Memory::default();
    let shown = gr_applicant {
        client_id: gr_uuid::of(applicant.client_id),
        credential: gr_bytes::of(&applicant.credential),
        world: memory.text(&applicant.world),
        address: memory.text(&applicant.address.to_string()),
    };
    Ok(call_back(|| admit(&shown))?.optional("the identity")?)
}

impl gr_server {
    pub fn object(self) -> Result<Rc<ServerObject>> {
        handles::get(self.id, "gr_server")
    }

    fn run(self, job: impl FnOnce(&ServerObject) -> Result) -> gr_status {
        guard(|| job(&*self.object()?))
    }
}

/// Opens the socket. The server has hubs, and no world yet. `options` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_server_create(
    game: gr_game,
    options: Option<&gr_server_options>,
    out: Option<&mut gr_server>,
) -> gr_status {
    guard(|| {
        let out = required(out, "out")?;
        let declaration = game.declaration()?;
        let mut builder = Server::builder(declaration.game.clone())
            .settings(declaration.settings.clone())
            .no_world();
        if let Some(options) = options {
            builder = options.apply(builder)?;
        }
        let object = ServerObject {
            server: builder.start()?,
            worlds: RefCell::default(),
            declaration,
            outputs: Outputs::default(),
        };
        out.id = handles::reserve();
        handles::insert(out.id, object);
        Ok(())
    })
}

/// Tells every client, frees the port, and ends the handles of its worlds. Their rules get
/// GR_EVENT_PLAYER_LEFT for each player. It waits up to five seconds for reliable data to go.
#[unsafe(no_mangle)]
pub extern "C" fn gr_server_destroy(server: gr_server) -> gr_status {
    guard_destroy(|| handles::destroy::<ServerObject>(server.id, "gr_server"))
}

/// Opens a world in a level. Clients ask for it by `name`, and those that name none join the first.
/// Its handle ends when it closes. `rules` are copied, and they and `out` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_server_open_world(
    server: gr_server,
    name: gr_text,
    level: gr_text,
    rules: Option<&gr_rules>,
    out: Option<&mut gr_world>,
) -> gr_status {
    server.run(|object| {
        let spec = WorldSpec::new(&name.required("name")?, &level.required("level")?);
        let types = object.declaration.types.clone();
        let (world, handle) = gr_world::create(WorldHome::Server(server), types.clone());
        let rules = Rules::new(rules, world, types);
        let hosted = Hosted {
            world: RefCell::new(object.server.host_world(spec, rules.clone(), rules)?),
            handle,
        };
        object.worlds.borrow_mut().push(Rc::new(hosted));
        offer(out, world);
        Ok(())
    })
}

/// Runs the frames that are due in each world. `wait` gets the seconds until the next, and may be
/// null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_server_update(server: gr_server, wait: Option<&mut f64>) -> gr_status {
    server.run(|object| {
        let until_next = object.run_worlds(|world| world.update().map(drop))?;
        offer(wait, until_next.as_secs_f64());
        Ok(())
    })
}

/// Runs exactly one frame of each world, for a host that keeps the time itself. Clients follow its
/// pace.
#[unsafe(no_mangle)]
pub extern "C" fn gr_server_step(server: gr_server) -> gr_status {
    server.run(|object| object.run_worlds(HostedWorld::step).map(drop))
}

/// The URL to join it by, with the fingerprint of its certificate. If it listens on every interface
/// the host is loopback: replace that by the name that players reach it under.
#[unsafe(no_mangle)]
pub extern "C" fn gr_server_url(server: gr_server, out: Option<&mut gr_text>) -> gr_status {
    server.run(|object| {
        let url = object.server.url();
        object
            .outputs
            .give("url", out, |memory| Ok(memory.text(&url)))
    })
}

/// Its figures now.
#[unsafe(no_mangle)]
pub extern "C" fn gr_server_get_info(
    server: gr_server,
    out: Option<&mut gr_server_info>,
) -> gr_status {
    server.run(|object| {
        let stats = object.server.stats();
        *required(out, "out")? = gr_server_info {
            connections: stats.connections,
            playing: stats.playing,
            dropped: stats.dropped,
            worlds: stats.worlds,
            hubs: stats.hubs,
            received_bytes: stats.received_bytes,
            sent_bytes: stats.sent_bytes,
        };
        Ok(())
    })
}

/// Puts a player out of the hub that it is in, if any. Its connection stays.
#[unsafe(no_mangle)]
pub extern "C" fn gr_server_kick_from_hub(
    server: gr_server,
    player: gr_player,
    reason: gr_text,
) -> gr_status {
    server.run(|object| {
        object
            .server
            .kick_from_hub(player.into(), &reason.required("reason")?);
        Ok(())
    })
}

/// Takes no new players from now on. Go on updating until gr_server_get_info() has no connections,
/// or for as long as you will wait, and then destroy it.
#[unsafe(no_mangle)]
pub extern "C" fn gr_server_drain(server: gr_server) -> gr_status {
    server.run(|object| {
        drop(object.server.drain(Duration::ZERO));
        Ok(())
    })
}
