#pragma once

#include <nvml.h>

#include "device/shared_library.hpp"

// Calls NVML and returns its result: much of what it offers depends on the card and on the user's rights.
#define COTENANT_NVML(nvml, name, ...) COTENANT_FUNCTION((nvml).library(), name)(__VA_ARGS__)

namespace cotenant {

// NVML, initialized for the rest of the process. It makes no context and is no MPS client.
class Nvml {
 public:
  Nvml() { check(COTENANT_FUNCTION(library_, nvmlInit)()); }

  [[nodiscard]] const SharedLibrary& library() const { return library_; }

  void check(nvmlReturn_t result) const {
    if (result == NVML_SUCCESS) return;
    throw UserError(std::string("NVML failed: ") + COTENANT_FUNCTION(library_, nvmlErrorString)(result) +
                    "; check that nvidia-smi works");
  }

 private:
  SharedLibrary library_{"libnvidia-ml.so.1"};
};

}  // namespace cotenant
