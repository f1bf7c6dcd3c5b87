// Hubs.
#include "park.h"

static const gr_text STATES[] = {"park.Sign"}, EVENTS[] = {"park.Chat"};
static const gr_hub_options TYPES = {.states = STATES, .state_count = 1, .events = EVENTS, .event_count = 1};

static Peer *join_hub(gr_sim sim, const char *name) {
    Peer *peer = add_peer(sim, POOR, (gr_client_options){.hubs_only = true}, new_peer(), NULL);
    OK(gr_hub_join(peer->client, name, &TYPES));
    return peer;
}

static void members_share_poses_states_events_and_emotions(void) {
    gr_sim sim = start_sim(new_peer());
    Peer *first = join_hub(sim, "bench");
    Encoded name = encode_text("first"), hello = encode_text("hello");
    FAILS(gr_hub_send(first->client, "park.Chat", bytes_of(&hello)), GR_NOT_ALLOWED, "in no hub");
    FAILS(gr_hub_set_state(first->client, "park.Chat", bytes_of(&name)), GR_NOT_FOUND, "`states`");
    static const char large[1 << 16];
    FAILS(gr_hub_set_state(first->client, "park.Sign", (gr_bytes){large, sizeof large}), GR_LIMIT, "`hub_state`");
    OK(gr_hub_set_state(first->client, "park.Sign", bytes_of(&name)));
    OK(gr_hub_set_pose(first->client, (gr_pose){.position = {1, 2, 3}}, false));
    OK(gr_sim_run(sim, 3));
    Peer *late = join_hub(sim, "bench");
    OK(gr_sim_run(sim, 3));
    OK(gr_hub_send(first->client, "park.Chat", bytes_of(&hello)));
    OK(gr_hub_show_emotion(first->client, 5));
    OK(gr_sim_run(sim, 3));

    const gr_member *members;
    size_t count;
    OK(gr_hub_members(late->client, &members, &count));
    CHECK(count == 2 && members[0].is_local != members[1].is_local);
    const gr_member *other = &members[members[0].is_local];
    CHECK(other->has_pose && fabsf(other->pose.position[2] - 3) < 0.01f);
    CHECK(other->id == last_heard(late, GR_EVENT_MEMBER_JOINED)->event.id);
    CHECK(has_text(bytes_of(&last_heard(late, GR_EVENT_MEMBER_STATE)->bytes), "first"));
    CHECK(has_text(bytes_of(&last_heard(late, GR_EVENT_MEMBER_MESSAGE)->bytes), "hello"));
    CHECK(last_heard(late, GR_EVENT_MEMBER_EMOTION)->event.code == 5);
    OK(gr_sim_destroy(sim));
}

static void a_stay_encloses_its_members_however_late_events_are_taken(void) {
    gr_sim sim = start_sim(new_peer());
    join_hub(sim, "bench");
    join_hub(sim, "gate");
    Peer *mover = join_hub(sim, "bench");
    OK(gr_sim_drive(mover->client, NULL, NULL));
    OK(gr_sim_run(sim, 4));
    OK(gr_hub_join(mover->client, "gate", NULL));
    OK(gr_sim_run(sim, 4));
    play(mover, mover->client);

    const gr_event_kind order[] = {GR_EVENT_CONNECTED, GR_EVENT_HUB_JOINED, GR_EVENT_MEMBER_JOINED, GR_EVENT_MEMBER_LEFT,
                                   GR_EVENT_HUB_LEFT,  GR_EVENT_HUB_JOINED, GR_EVENT_MEMBER_JOINED};
    CHECK(mover->heard_count == sizeof order / sizeof *order);
    for (size_t i = 0; i < mover->heard_count; i++) {
        CHECK(mover->heard[i].event.kind == order[i]);
    }
    OK(gr_sim_destroy(sim));
}

void test_hubs(void) {
    RUN(members_share_poses_states_events_and_emotions());
    RUN(a_stay_encloses_its_members_however_late_events_are_taken());
}
