// The rules.
#include "game.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iterator>
#include <vector>

namespace {

constexpr gr_uuid WALKER{{1}};
constexpr float SPEED = 5;
constexpr float REACH = 0.5f;
constexpr int COINS = 8;

// Runs on the server, and on each client to predict its own body.
void step(void *, gr_world world) {
    gr_world_info info;
    check(gr_world_get_info(world, &info));
    const gr_input *inputs;
    size_t count;
    check(gr_world_inputs(world, &inputs, &count));

    std::vector<gr_move> moves(count);
    for (size_t i = 0; i < count; i++) {
        auto walk = decode<coins::Walk>(inputs[i].input.bytes);
        moves[i].entity = inputs[i].body;
        moves[i].pose = inputs[i].pose;
        // An input is the client's word, so it is held to the stick's range.
        moves[i].pose.position[0] += std::clamp(walk.x(), -1.0f, 1.0f) * SPEED * info.dt;
        moves[i].pose.position[2] += std::clamp(walk.z(), -1.0f, 1.0f) * SPEED * info.dt;
    }
    check(gr_world_move(world, moves.data(), moves.size()));
}

void drop_coin(const Game &game, gr_world world, float angle) {
    gr_pose pose{{4 * std::cos(angle), 0, 4 * std::sin(angle)}, {0, 0, 0, 1}};
    gr_message coin{game.coin, {}};
    gr_blueprint blueprint{};
    blueprint.pose = &pose;
    blueprint.components = &coin;
    blueprint.component_count = 1;
    check(gr_world_spawn(world, &blueprint, nullptr));
}

void on_event(void *user, gr_world world, const gr_event *event) {
    if (event->kind == GR_EVENT_LEVEL_LOADED) {
        for (int n = 0; n < COINS; n++) {
            drop_coin(*static_cast<Game *>(user), world, static_cast<float>(n));
        }
    }
}

void collect(const Game &game, gr_world world, const gr_input &player) {
    gr_query query{};
    query.types = &game.coin;
    query.type_count = 1;
    query.radius = REACH;
    std::copy_n(player.pose.position, 3, query.centre);
    const gr_entity_info *found;
    size_t count;
    check(gr_world_find(world, &query, &found, &count));

    for (size_t i = 0; i < count; i++) {
        gr_bytes bytes;
        check(gr_world_get(world, player.body, game.purse, &bytes));
        auto purse = decode<coins::Purse>(bytes);
        purse.set_coins(purse.coins() + 1);
        check(gr_world_set(world, player.body, message_of(game.purse, purse.SerializeAsString())));
        check(gr_world_despawn(world, found[i].entity));
        // The next lies a third of the way round.
        drop_coin(game, world, std::atan2(query.centre[2], query.centre[0]) + 2);
    }
}

// Runs only where the authority is.
void on_frame(void *user, gr_world world) {
    const gr_input *players;
    size_t count;
    check(gr_world_inputs(world, &players, &count));
    for (size_t i = 0; i < count; i++) {
        collect(*static_cast<Game *>(user), world, players[i]);
    }
}

}  // namespace

Game::Game() {
    check(gr_check_abi(GR_ABI_VERSION));
    std::ifstream file(SCHEMA_FILE, std::ios::binary);
    std::string schema(std::istreambuf_iterator<char>(file), {});
    check(gr_game_create("coins", "1", {schema.data(), schema.size()}, &handle));
    check(gr_game_find_type(handle, "coins.Walk", &walk));
    check(gr_game_find_type(handle, "coins.Purse", &purse));
    check(gr_game_find_type(handle, "coins.Coin", &coin));

    gr_message empty_purse{purse, {}};
    gr_blueprint walker{};
    walker.components = &empty_purse;
    walker.component_count = 1;
    check(gr_game_add_prefab(handle, WALKER, &walker));
    check(gr_game_add_class(handle, "", WALKER));
    check(gr_game_add_level(handle, "meadow"));

    rules.user = this;
    rules.step = step;
    rules.on_frame = on_frame;
    rules.on_event = on_event;
}

Game::~Game() {
    check(gr_game_destroy(handle));
}
