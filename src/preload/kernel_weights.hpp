#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <unordered_map>
#include <utility>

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
  // The one call that needs no lock. 0 if this work has not been looked up lately.
  [[nodiscard]] std::int64_t recall(const Work& work) const {
    const std::uint64_t hash = Hash{}(work);
    const std::uint64_t note = notes_[hash % notes_.size()].load(std::memory_order_relaxed);
    return (note ^ hash) <= kHeaviest ? static_cast<std::int64_t>(note & kHeaviest) : 0;
  }

  [[nodiscard]] std::int64_t look_up(const Work& work) {
    std::int64_t weight = kUnknown;
    if (const auto exact = by_work_.find(work); exact != by_work_.end()) {
      weight = exact->second.scaled_to(work.size);
    } else if (const auto kin = by_code_.find(work.code); kin != by_code_.end()) {
      weight = kin->second.scaled_to(work.size);
    }
    const std::uint64_t hash = Hash{}(work);
    if (std::cmp_less_equal(weight, kHeaviest)) notes_[hash % notes_.size()] = (hash & ~kHeaviest) | weight;
    return weight;
  }

  // After learning, and before the weights are relied on.
  void drop_notes() {
    for (std::atomic<std::uint64_t>& note : notes_) note.store(0, std::memory_order_relaxed);
  }

  void learn(const Work& work, double measured_ns) {
    if (by_work_.size() < kMostEntries || by_work_.contains(work)) by_work_[work].add(measured_ns, work.size);
    if (by_code_.size() < kMostEntries || by_code_.contains(work.code)) by_code_[work.code].add(measured_ns, work.size);
  }

  void clear() {
    by_work_.clear();
    by_code_.clear();
  }

 private:
  static constexpr std::int64_t kUnknown = 50'000;
  static constexpr std::uint64_t kHeaviest = 0xffff'ffff;  // that a note holds; its upper half is the work's hash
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
      constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
      return (reinterpret_cast<std::uintptr_t>(work.code) * kGoldenRatio + work.size) * kGoldenRatio;
    }
  };

  std::array<std::atomic<std::uint64_t>, 1021> notes_{};
  std::unordered_map<Work, Total, Hash> by_work_;
  std::unordered_map<const void*, Total> by_code_;
};

}  // namespace cotenant::preload
