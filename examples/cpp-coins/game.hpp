// What the server and the client share.
#pragma once

#include <greenroom.h>

#include <cstdlib>
#include <iostream>
#include <string>

#include "coins.pb.h"

// It does not throw, as no exception may leave a callback.
inline void check(gr_status status) {
    if (status != GR_OK) {
        std::cerr << gr_last_error() << '\n';
        std::exit(EXIT_FAILURE);
    }
}

template <class Message>
Message decode(gr_bytes bytes) {
    Message message;
    message.ParseFromArray(bytes.data, static_cast<int>(bytes.size));
    return message;
}

inline gr_message message_of(gr_type type, const std::string &bytes) {
    return {type, {bytes.data(), bytes.size()}};
}

struct Game {
    Game();
    ~Game();
    Game(const Game &) = delete;
    Game &operator=(const Game &) = delete;

    gr_game handle{};
    gr_type walk{}, purse{}, coin{};
    gr_rules rules{};
};

// Serves until the process is stopped.
[[noreturn]] void serve(const Game &game, const char *address);

// Walks to coins until it has three. Returns whether it got them.
bool play(const Game &game, const char *url);
