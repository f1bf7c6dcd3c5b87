// A predicting client. A map of things stands for its engine, and it steers itself.
#include <chrono>
#include <cmath>
#include <map>
#include <thread>

#include "game.hpp"

namespace {

constexpr unsigned ENOUGH_COINS = 3;

struct Thing {
    gr_pose pose;
    bool is_coin;
};

using Scene = std::map<gr_entity, Thing>;

void follow(const Game &game, gr_world world, Scene &scene) {
    const gr_change *changes;
    size_t count;
    check(gr_world_changes(world, &changes, &count));
    for (size_t i = 0; i < count; i++) {
        const gr_change &change = changes[i];
        if (change.kind == GR_DESPAWNED) {
            scene.erase(change.entity);
            continue;
        }
        Thing &thing = scene[change.entity];
        thing.pose = change.pose;
        if (change.kind != GR_MOVED) {
            gr_bytes coin;
            thing.is_coin = gr_world_get(world, change.entity, game.coin, &coin) == GR_OK;
        }
    }
}

coins::Walk toward_nearest_coin(const Scene &scene, gr_entity body) {
    coins::Walk walk;
    auto self = scene.find(body);
    if (self == scene.end()) {
        return walk;
    }
    float nearest = INFINITY;
    for (const auto &[entity, thing] : scene) {
        float x = thing.pose.position[0] - self->second.pose.position[0];
        float z = thing.pose.position[2] - self->second.pose.position[2];
        float distance = std::hypot(x, z);
        if (thing.is_coin && distance > 0 && distance < nearest) {
            nearest = distance;
            walk.set_x(x / distance);
            walk.set_z(z / distance);
        }
    }
    return walk;
}

// Notes the player's coins. Returns false when the session has ended.
bool hear(const Game &game, gr_client client, gr_world world, gr_entity body, unsigned &coins) {
    const gr_event *events;
    size_t count;
    check(gr_client_events(client, &events, &count));
    for (size_t i = 0; i < count; i++) {
        const gr_event &event = events[i];
        if (event.kind == GR_EVENT_CONNECT_FAILED || event.kind == GR_EVENT_DISCONNECTED) {
            std::cerr << event.text << '\n';
            return false;
        }
        if (event.kind == GR_EVENT_COMPONENT_CHANGED && event.entity == body) {
            gr_bytes purse;
            check(gr_world_get(world, body, game.purse, &purse));
            coins = decode<coins::Purse>(purse).coins();
            std::cout << "coins: " << coins << std::endl;
        }
    }
    return true;
}

}  // namespace

bool play(const Game &game, const char *url) {
    gr_client_options options{};
    options.rules = &game.rules;
    gr_client client;
    gr_world world;
    check(gr_client_create(game.handle, &options, &client));
    check(gr_client_world(client, &world));
    check(gr_client_open(client, url));

    Scene scene;
    gr_client_info info{};
    unsigned coins = 0;
    do {
        std::this_thread::sleep_for(std::chrono::duration<double>(info.until_next_frame));
        std::string walk = toward_nearest_coin(scene, info.body).SerializeAsString();
        gr_message input = message_of(game.walk, walk);
        check(gr_client_update(client, &input));
        check(gr_client_get_info(client, &info));
        follow(game, world, scene);
    } while (hear(game, client, world, info.body, coins) && coins < ENOUGH_COINS);

    std::cout << "rollbacks: " << info.rollbacks << '\n';
    check(gr_client_destroy(client));
    return coins >= ENOUGH_COINS;
}
