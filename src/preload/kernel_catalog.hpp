#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "preload/partition_pool.hpp"

namespace cotenant::preload {

struct KernelShape {
  CUfunction function = nullptr;  // or a CUkernel
  std::uint64_t blocks = 1;
  unsigned threads = 1;
  unsigned shared_bytes = 0;
  unsigned cluster = 1;
  bool cooperative = false;
};

// Knows where each kernel came from, and so whether it can run on fewer SMs than it was written for.
class KernelCatalog {
 public:
  explicit KernelCatalog(CUdevice device);

  // `code` is a module or a library; `loader` is an address in whoever loaded it.
  void add_image(const void* code, const void* image, const void* loader);
  void add_file(const void* code, const char* path);
  // `part` is a module or a function taken from a library or one of its kernels.
  void add_part(const void* part, const void* whole);
  void remove(const void* code);
  void clear();

  // Its peers on other GPUs wait for it, so it is neither held nor narrowed.
  [[nodiscard]] bool is_collective(CUfunction function);
  [[nodiscard]] bool fits(const KernelShape& shape, const Partition& partition);

 private:
  struct Origin;
  struct Kernel {
    std::string name;
    std::shared_ptr<Origin> origin;
    bool is_collective = false;
    unsigned cluster = 1;  // as compiled
    std::optional<bool> never_waits;
    std::uint64_t occupancy_key = 0;
    int occupancy = 0;
  };

  // These two let go of the lock while the driver may be loading the kernel.
  Kernel& kernel_of(CUfunction function, std::unique_lock<std::mutex>& lock);
  int occupancy_of(const KernelShape& shape, std::unique_lock<std::mutex>& lock);
  [[nodiscard]] bool never_waits(Kernel& kernel) const;
  [[nodiscard]] std::shared_ptr<Origin> origin_of(const void* code) const;

  unsigned architecture_;
  int card_sms_;
  std::mutex mutex_;
  std::unordered_map<const void*, std::shared_ptr<Origin>> origins_;
  std::unordered_map<CUfunction, Kernel> kernels_;
};

}  // namespace cotenant::preload
