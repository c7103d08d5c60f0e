find_package(Boost CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cotenant_daemon STATIC ${sources})
target_link_libraries(cotenant_daemon PUBLIC cotenant_policy cotenant_protocol cotenant_device cotenant_store
                                      PRIVATE Boost::headers)
if(COTENANT_SANITIZE STREQUAL "thread")
  # Asio's fences are invisible to the sanitizer, and its locks are not.
  set_source_files_properties(server.cpp PROPERTIES COMPILE_OPTIONS -Wno-tsan)
endif()
