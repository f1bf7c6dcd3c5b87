// A dedicated server, stepped from its own loop.
#include <chrono>
#include <thread>

#include "game.hpp"

void serve(const Game &game, const char *address) {
    gr_server_options options{};
    options.bind = address;
    gr_server server;
    check(gr_server_create(game.handle, &options, &server));
    check(gr_server_open_world(server, "main", "meadow", &game.rules, nullptr));
    const char *url;
    check(gr_server_url(server, &url));
    std::cout << url << std::endl;

    while (true) {
        double wait;
        check(gr_server_update(server, &wait));
        std::this_thread::sleep_for(std::chrono::duration<double>(wait));
    }
}
