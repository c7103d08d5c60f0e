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
    longest_usual_ = std::max(elapsed, median_ * 3 / 2);
    alone_until_ = now + kLifeOfTimeAlone;
  }

  Verdict judge(Nanoseconds elapsed, Nanoseconds now) {
    const bool is_first = shortest_ == Nanoseconds();
    shortest_ = is_first ? elapsed : std::min(elapsed, shortest_ + shortest_ / kForgottenIn);
    median_ =
        is_first ? elapsed : std::clamp(elapsed, median_ - median_ / kMedianStep, median_ + median_ / kMedianStep);
    // Either way, its arguments may have made it longer.
    if (now < alone_until_) return {std::min(elapsed, alone_ + std::max(elapsed - longest_usual_, 0ns)), elapsed};
    const Nanoseconds likely = std::max(shortest_, elapsed / kMostWaiting);
    return {likely, likely};
  }

 private:
  static constexpr int kForgottenIn = 32;  // launches, roughly
  static constexpr int kMedianStep = 6;
  static constexpr int kMostWaiting = 3;
  static constexpr Nanoseconds kLifeOfTimeAlone = 2500ms;

  Nanoseconds shortest_{};
  Nanoseconds median_{};
  Nanoseconds alone_{};
  Nanoseconds longest_usual_{};  // beside the neighbours, when it was timed alone
  Nanoseconds alone_until_{};
};

}  // namespace cotenant::preload
