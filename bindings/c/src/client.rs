//! A client, on a real socket or in a sim.

use std::{cell::RefCell, rc::Rc};

use greenroom::{
    AnyMessage, Client, ClientBuilder, ClientEvent, EntityData, HubEvent, Level, Load, SimClient,
    TransferId,
};

use crate::events::gr_event;
use crate::game::{Declaration, gr_game};
use crate::handles::{self, Owned};
use crate::hub::HubState;
use crate::loan::Loan;
use crate::outputs::Outputs;
use crate::rules::{Rules, gr_rules};
use crate::sim::gr_sim;
use crate::status::{Failure, Result, gr_status, guard, guard_destroy};
use crate::values::{
    bits_of, duration, gr_bytes, gr_entity, gr_message, gr_pose, gr_text, gr_uuid, offer, required,
};
use crate::world::{WorldHome, gr_world};

/// One player's end of a game: Standalone, a host, or the client of a server.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct gr_client {
    id: u64,
}

#[repr(C)]
pub struct gr_client_options {
    /// They are copied.
    rules: Option<&'static gr_rules>,
    /// The class of the body that it asks for whenever a level is ready.
    class_name: gr_text,
    /// What the server's `admit` is given, such as a token.
    credential: gr_bytes,
    /// From gr_client_resume_token(), to resume as the player of an earlier process.
    resume_token: gr_bytes,
    /// Store one to be known again. Default: a random one.
    client_id: gr_uuid,
    /// It asks for no body until gr_client_request_body().
    is_spectator: bool,
    /// It joins no world, only hubs.
    hubs_only: bool,
    /// Each load stays open until gr_client_finish_load(), so that it can take many frames.
    loads_by_hand: bool,
    /// Room for later versions. Leave it zero.
    reserved: [u64; 8],
}

#[repr(C)]
pub struct gr_client_info {
    /// The entity that the input controls.
    body: gr_entity,
    /// The world is there.
    is_ready: bool,
    /// Play has begun in this level.
    is_playing: bool,
    /// It is trying to resume after an outage.
    is_reconnecting: bool,
    /// The seconds until an update has a frame to run, for a loop that has nothing to draw.
    until_next_frame: f64,
    /// In seconds.
    round_trip: f64,
    /// The mean deviation of the round trip.
    jitter: f64,
    /// The share of its packets that are lost.
    loss: f64,
    rollbacks: u64,
    replayed_frames: u64,
    received_bytes: u64,
    sent_bytes: u64,
}

pub enum ClientHome {
    Own(Box<RefCell<Client>>),
    Sim(gr_sim, SimClient),
}

pub struct ClientObject {
    /// It is dropped before `world`, as leaving may still call back.
    pub home: ClientHome,
    /// A sim lends the client to its loop.
    pub loan: Loan<Client>,
    pub hub: RefCell<HubState>,
    pub outputs: Outputs,
    pub declaration: Declaration,
    world: Owned,
}

impl ClientObject {
    /// Registers a new client, which `build` makes from its options.
    pub fn create(
        declaration: Declaration,
        options: Option<&gr_client_options>,
        build: impl FnOnce(ClientBuilder) -> Result<ClientHome>,
    ) -> Result<gr_client> {
        let client = gr_client {
            id: handles::reserve(),
        };
        let types = declaration.types.clone();
        let (world, owned) = gr_world::create(WorldHome::Client(client), types.clone());
        let rules = Rules::new(options.and_then(|it| it.rules), world, types);
        let mut builder = Client::builder(rules.govern(declaration.game.clone()))
            .settings(declaration.settings.clone());
        if let Some(options) = options {
            builder = options.apply(builder)?;
        }
        let object = Self {
            home: build(builder)?,
            loan: Loan::default(),
            hub: RefCell::default(),
            outputs: Outputs::default(),
            declaration,
            world: owned,
        };
        handles::insert(client.id, object);
        Ok(client)
    }

    pub fn with<R>(&self, job: impl FnOnce(&mut Client) -> Result<R>) -> Result<R> {
        if self.loan.is_lent() {
            return self.loan.with("gr_client", |client| job(client.write()?));
        }
        match &self.home {
            ClientHome::Own(client) => {
                let mut client = client
                    .try_borrow_mut()
                    .map_err(|_| Failure::busy("gr_client"))?;
                job(&mut client)
            }
            ClientHome::Sim(sim, id) => sim.object()?.with(|sim| job(sim.client(*id))),
        }
    }

    pub fn update(&self, client: &mut Client, input: &AnyMessage) -> greenroom::Result {
        self.hub.borrow_mut().before_update(client);
        client.update_any(input)
    }
}

impl gr_client_options {
    fn apply(&self, mut builder: ClientBuilder) -> Result<ClientBuilder> {
        builder = builder.credential(self.credential.copy("credential")?);
        if let Some(class) = self.class_name.optional("class_name")? {
            builder = builder.class(&class);
        }
        let token = self.resume_token.copy("resume_token")?;
        if !token.is_empty() {
            builder = builder.resume_token(token);
        }
        if let Some(id) = self.client_id.get() {
            builder = builder.client_id(id);
        }
        if self.is_spectator {
            builder = builder.spectator();
        }
        if self.hubs_only {
            builder = builder.hubs_only();
        }
        if self.loads_by_hand {
            builder = builder.manual_loading();
        }
        Ok(builder)
    }
}

impl gr_client {
    pub fn object(self) -> Result<Rc<ClientObject>> {
        handles::get(self.id, "gr_client")
    }

    pub fn into_owned(self) -> Owned {
        Owned(self.id)
    }

    /// Runs the body of an exported function on the client.
    pub fn run(self, job: impl FnOnce(&mut Client, &ClientObject) -> Result) -> gr_status {
        guard(|| {
            let object = self.object()?;
            object.with(|client| job(client, &object))
        })
    }
}

/// A client with no session yet. `options` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_create(
    game: gr_game,
    options: Option<&gr_client_options>,
    out: Option<&mut gr_client>,
) -> gr_status {
    guard(|| {
        let out = required(out, "out")?;
        *out = ClientObject::create(game.declaration()?, options, |builder| {
            Ok(ClientHome::Own(Box::new(RefCell::new(builder.build()?))))
        })?;
        Ok(())
    })
}

/// Leaves its session, and ends the handle of its world. A sim's client ends with the sim.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_destroy(client: gr_client) -> gr_status {
    guard_destroy(|| {
        if let ClientHome::Sim(..) = client.object()?.home {
            return Err(Failure::not_allowed("this client belongs to a gr_sim"));
        }
        handles::destroy::<ClientObject>(client.id, "gr_client")
    })
}

/// Its world. The handle is the same in every session, and is the one that its callbacks get.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_world(client: gr_client, out: Option<&mut gr_world>) -> gr_status {
    guard(|| {
        *required(out, "out")? = gr_world::of(&client.object()?.world);
        Ok(())
    })
}

/// Begins the session that a URL names. GR_EVENT_CONNECTED or GR_EVENT_CONNECT_FAILED follows.
///
/// - `lawn` plays that level Standalone.
/// - `lawn?listen` hosts it on loopback, and `0.0.0.0:7777/lawn?listen` for other machines.
/// - A server's URL joins that.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_open(client: gr_client, url: gr_text) -> gr_status {
    client.run(|client, _| Ok(client.open_level(&url.required("url")?)?))
}

/// The URL by which others join this host.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_host_url(client: gr_client, out: Option<&mut gr_text>) -> gr_status {
    client.run(|client, object| {
        let server = client
            .server()
            .ok_or_else(|| Failure::not_allowed("the client is not a host"))?;
        object
            .outputs
            .give("host_url", out, |memory| Ok(memory.text(&server.url())))
    })
}

/// Takes in the player's input and the server's news, and runs the frames that are due. Call it
/// once for each picture, at any rate. A null, or the type 0, is no input.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_update(client: gr_client, input: Option<&gr_message>) -> gr_status {
    client.run(|client, object| {
        let input = match input.filter(|input| input.r#type != 0) {
            Some(input) => object.declaration.types.message(*input)?,
            None => AnyMessage::of(&()),
        };
        Ok(object.update(client, &input)?)
    })
}

/// Takes what has happened since the last call, in order. For spawns, moves and despawns, see
/// gr_world_changes().
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_events(
    client: gr_client,
    out: Option<&mut *const gr_event>,
    count: Option<&mut usize>,
) -> gr_status {
    client.run(|client, object| {
        object.outputs.give_list("events", out, count, |memory| {
            let hub = object.hub.borrow();
            let mut events: Vec<gr_event> = Vec::new();
            for event in client.events() {
                match &event {
                    // What the members did comes before the end of the stay.
                    ClientEvent::Hub(HubEvent::LocalDisconnected(_)) => {
                        hub.take_stay(&mut events, memory)
                    }
                    // It follows a plain refusal, and C gets the two as one.
                    ClientEvent::BodyRefusedWith { code, .. } => {
                        if let Some(refusal) = events.last_mut() {
                            refusal.code = *code;
                        }
                    }
                    _ => {}
                }
                events.extend(gr_event::of_client(
                    &event,
                    &object.declaration.types,
                    memory,
                ));
            }
            hub.take_rest(client, &mut events, memory);
            Ok(events)
        })
    })
}

/// Its state and figures, as of the last update.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_get_info(
    client: gr_client,
    out: Option<&mut gr_client_info>,
) -> gr_status {
    client.run(|client, _| {
        let stats = client.stats();
        *required(out, "out")? = gr_client_info {
            body: bits_of(client.body().map(EntityData::id)),
            is_ready: client.is_ready(),
            is_playing: client.is_playing(),
            is_reconnecting: client.is_reconnecting(),
            until_next_frame: client.until_next_frame().as_secs_f64(),
            round_trip: stats.round_trip,
            jitter: stats.jitter,
            loss: stats.loss,
            rollbacks: stats.rollbacks,
            replayed_frames: stats.replayed_frames,
            received_bytes: stats.received_bytes,
            sent_bytes: stats.sent_bytes,
        };
        Ok(())
    })
}

/// Sends an event to the authority, in the delivery that its schema names.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_send(client: gr_client, event: gr_message) -> gr_status {
    client.run(|client, object| Ok(client.send_any(&object.declaration.types.message(event)?)?))
}

/// Calls a method of the authority by its full name. It runs at most once, and one GR_EVENT_CALL_
/// event with this `id` follows within `timeout` seconds. `id` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_call(
    client: gr_client,
    method: gr_text,
    request: gr_bytes,
    timeout: f64,
    id: Option<&mut u64>,
) -> gr_status {
    client.run(|client, _| {
        let (method, request) = (method.required("method")?, request.copy("request")?);
        offer(
            id,
            client
                .call_any(&method, request, duration(timeout)?)?
                .to_bits(),
        );
        Ok(())
    })
}

/// Begins to send the authority large data, which holds up nothing else. `id` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_upload(
    client: gr_client,
    name: gr_text,
    data: gr_bytes,
    id: Option<&mut u64>,
) -> gr_status {
    client.run(|client, _| {
        offer(
            id,
            client
                .upload(&name.required("name")?, data.copy("data")?)?
                .to_bits(),
        );
        Ok(())
    })
}

/// Asks the authority's `on_fetch` for large data, also while a level loads. `id` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_fetch(
    client: gr_client,
    name: gr_text,
    id: Option<&mut u64>,
) -> gr_status {
    client.run(|client, _| {
        offer(id, client.fetch(&name.required("name")?)?.to_bits());
        Ok(())
    })
}

/// Ends an upload, a download or a fetch.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_cancel_transfer(client: gr_client, id: u64) -> gr_status {
    client.run(|client, _| Ok(client.cancel_transfer(TransferId::from_bits(id))?))
}

/// Asks for a body, or for another one. It is created here at once, and the authority picks its
/// real place. `body` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_request_body(
    client: gr_client,
    class_name: gr_text,
    wanted: gr_pose,
    body: Option<&mut gr_entity>,
) -> gr_status {
    client.run(|client, _| {
        let class = class_name.required("class_name")?;
        offer(body, client.request_body(&class, wanted.get()?)?.to_bits());
        Ok(())
    })
}

/// Says that a level is loaded; see `loads_by_hand`. `level_text` is null, or the file of a level
/// that the client lacked.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_finish_load(
    client: gr_client,
    load: u64,
    level_text: gr_text,
) -> gr_status {
    client.run(|client, object| {
        let load = Load::from_bits(load);
        let Some(text) = level_text.optional("level_text")? else {
            return Ok(client.finish_load(load)?);
        };
        let level = Level::from_toml(&text, "level_text", &object.declaration.game)?;
        Ok(client.finish_load_with(load, level)?)
    })
}

/// Says that a level cannot be loaded, which ends the session.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_fail_load(client: gr_client, load: u64, why: gr_text) -> gr_status {
    client.run(|client, _| {
        client.fail_load(Load::from_bits(load), &why.required("why")?);
        Ok(())
    })
}

/// Asks for a world of the server, when the client is in none.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_join_world(client: gr_client, name: gr_text) -> gr_status {
    client.run(|client, _| Ok(client.join_world(&name.required("name")?)?))
}

/// Joins the last server again, as the same player if its grace has not ended.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_resume(client: gr_client) -> gr_status {
    client.run(|client, _| Ok(client.resume()?))
}

/// The secret by which another process can resume as this player. It is empty if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_resume_token(
    client: gr_client,
    out: Option<&mut gr_bytes>,
) -> gr_status {
    client.run(|client, object| {
        let token = client.resume_token().unwrap_or_default();
        object
            .outputs
            .give("resume_token", out, |memory| Ok(memory.bytes(token)))
    })
}

/// Ends the session in the next update. A client carries on Standalone with what it has.
#[unsafe(no_mangle)]
pub extern "C" fn gr_client_disconnect(client: gr_client) -> gr_status {
    client.run(|client, _| {
        client.disconnect();
        Ok(())
    })
}
