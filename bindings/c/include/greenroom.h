// Greenroom for C and C++. This file is generated from bindings/c/src.
//
// Errors
// - Every call but gr_last_error() returns a status. A null, a stale handle and a wrong value are
//   errors, and no panic leaves the library.
// - A callback must return: no C++ exception or longjmp may leave it.
//
// Ownership
// - The library copies whatever it is given, and the host frees nothing that it gets.
// - What a result points to holds until the same function next succeeds for the same handle, or
//   that handle ends. What a callback is given holds until it returns.
// - A component from gr_world_get() and its like holds longer: for 16 calls, so that several can be
//   read side by side.
// - Destroy each game, client, server and sim that you create. A world belongs to its client,
//   server or sim. Once its thread is ending, as in the destructor of a static object, destroying
//   does nothing, and every other call fails.
//
// Threads
// - A handle works only on the thread that created it, and its callbacks run there. Each thread can
//   have objects of its own. Only `admit` and the log are called on the library's threads.
// - A callback can use its world, and any other object. The client or sim that is running it is
//   GR_BUSY, and a server cannot be updated or destroyed from its own worlds.
//
// Versions
// - Functions and structs never change. A later version adds functions and values to enums, and
//   gives a meaning to what is `reserved`.
// - In a struct that the host fills, a zero or a null is the default: begin with `= {0}`.

#ifndef GREENROOM_H
#define GREENROOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The version of this header. Each later one only adds to it.
#define GR_ABI_VERSION 1

// Every client sees the entity, at any distance.
#define GR_ALWAYS_RELEVANT 1

// Its owner moves it, subject to `allow_move`.
#define GR_OWNER_WRITES 2

// It goes back to the server when its owner leaves, and is set down when its parent despawns.
#define GR_OUTLASTS_OWNER 4

// Clients get nothing of it.
#define GR_SERVER_ONLY 8

// Clients get its first pose and its teleports, but no other movement.
#define GR_STILL 16

// Every client that sees it predicts it, as for a ball. Otherwise its owner does.
#define GR_EVERYONE_PREDICTS 32

// No client predicts it.
#define GR_NOBODY_PREDICTS 64

// Only its owner sees it, until gr_world_set_interest() says otherwise.
#define GR_HIDDEN 128

// Its owner's client spawns it too, at once, as for a projectile. Only for a spawn in `step`.
#define GR_PREDICTED_SPAWN 256

// Every player in the world.
#define GR_TO_ALL 1

// The player `target`.
#define GR_TO_PLAYER 2

// The owner of the entity `target`, to which the event is addressed.
#define GR_TO_OWNER 3

// All who see the entity `target`, to which the event is addressed.
#define GR_TO_VIEWERS 4

// How a call has ended. After any but GR_OK, gr_last_error() says why, and nothing has changed.
enum gr_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    GR_OK = 0,
    // An argument cannot be used: a null, a NaN, bytes that are not of their type, a wrong URL.
    GR_INVALID = 1,
    // A handle is zero, destroyed, of another kind or of another thread.
    GR_BAD_HANDLE = 2,
    // The object, or for the log the whole library, is in the call that runs this callback.
    GR_BUSY = 3,
    // The call does not fit this peer or this moment, as when a client writes to a proxy.
    GR_NOT_ALLOWED = 4,
    // There is no such type, level, entity, component or player.
    GR_NOT_FOUND = 5,
    // A size or a count is past its limit.
    GR_LIMIT = 6,
    // A file, or the text of one, cannot be read or has a mistake.
    GR_FILE = 7,
    // A socket cannot be opened, most often because its port is taken.
    GR_BIND = 8,
    // The runtime could not start or has stopped, or a gr_sim has found a fault.
    GR_FAILED = 9,
    // A mistake in the library itself. Destroy the object.
    GR_PANIC = 10,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum gr_status gr_status;
#else
typedef uint32_t gr_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

enum gr_log_level
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    GR_LOG_ERROR = 1,
    GR_LOG_WARNING = 2,
    GR_LOG_INFO = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum gr_log_level gr_log_level;
#else
typedef uint32_t gr_log_level;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Each kind names the fields of gr_event that it fills. Skip a kind that you do not know.
enum gr_event_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // A session has begun, as `player`. `flag`: the server knew it from before an outage.
    GR_EVENT_CONNECTED = 1,
    // A session could not begin, for the gr_cause `code` and `text`. The one before goes on.
    GR_EVENT_CONNECT_FAILED = 2,
    // The session has ended, for the gr_cause `code` and `text`.
    GR_EVENT_DISCONNECTED = 3,
    // The level `name` and `uuid` is to be loaded, as the load `id`. `flag`: beside the others,
    // and not in their place. `code` is 1 if the client lacks the server's copy of it.
    GR_EVENT_LOAD_LEVEL = 4,
    // The additive level `name` and `uuid` is gone.
    GR_EVENT_UNLOAD_LEVEL = 5,
    // The world is there.
    GR_EVENT_READY = 6,
    // The world has closed, for the gr_cause `code` and `text`. The connection stays.
    GR_EVENT_WORLD_CLOSED = 7,
    // The player has begun to play as `entity`, or has another body, or none.
    GR_EVENT_PLAYING = 8,
    // A body was refused, with the game's own `code` and `text`.
    GR_EVENT_BODY_REFUSED = 9,
    // The server did not make `entity`, which was predicted here.
    GR_EVENT_SPAWN_REJECTED = 10,
    // The component `message.type` of `entity` was added, changed or removed in `frame`.
    GR_EVENT_COMPONENT_CHANGED = 11,
    // `message` has come from `player`, addressed to `entity` if to any. An authority gets it too.
    GR_EVENT_MESSAGE = 12,
    // The reliable `message` that this client sent may not have arrived.
    GR_EVENT_UNCONFIRMED = 13,
    // `frame` has raised the effect `message`. `flag`: in a replay, so it has most likely played.
    GR_EVENT_EFFECT = 14,
    // The clocks have jumped to where they should be.
    GR_EVENT_RESYNCHRONISED = 15,
    // The call `id` of the method `name` has the reply `bytes`.
    GR_EVENT_CALL_ANSWERED = 20,
    // The call `id` of the method `name` was refused, with the game's own `code` and `text`.
    GR_EVENT_CALL_REFUSED = 21,
    // The call `id` of the method `name` has no answer: see `text`. `flag`: it may have run.
    GR_EVENT_CALL_FAILED = 22,
    // The other end has begun the transfer `id` of `name` and `size`. An authority gets the
    // events of transfers too, with their `player`.
    GR_EVENT_TRANSFER_STARTED = 30,
    // `done` of the `size` bytes of the transfer `id` have arrived.
    GR_EVENT_TRANSFER_PROGRESS = 31,
    // The other end has all of the transfer `id`.
    GR_EVENT_TRANSFER_SENT = 32,
    // The transfer `id` has brought `name` and `bytes`.
    GR_EVENT_TRANSFER_RECEIVED = 33,
    // The transfer `id` has ended early: see `text`.
    GR_EVENT_TRANSFER_FAILED = 34,
    // This client is in the hub.
    GR_EVENT_HUB_JOINED = 40,
    // It is out of the hub, for the gr_cause `code` and `text`.
    GR_EVENT_HUB_LEFT = 41,
    // It was not let in, for the gr_cause `code` and `text`.
    GR_EVENT_HUB_REFUSED = 42,
    // A state or an event of its own was not relayed, for the gr_cause `code` and `text`.
    GR_EVENT_HUB_PAYLOAD_REFUSED = 43,
    // Another member is there: `id`, which is the `player` with the client id `uuid`.
    GR_EVENT_MEMBER_JOINED = 44,
    // The member `id` and `player` is gone.
    GR_EVENT_MEMBER_LEFT = 45,
    // The member `id` and `player` has the state `bytes` of the type `name`.
    GR_EVENT_MEMBER_STATE = 46,
    // The member `id` and `player` has sent the event `bytes` of the type `name`.
    GR_EVENT_MEMBER_MESSAGE = 47,
    // The member `id` and `player` has shown the emotion `code`.
    GR_EVENT_MEMBER_EMOTION = 48,
    // This and the rest are an authority's alone. The level `name` and `uuid` is loaded: spawn
    // whatever else it needs.
    GR_EVENT_LEVEL_LOADED = 60,
    // This client has lost its server for good, and has the authority over what it had.
    GR_EVENT_TOOK_OVER = 61,
    // `player` has loaded the level, on joining or after travel. gr_refuse() turns it away.
    GR_EVENT_PLAYER_LOADED = 62,
    // `entity` was just spawned as the body of `player`, of the class `name`.
    GR_EVENT_BODY_SPAWNED = 63,
    // The link of `player` has failed. Its body stays until it resumes or its grace ends.
    GR_EVENT_PLAYER_DROPPED = 64,
    // `player` is back.
    GR_EVENT_PLAYER_RESUMED = 65,
    // `player` leaves for good. What it still owns after this despawns.
    GR_EVENT_PLAYER_LEFT = 66,
    // The world `name` has sent `message`.
    GR_EVENT_WORLD_MESSAGE = 67,
    // Something from `player` was refused and changed nothing: see `text`.
    GR_EVENT_FAULT = 68,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum gr_event_kind gr_event_kind;
#else
typedef uint32_t gr_event_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

enum gr_net_mode
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    GR_STANDALONE = 0,
    GR_LISTEN_SERVER = 1,
    GR_DEDICATED_SERVER = 2,
    // In every other mode, the world has the authority.
    GR_CLIENT = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum gr_net_mode gr_net_mode;
#else
typedef uint32_t gr_net_mode;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

enum gr_change_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It is new. Its parent may come later in the same list.
    GR_SPAWNED = 1,
    // Its pose may be different, and nothing else is.
    GR_MOVED = 2,
    // Anything about it may be different: its components, parent, owner, role or pose.
    GR_CHANGED = 3,
    // It is gone, or out of view. It has no poses.
    GR_DESPAWNED = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum gr_change_kind gr_change_kind;
#else
typedef uint32_t gr_change_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What this peer does with an entity.
enum gr_role
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It has a copy that nothing is sent for.
    GR_ROLE_NONE = 0,
    // It draws what the server sends.
    GR_ROLE_PROXY = 1,
    // It predicts or writes it.
    GR_ROLE_AUTONOMOUS = 2,
    GR_ROLE_AUTHORITY = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum gr_role gr_role;
#else
typedef uint32_t gr_role;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Why a session or a stay in a hub has ended.
enum gr_cause
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The connection failed in another way than those below.
    GR_CAUSE_TRANSPORT = 0,
    // The client chose to leave.
    GR_CAUSE_LEFT = 1,
    GR_CAUSE_SHUTDOWN = 2,
    // The peers differ in the protocol, the game or its version.
    GR_CAUSE_VERSION = 3,
    // The peers differ in their messages or prefabs.
    GR_CAUSE_SCHEMA = 4,
    GR_CAUSE_FULL = 5,
    GR_CAUSE_REFUSED = 6,
    GR_CAUSE_KICKED = 7,
    GR_CAUSE_NO_SUCH_WORLD = 8,
    // A level is missing, differs between the peers, or failed to load.
    GR_CAUSE_LEVEL = 9,
    GR_CAUSE_TIMEOUT = 10,
    GR_CAUSE_UNREACHABLE = 11,
    GR_CAUSE_CERTIFICATE = 12,
    GR_CAUSE_PROTOCOL = 13,
    GR_CAUSE_LIMIT = 14,
    // The player has resumed over another connection.
    GR_CAUSE_REPLACED = 15,
    GR_CAUSE_WORLD_CLOSED = 16,
    GR_CAUSE_PANIC = 17,
    GR_CAUSE_DRIFT = 18,
    GR_CAUSE_BAD_NAME = 19,
    // The player was sent to another server.
    GR_CAUSE_MOVED = 20,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum gr_cause gr_cause;
#else
typedef uint32_t gr_cause;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// UTF-8 with a zero at its end. Text from the library is never null.
typedef const char *gr_text;

// Takes one line of the log, without its line feed.
typedef void (*gr_log)(void *user, gr_log_level level, gr_text line);

// `data` may be null if `size` is 0.
typedef struct gr_bytes {
    const void *data;
    size_t size;
} gr_bytes;

// A game's schema, prefabs, levels and settings. A client, a server or a sim copies it when it is
// created, so declare everything before that.
typedef struct gr_game {
    uint64_t id;
} gr_game;

// An input, a component or an event of the schema, from gr_game_find_type(). 0 is none.
typedef uint32_t gr_type;

// A UUID, in the order in which it is written. All zeros is none.
typedef struct gr_uuid {
    uint8_t bytes[16];
} gr_uuid;

typedef struct gr_pose {
    // x, y and z in metres. Y is up.
    float position[3];
    // A quaternion: x, y, z and w. It need not be normalised, and all zeros is no rotation.
    float rotation[4];
} gr_pose;

// A value of one of the schema's types, in protobuf's ordinary encoding.
typedef struct gr_message {
    gr_type type;
    struct gr_bytes bytes;
} gr_message;

// An entity's GUID, which is the same on every peer. 0 is none.
typedef uint64_t gr_entity;

// A player's id. 0 is the server.
typedef uint32_t gr_player;

// An entity to spawn, or a prefab.
typedef struct gr_blueprint {
    // With a parent, it is in the parent's space. Null is no pose, as for a prefab.
    const struct gr_pose *pose;
    // A prefab to start from. Only what differs from it is sent.
    struct gr_uuid prefab;
    const struct gr_message *components;
    size_t component_count;
    gr_entity parent;
    // A player sees what it owns at any distance, and that despawns when the player leaves.
    gr_player owner;
    // GR_ALWAYS_RELEVANT and those after it, joined by `|`.
    uint32_t flags;
    // The most sends of it in a second. 0 is the world's own.
    float update_frequency;
    // Room for later versions. Leave it zero.
    uint64_t reserved[4];
} gr_blueprint;

// The entities and players of a client, or of one world of a server. It belongs to that, and works
// both in its callbacks and between its updates.
typedef struct gr_world {
    uint64_t id;
} gr_world;

// Something that has happened. The fields that its kind does not name are zero or empty.
typedef struct gr_event {
    gr_event_kind kind;
    gr_player player;
    gr_entity entity;
    uint64_t id;
    uint64_t frame;
    uint32_t code;
    bool flag;
    struct gr_message message;
    gr_text name;
    gr_text text;
    struct gr_bytes bytes;
    struct gr_uuid uuid;
    size_t done;
    size_t size;
    // Room for later versions.
    uint64_t reserved[2];
} gr_event;

// A player's request for a body.
typedef struct gr_body_request {
    gr_player player;
    gr_text class_name;
    // Where the client would like to be. It is the client's word and no more.
    struct gr_pose wanted;
} gr_body_request;

// A player's call of a method.
typedef struct gr_call {
    // For gr_world_reply() or gr_world_refuse().
    uint64_t id;
    gr_player player;
    // The full protobuf name, such as "park.Keeper.Double".
    gr_text method;
    struct gr_bytes request;
} gr_call;

// A game's code. Any callback may be null. All run on the thread of their world, within a call
// such as gr_client_update(), and what they are given holds until they return.
//
// Those up to `forget` run on every peer. The rest run where the authority is: on a server, a host
// or a Standalone client.
typedef struct gr_rules {
    // Every callback is given this. It must outlive the client, server or sim.
    void *user;
    // Logic and physics for one frame. A client replays frames after a correction, so this must
    // depend only on the world, the inputs and what `save` keeps.
    void (*step)(void *user, struct gr_world world);
    // A level is loaded, or is about to be unloaded. Destroying unloads none.
    void (*on_level)(void *user, struct gr_world world, gr_text name, bool is_loaded);
    // Returns a copy of what a rollback must restore beside entities, such as a physics world.
    // Neither this nor `restore` can use the world.
    void *(*save)(void *user);
    // Goes back to such a copy, which may be used again.
    void (*restore)(void *user, void *snapshot);
    // Frees such a copy. It is called once for each, and must not call the library.
    void (*forget)(void *user, void *snapshot);
    // The authority's own logic, after each step.
    void (*on_frame)(void *user, struct gr_world world);
    void (*on_event)(void *user, struct gr_world world, const struct gr_event *event);
    // Returns where the body is to spawn, or calls gr_refuse(). Default: at the origin.
    struct gr_pose (*place_body)(void *user,
                                 struct gr_world world,
                                 const struct gr_body_request *request);
    // Answers by gr_world_reply(), now or later, or calls gr_refuse(). Default: refuses.
    void (*on_call)(void *user, struct gr_world world, const struct gr_call *call);
    // Returns the data of that name, which must outlast the return and is then copied, or calls
    // gr_refuse(). Do not trust the name as a path. It may only read the world. Default: refuses.
    struct gr_bytes (*on_fetch)(void *user, struct gr_world world, gr_player player, gr_text name);
    // Whether a player may upload that. It may only read the world. Default: no.
    bool (*allow_upload)(void *user,
                         struct gr_world world,
                         gr_player player,
                         gr_text name,
                         size_t size);
    // Whether an owner may move its entity there. It may only read the world. Default: yes.
    bool (*allow_move)(void *user,
                       struct gr_world world,
                       gr_entity entity,
                       const struct gr_pose *pose);
    // A player who has loaded waits for gr_world_approve().
    bool approves_by_hand;
    // Room for later versions. Leave it zero.
    uint64_t reserved[12];
} gr_rules;

typedef struct gr_client_options {
    // They are copied.
    const struct gr_rules *rules;
    // The class of the body that it asks for whenever a level is ready.
    gr_text class_name;
    // What the server's `admit` is given, such as a token.
    struct gr_bytes credential;
    // From gr_client_resume_token(), to resume as the player of an earlier process.
    struct gr_bytes resume_token;
    // Store one to be known again. Default: a random one.
    struct gr_uuid client_id;
    // It asks for no body until gr_client_request_body().
    bool is_spectator;
    // It joins no world, only hubs.
    bool hubs_only;
    // Each load stays open until gr_client_finish_load(), so that it can take many frames.
    bool loads_by_hand;
    // Room for later versions. Leave it zero.
    uint64_t reserved[8];
} gr_client_options;

// One player's end of a game: Standalone, a host, or the client of a server.
typedef struct gr_client {
    uint64_t id;
} gr_client;

typedef struct gr_client_info {
    // The entity that the input controls.
    gr_entity body;
    // The world is there.
    bool is_ready;
    // Play has begun in this level.
    bool is_playing;
    // It is trying to resume after an outage.
    bool is_reconnecting;
    // The seconds until an update has a frame to run, for a loop that has nothing to draw.
    double until_next_frame;
    // In seconds.
    double round_trip;
    // The mean deviation of the round trip.
    double jitter;
    // The share of its packets that are lost.
    double loss;
    uint64_t rollbacks;
    uint64_t replayed_frames;
    uint64_t received_bytes;
    uint64_t sent_bytes;
} gr_client_info;

// The types that members share beside poses and emotions, by their full protobuf names. They need
// not be in the schema.
typedef struct gr_hub_options {
    // The newest value of a state arrives, also for a member who joins later.
    const gr_text *states;
    size_t state_count;
    // Each event arrives once and in order, for those who are there.
    const gr_text *events;
    size_t event_count;
    // Room for later versions. Leave it zero.
    uint64_t reserved[4];
} gr_hub_options;

typedef struct gr_member {
    // What events call it. A player who resumes is a new member.
    uint64_t id;
    gr_player player;
    struct gr_uuid client_id;
    bool is_local;
    bool has_pose;
    // The pose to draw, as of the last update.
    struct gr_pose pose;
} gr_member;

// A client that asks to join.
typedef struct gr_applicant {
    // The UUID that it claims, which proves nothing.
    struct gr_uuid client_id;
    struct gr_bytes credential;
    // The world that it asks for. Empty for the first.
    gr_text world;
    gr_text address;
} gr_applicant;

typedef struct gr_server_options {
    // Such as "0.0.0.0:7777". Port 0 picks a free one. Default: "127.0.0.1:7777".
    gr_text bind;
    // Where the server keeps a certificate of its own making, so that its URL outlasts a restart.
    gr_text identity_file;
    // Or the operator's certificate chain and its key, as PEM files.
    gr_text certificate_file;
    gr_text key_file;
    // Calls gr_refuse(), or returns the player's verified identity, or null for none. The text
    // must outlast the return. It runs on a thread of the server, where no handle works, and
    // other applicants wait for it. Default: everyone is let in.
    gr_text (*admit)(void *user, const struct gr_applicant *applicant);
    void *user;
    // Room for later versions. Leave it zero.
    uint64_t reserved[12];
} gr_server_options;

// A dedicated server. Its sockets and hubs run on threads of its own, and its worlds on the host's.
typedef struct gr_server {
    uint64_t id;
} gr_server;

typedef struct gr_server_info {
    size_t connections;
    size_t playing;
    // Players who may still resume.
    size_t dropped;
    size_t worlds;
    size_t hubs;
    uint64_t received_bytes;
    uint64_t sent_bytes;
} gr_server_info;

typedef struct gr_world_info {
    gr_text name;
    // The main level's name, once one is loaded.
    gr_text level;
    gr_net_mode net_mode;
    // The player at this peer. A dedicated server has 0.
    gr_player local_player;
    // The frame that is being simulated, or else the last one that was.
    uint64_t frame;
    // The seconds since the world opened, for timers. It never runs backwards.
    double clock;
    // The seconds in a frame.
    float dt;
    // This frame has been simulated before, and is run again after a correction.
    bool is_replay;
    size_t entity_count;
} gr_world_info;

typedef struct gr_change {
    gr_entity entity;
    gr_change_kind kind;
    // The pose to draw, in world space.
    struct gr_pose pose;
    // The same in the space of its parent, for an engine that has a hierarchy of its own.
    struct gr_pose local_pose;
} gr_change;

// Which entities to find. All zeros is every one.
typedef struct gr_query {
    // They have a component of each of these.
    const gr_type *types;
    size_t type_count;
    // This peer's `step` is the one to move them.
    bool only_simulated;
    // Unless it is 0, they are at most this far from `centre`.
    float radius;
    float centre[3];
    // Room for later versions. Leave it zero.
    uint64_t reserved[2];
} gr_query;

typedef struct gr_entity_info {
    gr_entity entity;
    gr_entity parent;
    struct gr_uuid prefab;
    gr_player owner;
    gr_role role;
    // This peer's `step` is the one to move it.
    bool is_simulated;
    bool has_pose;
    // The pose that the simulation works with, in world space.
    struct gr_pose pose;
    // The same in the space of its parent.
    struct gr_pose local_pose;
    // The pose to draw, in world space. It moves between frames, and hides corrections.
    struct gr_pose drawn_pose;
} gr_entity_info;

// With both ends the same, it is a point.
typedef struct gr_line {
    float start[3];
    float end[3];
} gr_line;

// An entity as a player saw it.
typedef struct gr_sighting {
    gr_entity entity;
    struct gr_pose pose;
} gr_sighting;

// A new pose for an entity.
typedef struct gr_move {
    gr_entity entity;
    struct gr_pose pose;
    // The pose is in the space of its parent. A client predicts that exactly.
    bool is_local;
    // Clients draw it jumping there, and not sliding.
    bool is_teleport;
} gr_move;

// Overrides distance for one entity. With all zeros, it overrides nothing for everyone.
typedef struct gr_interest {
    // Unless it is 0, it is for this player alone.
    gr_player player;
    // It is for the members of `group` alone; see gr_world_set_groups().
    bool is_for_group;
    uint32_t group;
    // It is never sent, and is taken from those who have it.
    bool is_hidden;
    // It is sent at any distance.
    bool is_forced;
    // 1, 2 or 3 pins the tier to Near, Mid or Far.
    uint32_t tier;
    // Unless it is 0: under a full byte budget, it gains priority this many times as fast.
    float priority;
} gr_interest;

// A body that this peer simulates, with its player's input for this frame.
typedef struct gr_input {
    gr_player player;
    gr_entity body;
    // Where the body is, in world space.
    struct gr_pose pose;
    // With no input, it has the type 0 and no bytes.
    struct gr_message input;
} gr_input;

typedef struct gr_player_info {
    gr_player player;
    gr_entity body;
    // The UUID that its client gave. Anyone can claim any, so trust `identity` instead.
    struct gr_uuid client_id;
    // Who `admit` found it to be.
    gr_text identity;
    // What gr_world_move_player() sent with it.
    struct gr_bytes payload;
    // Its input for this frame, body or not.
    struct gr_message input;
    // The body of the player whom it spectates, for a camera to follow.
    gr_entity spectated_body;
    // It is false while the player has dropped, and may still resume.
    bool is_connected;
    bool is_bot;
} gr_player_info;

typedef struct gr_sim_options {
    // The server's rules. They are copied.
    const struct gr_rules *rules;
    uint64_t seed;
    // Every client runs each predicted frame twice, and a difference is a fault.
    bool checks_determinism;
    // An entity that is drawn stepping backwards, jumping or freezing is a fault.
    bool checks_picture;
    // Room for later versions. Leave it zero.
    uint64_t reserved[4];
} gr_sim_options;

// A server and its clients in virtual time, for a game's tests. All runs on the calling thread,
// and a run repeats exactly from its seed.
typedef struct gr_sim {
    uint64_t id;
} gr_sim;

// A client's network. All zeros is a perfect one.
typedef struct gr_link {
    uint32_t rtt_ms;
    // Each packet's delay varies by up to this much either way.
    uint32_t jitter_ms;
    // The shares of the packets that are dropped, doubled and held back, from 0 to 1.
    double loss;
    double duplicate;
    double reorder;
    // 0 is no limit.
    uint32_t kbps;
    // Nothing gets through.
    bool is_cut;
    // Room for later versions. Leave it zero.
    uint64_t reserved[2];
} gr_link;

// The body of a game's loop, which calls gr_client_update() once.
typedef void (*gr_loop)(void *user, struct gr_client client);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Give it GR_ABI_VERSION. It fails if the library is older than the header.
gr_status gr_check_abi(uint32_t version);

// Why the last call that failed on this thread did. It is never null, and holds until the next
// failure.
gr_text gr_last_error(void);

// Makes the running callback count as failed when it returns. That is logged and the frame goes
// on, and it fails a gr_sim.
gr_status gr_fail(gr_text text);

// Makes the running callback say no to its player, who gets the text. For a body or a call, the
// player also gets the game's own `code`.
gr_status gr_refuse(uint32_t code, gr_text text);

// Sends the log of the whole process to `log`, or with null nowhere, as at the start. `log` is
// called on any thread, also on several at once, and finds the library GR_BUSY.
gr_status gr_set_log(gr_log log, void *user);

// `schema` is the file that `greenroom schema` writes. A server refuses a client of another name,
// version, schema or set of prefabs.
gr_status gr_game_create(gr_text name,
                         gr_text version,
                         struct gr_bytes schema,
                         struct gr_game *out);

// What was created from the game goes on.
gr_status gr_game_destroy(struct gr_game game);

// Finds an input, a component or an event by its protobuf name, such as "park.Ball". The numbers
// follow from the schema, so look them up at each start.
gr_status gr_game_find_type(struct gr_game game, gr_text name, gr_type *out);

// A type's full protobuf name.
gr_status gr_game_type_name(struct gr_game game, gr_type type, gr_text *out);

// Declares a prefab: default components and flags, which both ends know and which are never sent.
gr_status gr_game_add_prefab(struct gr_game game,
                             struct gr_uuid prefab,
                             const struct gr_blueprint *blueprint);

// Declares a name under which a client asks for a body of that prefab. A client that names no
// class asks for "".
gr_status gr_game_add_class(struct gr_game game, gr_text name, struct gr_uuid prefab);

// Adds an empty level. The first level is the default. In a game with no levels and no folder,
// every name is an empty level.
gr_status gr_game_add_level(struct gr_game game, gr_text name);

// Adds a level from the text of a level file, after the prefabs that it uses. `path` is what
// errors call it.
gr_status gr_game_add_level_text(struct gr_game game, gr_text text, gr_text path);

// Reads the levels that were not added from the files of a folder, when they are needed.
gr_status gr_game_set_level_folder(struct gr_game game, gr_text path);

// Replaces the settings by the text of a settings file. `path` is what errors call it.
gr_status gr_game_set_settings(struct gr_game game, gr_text text, gr_text path);

// A client with no session yet. `options` may be null.
gr_status gr_client_create(struct gr_game game,
                           const struct gr_client_options *options,
                           struct gr_client *out);

// Leaves its session, and ends the handle of its world. A sim's client ends with the sim.
gr_status gr_client_destroy(struct gr_client client);

// Its world. The handle is the same in every session, and is the one that its callbacks get.
gr_status gr_client_world(struct gr_client client, struct gr_world *out);

// Begins the session that a URL names. GR_EVENT_CONNECTED or GR_EVENT_CONNECT_FAILED follows.
//
// - `lawn` plays that level Standalone.
// - `lawn?listen` hosts it on loopback, and `0.0.0.0:7777/lawn?listen` for other machines.
// - A server's URL joins that.
gr_status gr_client_open(struct gr_client client, gr_text url);

// The URL by which others join this host.
gr_status gr_client_host_url(struct gr_client client, gr_text *out);

// Takes in the player's input and the server's news, and runs the frames that are due. Call it
// once for each picture, at any rate. A null, or the type 0, is no input.
gr_status gr_client_update(struct gr_client client, const struct gr_message *input);

// Takes what has happened since the last call, in order. For spawns, moves and despawns, see
// gr_world_changes().
gr_status gr_client_events(struct gr_client client, const struct gr_event **out, size_t *count);

// Its state and figures, as of the last update.
gr_status gr_client_get_info(struct gr_client client, struct gr_client_info *out);

// Sends an event to the authority, in the delivery that its schema names.
gr_status gr_client_send(struct gr_client client, struct gr_message event);

// Calls a method of the authority by its full name. It runs at most once, and one GR_EVENT_CALL_
// event with this `id` follows within `timeout` seconds. `id` may be null.
gr_status gr_client_call(struct gr_client client,
                         gr_text method,
                         struct gr_bytes request,
                         double timeout,
                         uint64_t *id);

// Begins to send the authority large data, which holds up nothing else. `id` may be null.
gr_status gr_client_upload(struct gr_client client,
                           gr_text name,
                           struct gr_bytes data,
                           uint64_t *id);

// Asks the authority's `on_fetch` for large data, also while a level loads. `id` may be null.
gr_status gr_client_fetch(struct gr_client client, gr_text name, uint64_t *id);

// Ends an upload, a download or a fetch.
gr_status gr_client_cancel_transfer(struct gr_client client, uint64_t id);

// Asks for a body, or for another one. It is created here at once, and the authority picks its
// real place. `body` may be null.
gr_status gr_client_request_body(struct gr_client client,
                                 gr_text class_name,
                                 struct gr_pose wanted,
                                 gr_entity *body);

// Says that a level is loaded; see `loads_by_hand`. `level_text` is null, or the file of a level
// that the client lacked.
gr_status gr_client_finish_load(struct gr_client client, uint64_t load, gr_text level_text);

// Says that a level cannot be loaded, which ends the session.
gr_status gr_client_fail_load(struct gr_client client, uint64_t load, gr_text why);

// Asks for a world of the server, when the client is in none.
gr_status gr_client_join_world(struct gr_client client, gr_text name);

// Joins the last server again, as the same player if its grace has not ended.
gr_status gr_client_resume(struct gr_client client);

// The secret by which another process can resume as this player. It is empty if there is none.
gr_status gr_client_resume_token(struct gr_client client, struct gr_bytes *out);

// Ends the session in the next update. A client carries on Standalone with what it has.
gr_status gr_client_disconnect(struct gr_client client);

// Joins a hub on the client's server, after leaving the present one. Without a server yet, it
// waits for one. GR_EVENT_HUB_JOINED or GR_EVENT_HUB_REFUSED follows. `options` may be null.
gr_status gr_hub_join(struct gr_client client, gr_text name, const struct gr_hub_options *options);

// Leaves the hub, after the events that are still to be sent.
gr_status gr_hub_leave(struct gr_client client);

// Says where this member is. The others draw it sliding there, or if it `jumps`, not.
gr_status gr_hub_set_pose(struct gr_client client, struct gr_pose pose, bool jumps);

// Sets one of this member's states, which holds until it joins another hub.
gr_status gr_hub_set_state(struct gr_client client, gr_text name, struct gr_bytes value);

// Sends the other members an event.
gr_status gr_hub_send(struct gr_client client, gr_text name, struct gr_bytes value);

// Shows the other members an emotion, by a number of the game's own.
gr_status gr_hub_show_emotion(struct gr_client client, uint32_t emotion);

// Every member, this client included, in the order of joining.
gr_status gr_hub_members(struct gr_client client, const struct gr_member **out, size_t *count);

// Opens the socket. The server has hubs, and no world yet. `options` may be null.
gr_status gr_server_create(struct gr_game game,
                           const struct gr_server_options *options,
                           struct gr_server *out);

// Tells every client, frees the port, and ends the handles of its worlds. Their rules get
// GR_EVENT_PLAYER_LEFT for each player. It waits up to five seconds for reliable data to go.
gr_status gr_server_destroy(struct gr_server server);

// Opens a world in a level. Clients ask for it by `name`, and those that name none join the first.
// Its handle ends when it closes. `rules` are copied, and they and `out` may be null.
gr_status gr_server_open_world(struct gr_server server,
                               gr_text name,
                               gr_text level,
                               const struct gr_rules *rules,
                               struct gr_world *out);

// Runs the frames that are due in each world. `wait` gets the seconds until the next, and may be
// null.
gr_status gr_server_update(struct gr_server server, double *wait);

// Runs exactly one frame of each world, for a host that keeps the time itself. Clients follow its
// pace.
gr_status gr_server_step(struct gr_server server);

// The URL to join it by, with the fingerprint of its certificate. If it listens on every interface
// the host is loopback: replace that by the name that players reach it under.
gr_status gr_server_url(struct gr_server server, gr_text *out);

// Its figures now.
gr_status gr_server_get_info(struct gr_server server, struct gr_server_info *out);

// Puts a player out of the hub that it is in, if any. Its connection stays.
gr_status gr_server_kick_from_hub(struct gr_server server, gr_player player, gr_text reason);

// Takes no new players from now on. Go on updating until gr_server_get_info() has no connections,
// or for as long as you will wait, and then destroy it.
gr_status gr_server_drain(struct gr_server server);

gr_status gr_world_get_info(struct gr_world world, struct gr_world_info *out);

// The net changes since the last call, despawns first. An engine that applies them has a copy of
// the world, through rollbacks, travel and new sessions. It costs what has changed.
gr_status gr_world_changes(struct gr_world world, const struct gr_change **out, size_t *count);

// Finds entities, in the order of their GUIDs. `query` may be null.
gr_status gr_world_find(struct gr_world world,
                        const struct gr_query *query,
                        const struct gr_entity_info **out,
                        size_t *count);

gr_status gr_world_entity(struct gr_world world, gr_entity entity, struct gr_entity_info *out);

// All of an entity's components. Fields that this peer may not see have their defaults.
gr_status gr_world_components(struct gr_world world,
                              gr_entity entity,
                              const struct gr_message **out,
                              size_t *count);

// One component, or GR_NOT_FOUND.
gr_status gr_world_get(struct gr_world world, gr_entity entity, gr_type type, struct gr_bytes *out);

// One component to draw: its fields with `(greenroom.interpolate)` move in step with the pose.
gr_status gr_world_get_drawn(struct gr_world world,
                             gr_entity entity,
                             gr_type type,
                             struct gr_bytes *out);

// One component as `player` saw it when it made this frame's input. The server remembers only those
// with `(greenroom.rewound)`.
gr_status gr_world_get_seen_by(struct gr_world world,
                               gr_player player,
                               gr_entity entity,
                               gr_type type,
                               struct gr_bytes *out);

// The entities that `player` saw within `radius` of a line when it made this frame's input, in the
// order in which a shot passes them. Test a hit against these poses.
gr_status gr_world_seen_along(struct gr_world world,
                              gr_player player,
                              const struct gr_line *line,
                              float radius,
                              const struct gr_sighting **out,
                              size_t *count);

// Creates an entity. A client can create only what has GR_PREDICTED_SPAWN. `out` may be null.
gr_status gr_world_spawn(struct gr_world world,
                         const struct gr_blueprint *blueprint,
                         gr_entity *out);

// Removes an entity, with its children.
gr_status gr_world_despawn(struct gr_world world, gr_entity entity);

// Moves entities, in order: all of them, or after an error none.
gr_status gr_world_move(struct gr_world world, const struct gr_move *moves, size_t count);

// Adds or replaces a component. Only what has changed in it is sent.
gr_status gr_world_set(struct gr_world world, gr_entity entity, struct gr_message component);

// Removes a component, if the entity has it.
gr_status gr_world_remove(struct gr_world world, gr_entity entity, gr_type type);

// Makes `child` move with `parent`: at the pose `local` in its space, or with null from where it
// is. With the parent 0, it is set down where it is.
gr_status gr_world_attach(struct gr_world world,
                          gr_entity child,
                          gr_entity parent,
                          const struct gr_pose *local);

// Hands an entity to a player, or with 0 back to the server.
gr_status gr_world_set_owner(struct gr_world world, gr_entity entity, gr_player owner);

// Changes one of the flags of gr_blueprint.
gr_status gr_world_set_flag(struct gr_world world, gr_entity entity, uint32_t flag, bool on);

// Replaces the entity's interest for the same player, group or everyone.
gr_status gr_world_set_interest(struct gr_world world,
                                gr_entity entity,
                                const struct gr_interest *interest);

// What `step` acts on: every player's body on an authority, and a client's own.
gr_status gr_world_inputs(struct gr_world world, const struct gr_input **out, size_t *count);

// The players in this world, by id. A client knows only its own.
gr_status gr_world_players(struct gr_world world, const struct gr_player_info **out, size_t *count);

// Lets in a player who waits; see `approves_by_hand`.
gr_status gr_world_approve(struct gr_world world, gr_player player);

// Begins play unasked, or gives a player another body, or with 0 none.
gr_status gr_world_begin_play(struct gr_world world, gr_player player, gr_entity body);

// Gathers a player's interest at the position of that pose, or with null at its body again.
gr_status gr_world_set_viewpoint(struct gr_world world,
                                 gr_player player,
                                 const struct gr_pose *pose);

// Has a player see from the body of `target`, or with 0 from its own again.
gr_status gr_world_spectate(struct gr_world world, gr_player player, gr_player target);

// Sets the groups that a player is in, for gr_interest and for fields whose audience is GROUP.
gr_status gr_world_set_groups(struct gr_world world,
                              gr_player player,
                              const uint32_t *groups,
                              size_t count);

// Ends a player's session, with no resume, or removes a bot.
gr_status gr_world_kick(struct gr_world world, gr_player player, gr_text reason);

// Sends a player to another world of the server, which gets `payload` in gr_player_info.
gr_status gr_world_move_player(struct gr_world world,
                               gr_player player,
                               gr_text to_world,
                               struct gr_bytes payload);

// Adds a player with no connection, which gets a body of that class. `out` may be null.
gr_status gr_world_add_bot(struct gr_world world, gr_text class_name, gr_player *out);

// Gives a bot its input for the next frame.
gr_status gr_world_set_bot_input(struct gr_world world, gr_player bot, struct gr_message input);

// Sends an event from the authority, `to` GR_TO_ALL or one of those after it. On a client it does
// nothing, so `step` can call it.
gr_status gr_world_send(struct gr_world world,
                        uint32_t to,
                        uint64_t target,
                        struct gr_message event);

// Raises an effect, such as a sound, for this peer's own player. It never travels.
gr_status gr_world_raise(struct gr_world world, struct gr_message effect);

// Sends an event to another world of the server.
gr_status gr_world_send_to_world(struct gr_world world, gr_text to_world, struct gr_message event);

// Answers a gr_call, in `on_call` or at any time after it.
gr_status gr_world_reply(struct gr_world world, uint64_t call, struct gr_bytes reply);

// Answers a gr_call with no. The caller gets the game's own `code`, and the text.
gr_status gr_world_refuse(struct gr_world world, uint64_t call, uint32_t code, gr_text text);

// Begins to send a player large data, which holds up nothing else. `id` may be null.
gr_status gr_world_transfer(struct gr_world world,
                            gr_player player,
                            gr_text name,
                            struct gr_bytes data,
                            uint64_t *id);

// Ends a transfer to or from a player.
gr_status gr_world_cancel_transfer(struct gr_world world, gr_player player, uint64_t id);

// Replaces the level. Every entity goes; the players keep their connections, and load anew.
gr_status gr_world_travel(struct gr_world world, gr_text level);

// Loads another level beside those that are there.
gr_status gr_world_load_additive(struct gr_world world, gr_text level);

// Unloads an additive level, and despawns the entities that it placed.
gr_status gr_world_unload(struct gr_world world, gr_text level);

// Closes the world. Its players keep their connections.
gr_status gr_world_close(struct gr_world world, gr_text reason);

// Starts a server with one world, in the game's first level. `options` may be null.
gr_status gr_sim_create(struct gr_game game,
                        const struct gr_sim_options *options,
                        struct gr_sim *out);

// Ends it, with its clients and worlds. If it has found a fault that no call has returned, it
// ends all the same, with GR_FAILED.
gr_status gr_sim_destroy(struct gr_sim sim);

// The server's world.
gr_status gr_sim_world(struct gr_sim sim, struct gr_world *out);

// The server's URL, for gr_client_open().
gr_status gr_sim_url(struct gr_sim sim, gr_text *out);

// Adds a client with no session yet. The sim updates it in every frame, with no input until
// gr_sim_drive(). `options` may be null.
gr_status gr_sim_add_client(struct gr_sim sim,
                            struct gr_link link,
                            const struct gr_client_options *options,
                            struct gr_client *out);

// Has `body` make each of a sim's client's updates. With null, the sim makes them again.
gr_status gr_sim_drive(struct gr_client client, gr_loop body, void *user);

// Changes the link of a sim's client.
gr_status gr_sim_set_link(struct gr_client client, struct gr_link link);

// Ends the process of a sim's client, with no word to its server.
gr_status gr_sim_kill(struct gr_client client);

// Lets that many seconds pass, as fast as the code allows. It fails if a callback has, or a check.
gr_status gr_sim_run(struct gr_sim sim, double seconds);

// Runs until every client has exactly what it may see of its server's world, so stop whatever
// moves first. After `limit` seconds it fails, and names the client, the entity and the field.
gr_status gr_sim_settle(struct gr_sim sim, double limit);

// A hash of every client's view after each of its updates so far. Equal runs have equal digests.
gr_status gr_sim_digest(struct gr_sim sim, uint64_t *out);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* GREENROOM_H */
