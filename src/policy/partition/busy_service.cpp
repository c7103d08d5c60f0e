#include "policy/partition/busy_service.hpp"

#include <cmath>

namespace cotenant {
namespace {

constexpr double kLeastRest = 0.15;  // of its time, above which its gaps are worth more to background work
constexpr double kLeastRatio = 0.9;
constexpr double kHopelessRatio = 0.7;  // in a single window
constexpr int kWindowsToJudge = 3;
constexpr int kWindowsAveraged = 8;
constexpr auto kWarmUp = 30ms;  // for work that was queued before a change
constexpr auto kServiceWindow = 250ms;
constexpr auto kLifeOfReference = 20s;
constexpr auto kLongestPatience = 120s;

}  // namespace

double BusyService::part() const { return is_timed_alone_ || level_ == kLevels ? 0 : std::ldexp(1.0, -level_); }

bool BusyService::advance(const Tenant* service, Nanoseconds elapsed, Moment now) {
  const double before = part();
  if (service == nullptr || service->activity == Activity::idle) {
    *this = {};
    return before != 0;
  }
  rest_.add(service->activity == Activity::busy ? service->new_rest_s : 0, in_seconds(elapsed));
  const JobSample& sample = service->sample;
  if (window_ && sample.awaits_gpu) window_->awaiting += elapsed;
  if (service->activity != Activity::busy || rest_.rate() > kLeastRest) {
    is_timed_alone_ |= rest_.rate() > kLeastRest;
    window_.reset();
  } else if (!window_) {
    if (now - changed_at_ >= kWarmUp) window_ = Window{now, sample.tallies.launches, sample.waits};
  } else if (now - window_->opened >= kServiceWindow && rest_.rate()) {
    take_window(*window_, sample, now);
    window_.reset();
  }
  if (part() == before) return false;
  changed_at_ = now;
  return true;
}

void BusyService::take_window(const Window& window, const JobSample& sample, Moment now) {
  const double seconds = in_seconds(now - window.opened);
  const double launches_per_s = static_cast<double>(sample.tallies.launches - window.launches) / seconds;
  if (part() == 0) {
    alone_ = launches_per_s;
    timed_alone_at_ = now;
    is_timed_alone_ = false;
  } else {
    // The GPU costs it no more than it waits for the GPU. The rest is lost on the host, where no share of SMs helps.
    // That bound is not known for a service that polls instead.
    const double least = sample.waits != window.waits ? 1 - in_seconds(window.awaiting) / seconds : 0;
    const double ratio = std::max(least, launches_per_s / std::max(alone_.value(), 1.0));
    ratio_ = std::lerp(ratio_, ratio, 1.0 / std::min(++windows_, kWindowsAveraged));
    if (ratio_ < (windows_ >= kWindowsToJudge ? kLeastRatio : kHopelessRatio)) {
      ++level_;
      windows_ = 0;
      patience_ = std::min<Nanoseconds>(2 * patience_, kLongestPatience);
      may_widen_at_ = now + patience_;
    }
    // A service's own pace wanders, so a loss may be no fault of the neighbours'.
    is_timed_alone_ = windows_ == 0 || (least < kLeastRatio && now - timed_alone_at_ > kLifeOfReference);
  }
  if (level_ > 0 && now >= may_widen_at_) {
    --level_;
    windows_ = 0;
    may_widen_at_ = now + patience_;
  }
}

}  // namespace cotenant
