#pragma once

#include <algorithm>

#include "core/terms.hpp"

namespace cotenant::preload {

// How long one shape of launch runs. The time between its events also has its wait for the neighbours' kernels, which
// can be many times longer and costs them nothing. So it is judged by the shortest of its recent times, less the wait
// that even those have, which shows when it is timed alone.
class RunningTime {
 public:
  struct Verdict {
    Nanoseconds in_flight;  // without the waits that only some launches have
    Nanoseconds running;    // on a card of its own
  };

  void note_alone(Nanoseconds elapsed, Nanoseconds now) {
    alone_ = elapsed;
    longest_wait_ = std::max(shortest_ - elapsed, Nanoseconds());
    alone_until_ = now + kLifeOfTimeAlone;
  }

  Verdict judge(Nanoseconds elapsed, Nanoseconds now) {
    shortest_ = shortest_ > Nanoseconds() ? std::min(elapsed, shortest_ + shortest_ / kForgottenIn) : elapsed;
    const Nanoseconds in_flight = std::max(shortest_, elapsed / kMostWaiting);
    if (now >= alone_until_) return {in_flight, in_flight};
    return {in_flight, in_flight - std::clamp(shortest_ - alone_, Nanoseconds(), longest_wait_)};
  }

 private:
  static constexpr int kForgottenIn = 32;  // launches, roughly
  static constexpr int kMostWaiting = 3;   // since its arguments may have made it longer
  static constexpr Nanoseconds kLifeOfTimeAlone = 7s;

  Nanoseconds shortest_{};
  Nanoseconds alone_{};
  Nanoseconds longest_wait_{};  // so that a kernel that grows longer does not pass for one that waits longer
  Nanoseconds alone_until_{};
};

}  // namespace cotenant::preload
