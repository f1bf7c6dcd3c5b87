// Run it in the folder of park.schema, with the path of rust-peer.
#include "park.h"

int main(int count, char **arguments) {
    CHECK(count == 2);
    declare_park();
    test_boundary();
    test_play();
    test_sessions();
    test_hubs();
    test_sockets(arguments[1]);
    OK(gr_game_destroy(game));
    puts("all passed");
}
