//! The host's callbacks, as a `Simulation` and a `Mode`.

use std::{ffi::c_void, sync::Arc};

use greenroom::{
    Approval, BeginRequest, Bytes, Call, Entity, Error, Game, Level, Message, Mode, Owner, Pose,
    Result, Simulation, Soul, TransferEvent, World,
};

use crate::events::{gr_event, gr_event_kind, gr_event_kind::*};
use crate::game::Types;
use crate::loan::Access;
use crate::outputs::Memory;
use crate::status::call_back;
use crate::values::{gr_bytes, gr_entity, gr_player, gr_pose, gr_text, gr_uuid};
use crate::world::gr_world;

/// A player's request for a body.
#[repr(C)]
pub struct gr_body_request {
    player: gr_player,
    class_name: gr_text,
    /// Where the client would like to be. It is the client's word and no more.
    wanted: gr_pose,
}

/// A player's call of a method.
#[repr(C)]
pub struct gr_call {
    /// For gr_world_reply() or gr_world_refuse().
    id: u64,
    player: gr_player,
    /// The full protobuf name, such as "park.Keeper.Double".
    method: gr_text,
    request: gr_bytes,
}

/// A game's code. Any callback may be null. All run on the thread of their world, within a call
/// such as gr_client_update(), and what they are given holds until they return.
///
/// Those up to `forget` run on every peer. The rest run where the authority is: on a server, a host
/// or a Standalone client.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct gr_rules {
    /// Every callback is given this. It must outlive the client, server or sim.
    user: *mut c_void,
    /// Logic and physics for one frame. A client replays frames after a correction, so this must
    /// depend only on the world, the inputs and what `save` keeps.
    step: Option<extern "C" fn(user: *mut c_void, world: gr_world)>,
    /// A level is loaded, or is about to be unloaded. Destroying unloads none.
    on_level:
        Option<extern "C" fn(user: *mut c_void, world: gr_world, name: gr_text, is_loaded: bool)>,
    /// Returns a copy of what a rollback must restore beside entities, such as a physics world.
    /// Neither this nor `restore` can use the world.
    save: Option<extern "C" fn(user: *mut c_void) -> *mut c_void>,
    /// Goes back to such a copy, which may be used again.
    restore: Option<extern "C" fn(user: *mut c_void, snapshot: *mut c_void)>,
    /// Frees such a copy. It is called once for each, and must not call the library.
    forget: Option<extern "C" fn(user: *mut c_void, snapshot: *mut c_void)>,

    /// The authority's own logic, after each step.
    on_frame: Option<extern "C" fn(user: *mut c_void, world: gr_world)>,
    on_event: Option<extern "C" fn(user: *mut c_void, world: gr_world, event: &gr_event)>,
    /// Returns where the body is to spawn, or calls gr_refuse(). Default: at the origin.
    place_body: Option<
        extern "C" fn(user: *mut c_void, world: gr_world, request: &gr_body_request) -> gr_pose,
    >,
    /// Answers by gr_world_reply(), now or later, or calls gr_refuse(). Default: refuses.
    on_call: Option<extern "C" fn(user: *mut c_void, world: gr_world, call: &gr_call)>,
    /// Returns the data of that name, which must outlast the return and is then copied, or calls
    /// gr_refuse(). Do not trust the name as a path. It may only read the world. Default: refuses.
    on_fetch: Option<
        extern "C" fn(
            user: *mut c_void,
            world: gr_world,
            player: gr_player,
            name: gr_text,
        ) -> gr_bytes,
    >,
    /// Whether a player may upload that. It may only read the world. Default: no.
    allow_upload: Option<
        extern "C" fn(
            user: *mut c_void,
            world: gr_world,
            player: gr_player,
            name: gr_text,
            size: usize,
        ) -> bool,
    >,
    /// Whether an owner may move its entity there. It may only read the world. Default: yes.
    allow_move: Option<
        extern "C" fn(
            user: *mut c_void,
            world: gr_world,
            entity: gr_entity,
            pose: &gr_pose,
        ) -> bool,
    >,
    /// A player who has loaded waits for gr_world_approve().
    approves_by_hand: bool,
    /// Room for later versions. Leave it zero.
    reserved: [u64; 12],
}

/// The callbacks of one world.
#[derive(Clone)]
pub struct Rules {
    host: gr_rules,
    world: gr_world,
    types: Arc<Types>,
}

// SAFETY: a `Game` must be able to make its rules on any thread. These are only made for worlds that
// the host's own thread steps, and on any other their world's handle would fail before a call.
unsafe impl Send for Rules {}
// SAFETY: as for `Send`.
unsafe impl Sync for Rules {}

/// What `save` has returned, with the rules that can free it.
#[derive(Default)]
pub struct Snapshot(Option<(*mut c_void, gr_rules)>);

impl Drop for Snapshot {
    fn drop(&mut self) {
        if let Some((snapshot, host)) = self.0
            && let Some(forget) = host.forget
        {
            forget(host.user, snapshot);
        }
    }
}

impl Rules {
    pub fn new(host: Option<&gr_rules>, world: gr_world, types: Arc<Types>) -> Self {
        let host = host.copied().unwrap_or_default();
        Self { host, world, types }
    }

    /// Makes these the code of every world of the game.
    pub fn govern(self, game: Game) -> Game {
        let mode = self.clone();
        game.simulation(move || self.clone())
            .mode(move || mode.clone())
    }

    /// Runs a callback, in which the world's handle leads to `world`.
    fn call<T>(
        &self,
        world: Access<'_, World>,
        callback: impl FnOnce(*mut c_void, gr_world) -> T,
    ) -> Result<T> {
        let object = self.world.object()?;
        object
            .loan
            .lend(world, || call_back(|| callback(self.host.user, self.world)))
    }

    fn tell(&self, world: &mut World, make: impl FnOnce(&mut Memory) -> gr_event) -> Result {
        let Some(on_event) = self.host.on_event else {
            return Ok(());
        };
        let mut memory = Memory::default();
        let event = make(&mut memory);
        self.call(Access::Write(world), |user, world| {
            on_event(user, world, &event)
        })
    }

    fn tell_of_player(&self, world: &mut World, kind: gr_event_kind, soul: &Soul) -> Result {
        self.tell(world, |_| gr_event {
            player: soul.owner().get(),
            ..gr_event::new(kind)
        })
    }

    fn tell_of_level(&self, world: &mut World, level: &Level, is_loaded: bool) -> Result {
        let Some(on_level) = self.host.on_level else {
            return Ok(());
        };
        let mut memory = Memory::default();
        let name = memory.text(level.name());
        self.call(Access::Write(world), |user, world| {
            on_level(user, world, name, is_loaded)
        })
    }
}

impl Simulation for Rules {
    type Snapshot = Snapshot;

    fn step(&mut self, world: &mut World) -> Result {
        let Some(step) = self.host.step else {
            return Ok(());
        };
        self.call(Access::Write(world), |user, world| step(user, world))
    }

    fn save(&self) -> Snapshot {
        Snapshot(self.host.save.map(|save| (save(self.host.user), self.host)))
    }

    fn restore(&mut self, snapshot: &Snapshot) {
        if let (Some(restore), Some((snapshot, _))) = (self.host.restore, snapshot.0) {
            restore(self.host.user, snapshot);
        }
    }

    fn on_level_loaded(&mut self, world: &mut World, level: &Level) -> Result {
        self.tell_of_level(world, level, true)
    }

    fn on_level_unloaded(&mut self, world: &mut World, level: &Level) -> Result {
        self.tell_of_level(world, level, false)
    }
}

impl Mode for Rules {
    fn on_level_loaded(&mut self, world: &mut World, level: &Level) -> Result {
        self.tell(world, |memory| gr_event {
            name: memory.text(level.name()),
            uuid: gr_uuid::of(level.uuid()),
            ..gr_event::new(GR_EVENT_LEVEL_LOADED)
        })
    }

    fn on_take_over(&mut self, world: &mut World) -> Result {
        self.tell(world, |_| gr_event::new(GR_EVENT_TOOK_OVER))
    }

    fn on_frame(&mut self, world: &mut World) -> Result {
        let Some(on_frame) = self.host.on_frame else {
            return Ok(());
        };
        self.call(Access::Write(world), |user, world| on_frame(user, world))
    }

    fn on_player_loaded(&mut self, world: &mut World, soul: &Soul) -> Result<Approval> {
        self.tell_of_player(world, GR_EVENT_PLAYER_LOADED, soul)?;
        Ok(if self.host.approves_by_hand {
            Approval::Later
        } else {
            Approval::Now
        })
    }

    fn on_player_begin_request(
        &mut self,
        world: &mut World,
        soul: &Soul,
        request: &BeginRequest,
    ) -> Result<Entity> {
        let player = soul.owner().get();
        let mut memory = Memory::default();
        let class_name = memory.text(&request.class);
        let mut pose = Pose::IDENTITY;
        if let Some(place_body) = self.host.place_body {
            let request = gr_body_request {
                player,
                class_name,
                wanted: gr_pose::of(request.wanted),
            };
            let place = |user, world| place_body(user, world, &request);
            pose = self.call(Access::Write(world), place)?.get()?;
        }
        let body = world.spawn(request.blueprint(pose))?;
        let event = gr_event {
            player,
            entity: body.to_bits(),
            name: class_name,
            ..gr_event::new(GR_EVENT_BODY_SPAWNED)
        };
        if let Err(error) = self.tell(world, |_| event) {
            // The player is refused, so nobody would have this body.
            world.despawn(body)?;
            return Err(error);
        }
        Ok(body)
    }

    fn on_player_dropped(&mut self, world: &mut World, soul: &Soul) -> Result {
        self.tell_of_player(world, GR_EVENT_PLAYER_DROPPED, soul)
    }

    fn on_player_resumed(&mut self, world: &mut World, soul: &Soul) -> Result {
        self.tell_of_player(world, GR_EVENT_PLAYER_RESUMED, soul)
    }

    fn on_player_left(&mut self, world: &mut World, soul: &Soul) -> Result {
        let told = self.tell_of_player(world, GR_EVENT_PLAYER_LEFT, soul);
        self.world.object()?.calls.borrow_mut().forget(soul.owner());
        told
    }

    fn on_message(&mut self, world: &mut World, _: &Soul, message: &Message) -> Result {
        self.tell(world, |memory| {
            gr_event::of_message(GR_EVENT_MESSAGE, message, &self.types, memory)
        })
    }

    fn on_call(&mut self, world: &mut World, soul: &Soul, call: &Call) -> Result {
        let Some(on_call) = self.host.on_call else {
            return ().on_call(world, soul, call);
        };
        let object = self.world.object()?;
        let mut memory = Memory::default();
        let shown = gr_call {
            id: object.calls.borrow_mut().open(call.clone()),
            player: call.caller().get(),
            method: memory.text(call.method()),
            request: gr_bytes::of(call.get_any()),
        };
        let outcome = self.call(Access::Write(world), |user, world| {
            on_call(user, world, &shown)
        });
        if outcome.is_err() {
            // The error is its answer.
            object.calls.borrow_mut().close(shown.id);
        }
        outcome
    }

    fn allow_upload(&mut self, world: &World, soul: &Soul, name: &str, size: usize) -> Result {
        let Some(allow_upload) = self.host.allow_upload else {
            return ().allow_upload(world, soul, name, size);
        };
        let mut memory = Memory::default();
        let (player, name) = (soul.owner().get(), memory.text(name));
        let ask = |user, world| allow_upload(user, world, player, name, size);
        if self.call(Access::Read(world), ask)? {
            Ok(())
        } else {
            Err(Error::Refused("this upload is not allowed".into()))
        }
    }

    fn on_fetch(&mut self, world: &World, player: Owner, name: &str) -> Result<Bytes> {
        let Some(on_fetch) = self.host.on_fetch else {
            return ().on_fetch(world, player, name);
        };
        let mut memory = Memory::default();
        let name = memory.text(name);
        let ask = |user, world| on_fetch(user, world, player.get(), name);
        Ok(self
            .call(Access::Read(world), ask)?
            .copy("the data")?
            .into())
    }

    fn on_transfer(&mut self, world: &mut World, player: Owner, event: &TransferEvent) -> Result {
        let mut memory = Memory::default();
        let Some(event) = gr_event::of_transfer(event, &mut memory) else {
            return Ok(());
        };
        self.tell(world, |_| gr_event {
            player: player.get(),
            ..event
        })
    }

    fn on_world_message(&mut self, world: &mut World, from: &str, message: &Message) -> Result {
        self.tell(world, |memory| gr_event {
            name: memory.text(from),
            ..gr_event::of_message(GR_EVENT_WORLD_MESSAGE, message, &self.types, memory)
        })
    }

    fn allow_move(&mut self, world: &World, entity: Entity, pose: Pose) -> bool {
        let Some(allow_move) = self.host.allow_move else {
            return true;
        };
        let ask = |user, world| allow_move(user, world, entity.to_bits(), &gr_pose::of(pose));
        self.call(Access::Read(world), ask).unwrap_or(false)
    }

    fn on_fault(&mut self, world: &mut World, player: Owner, fault: &Error) -> Result {
        self.tell(world, |memory| gr_event {
            player: player.get(),
            text: memory.text(&fault.to_string()),
            ..gr_event::new(GR_EVENT_FAULT)
        })
    }
}
