set(fatbin ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/model_kernels.fatbin)
add_custom_command(
  OUTPUT ${fatbin}
  COMMAND ${NVCC} --fatbin -std=c++20 -gencode arch=compute_90,code=sm_90 -gencode arch=compute_90,code=compute_90
          -o ${fatbin} ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu
  DEPENDS kernels.cu
  VERBATIM)
add_custom_target(model_kernels ALL DEPENDS ${fatbin})
add_dependencies(cotenant-workload model_kernels)

# The native workloads again, for settling.py. Machine code for sm_90a was not compiled from PTX for plain sm_90.
set(native ${PROJECT_SOURCE_DIR}/bench/native)
set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/opaque.fatbin)
add_custom_command(
  OUTPUT ${fatbin}
  COMMAND ${NVCC} --fatbin --no-compress -std=c++20 -gencode arch=compute_90a,code=sm_90a
          -gencode arch=compute_90,code=compute_90 -o ${fatbin} ${native}/kernels.cu
  DEPENDS ${native}/kernels.cu ${native}/shapes.hpp
  VERBATIM)
set_source_files_properties(${native}/gpu.cpp PROPERTIES
  OBJECT_DEPENDS ${fatbin} COMPILE_DEFINITIONS KERNELS_FATBIN="${fatbin}")
add_executable(cotenant-workload-opaque ${native}/gpu.cpp ${fatbin})
target_link_libraries(cotenant-workload-opaque PRIVATE cuda_headers ${CMAKE_DL_LIBS}
                      "$<FILTER:$<TARGET_OBJECTS:cotenant-workload>,EXCLUDE,/gpu\\.cpp>")
set_target_properties(cotenant-workload-opaque PROPERTIES ENABLE_EXPORTS ON EXPORT_COMPILE_COMMANDS OFF)
add_dependencies(cotenant-workload-opaque cotenant-workload)
