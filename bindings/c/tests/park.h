// The game of the C tests. It writes its few protobuf bytes by hand, so it needs no library.
#ifndef PARK_H
#define PARK_H

#define _POSIX_C_SOURCE 200809L

#include <greenroom.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == GR_OK)
// The call has that status, and its error has those words.
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(gr_last_error(), (words)))

void check(bool holds, const char *what, const char *file, int line);

extern gr_game game;
extern gr_type STICK, ODOMETER, BALL, SIGN, CHAT;
extern const gr_link CLEAN, POOR;

void declare_park(void);

// A message that has one field, a number or a text.
typedef struct {
    uint8_t data[64];
    size_t size;
} Encoded;

Encoded encode_number(uint32_t value);
Encoded encode_text(const char *text);
gr_bytes bytes_of(const Encoded *encoded);
uint32_t number_in(gr_bytes bytes);
bool has_text(gr_bytes bytes, const char *text);

// An event, without what it points to.
typedef struct {
    gr_event event;
    char name[64];
    char text[128];
    Encoded bytes;
} Heard;

// One peer's own state, which is its callbacks' `user`.
typedef struct {
    gr_rules rules;
    gr_client client;
    gr_world world;
    float stick;
    bool kicks;
    Heard heard[512];
    size_t heard_count;
    // The engine's copy of the world, from gr_world_changes() alone.
    gr_change mirror[64];
    size_t mirror_count;
    // The last frame that was stepped. Only `save` and `restore` can take it back.
    uint64_t last_frame;
    // Replayed steps that did not follow on from `last_frame`.
    int gaps;
} Peer;

Peer *new_peer(void);
// Frees them all. Their clients must have gone.
void free_peers(void);
// The game's loop: updates the client, notes its events, and follows its world.
void play(void *peer, gr_client client);

gr_sim start_sim(Peer *server);
Peer *add_peer(gr_sim sim, gr_link link, gr_client_options options, Peer *peer, const char *url);
// Adds a client of the sim's server, and runs until it plays.
Peer *join(gr_sim sim, gr_link link);

gr_client_info info_of(const Peer *peer);
gr_player player_of(const Peer *peer);
gr_entity_info entity_in(gr_world world, gr_entity entity);
size_t count_with(gr_world world, gr_type type);
size_t count_heard(const Peer *peer, gr_event_kind kind);
const Heard *last_heard(const Peer *peer, gr_event_kind kind);
// The peer's copy has exactly what its world has.
void check_mirror(const Peer *peer);

void test_boundary(void);
void test_hubs(void);
void test_play(void);
void test_sessions(void);
void test_sockets(const char *rust_peer);

#define RUN(test) (printf("%s\n", #test), fflush(stdout), test, free_peers())

#endif
