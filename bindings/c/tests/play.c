// Prediction, rollback, entities, events and calls.
#include "park.h"

static void peers_see_each_other_and_need_no_rollback(void) {
    gr_sim sim = start_sim(new_peer());
    Peer *walker = join(sim, CLEAN), *watcher = join(sim, POOR);
    gr_client_info before = info_of(walker);

    walker->stick = 3;
    walker->kicks = true;
    OK(gr_sim_run(sim, 0.07));
    // The server cannot have answered yet.
    CHECK(entity_in(walker->world, before.body).pose.position[0] > 0);
    CHECK(count_with(walker->world, BALL) == 1);
    OK(gr_sim_run(sim, 1.93));
    walker->stick = 0;
    OK(gr_sim_settle(sim, 5));

    CHECK(info_of(walker).rollbacks == before.rollbacks);
    gr_entity_info seen = entity_in(watcher->world, before.body);
    CHECK(fabsf(seen.pose.position[0] - 6) < 0.2f && seen.role == GR_ROLE_PROXY);
    CHECK(seen.owner == player_of(walker) && seen.prefab.bytes[15] == 1);
    CHECK(count_with(watcher->world, BALL) == 1 && count_heard(walker, GR_EVENT_EFFECT) == 1);
    check_mirror(walker);
    check_mirror(watcher);
    OK(gr_sim_destroy(sim));
}

static void a_rollback_replays_the_step_and_restores_the_hosts_state(void) {
    Peer *server = new_peer();
    gr_sim sim = start_sim(server);
    Peer *peer = join(sim, (gr_link){.rtt_ms = 200});
    gr_client_info before = info_of(peer);

    // The kick falls between the shove and the news of it, so the replay kicks again.
    peer->stick = 3;
    peer->kicks = true;
    peer->gaps = 0;
    OK(gr_world_move(server->world, &(gr_move){.entity = before.body, .pose.position = {0, 0, 2}}, 1));
    OK(gr_sim_run(sim, 1));
    peer->stick = 0;
    OK(gr_sim_settle(sim, 5));

    CHECK(info_of(peer).replayed_frames > before.replayed_frames + 3 && peer->gaps == 0);
    CHECK(entity_in(peer->world, before.body).pose.position[2] == 2);
    CHECK(count_with(peer->world, BALL) == 1 && last_heard(peer, GR_EVENT_EFFECT)->event.flag);
    check_mirror(peer);
    OK(gr_sim_destroy(sim));
}

static uint64_t digest_of_a_poor_run(uint64_t seed) {
    gr_sim sim;
    OK(gr_sim_create(game, &(gr_sim_options){.rules = &new_peer()->rules, .seed = seed, .checks_determinism = true}, &sim));
    Peer *peer = join(sim, POOR);
    for (int round = 0; round < 6; round++) {
        peer->stick = (float)round - 3;
        peer->kicks = true;
        OK(gr_sim_run(sim, 0.5));
        check_mirror(peer);
    }
    uint64_t digest;
    OK(gr_sim_digest(sim, &digest));
    OK(gr_sim_destroy(sim));
    return digest;
}

static void a_run_repeats_from_its_seed(void) {
    uint64_t first = digest_of_a_poor_run(1);
    CHECK(digest_of_a_poor_run(1) == first && digest_of_a_poor_run(2) != first);
}

static void components_parents_and_interest_reach_a_client(void) {
    Peer *server = new_peer();
    gr_sim sim = start_sim(server);
    Peer *peer = join(sim, POOR);
    gr_entity body = info_of(peer).body, hat;
    Encoded text = encode_text("mine");
    gr_blueprint blueprint = {.pose = &(gr_pose){.position = {0, 2, 0}}, .parent = body, .flags = GR_HIDDEN};
    OK(gr_world_spawn(server->world, &blueprint, &hat));
    OK(gr_sim_settle(sim, 5));
    CHECK(peer->mirror_count == 1);

    OK(gr_world_set_flag(server->world, hat, GR_HIDDEN, false));
    OK(gr_sim_settle(sim, 5));
    OK(gr_world_set(server->world, hat, (gr_message){SIGN, bytes_of(&text)}));
    gr_move move = {.entity = body, .pose.position = {4, 0, 0}, .is_teleport = true};
    OK(gr_world_move(server->world, &move, 1));
    OK(gr_sim_settle(sim, 5));
    gr_entity_info seen = entity_in(peer->world, hat);
    CHECK(seen.parent == body && seen.pose.position[0] == 4 && seen.local_pose.position[0] == 0);
    const gr_message *components;
    size_t count;
    OK(gr_world_components(peer->world, hat, &components, &count));
    CHECK(count == 1 && components[0].type == SIGN && has_text(components[0].bytes, "mine"));
    CHECK(last_heard(peer, GR_EVENT_COMPONENT_CHANGED)->event.entity == hat);
    const gr_entity_info *near;
    OK(gr_world_find(peer->world, &(gr_query){.radius = 1, .centre = {4, 2, 0}}, &near, &count));
    CHECK(count == 1 && near[0].entity == hat);
    const gr_sighting *shot;
    OK(gr_world_seen_along(server->world, player_of(peer), &(gr_line){{0, 2, 0}, {9, 2, 0}}, 0.5f, &shot, &count));
    CHECK(count == 1 && shot[0].entity == hat);
    check_mirror(peer);

    OK(gr_world_attach(server->world, hat, 0, NULL));
    OK(gr_world_set_interest(server->world, hat, &(gr_interest){.player = player_of(peer), .is_hidden = true}));
    OK(gr_sim_settle(sim, 5));
    CHECK(peer->mirror_count == 1);
    OK(gr_sim_destroy(sim));
}

static uint64_t postponed;

static void on_call(void *user, gr_world world, const gr_call *call) {
    (void)user;
    uint32_t value = number_in(call->request);
    if (value == 0) {
        OK(gr_refuse(7, "not zero"));
    } else if (strcmp(call->method, "park.Keeper.Double") == 0) {
        Encoded doubled = encode_number(2 * value);
        OK(gr_world_reply(world, call->id, bytes_of(&doubled)));
    } else {
        postponed = call->id;
    }
}

static gr_bytes on_fetch(void *user, gr_world world, gr_player player, gr_text name) {
    (void)user;
    FAILS(gr_world_kick(world, player, "no"), GR_NOT_ALLOWED, "may only read");
    return (gr_bytes){name, strlen(name)};
}

static void events_calls_and_transfers_go_both_ways(void) {
    Peer *server = new_peer();
    server->rules.on_call = on_call;
    server->rules.on_fetch = on_fetch;
    gr_sim sim = start_sim(server);
    Peer *peer = join(sim, POOR);
    Encoded hello = encode_text("hello"), number = encode_number(21);
    uint64_t call, upload;
    OK(gr_client_send(peer->client, (gr_message){CHAT, bytes_of(&hello)}));
    OK(gr_world_send(server->world, GR_TO_VIEWERS, info_of(peer).body, (gr_message){CHAT, bytes_of(&hello)}));
    OK(gr_client_call(peer->client, "park.Keeper.Double", bytes_of(&number), 5, &call));
    OK(gr_client_call(peer->client, "park.Keeper.Double", (gr_bytes){0}, 5, NULL));
    OK(gr_client_call(peer->client, "park.Keeper.Unanswered", bytes_of(&number), 9, NULL));
    OK(gr_client_fetch(peer->client, "map", NULL));
    OK(gr_client_upload(peer->client, "skin", bytes_of(&hello), &upload));
    OK(gr_sim_run(sim, 3));

    const Heard *heard = last_heard(server, GR_EVENT_MESSAGE);
    CHECK(heard->event.player == player_of(peer) && has_text(bytes_of(&heard->bytes), "hello"));
    CHECK(last_heard(peer, GR_EVENT_MESSAGE)->event.entity == info_of(peer).body);
    heard = last_heard(peer, GR_EVENT_CALL_ANSWERED);
    CHECK(heard->event.id == call && number_in(bytes_of(&heard->bytes)) == 42);
    heard = last_heard(peer, GR_EVENT_CALL_REFUSED);
    CHECK(heard->event.code == 7 && strcmp(heard->text, "not zero") == 0);
    CHECK(memcmp(last_heard(peer, GR_EVENT_TRANSFER_RECEIVED)->bytes.data, "map", 4) == 0);
    CHECK(last_heard(peer, GR_EVENT_TRANSFER_FAILED)->event.id == upload);

    OK(gr_world_refuse(server->world, postponed, 8, "too late"));
    FAILS(gr_world_reply(server->world, postponed, bytes_of(&number)), GR_NOT_FOUND, "is answered");
    OK(gr_sim_run(sim, 3));
    CHECK(last_heard(peer, GR_EVENT_CALL_REFUSED)->event.code == 8);
    OK(gr_sim_destroy(sim));
}

static void a_bot_walks_by_the_same_step(void) {
    Peer *server = new_peer();
    gr_sim sim = start_sim(server);
    gr_player bot;
    OK(gr_world_add_bot(server->world, "", &bot));
    OK(gr_sim_run(sim, 0.2));
    OK(gr_world_set_bot_input(server->world, bot, (gr_message){STICK, {"\x0d\x00\x00\x80\x3f", 5}}));
    OK(gr_sim_run(sim, 0.1));
    const gr_player_info *players;
    size_t count;
    OK(gr_world_players(server->world, &players, &count));
    CHECK(count == 1 && players[0].is_bot && entity_in(server->world, players[0].body).pose.position[0] > 0);
    OK(gr_sim_destroy(sim));
}

void test_play(void) {
    RUN(peers_see_each_other_and_need_no_rollback());
    RUN(a_rollback_replays_the_step_and_restores_the_hosts_state());
    RUN(a_run_repeats_from_its_seed());
    RUN(components_parents_and_interest_reach_a_client());
    RUN(events_calls_and_transfers_go_both_ways());
    RUN(a_bot_walks_by_the_same_step());
}
