#pragma once

#include <algorithm>

#include "core/terms.hpp"

namespace cotenant::preload {

// How long one shape of launch runs. The time between its events also has its wait for the neighbours' kernels, which
// can be many times longer. So it is judged by its time alone, or without that by the shortest of its recent times.
class RunningTime {
 public:
  static constexpr int kTimesAlone = 4;  // in one hold of the neighbours

  struct Verdict {
    Nanoseconds running;  // on a card of its own
    Nanoseconds waiting;  // as far as that is known; the mean of the latest launches, since only some of them wait
  };

  void note_alone(Nanoseconds elapsed, Nanoseconds now) {
    alone_ = elapsed;
    alone_at_ = now;
    launches_since_ = 0;
    longest_ = {};
    like_times_ = 1;
  }

  // Of a later launch while the neighbours were held. They may have gone on before it ended.
  void note_likely_alone(Nanoseconds elapsed) {
    const bool is_like = std::chrono::abs(elapsed - alone_) < alone_ / 4;
    like_times_ = is_like && like_times_ > 0 ? like_times_ + 1 : 0;
  }

  // `share` is the job's part of the card.
  Verdict judge(Nanoseconds elapsed, Nanoseconds now, double share) {
    shortest_ = shortest_ > 0ns ? std::min(elapsed, shortest_ + shortest_ / kForgottenIn) : elapsed;
    // Either way, its arguments may have made it longer.
    if (alone_ == 0ns || now >= alone_at_ + kLifeOfTimeAlone) return {std::max(shortest_, elapsed / kMostWaiting), {}};
    learn_usual_times(elapsed, now);
    const auto on_own_sms = [share](Nanoseconds time) { return std::chrono::duration_cast<Nanoseconds>(time / share); };
    // A few long times among short ones are waits only if it always takes the same time alone.
    const Nanoseconds rare = like_times_ >= kTimesAlone ? std::min(longest_, on_own_sms(alone_)) : 0ns;
    const Nanoseconds usual = std::max({alone_, median_ * 3 / 2, rare});
    const Nanoseconds running = std::min(elapsed, alone_ + std::max(elapsed - usual, 0ns));
    waiting_ += (std::min(elapsed - running, on_own_sms(running)) - waiting_) / kLaunchesInMean;
    return {running, waiting_};
  }

 private:
  static constexpr int kForgottenIn = 32;  // launches, roughly
  static constexpr int kMedianStep = 3;
  static constexpr int kLaunchesInMedian = 8;
  static constexpr int kLaunchesInMean = 4;
  static constexpr int kMostWaiting = 3;
  static constexpr Nanoseconds kLifeOfTimeAlone = 2500ms;
  static constexpr Nanoseconds kNeighboursAreBack = 20ms;

  void learn_usual_times(Nanoseconds elapsed, Nanoseconds now) {
    if (launches_since_ == kLaunchesInMedian) return;
    const Nanoseconds step = median_ / kMedianStep;
    median_ = launches_since_ == 0 ? elapsed : std::clamp(elapsed, median_ - step, median_ + step);
    longest_ = std::max(longest_, elapsed);
    if (now >= alone_at_ + kNeighboursAreBack) ++launches_since_;
  }

  Nanoseconds shortest_{};
  Nanoseconds alone_{};
  Nanoseconds alone_at_{};
  Nanoseconds median_{};  // these two of the first launches after that, the one only roughly
  Nanoseconds longest_{};
  int launches_since_ = 0;
  int like_times_ = 0;  // alone; 0 if any differed
  Nanoseconds waiting_{};
};

}  // namespace cotenant::preload
