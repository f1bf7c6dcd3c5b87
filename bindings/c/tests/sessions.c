// Travel, resuming, a host and Standalone.
#include "park.h"

static bool is_in_level(gr_world world, const char *level) {
    gr_world_info info;
    OK(gr_world_get_info(world, &info));
    return strcmp(info.level, level) == 0;
}

static void travel_replaces_the_world_and_waits_for_a_slow_load(void) {
    Peer *server = new_peer();
    gr_sim sim = start_sim(server);
    Peer *quick = join(sim, POOR);
    Peer *slow = add_peer(sim, POOR, (gr_client_options){.loads_by_hand = true}, new_peer(), NULL);
    quick->kicks = true;
    OK(gr_sim_run(sim, 3));
    OK(gr_world_travel(server->world, "pond"));
    OK(gr_sim_run(sim, 4));
    CHECK(info_of(quick).is_playing && !info_of(slow).is_ready);

    const Heard *load = last_heard(slow, GR_EVENT_LOAD_LEVEL);
    CHECK(strcmp(load->name, "pond") == 0 && load->event.uuid.bytes[15] == 2);
    OK(gr_client_finish_load(slow->client, load->event.id, NULL));
    OK(gr_sim_run(sim, 4));
    CHECK(info_of(slow).is_playing && is_in_level(quick->world, "pond"));
    CHECK(count_with(quick->world, SIGN) == 1 && count_with(quick->world, BALL) == 0);
    CHECK(strcmp(last_heard(server, GR_EVENT_LEVEL_LOADED)->name, "pond") == 0);
    check_mirror(quick);
    check_mirror(slow);
    OK(gr_sim_destroy(sim));
}

static void another_process_resumes_in_the_same_body(void) {
    Peer *server = new_peer();
    gr_sim sim = start_sim(server);
    gr_client_options options = {.client_id.bytes = {9}};
    Peer *first = add_peer(sim, CLEAN, options, new_peer(), NULL);
    OK(gr_sim_run(sim, 3));
    gr_entity body = info_of(first).body;
    OK(gr_client_resume_token(first->client, &options.resume_token));
    OK(gr_sim_kill(first->client));

    Peer *second = add_peer(sim, POOR, options, new_peer(), NULL);
    OK(gr_sim_run(sim, 4));
    CHECK(last_heard(second, GR_EVENT_CONNECTED)->event.flag && info_of(second).body == body);
    CHECK(count_heard(server, GR_EVENT_PLAYER_RESUMED) == 1);
    check_mirror(second);
    OK(gr_sim_destroy(sim));
}

static void a_client_that_is_kicked_carries_on_standalone(void) {
    Peer *server = new_peer();
    gr_sim sim = start_sim(server);
    Peer *peer = join(sim, CLEAN);
    OK(gr_world_kick(server->world, player_of(peer), "closing time"));
    OK(gr_sim_run(sim, 1));
    const Heard *end = last_heard(peer, GR_EVENT_DISCONNECTED);
    CHECK(end->event.code == GR_CAUSE_KICKED && strstr(end->text, "closing time"));
    CHECK(count_heard(peer, GR_EVENT_TOOK_OVER) == 1 && count_heard(server, GR_EVENT_PLAYER_LEFT) == 1);

    peer->stick = 1;
    OK(gr_sim_run(sim, 1));
    CHECK(entity_in(peer->world, info_of(peer).body).pose.position[0] > 0.9f);
    check_mirror(peer);
    OK(gr_sim_destroy(sim));
}

static gr_pose place_body(void *user, gr_world world, const gr_body_request *request) {
    (void)user, (void)world;
    if (request->wanted.position[1] > 0) {
        OK(gr_refuse(3, "no flying"));
    }
    return (gr_pose){.position = {0, 0, 7}};
}

static void one_client_plays_standalone_and_then_hosts(void) {
    gr_sim sim = start_sim(new_peer());
    Peer *host = new_peer();
    host->rules.place_body = place_body;
    add_peer(sim, (gr_link){0}, (gr_client_options){0}, host, "pond");
    OK(gr_sim_run(sim, 1));
    CHECK(host->mirror_count == 2 && entity_in(host->world, info_of(host).body).pose.position[2] == 7);

    const char *url;
    OK(gr_client_open(host->client, "lawn?listen"));
    OK(gr_client_host_url(host->client, &url));
    Peer *guest = add_peer(sim, POOR, (gr_client_options){0}, new_peer(), url);
    host->stick = 1;
    OK(gr_sim_run(sim, 4));
    CHECK(entity_in(guest->world, info_of(host).body).pose.position[0] > 3);
    CHECK(last_heard(host, GR_EVENT_BODY_SPAWNED)->event.entity == info_of(guest).body);

    OK(gr_client_request_body(guest->client, "", (gr_pose){.position = {0, 9, 0}}, NULL));
    OK(gr_sim_run(sim, 2));
    const Heard *refusal = last_heard(guest, GR_EVENT_BODY_REFUSED);
    CHECK(refusal->event.code == 3 && strcmp(refusal->text, "no flying") == 0);
    check_mirror(host);
    check_mirror(guest);
    OK(gr_sim_destroy(sim));
}

void test_sessions(void) {
    RUN(travel_replaces_the_world_and_waits_for_a_slow_load());
    RUN(another_process_resumes_in_the_same_body());
    RUN(a_client_that_is_kicked_carries_on_standalone());
    RUN(one_client_plays_standalone_and_then_hosts());
}
