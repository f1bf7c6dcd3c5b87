# Installs what Cargo has built, with a CMake package and a pkg-config file.
cmake_minimum_required(VERSION 3.20)
project(Greenroom VERSION 0.1.0 LANGUAGES C)
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

get_filename_component(checkout "${PROJECT_SOURCE_DIR}/../.." ABSOLUTE)
set(GREENROOM_BUILT "${checkout}/target/release" CACHE PATH "The folder into which Cargo has built")

set(command "greenroom${CMAKE_EXECUTABLE_SUFFIX}")
set(shared "${CMAKE_SHARED_LIBRARY_PREFIX}greenroom_c${CMAKE_SHARED_LIBRARY_SUFFIX}")
set(static "${CMAKE_STATIC_LIBRARY_PREFIX}greenroom_c${CMAKE_STATIC_LIBRARY_SUFFIX}")
foreach(file IN ITEMS ${command} ${shared} ${static})
    if(NOT EXISTS "${GREENROOM_BUILT}/${file}")
        message(FATAL_ERROR "${GREENROOM_BUILT} has no ${file}: run `cargo build --release -p greenroom -p greenroom-c`")
    endif()
endforeach()

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/Greenroom")
set(protos "${CMAKE_INSTALL_DATADIR}/greenroom/proto")
configure_package_config_file(
    cmake/GreenroomConfig.cmake.in GreenroomConfig.cmake
    INSTALL_DESTINATION "${package}"
    PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR protos
)
# Every later release keeps what an earlier one has.
write_basic_package_version_file(GreenroomConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH up_to_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
configure_file(cmake/greenroom.pc.in greenroom.pc @ONLY)

install(PROGRAMS "${GREENROOM_BUILT}/${command}" TYPE BIN)
install(FILES "${GREENROOM_BUILT}/${shared}" "${GREENROOM_BUILT}/${static}" TYPE LIB)
install(FILES include/greenroom.h TYPE INCLUDE)
install(DIRECTORY "${checkout}/proto/greenroom" DESTINATION "${protos}")
install(
    FILES "${PROJECT_BINARY_DIR}/GreenroomConfig.cmake" "${PROJECT_BINARY_DIR}/GreenroomConfigVersion.cmake"
    DESTINATION "${package}"
)
install(FILES "${PROJECT_BINARY_DIR}/greenroom.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
