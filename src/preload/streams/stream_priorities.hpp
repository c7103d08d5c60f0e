// Raises the priority of the program's own streams while its grant says so. That costs a launch only a comparison,
// where giving each launch a priority of its own would cost it a microsecond.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "preload/streams/partition_pool.hpp"

namespace cotenant::preload {

// What a grant with priority makes of one of the program's own.
[[nodiscard]] int raised(int priority);

class StreamPriorities {
 public:
  explicit StreamPriorities(const PartitionPool& pool) : pool_(pool) {}

  // Before each launch.
  void prepare(CUstream stream, bool may_overtake, CUcontext primary) {
    if (may_overtake && !has_seen(stream)) raise(stream, primary);
    if (!may_overtake && count_ != 0) restore();
  }
  // Also before the program changes or destroys a stream, and before a capture, which would keep our priority.
  [[gnu::noinline]] void restore();

 private:
  struct Raised {
    std::atomic<CUstream> stream;
    int own = 0;
  };

  // Whether `raise` has nothing to do. No other thread could restore a per-thread stream, so those stay as they are.
  [[nodiscard]] bool has_seen(CUstream stream) const {
    const auto is_it = [stream](const Raised& each) { return each.stream.load(std::memory_order_relaxed) == stream; };
    return std::ranges::any_of(raised_, is_it) || stream == CU_STREAM_PER_THREAD || count_ == raised_.size() ||
           pool_.has_captures();
  }
  [[gnu::noinline]] void raise(CUstream stream, CUcontext primary);

  const PartitionPool& pool_;
  std::mutex mutex_;
  std::array<Raised, 8> raised_;
  std::atomic<std::size_t> count_;
  CUcontext primary_ = nullptr;
};

}  // namespace cotenant::preload
