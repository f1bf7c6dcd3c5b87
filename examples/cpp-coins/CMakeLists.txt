cmake_minimum_required(VERSION 3.20)
project(Coins LANGUAGES C CXX)
find_package(Greenroom 0.1 REQUIRED)
find_package(Protobuf REQUIRED)

add_executable(coins main.cpp game.cpp client.cpp server.cpp)
target_compile_features(coins PRIVATE cxx_std_17)
target_link_libraries(coins PRIVATE Greenroom::static protobuf::libprotobuf)

# The schema that Greenroom loads.
greenroom_schema(coins coins.schema coins.proto)
target_compile_definitions(coins PRIVATE SCHEMA_FILE="${PROJECT_BINARY_DIR}/coins.schema")

# The game's ordinary protobuf classes, and those of the options that it imports.
set(classes coins.pb.cc greenroom/options.pb.cc)
add_custom_command(
    OUTPUT ${classes}
    COMMAND protobuf::protoc --cpp_out . -I "${PROJECT_SOURCE_DIR}" -I "${Greenroom_PROTO_DIR}"
            coins.proto greenroom/options.proto
    DEPENDS coins.proto
)
target_sources(coins PRIVATE ${classes})
target_include_directories(coins SYSTEM PRIVATE "${PROJECT_BINARY_DIR}")
