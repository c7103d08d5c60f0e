#pragma once

#include <cstdint>
#include <unordered_map>

namespace cotenant::preload {

// Something launched: a kernel with its number of threads, or a graph.
struct Work {
  const void* code = nullptr;
  std::uint64_t size = 1;
  bool operator==(const Work&) const = default;
};

// How long each kind of work takes alone on the whole card. A size never timed is scaled from its kernel's others.
class KernelWeights {
 public:
  [[nodiscard]] std::int64_t nanoseconds(const Work& work) const {
    if (const auto exact = by_work_.find(work); exact != by_work_.end()) return exact->second.scaled_to(work.size);
    if (const auto kin = by_code_.find(work.code); kin != by_code_.end()) return kin->second.scaled_to(work.size);
    return kUnknown;
  }

  void learn(const Work& work, double measured_ns) {
    if (by_work_.size() < kMostEntries || by_work_.contains(work)) by_work_[work].add(measured_ns, work.size);
    if (by_code_.size() < kMostEntries || by_code_.contains(work.code)) by_code_[work.code].add(measured_ns, work.size);
  }

  void clear() { *this = {}; }

 private:
  static constexpr std::int64_t kUnknown = 50'000;
  static constexpr std::size_t kMostEntries = 4096;

  struct Total {
    double ns = 0;
    double size = 0;

    void add(double more_ns, std::uint64_t more_size) {
      ns += more_ns;
      size += static_cast<double>(more_size);
    }
    [[nodiscard]] std::int64_t scaled_to(std::uint64_t wanted) const {
      return 1 + static_cast<std::int64_t>(ns * static_cast<double>(wanted) / size);
    }
  };
  struct Hash {
    std::size_t operator()(const Work& work) const {
      return reinterpret_cast<std::uintptr_t>(work.code) * 31 + work.size;
    }
  };

  std::unordered_map<Work, Total, Hash> by_work_;
  std::unordered_map<const void*, Total> by_code_;
};

}  // namespace cotenant::preload
