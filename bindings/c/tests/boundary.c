// Mistakes of the host: each is an error that names its cause, and harms nothing.
#include "park.h"

#include <pthread.h>

static void *use_elsewhere(void *client) {
    FAILS(gr_client_update(*(gr_client *)client, NULL), GR_BAD_HANDLE, "another thread");
    return NULL;
}

static void a_wrong_handle_is_an_error(void) {
    gr_client client;
    gr_world world;
    OK(gr_client_create(game, NULL, &client));
    OK(gr_client_world(client, &world));
    FAILS(gr_client_update((gr_client){0}, NULL), GR_BAD_HANDLE, "gr_client is zero");
    FAILS(gr_client_destroy((gr_client){game.id}), GR_BAD_HANDLE, "another kind");
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, use_elsewhere, &client) == 0 && pthread_join(thread, NULL) == 0);

    OK(gr_client_update(client, NULL));
    OK(gr_client_destroy(client));
    FAILS(gr_client_destroy(client), GR_BAD_HANDLE, "destroyed");
    FAILS(gr_world_despawn(world, 1), GR_BAD_HANDLE, "gr_world has been destroyed");
}

static void a_wrong_declaration_is_an_error(void) {
    gr_game other;
    gr_type type;
    FAILS(gr_check_abi(GR_ABI_VERSION + 1), GR_INVALID, "ABI version");
    FAILS(gr_game_create(NULL, "1", (gr_bytes){0}, &other), GR_INVALID, "`name` is null");
    FAILS(gr_game_create("park", "1", (gr_bytes){"syntax", 6}, &other), GR_INVALID, "descriptor");
    FAILS(gr_game_create("park", "1", (gr_bytes){NULL, 6}, &other), GR_INVALID, "`schema` is null");
    FAILS(gr_game_create("park", "1", (gr_bytes){"", (size_t)-1}, &other), GR_INVALID, "size");
    FAILS(gr_game_find_type(game, "park.Tree", &type), GR_NOT_FOUND, "park.Tree");
    FAILS(gr_game_find_type(game, "\xff", &type), GR_INVALID, "not UTF-8");
    FAILS(gr_game_find_type(game, "park.Ball", NULL), GR_INVALID, "`out` is null");
    FAILS(gr_game_add_level_text(game, "format = ", "wood.toml"), GR_FILE, "wood.toml:1");
    FAILS(gr_game_set_settings(game, "version = 1\nspeed = 2", "park.toml"), GR_FILE, "speed");
    FAILS(gr_game_add_level(game, ""), GR_INVALID, "`name` is empty");
    FAILS(gr_fail("early"), GR_NOT_ALLOWED, "no callback");
}

static void a_wrong_value_changes_nothing(void) {
    Peer *server = new_peer();
    gr_sim sim = start_sim(server);
    Peer *peer = join(sim, CLEAN);
    gr_entity body = info_of(peer).body;
    gr_world world = server->world;
    gr_move moves[] = {{.entity = body, .pose.position = {5, 0, 0}}, {.entity = body, .pose.position = {NAN, 0, 0}}};
    FAILS(gr_world_move(world, moves, 2), GR_INVALID, "NaN");
    CHECK(entity_in(world, body).pose.position[0] == 0);
    FAILS(gr_world_move(world, NULL, 2), GR_INVALID, "`moves` is null");
    FAILS(gr_world_set(world, body, (gr_message){.type = 99}), GR_INVALID, "99 is not a type");
    FAILS(gr_world_set(world, body, (gr_message){SIGN, {"\x0a\x09", 2}}), GR_INVALID, "park.Sign");
    FAILS(gr_world_set(world, body, (gr_message){.type = CHAT}), GR_INVALID, "park.Chat");
    FAILS(gr_world_get(world, body, SIGN, &(gr_bytes){0}), GR_NOT_FOUND, "has no `park.Sign`");
    FAILS(gr_world_spawn(world, &(gr_blueprint){.flags = 1 << 20}, NULL), GR_INVALID, "not a flag");
    gr_blueprint torn = {.flags = GR_EVERYONE_PREDICTS | GR_NOBODY_PREDICTS};
    FAILS(gr_world_spawn(world, &torn, NULL), GR_INVALID, "both");
    const gr_entity_info *found;
    FAILS(gr_world_find(world, &(gr_query){.radius = NAN}, &found, &(size_t){0}), GR_INVALID, "not a radius");
    FAILS(gr_world_send(world, 0, 0, (gr_message){.type = CHAT}), GR_INVALID, "GR_TO_");
    FAILS(gr_world_travel(peer->world, "pond"), GR_NOT_ALLOWED, "");
    FAILS(gr_sim_run(sim, -1), GR_INVALID, "seconds");
    FAILS(gr_sim_set_link(peer->client, (gr_link){.loss = 2}), GR_INVALID, "loss");
    FAILS(gr_client_destroy(peer->client), GR_NOT_ALLOWED, "belongs to a gr_sim");
    OK(gr_sim_settle(sim, 3));
    OK(gr_sim_destroy(sim));
    FAILS(gr_client_update(peer->client, NULL), GR_BAD_HANDLE, "destroyed");
}

static gr_sim running;
static int meddlings;

static void meddle(void *user, gr_world world) {
    Peer *peer = user;
    CHECK(world.id == peer->world.id);
    FAILS(gr_client_update(peer->client, NULL), GR_BUSY, "gr_client is busy");
    FAILS(gr_sim_run(running, 1), GR_BUSY, "gr_sim is busy");
    FAILS(gr_sim_destroy(running), GR_BUSY, "gr_sim is busy");
    meddlings++;
}

static void a_callback_cannot_enter_what_runs_it(void) {
    running = start_sim(new_peer());
    Peer *peer = new_peer();
    peer->rules.step = meddle;
    add_peer(running, CLEAN, (gr_client_options){0}, peer, "lawn");
    OK(gr_sim_run(running, 0.5));
    CHECK(meddlings > 0);
    OK(gr_sim_destroy(running));
}

static void give_up(void *user, gr_world world) {
    (void)user, (void)world;
    OK(gr_fail("out of cheese"));
}

static void note_warning(void *was_logged, gr_log_level level, gr_text line) {
    *(bool *)was_logged |= level == GR_LOG_WARNING && strstr(line, "out of cheese");
    CHECK(strchr(line, '\x1b') == NULL);
    FAILS(gr_set_log(NULL, NULL), GR_BUSY, "library is busy");
}

static void a_callback_that_fails_is_logged_and_fails_the_sim(void) {
    bool was_logged = false;
    OK(gr_set_log(note_warning, &was_logged));
    Peer *server = new_peer();
    server->rules.on_frame = give_up;
    gr_sim sim = start_sim(server);
    FAILS(gr_sim_run(sim, 0.1), GR_FAILED, "out of cheese");
    OK(gr_set_log(NULL, NULL));
    CHECK(was_logged);
    gr_sim_destroy(sim);
    FAILS(gr_sim_run(sim, 0.1), GR_BAD_HANDLE, "destroyed");
}

static void components_can_be_read_side_by_side(void) {
    Peer *server = new_peer();
    gr_sim sim = start_sim(server);
    gr_entity body = info_of(join(sim, CLEAN)).body;
    Encoded text = encode_text("keep off");
    gr_bytes sign, odometer;
    OK(gr_world_set(server->world, body, (gr_message){SIGN, bytes_of(&text)}));
    OK(gr_world_get(server->world, body, SIGN, &sign));
    OK(gr_world_get(server->world, body, ODOMETER, &odometer));
    CHECK(has_text(sign, "keep off"));
    OK(gr_sim_destroy(sim));
}

static gr_client outlasting;

// This runs when the destructors of C++'s static objects do.
static void destroy_late(void) {
    FAILS(gr_client_update(outlasting, NULL), GR_FAILED, "thread is ending");
    OK(gr_client_destroy(outlasting));
}

static void a_client_can_be_destroyed_as_the_program_ends(void) {
    OK(gr_client_create(game, NULL, &outlasting));
    OK(gr_client_open(outlasting, "lawn"));
    CHECK(atexit(destroy_late) == 0);
}

void test_boundary(void) {
    RUN(a_wrong_handle_is_an_error());
    RUN(a_wrong_declaration_is_an_error());
    RUN(a_wrong_value_changes_nothing());
    RUN(a_callback_cannot_enter_what_runs_it());
    RUN(a_callback_that_fails_is_logged_and_fails_the_sim());
    RUN(components_can_be_read_side_by_side());
    RUN(a_client_can_be_destroyed_as_the_program_ends());
}
