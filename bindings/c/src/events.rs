//! What a client or an authority is told, as one flat struct.

use greenroom::{Answer, CallError, ClientEvent, HubEvent, Message, Reason, TransferEvent};

use crate::game::Types;
use crate::outputs::Memory;
use crate::values::{bits_of, gr_bytes, gr_entity, gr_message, gr_player, gr_text, gr_uuid};
use gr_event_kind::*;

/// Each kind names the fields of gr_event that it fills. Skip a kind that you do not know.
#[repr(u32)]
#[derive(Clone, Copy, Default)]
pub enum gr_event_kind {
    /// A session has begun, as `player`. `flag`: the server knew it from before an outage.
    #[default]
    GR_EVENT_CONNECTED = 1,
    /// A session could not begin, for the gr_cause `code` and `text`. The one before goes on.
    GR_EVENT_CONNECT_FAILED = 2,
    /// The session has ended, for the gr_cause `code` and `text`.
    GR_EVENT_DISCONNECTED = 3,
    /// The level `name` and `uuid` is to be loaded, as the load `id`. `flag`: beside the others,
    /// and not in their place. `code` is 1 if the client lacks the server's copy of it.
    GR_EVENT_LOAD_LEVEL = 4,
    /// The additive level `name` and `uuid` is gone.
    GR_EVENT_UNLOAD_LEVEL = 5,
    /// The world is there.
    GR_EVENT_READY = 6,
    /// The world has closed, for the gr_cause `code` and `text`. The connection stays.
    GR_EVENT_WORLD_CLOSED = 7,
    /// The player has begun to play as `entity`, or has another body, or none.
    GR_EVENT_PLAYING = 8,
    /// A body was refused, with the game's own `code` and `text`.
    GR_EVENT_BODY_REFUSED = 9,
    /// The server did not make `entity`, which was predicted here.
    GR_EVENT_SPAWN_REJECTED = 10,
    /// The component `message.type` of `entity` was added, changed or removed in `frame`.
    GR_EVENT_COMPONENT_CHANGED = 11,
    /// `message` has come from `player`, addressed to `entity` if to any. An authority gets it too.
    GR_EVENT_MESSAGE = 12,
    /// The reliable `message` that this client sent may not have arrived.
    GR_EVENT_UNCONFIRMED = 13,
    /// `frame` has raised the effect `message`. `flag`: in a replay, so it has most likely played.
    GR_EVENT_EFFECT = 14,
    /// The clocks have jumped to where they should be.
    GR_EVENT_RESYNCHRONISED = 15,

    /// The call `id` of the method `name` has the reply `bytes`.
    GR_EVENT_CALL_ANSWERED = 20,
    /// The call `id` of the method `name` was refused, with the game's own `code` and `text`.
    GR_EVENT_CALL_REFUSED = 21,
    /// The call `id` of the method `name` has no answer: see `text`. `flag`: it may have run.
    GR_EVENT_CALL_FAILED = 22,

    /// The other end has begun the transfer `id` of `name` and `size`. An authority gets the
    /// events of transfers too, with their `player`.
    GR_EVENT_TRANSFER_STARTED = 30,
    /// `done` of the `size` bytes of the transfer `id` have arrived.
    GR_EVENT_TRANSFER_PROGRESS = 31,
    /// The other end has all of the transfer `id`.
    GR_EVENT_TRANSFER_SENT = 32,
    /// The transfer `id` has brought `name` and `bytes`.
    GR_EVENT_TRANSFER_RECEIVED = 33,
    /// The transfer `id` has ended early: see `text`.
    GR_EVENT_TRANSFER_FAILED = 34,

    /// This client is in the hub.
    GR_EVENT_HUB_JOINED = 40,
    /// It is out of the hub, for the gr_cause `code` and `text`.
    GR_EVENT_HUB_LEFT = 41,
    /// It was not let in, for the gr_cause `code` and `text`.
    GR_EVENT_HUB_REFUSED = 42,
    /// A state or an event of its own was not relayed, for the gr_cause `code` and `text`.
    GR_EVENT_HUB_PAYLOAD_REFUSED = 43,
    /// Another member is there: `id`, which is the `player` with the client id `uuid`.
    GR_EVENT_MEMBER_JOINED = 44,
    /// The member `id` and `player` is gone.
    GR_EVENT_MEMBER_LEFT = 45,
    /// The member `id` and `player` has the state `bytes` of the type `name`.
    GR_EVENT_MEMBER_STATE = 46,
    /// The member `id` and `player` has sent the event `bytes` of the type `name`.
    GR_EVENT_MEMBER_MESSAGE = 47,
    /// The member `id` and `player` has shown the emotion `code`.
    GR_EVENT_MEMBER_EMOTION = 48,

    /// This and the rest are an authority's alone. The level `name` and `uuid` is loaded: spawn
    /// whatever else it needs.
    GR_EVENT_LEVEL_LOADED = 60,
    /// This client has lost its server for good, and has the authority over what it had.
    GR_EVENT_TOOK_OVER = 61,
    /// `player` has loaded the level, on joining or after travel. gr_refuse() turns it away.
    GR_EVENT_PLAYER_LOADED = 62,
    /// `entity` was just spawned as the body of `player`, of the class `name`.
    GR_EVENT_BODY_SPAWNED = 63,
    /// The link of `player` has failed. Its body stays until it resumes or its grace ends.
    GR_EVENT_PLAYER_DROPPED = 64,
    /// `player` is back.
    GR_EVENT_PLAYER_RESUMED = 65,
    /// `player` leaves for good. What it still owns after this despawns.
    GR_EVENT_PLAYER_LEFT = 66,
    /// The world `name` has sent `message`.
    GR_EVENT_WORLD_MESSAGE = 67,
    /// Something from `player` was refused and changed nothing: see `text`.
    GR_EVENT_FAULT = 68,
}

/// Why a session or a stay in a hub has ended.
#[repr(u32)]
#[expect(dead_code, reason = "it names the codes of `Cause` for C")]
pub enum gr_cause {
    /// The connection failed in another way than those below.
    GR_CAUSE_TRANSPORT = 0,
    /// The client chose to leave.
    GR_CAUSE_LEFT = 1,
    GR_CAUSE_SHUTDOWN = 2,
    /// The peers differ in the protocol, the game or its version.
    GR_CAUSE_VERSION = 3,
    /// The peers differ in their messages or prefabs.
    GR_CAUSE_SCHEMA = 4,
    GR_CAUSE_FULL = 5,
    GR_CAUSE_REFUSED = 6,
    GR_CAUSE_KICKED = 7,
    GR_CAUSE_NO_SUCH_WORLD = 8,
    /// A level is missing, differs between the peers, or failed to load.
    GR_CAUSE_LEVEL = 9,
    GR_CAUSE_TIMEOUT = 10,
    GR_CAUSE_UNREACHABLE = 11,
    GR_CAUSE_CERTIFICATE = 12,
    GR_CAUSE_PROTOCOL = 13,
    GR_CAUSE_LIMIT = 14,
    /// The player has resumed over another connection.
    GR_CAUSE_REPLACED = 15,
    GR_CAUSE_WORLD_CLOSED = 16,
    GR_CAUSE_PANIC = 17,
    GR_CAUSE_DRIFT = 18,
    GR_CAUSE_BAD_NAME = 19,
    /// The player was sent to another server.
    GR_CAUSE_MOVED = 20,
}

/// Something that has happened. The fields that its kind does not name are zero or empty.
#[repr(C)]
#[derive(Default)]
pub struct gr_event {
    pub kind: gr_event_kind,
    pub player: gr_player,
    pub entity: gr_entity,
    pub id: u64,
    pub frame: u64,
    pub code: u32,
    pub flag: bool,
    pub message: gr_message,
    pub name: gr_text,
    pub text: gr_text,
    pub bytes: gr_bytes,
    pub uuid: gr_uuid,
    pub done: usize,
    pub size: usize,
    /// Room for later versions.
    pub reserved: [u64; 2],
}

impl gr_event {
    pub fn new(kind: gr_event_kind) -> Self {
        Self {
            kind,
            ..Self::default()
        }
    }

    fn ended(kind: gr_event_kind, reason: &Reason, memory: &mut Memory) -> Self {
        Self {
            code: reason.cause() as u32,
            text: memory.text(reason.text()),
            ..Self::new(kind)
        }
    }

    pub fn of_message(
        kind: gr_event_kind,
        message: &Message,
        types: &Types,
        memory: &mut Memory,
    ) -> Self {
        Self {
            player: message.sender().get(),
            entity: bits_of(message.entity()),
            message: types.show(&message.to_any(), memory),
            ..Self::new(kind)
        }
    }

    /// Spawns, despawns and roles give none, as they come in bulk from `gr_world_changes`.
    pub fn of_client(event: &ClientEvent, types: &Types, memory: &mut Memory) -> Option<Self> {
        use ClientEvent::*;
        Some(match event {
            Connected {
                player, resumed, ..
            } => Self {
                player: player.get(),
                flag: *resumed,
                ..Self::new(GR_EVENT_CONNECTED)
            },
            ConnectFailed(reason) => Self::ended(GR_EVENT_CONNECT_FAILED, reason, memory),
            Disconnected(reason) => Self::ended(GR_EVENT_DISCONNECTED, reason, memory),
            LoadLevel {
                load,
                name,
                uuid,
                additive,
                is_missing,
                ..
            } => Self {
                id: load.to_bits(),
                name: memory.text(name),
                uuid: gr_uuid::of(*uuid),
                flag: *additive,
                code: u32::from(*is_missing),
                ..Self::new(GR_EVENT_LOAD_LEVEL)
            },
            UnloadLevel { name, uuid, .. } => Self {
                name: memory.text(name),
                uuid: gr_uuid::of(*uuid),
                ..Self::new(GR_EVENT_UNLOAD_LEVEL)
            },
            Ready => Self::new(GR_EVENT_READY),
            WorldClosed(reason) => Self::ended(GR_EVENT_WORLD_CLOSED, reason, memory),
            Playing(body) => Self {
                entity: bits_of(*body),
                ..Self::new(GR_EVENT_PLAYING)
            },
            BodyRefused(text) => Self {
                text: memory.text(text),
                ..Self::new(GR_EVENT_BODY_REFUSED)
            },
            SpawnRejected(entity) => Self {
                entity: entity.to_bits(),
                ..Self::new(GR_EVENT_SPAWN_REJECTED)
            },
            Changed {
                entity,
                component,
                frame,
                ..
            } => {
                let mut event = Self::new(GR_EVENT_COMPONENT_CHANGED);
                event.entity = entity.to_bits();
                event.frame = *frame;
                event.message.r#type = types.number(*component);
                event
            }
            Message(message) => Self::of_message(GR_EVENT_MESSAGE, message, types, memory),
            Unconfirmed(message) => Self::of_message(GR_EVENT_UNCONFIRMED, message, types, memory),
            Effect {
                effect,
                frame,
                replayed,
                ..
            } => Self {
                frame: *frame,
                flag: *replayed,
                ..Self::of_message(GR_EVENT_EFFECT, effect, types, memory)
            },
            Resynchronised => Self::new(GR_EVENT_RESYNCHRONISED),
            Answer(answer) => Self::of_answer(answer, memory),
            Transfer(event) => Self::of_transfer(event, memory)?,
            Hub(event) => Self::of_hub(event, memory)?,
            _ => return None,
        })
    }

    fn of_answer(answer: &Answer, memory: &mut Memory) -> Self {
        let outcome = match answer.get_any() {
            Ok(reply) => Self {
                bytes: memory.bytes(reply),
                ..Self::new(GR_EVENT_CALL_ANSWERED)
            },
            Err(CallError::Refused { code, text, .. }) => Self {
                code: code.unwrap_or(0),
                text: memory.text(&text),
                ..Self::new(GR_EVENT_CALL_REFUSED)
            },
            Err(error) => Self {
                text: memory.text(&error.to_string()),
                flag: error != CallError::NotSent,
                ..Self::new(GR_EVENT_CALL_FAILED)
            },
        };
        Self {
            id: answer.id().to_bits(),
            name: memory.text(answer.method()),
            ..outcome
        }
    }

    pub fn of_transfer(event: &TransferEvent, memory: &mut Memory) -> Option<Self> {
        use TransferEvent::*;
        Some(match event {
            Started { id, name, size, .. } => Self {
                id: id.to_bits(),
                name: memory.text(name),
                size: *size,
                ..Self::new(GR_EVENT_TRANSFER_STARTED)
            },
            Progress { id, done, size, .. } => Self {
                id: id.to_bits(),
                done: *done,
                size: *size,
                ..Self::new(GR_EVENT_TRANSFER_PROGRESS)
            },
            Sent { id, .. } => Self {
                id: id.to_bits(),
                ..Self::new(GR_EVENT_TRANSFER_SENT)
            },
            Received { id, name, data, .. } => Self {
                id: id.to_bits(),
                name: memory.text(name),
                bytes: memory.bytes(&data[..]),
                ..Self::new(GR_EVENT_TRANSFER_RECEIVED)
            },
            Failed { id, reason, .. } => Self {
                id: id.to_bits(),
                text: memory.text(reason),
                ..Self::new(GR_EVENT_TRANSFER_FAILED)
            },
            _ => return None,
        })
    }

    /// Other members give none: the hub's module tells of them, in order with what they send.
    fn of_hub(event: &HubEvent, memory: &mut Memory) -> Option<Self> {
        use HubEvent::*;
        Some(match event {
            LocalConnected => Self::new(GR_EVENT_HUB_JOINED),
            LocalDisconnected(reason) => Self::ended(GR_EVENT_HUB_LEFT, reason, memory),
            ConnectFailed(reason) => Self::ended(GR_EVENT_HUB_REFUSED, reason, memory),
            PayloadRefused(reason) => Self::ended(GR_EVENT_HUB_PAYLOAD_REFUSED, reason, memory),
            _ => return None,
        })
    }
}
