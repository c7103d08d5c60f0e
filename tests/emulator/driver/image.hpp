// Reads the kernels' names and parameters from PTX text, a cubin, or a fatbin of either.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

namespace emulator {

struct Parameter {
  std::size_t offset = 0;
  std::size_t size = 0;
};

struct Signature {
  std::string name;
  std::vector<Parameter> parameters;
  std::array<unsigned, 3> cluster{};  // zeros unless fixed at compile time
};

// Fails with CUDA_ERROR_INVALID_IMAGE on anything else.
std::vector<Signature> read_image(const void* image);

}  // namespace emulator
