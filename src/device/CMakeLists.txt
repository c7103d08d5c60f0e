file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cotenant_device STATIC ${sources})
target_link_libraries(cotenant_device PUBLIC cotenant_core PRIVATE cuda_headers ${CMAKE_DL_LIBS})
