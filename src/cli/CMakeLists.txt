find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cotenant ${sources})
target_link_libraries(cotenant PRIVATE cotenant_daemon CLI11::CLI11)
