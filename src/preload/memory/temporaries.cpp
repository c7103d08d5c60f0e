#include "preload/memory/temporaries.hpp"

#include <algorithm>

#include "preload/memory/pages.hpp"

namespace cotenant::preload {
namespace {

// Beyond this, mapping takes under a thousandth of the time.
constexpr auto kBrief = 50ms;
// Loading a model or choosing a convolution frees a few buffers at once, and what comes next lasts.
constexpr int kLeastStreak = 32;
// One that lasts after all can never move, so there are no more of them than a context takes.
constexpr std::uint64_t kMostBytes = 512 * kMiB;

}  // namespace

bool Temporaries::expects(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (streak_ < kLeastStreak || bytes > largest_ || Clock::now() - last_freed_at_ > kBrief) return false;
  std::erase_if(with_driver_, [](const std::weak_ptr<Charge>& each) { return each.expired(); });
  for (const std::weak_ptr<Charge>& each : with_driver_) {
    if (const std::shared_ptr<Charge> charge = each.lock()) bytes += charge->bytes();
  }
  return bytes <= kMostBytes;
}

void Temporaries::note_left_to_driver(const std::shared_ptr<Charge>& charge) {
  const std::lock_guard lock(mutex_);
  with_driver_.push_back(charge);
}

void Temporaries::note_freed(const Charge& charge) {
  if (charge.bytes() < kPageBytes) return;
  const Moment now = Clock::now();
  if (now - charge.made_at > kBrief) return;
  const std::lock_guard lock(mutex_);
  if (now - std::exchange(last_freed_at_, now) > kBrief) {
    streak_ = 0;
    largest_ = 0;
  }
  streak_ = std::min(streak_ + 1, kLeastStreak);
  largest_ = std::max(largest_, charge.bytes());
}

}  // namespace cotenant::preload
