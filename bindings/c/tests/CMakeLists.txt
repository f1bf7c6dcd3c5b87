# The C tests and the benchmark. They use the installed package, as a game does.
cmake_minimum_required(VERSION 3.20)
project(GreenroomTests LANGUAGES C)
find_package(Greenroom REQUIRED)
add_compile_options(-std=c11 -Wall -Wextra -Wpedantic -Werror)

add_executable(tests main.c park.c boundary.c hubs.c play.c sessions.c sockets.c)
greenroom_schema(tests park.schema ../../bevy/tests/park.proto)
target_link_libraries(tests PRIVATE Greenroom::shared Threads::Threads m)
target_compile_options(tests PRIVATE -g -fsanitize=address,undefined -fno-sanitize-recover=all)
target_link_options(tests PRIVATE -fsanitize=address,undefined)

add_executable(bench bench.c park.c)
add_dependencies(bench tests)
target_link_libraries(bench PRIVATE Greenroom::shared m)
target_compile_options(bench PRIVATE -O2)
