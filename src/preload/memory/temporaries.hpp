// Buffers that a program allocates and frees at every step, as Thrust does. Mapping one costs tens of microseconds more
// than the driver's allocator, and it is gone before it could move, so it is left to the driver.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "preload/memory/quota.hpp"

namespace cotenant::preload {

class Temporaries {
 public:
  // Whether an allocation of this size is likely to be one.
  [[nodiscard]] bool expects(std::uint64_t bytes);
  void note_left_to_driver(const std::shared_ptr<Charge>& charge);
  void note_freed(const Charge& charge);

 private:
  std::mutex mutex_;
  int streak_ = 0;  // of brief lives, each soon after the last
  std::uint64_t largest_ = 0;
  Moment last_freed_at_;
  std::vector<std::weak_ptr<Charge>> with_driver_;
};

}  // namespace cotenant::preload
