#pragma once

#include <sys/mman.h>

#include <memory>

#include "os/descriptor.hpp"

namespace cotenant {

struct Unmap {
  template <class Layout>
  void operator()(Layout* mapped) const {
    munmap(mapped, sizeof(Layout));
  }
};

template <class Layout>
using Mapping = std::unique_ptr<Layout, Unmap>;

// Shared and writable. The file must be sealed at that size, or whoever cut it short would end this process.
template <class Layout>
Mapping<Layout> map_shared(const Descriptor& file) {
  void* memory = mmap(nullptr, sizeof(Layout), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  checked(memory == MAP_FAILED ? -1 : 0, "map shared memory");
  return Mapping<Layout>(static_cast<Layout*>(memory));
}

}  // namespace cotenant
