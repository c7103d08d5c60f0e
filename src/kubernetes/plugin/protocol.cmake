# The target kubelet_protocol: gRPC, and the code that it generates from this folder's services.
find_package(PkgConfig REQUIRED)
pkg_check_modules(GRPC REQUIRED grpc++_unsecure protobuf-lite re2 libcares)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/kubelet)
file(MAKE_DIRECTORY ${generated})
add_library(kubelet_protocol STATIC)
foreach(name dra registration runtime)
  set(sources ${generated}/${name}.pb.cc ${generated}/${name}.grpc.pb.cc)
  add_custom_command(OUTPUT ${sources} ${generated}/${name}.pb.h ${generated}/${name}.grpc.pb.h
                     COMMAND ${PROTOC} -I${CMAKE_CURRENT_LIST_DIR} --cpp_out=${generated} --grpc_out=${generated}
                             --plugin=protoc-gen-grpc=${GRPC_PLUGIN} ${name}.proto
                     DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${name}.proto)
  target_sources(kubelet_protocol PRIVATE ${sources})
endforeach()
target_compile_options(kubelet_protocol PRIVATE -w -O0)  # it runs twice for each pod
target_include_directories(kubelet_protocol SYSTEM PUBLIC ${generated})

# Static, so that the packages need no particular release of these.
set(archives ${GRPC_STATIC_LIBRARIES} upb address_sorting z)
list(REMOVE_DUPLICATES archives)
list(REMOVE_ITEM archives atomic pthread rt m dl)
list(TRANSFORM archives REPLACE "(.+)" ":lib\\1.a")
list(JOIN archives , archives)
target_link_libraries(kubelet_protocol PUBLIC "$<LINK_GROUP:RESCAN,${archives}>" Threads::Threads)
