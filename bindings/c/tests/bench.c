// What the C library adds to a client's update with 1,000 moving proxies. Run it in the folder of park.schema.
#include "park.h"

#include <time.h>

enum { PROXIES = 1000, MOST_UPDATES = 8000 };

typedef struct {
    const char *name;
    bool reads;
    gr_world world;
    double micros[MOST_UPDATES];
    size_t count;
} Timed;

static volatile float drawn;

// The workload of the library's own `client` benchmark: all circle the origin.
static void circle(void *user, gr_world world) {
    (void)user;
    static gr_move moves[2 * PROXIES];
    const gr_entity_info *entities;
    size_t count;
    OK(gr_world_find(world, NULL, &entities, &count));
    for (size_t i = 0; i < count; i++) {
        float x = entities[i].pose.position[0], z = entities[i].pose.position[2], half = atan2f(x, z) / 2;
        gr_pose pose = {{x - z * 0.004f, 0, z + x * 0.004f}, {0, sinf(half), 0, cosf(half)}};
        moves[i] = (gr_move){.entity = entities[i].entity, .pose = pose};
    }
    OK(gr_world_move(world, moves, count));
}

static double micros(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void update(void *user, gr_client client) {
    Timed *timed = user;
    const gr_event *events;
    const gr_change *changes;
    size_t count;
    double began = micros();
    OK(gr_client_update(client, NULL));
    if (timed->reads) {
        OK(gr_client_events(client, &events, &count));
        OK(gr_world_changes(timed->world, &changes, &count));
        for (size_t i = 0; i < count; i++) {
            drawn = changes[i].pose.position[0];
        }
    }
    CHECK(timed->count < MOST_UPDATES);
    timed->micros[timed->count++] = micros() - began;
}

static int compare(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

int main(void) {
    declare_park();
    OK(gr_game_set_settings(game, "version = 1\nworld.byte_budget = 0", "settings"));
    gr_sim sim;
    gr_world world;
    const char *url;
    OK(gr_sim_create(game, &(gr_sim_options){.rules = &(gr_rules){.step = circle}}, &sim));
    OK(gr_sim_world(sim, &world));
    OK(gr_sim_url(sim, &url));
    for (int n = 0; n < PROXIES; n++) {
        gr_pose pose = {.position = {10 + (float)(n % 997) / 30, 0, (float)(n % 13)}};
        gr_blueprint proxy = {.pose = &pose, .prefab.bytes[15] = 1, .flags = GR_ALWAYS_RELEVANT};
        OK(gr_world_spawn(world, &proxy, NULL));
    }
    static Timed runs[] = {{.name = "Alone"}, {.name = "With its events and every change", .reads = true}};
    for (int i = 0; i < 2; i++) {
        gr_client client;
        OK(gr_sim_add_client(sim, CLEAN, &(gr_client_options){.is_spectator = true}, &client));
        OK(gr_client_world(client, &runs[i].world));
        OK(gr_client_open(client, url));
        OK(gr_sim_drive(client, update, &runs[i]));
    }
    OK(gr_sim_run(sim, 60));

    puts("| An update | Median, µs |\n|---|---|");
    for (int i = 0; i < 2; i++) {
        CHECK(count_with(runs[i].world, ODOMETER) == PROXIES);
        qsort(runs[i].micros, runs[i].count, sizeof(double), compare);
        printf("| %s | %.1f |\n", runs[i].name, runs[i].micros[runs[i].count / 2]);
    }
    OK(gr_sim_destroy(sim));
    OK(gr_game_destroy(game));
}
