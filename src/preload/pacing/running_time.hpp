#pragma once

#include <algorithm>

#include "core/terms.hpp"

namespace cotenant::preload {

// How long one shape of launch runs. The time between its events also has its wait for the neighbours' kernels, which
// can be many times longer. So it is judged by its time alone, or without that by the shortest of its recent times.
class RunningTime {
 public:
  struct Verdict {
    Nanoseconds running;    // on a card of its own
    Nanoseconds in_flight;  // as far as the rest is known to be a wait
  };

  void note_alone(Nanoseconds elapsed, Nanoseconds now) {
    alone_ = elapsed;
    launches_since_ = 0;
    alone_until_ = now + kLifeOfTimeAlone;
  }

  Verdict judge(Nanoseconds elapsed, Nanoseconds now) {
    shortest_ = shortest_ > 0ns ? std::min(elapsed, shortest_ + shortest_ / kForgottenIn) : elapsed;
    // Either way, its arguments may have made it longer.
    if (now < alone_until_) {
      const Nanoseconds step = median_ / kMedianStep;
      if (++launches_since_ <= kLaunchesInMedian)
        median_ = launches_since_ == 1 ? elapsed : std::clamp(elapsed, median_ - step, median_ + step);
      return {std::min(elapsed, alone_ + std::max(elapsed - std::max(alone_, median_ * 3 / 2), 0ns)), elapsed};
    }
    const Nanoseconds likely = std::max(shortest_, elapsed / kMostWaiting);
    return {likely, likely};
  }

 private:
  static constexpr int kForgottenIn = 32;  // launches, roughly
  static constexpr int kMedianStep = 3;
  static constexpr int kLaunchesInMedian = 8;
  static constexpr int kMostWaiting = 3;
  static constexpr Nanoseconds kLifeOfTimeAlone = 2500ms;

  Nanoseconds shortest_{};
  Nanoseconds alone_{};
  Nanoseconds median_{};  // roughly, of the first launches after that
  int launches_since_ = 0;
  Nanoseconds alone_until_{};
};

}  // namespace cotenant::preload
