#pragma once

#include <cuda.h>

#include <source_location>
#include <stdexcept>
#include <string>

namespace support {

// Throws if a driver call failed, which GoogleTest reports as the test's failure.
inline void check(CUresult result, std::source_location where = std::source_location::current()) {
  if (result == CUDA_SUCCESS) return;
  const char* name = "an unknown error";
  cuGetErrorName(result, &name);
  throw std::runtime_error(std::string(where.file_name()) + ":" + std::to_string(where.line()) + ": " +
                           (name != nullptr ? name : "error") + " (" + std::to_string(result) + ")");
}

}  // namespace support
