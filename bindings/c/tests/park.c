#include "park.h"

gr_game game;
gr_type STICK, ODOMETER, BALL, SIGN, CHAT;
const gr_link CLEAN = {.rtt_ms = 100};
const gr_link POOR = {.rtt_ms = 150, .jitter_ms = 20, .loss = 0.1};

static const char POND[] = "version = 1\n"
                           "uuid = '00000000-0000-0000-0000-000000000002'\n"
                           "name = 'pond'\n"
                           "[[entity]]\n"
                           "position = [3, 0, 0]\n"
                           "components.Sign = { text = 'No swimming' }\n";

static Peer *peers[16];
static size_t peer_count;

void check(bool holds, const char *what, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: %s\nThe last error: %s\n", file, line, what, gr_last_error());
        _Exit(1);
    }
}

void declare_park(void) {
    static uint8_t schema[1 << 17];
    FILE *file = fopen("park.schema", "rb");
    CHECK(file);
    size_t size = fread(schema, 1, sizeof schema, file);
    fclose(file);
    OK(gr_check_abi(GR_ABI_VERSION));
    OK(gr_game_create("park", "1", (gr_bytes){schema, size}, &game));
    OK(gr_game_find_type(game, "park.Stick", &STICK));
    OK(gr_game_find_type(game, "park.Odometer", &ODOMETER));
    OK(gr_game_find_type(game, "park.Ball", &BALL));
    OK(gr_game_find_type(game, "park.Sign", &SIGN));
    OK(gr_game_find_type(game, "park.Chat", &CHAT));
    gr_uuid walker = {.bytes[15] = 1};
    gr_message odometer = {.type = ODOMETER};
    OK(gr_game_add_prefab(game, walker, &(gr_blueprint){.components = &odometer, .component_count = 1}));
    OK(gr_game_add_class(game, "", walker));
    OK(gr_game_add_level(game, "lawn"));
    OK(gr_game_add_level_text(game, POND, "pond.toml"));
}

Encoded encode_number(uint32_t value) {
    Encoded encoded = {{0x08}, 1};
    for (; value >= 0x80; value >>= 7) {
        encoded.data[encoded.size++] = (uint8_t)(value | 0x80);
    }
    encoded.data[encoded.size++] = (uint8_t)value;
    return encoded;
}

Encoded encode_text(const char *text) {
    Encoded encoded = {{0x0a, (uint8_t)strlen(text)}, 2 + strlen(text)};
    memcpy(encoded.data + 2, text, strlen(text));
    return encoded;
}

gr_bytes bytes_of(const Encoded *encoded) {
    return (gr_bytes){encoded->data, encoded->size};
}

uint32_t number_in(gr_bytes bytes) {
    const uint8_t *data = bytes.data;
    uint32_t value = 0;
    for (size_t at = 1; at < bytes.size; at++) {
        value |= (uint32_t)(data[at] & 0x7f) << (7 * (at - 1));
    }
    return value;
}

bool has_text(gr_bytes bytes, const char *text) {
    Encoded wanted = encode_text(text);
    return bytes.size == wanted.size && memcmp(bytes.data, wanted.data, wanted.size) == 0;
}

static void walk(gr_world world, const gr_input *input, float dt) {
    // A Stick has a float after the tag 0x0d, and then true after the tag 0x10. A default is left out.
    const uint8_t *data = input->input.bytes.data;
    size_t size = input->input.bytes.size;
    gr_move move = {.entity = input->body, .pose = input->pose};
    if (size >= 5) {
        float x;
        memcpy(&x, data + 1, sizeof x);
        move.pose.position[0] += x * dt;
        OK(gr_world_move(world, &move, 1));
        gr_bytes odometer;
        OK(gr_world_get(world, input->body, ODOMETER, &odometer));
        Encoded steps = encode_number(number_in(odometer) + 1);
        OK(gr_world_set(world, input->body, (gr_message){ODOMETER, bytes_of(&steps)}));
    }
    if (size == 2 || size == 7) {
        gr_message ball = {.type = BALL};
        gr_blueprint blueprint = {.pose = &move.pose, .components = &ball, .component_count = 1};
        blueprint.owner = input->player;
        blueprint.flags = GR_PREDICTED_SPAWN;
        OK(gr_world_spawn(world, &blueprint, NULL));
        OK(gr_world_raise(world, (gr_message){.type = CHAT}));
    }
}

static void step(void *user, gr_world world) {
    Peer *peer = user;
    gr_world_info info;
    OK(gr_world_get_info(world, &info));
    peer->gaps += info.is_replay && info.frame != peer->last_frame + 1;
    peer->last_frame = info.frame;

    const gr_input *inputs;
    size_t count;
    OK(gr_world_inputs(world, &inputs, &count));
    for (size_t i = 0; i < count; i++) {
        walk(world, &inputs[i], info.dt);
    }
    const gr_entity_info *balls;
    OK(gr_world_find(world, &(gr_query){.types = &BALL, .type_count = 1, .only_simulated = true}, &balls, &count));
    for (size_t i = 0; i < count; i++) {
        gr_move move = {.entity = balls[i].entity, .pose = balls[i].pose};
        move.pose.position[2] = fminf(move.pose.position[2] + 0.25f, 5);
        OK(gr_world_move(world, &move, 1));
    }
}

// A snapshot is on the heap, so the sanitizer finds one that is forgotten twice or never.
static void *save(void *user) {
    uint64_t *snapshot = malloc(sizeof *snapshot);
    *snapshot = ((Peer *)user)->last_frame;
    return snapshot;
}

static void restore(void *user, void *snapshot) {
    ((Peer *)user)->last_frame = *(uint64_t *)snapshot;
}

static void forget(void *user, void *snapshot) {
    (void)user;
    free(snapshot);
}

static void hear(Peer *peer, const gr_event *event) {
    if (event->kind == GR_EVENT_COMPONENT_CHANGED && event->message.type == ODOMETER) {
        return;
    }
    CHECK(peer->heard_count < sizeof peer->heard / sizeof *peer->heard);
    Heard *heard = &peer->heard[peer->heard_count++];
    heard->event = *event;
    snprintf(heard->name, sizeof heard->name, "%s", event->name);
    snprintf(heard->text, sizeof heard->text, "%s", event->text);
    gr_bytes bytes = event->message.type ? event->message.bytes : event->bytes;
    CHECK(bytes.size <= sizeof heard->bytes.data);
    heard->bytes.size = bytes.size;
    if (bytes.size) {
        memcpy(heard->bytes.data, bytes.data, bytes.size);
    }
}

static void on_event(void *user, gr_world world, const gr_event *event) {
    (void)world;
    hear(user, event);
}

Peer *new_peer(void) {
    Peer *peer = peers[peer_count++] = calloc(1, sizeof(Peer));
    peer->rules = (gr_rules){
        .user = peer, .step = step, .save = save, .restore = restore, .forget = forget, .on_event = on_event};
    return peer;
}

void free_peers(void) {
    while (peer_count) {
        free(peers[--peer_count]);
    }
}

static size_t place_in_mirror(const Peer *peer, gr_entity entity) {
    size_t at = 0;
    while (at < peer->mirror_count && peer->mirror[at].entity != entity) {
        at++;
    }
    return at;
}

static void follow(Peer *peer, const gr_change *change) {
    size_t at = place_in_mirror(peer, change->entity);
    CHECK((at == peer->mirror_count) == (change->kind == GR_SPAWNED));
    peer->mirror[at] = *change;
    if (change->kind == GR_SPAWNED) {
        CHECK(++peer->mirror_count < sizeof peer->mirror / sizeof *peer->mirror);
    } else if (change->kind == GR_DESPAWNED) {
        peer->mirror[at] = peer->mirror[--peer->mirror_count];
    }
}

void play(void *user, gr_client client) {
    Peer *peer = user;
    Encoded stick = {{0x0d, 0, 0, 0, 0, 0x10, peer->kicks}, 7};
    memcpy(stick.data + 1, &peer->stick, sizeof peer->stick);
    peer->kicks = false;
    OK(gr_client_update(client, &(gr_message){STICK, bytes_of(&stick)}));

    const gr_event *events;
    size_t count;
    OK(gr_client_events(client, &events, &count));
    for (size_t i = 0; i < count; i++) {
        hear(peer, &events[i]);
    }
    const gr_change *changes;
    OK(gr_world_changes(peer->world, &changes, &count));
    for (size_t i = 0; i < count; i++) {
        follow(peer, &changes[i]);
    }
}

gr_sim start_sim(Peer *server) {
    gr_sim sim;
    OK(gr_sim_create(game, &(gr_sim_options){.rules = &server->rules, .seed = 3}, &sim));
    OK(gr_sim_world(sim, &server->world));
    return sim;
}

Peer *add_peer(gr_sim sim, gr_link link, gr_client_options options, Peer *peer, const char *url) {
    options.rules = &peer->rules;
    OK(gr_sim_add_client(sim, link, &options, &peer->client));
    OK(gr_client_world(peer->client, &peer->world));
    OK(gr_sim_drive(peer->client, play, peer));
    if (!url) {
        OK(gr_sim_url(sim, &url));
    }
    OK(gr_client_open(peer->client, url));
    return peer;
}

Peer *join(gr_sim sim, gr_link link) {
    Peer *peer = add_peer(sim, link, (gr_client_options){0}, new_peer(), NULL);
    OK(gr_sim_run(sim, 4));
    CHECK(info_of(peer).is_playing);
    return peer;
}

gr_client_info info_of(const Peer *peer) {
    gr_client_info info;
    OK(gr_client_get_info(peer->client, &info));
    return info;
}

gr_player player_of(const Peer *peer) {
    return last_heard(peer, GR_EVENT_CONNECTED)->event.player;
}

gr_entity_info entity_in(gr_world world, gr_entity entity) {
    gr_entity_info info;
    OK(gr_world_entity(world, entity, &info));
    return info;
}

size_t count_with(gr_world world, gr_type type) {
    const gr_entity_info *found;
    size_t count;
    OK(gr_world_find(world, &(gr_query){.types = &type, .type_count = 1}, &found, &count));
    return count;
}

size_t count_heard(const Peer *peer, gr_event_kind kind) {
    size_t count = 0;
    for (size_t i = 0; i < peer->heard_count; i++) {
        count += peer->heard[i].event.kind == kind;
    }
    return count;
}

const Heard *last_heard(const Peer *peer, gr_event_kind kind) {
    for (size_t i = peer->heard_count; i-- > 0;) {
        if (peer->heard[i].event.kind == kind) {
            return &peer->heard[i];
        }
    }
    fprintf(stderr, "no event of kind %u was heard\n", (unsigned)kind);
    _Exit(1);
}

void check_mirror(const Peer *peer) {
    const gr_entity_info *entities;
    size_t count;
    OK(gr_world_find(peer->world, NULL, &entities, &count));
    CHECK(count == peer->mirror_count);
    for (size_t i = 0; i < count; i++) {
        size_t at = place_in_mirror(peer, entities[i].entity);
        CHECK(at < count && memcmp(&peer->mirror[at].pose, &entities[i].drawn_pose, sizeof(gr_pose)) == 0);
    }
}
