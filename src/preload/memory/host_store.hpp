// The host memory that holds what has left the card: private, pinned, and left out of a fork.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <span>

#include "core/time.hpp"
#include "preload/memory/pages.hpp"

namespace cotenant::preload {

// It grows by slabs of huge pages, which several threads touch and register. That is over ten times as fast as
// cuMemHostAlloc, and still slower than the link, so slabs are kept for a while after their data has gone back.
class HostStore {
 public:
  static constexpr std::uint64_t kSlabBytes = 64 * kMiB;

  explicit HostStore(std::atomic<std::uint64_t>& reported_bytes) : bytes_(reported_bytes) {}

  // How many pages it could give if it grew to `limit` bytes, as far as the host has room.
  [[nodiscard]] std::uint64_t capacity(std::uint64_t limit);
  // Starts to make that many pages ready.
  void prepare(std::uint64_t pages, CUcontext context);
  // The lowest free page. It waits for one that is being prepared, and is null if none comes.
  [[nodiscard]] std::byte* take();
  // Once it returns, no thread is preparing any.
  void stop_preparing();
  void give_back(std::span<std::byte*> pages);

  // One copy may not reach from one registration into the next.
  [[nodiscard]] bool starts_slab(std::byte* page);
  [[nodiscard]] bool has_spare();
  // Frees slabs that hold nothing, until it is within the limit. Each may wait for the GPU, so it returns false if
  // it has more to free at the deadline.
  bool shrink_to(std::uint64_t limit, Moment deadline = Moment::max());
  // Before the context ends. The data stays, in pageable memory.
  void unregister_all();

 private:
  struct Slab {
    std::uint64_t used_pages = 0;
    bool is_registered = false;
  };
  void prepare_slabs(CUcontext context);
  Slab& slab_of(std::byte* page) { return std::prev(slabs_.upper_bound(page))->second; }
  void release(std::byte* slab);

  std::atomic<std::uint64_t>& bytes_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::byte*, Slab> slabs_;
  std::set<std::byte*> free_pages_;
  std::deque<std::byte*> unprepared_;
  int preparers_ = 0;
};

}  // namespace cotenant::preload
