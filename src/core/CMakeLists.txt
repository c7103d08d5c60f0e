file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cotenant_core STATIC ${sources})
target_include_directories(cotenant_core PUBLIC ${PROJECT_SOURCE_DIR}/src)
