// Players walk and collect coins.
#include "game.hpp"

int main(int count, char **arguments) {
    std::string command = count > 1 ? arguments[1] : "";
    const char *argument = count > 2 ? arguments[2] : nullptr;
    Game game;
    if (command == "server") {
        serve(game, argument);
    }
    if (command == "client") {
        // A level's name is a Standalone session.
        return play(game, argument ? argument : "meadow") ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    std::cerr << "usage: coins server [ADDRESS] | coins client [URL]\n";
    return EXIT_FAILURE;
}
