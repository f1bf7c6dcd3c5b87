// A server that this loop steps, on real sockets.
#include "park.h"

#include <time.h>

static gr_server server;

static gr_text admit(void *user, const gr_applicant *applicant) {
    (void)user;
    if (applicant->credential.size > 0) {
        OK(gr_refuse(0, "unknown ticket"));
    }
    return "visitor";
}

static Peer *start_server(void) {
    Peer *keeper = new_peer();
    OK(gr_server_create(game, &(gr_server_options){.bind = "127.0.0.1:0", .admit = admit}, &server));
    OK(gr_server_open_world(server, "park", "lawn", &keeper->rules, &keeper->world));
    return keeper;
}

static Peer *connect_peer(gr_bytes credential) {
    Peer *peer = new_peer();
    const char *url;
    OK(gr_client_create(game, &(gr_client_options){.rules = &peer->rules, .credential = credential}, &peer->client));
    OK(gr_client_world(peer->client, &peer->world));
    OK(gr_server_url(server, &url));
    OK(gr_client_open(peer->client, url));
    return peer;
}

// Runs the server and the peer until `listener` has heard an event of that kind.
static const Heard *play_until(Peer *peer, const Peer *listener, gr_event_kind kind) {
    time_t began = time(NULL);
    while (count_heard(listener, kind) == 0 && time(NULL) - began < 60) {
        double wait;
        OK(gr_server_update(server, &wait));
        play(peer, peer->client);
        nanosleep(&(struct timespec){.tv_nsec = (long)(wait * 1e9)}, NULL);
    }
    return last_heard(listener, kind);
}

static void c_and_rust_play_in_one_world_and_one_hub(const char *rust_peer) {
    Peer *keeper = start_server();
    Peer *peer = connect_peer((gr_bytes){0});
    gr_text states[] = {"park.Chat"};
    Encoded greeting = encode_text("from C");
    OK(gr_hub_join(peer->client, "bench", &(gr_hub_options){.states = states, .state_count = 1}));
    OK(gr_hub_set_state(peer->client, "park.Chat", bytes_of(&greeting)));
    play_until(peer, peer, GR_EVENT_PLAYING);

    const char *url;
    char command[1024];
    OK(gr_server_url(server, &url));
    snprintf(command, sizeof command, "'%s' '%s'", rust_peer, url);
    FILE *rust = popen(command, "r");
    CHECK(has_text(bytes_of(&play_until(peer, peer, GR_EVENT_MEMBER_STATE)->bytes), "from Rust"));
    peer->stick = 1;
    // Rust says so when it has seen this body walk a metre, and its own has walked all that time.
    CHECK(has_text(bytes_of(&play_until(peer, keeper, GR_EVENT_MESSAGE)->bytes), "seen"));
    const gr_player_info *players;
    size_t count;
    OK(gr_world_players(keeper->world, &players, &count));
    CHECK(count == 2 && strcmp(players[1].identity, "visitor") == 0);
    CHECK(entity_in(peer->world, players[1].body).pose.position[0] < -0.5f);

    OK(gr_world_close(keeper->world, "dusk"));
    CHECK(play_until(peer, peer, GR_EVENT_WORLD_CLOSED)->event.code == GR_CAUSE_WORLD_CLOSED);
    CHECK(pclose(rust) == 0);
    OK(gr_server_step(server));
    FAILS(gr_world_despawn(keeper->world, 1), GR_BAD_HANDLE, "destroyed");
    OK(gr_client_destroy(peer->client));
    OK(gr_server_destroy(server));
}

static void a_server_refuses_and_shuts_down_with_reasons(void) {
    Peer *keeper = start_server();
    Peer *forger = connect_peer((gr_bytes){"forged", 6});
    const Heard *end = play_until(forger, forger, GR_EVENT_CONNECT_FAILED);
    CHECK(end->event.code == GR_CAUSE_REFUSED && strstr(end->text, "unknown ticket"));
    OK(gr_client_destroy(forger->client));

    Peer *peer = connect_peer((gr_bytes){0});
    play_until(peer, peer, GR_EVENT_PLAYING);
    OK(gr_server_destroy(server));
    CHECK(count_heard(keeper, GR_EVENT_PLAYER_LEFT) == 1);
    OK(gr_server_create(game, &(gr_server_options){.bind = "127.0.0.1:0"}, &server));
    CHECK(play_until(peer, peer, GR_EVENT_DISCONNECTED)->event.code == GR_CAUSE_SHUTDOWN);
    OK(gr_client_destroy(peer->client));
    OK(gr_server_destroy(server));
}

void test_sockets(const char *rust_peer) {
    RUN(c_and_rust_play_in_one_world_and_one_hub(rust_peer));
    RUN(a_server_refuses_and_shuts_down_with_reasons());
}
