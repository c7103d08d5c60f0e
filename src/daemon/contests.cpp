#include "daemon/contests.hpp"

#include <cmath>
#include <utility>

namespace cotenant {
namespace {

// A job whose speed is off by this factor in this many windows running is doing something else now.
constexpr double kDriftFactor = 1.3;
constexpr int kDriftWindows = 2;
// Later windows weigh at least one in this many, so that a trial follows slow change.
constexpr int kLongestAverage = 8;
constexpr std::size_t kMostContests = 64;

}  // namespace

void Contests::enter(Field field) {
  if (field == field_) return;
  auto known = earlier_.extract(field);
  if (earlier_.size() >= kMostContests) earlier_.clear();
  // Fields with nothing measured would crowd out the others.
  if (present_.search.seconds > 0) earlier_[field_] = std::move(present_);
  present_ = known ? std::move(known.mapped()) : Contest{};
  field_ = std::move(field);
}

void Contests::choose(const Layout& layout) {
  present_.search.chosen = layout;
  if (!present_.settle_s) present_.settle_s = present_.search.seconds;
}

void Contests::record(const Layout& layout, const std::vector<double>& speeds) {
  std::vector<Trial>& trials = present_.search.trials;
  const auto trial = std::ranges::find(trials, layout, &Trial::layout);
  if (trial == trials.end()) {
    trials.push_back({.layout = layout, .speeds = speeds});
    return;
  }
  present_.drifting_windows = 0;
  const double weight = 1.0 / std::min(++trial->windows, kLongestAverage);
  for (std::size_t i = 0; i < speeds.size(); ++i) trial->speeds[i] = std::lerp(trial->speeds[i], speeds[i], weight);
}

std::vector<JobId> Contests::follow(const Layout& layout, const std::vector<double>& speeds) {
  const std::vector<Trial>& trials = present_.search.trials;
  const auto trial = std::ranges::find(trials, layout, &Trial::layout);
  std::vector<JobId> drifted;
  for (std::size_t i = 0; trial != trials.end() && i < speeds.size(); ++i) {
    const double factor = speeds[i] / trial->speeds[i];
    if (factor > kDriftFactor || factor < 1 / kDriftFactor) drifted.push_back(field_.contenders[i]);
  }
  if (drifted.empty()) {
    record(layout, speeds);
  } else if (++present_.drifting_windows >= kDriftWindows) {
    restart();
    return drifted;
  }
  return {};
}

void Contests::forget(JobId id) {
  std::erase_if(earlier_, [&](const auto& entry) { return entry.first.has(id); });
  if (field_.has(id)) present_ = {.search = {.seconds = present_.search.seconds}};
}

void Contests::forget_all() {
  earlier_.clear();
  restart();
}

}  // namespace cotenant
