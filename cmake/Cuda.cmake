# The driver and NVML are loaded at run time, so the product needs only their headers.
find_program(NVCC nvcc HINTS ${PROJECT_SOURCE_DIR}/.tools/cuda/bin /usr/local/cuda/bin REQUIRED)
file(REAL_PATH ${NVCC} nvcc_file)
cmake_path(GET nvcc_file PARENT_PATH nvcc_folder)
find_path(CUDA_INCLUDE cuda.h HINTS ${nvcc_folder}/../include /usr/local/cuda/include REQUIRED)
find_path(NVML_INCLUDE nvml.h HINTS ${CUDA_INCLUDE} ${PROJECT_SOURCE_DIR}/.tools/cuda/include REQUIRED)

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${CUDA_INCLUDE} ${NVML_INCLUDE})
