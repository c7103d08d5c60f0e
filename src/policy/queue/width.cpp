#include "policy/queue/width.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace cotenant {
namespace {

// The part of the time in which no job waits for the GPU. Even then it runs what they are launching, so it is seldom
// idle. A width is kept while it is between the two, so that noise does not pause and resume a job.
constexpr double kMostIdle = 0.25;
constexpr double kLeastIdle = 0.17;
constexpr double kWidening = 1.25;
constexpr double kManyMore = 1.5;
constexpr double kMostSlack = 32;

// Launches run ahead of the work for this long after a job joins, and behind it after one is paused. Only a gross loss
// shows meanwhile.
constexpr double kDrainingS = 0.35;
constexpr double kGrossLoss = 0.5;
constexpr double kUnevenStepsS = 0.04;
constexpr double kTolerableLoss = 0.01;
constexpr double kReferenceErrorS = 0.02;
constexpr double kWindowsOnTrial = 2;
constexpr double kWindowsBetweenTrials = 30;
constexpr double kLongestWindowS = 16;

// By Erlang's loss formula, for jobs of which that many would be on the host at an average moment.
double width_for(double on_host, double idle_part) {
  double width = 0;
  for (double idle = 1; idle > idle_part;) {
    ++width;
    idle = on_host * idle / (width + on_host * idle);
  }
  return width;
}

// The pace of `now` over that of `before`. A family's launches are weighed by what one of its jobs made then.
double pace_ratio(const PaceWindow& now, const PaceWindow& before) {
  double jobs_now = 0;
  double jobs_before = 0;
  for (const auto& [family, then] : before.families) {
    const auto found = now.families.find(family);
    if (found == now.families.end() || then.launches == 0) continue;
    jobs_now += found->second.launches / then.launches * then.job_s / now.seconds;
    jobs_before += then.job_s / before.seconds;
  }
  return jobs_before > 0 ? jobs_now / jobs_before : 1;
}

void enter(Widths& widths, Widths::Stage stage) {
  widths.stage = stage;
  widths.window = {};
}

void judge_trial(Widths& widths) {
  const double seconds = widths.window.seconds;
  if (seconds < kDrainingS) return;
  const double ratio = pace_ratio(widths.window, widths.reference);
  const bool is_draining = widths.stage == Widths::Stage::draining;
  const double tolerance = kTolerableLoss + kReferenceErrorS / widths.reference.seconds + kUnevenStepsS / seconds;
  if (1 - ratio > (is_draining ? kGrossLoss : tolerance)) {
    widths.slack = std::min(kMostSlack, widths.slack * kWidening / std::max(ratio, 1 / kMostSlack));
    enter(widths, Widths::Stage::all_run);
  } else if (is_draining) {
    enter(widths, Widths::Stage::on_trial);
  } else if (seconds >= kWindowsOnTrial * widths.window_s) {
    enter(widths, Widths::Stage::proven);
  }
}

void advance_trial(Widths& widths, double jobs_with_work, double elapsed_s) {
  const bool would_pause = std::exchange(widths.would_pause, false);
  const bool is_ramping = widths.stage == Widths::Stage::all_run && widths.since_joining_s - elapsed_s < kDrainingS;
  widths.since_trial_s += elapsed_s;
  // Jobs change their work, and a longer sweep can afford a closer look.
  if (widths.since_trial_s > kWindowsBetweenTrials * widths.window_s) {
    widths.since_trial_s = 0;
    widths.window_s = std::min(2 * widths.window_s, kLongestWindowS);
    widths.slack = std::max(1.0, widths.slack / kWidening);
    enter(widths, Widths::Stage::all_run);
  } else if (widths.stage == Widths::Stage::proven) {
    // A trial with hardly more jobs than the width says little of what many more would get done.
    const bool was_slight = widths.jobs_in_reference < kManyMore * widths.unpaused;
    if (was_slight && jobs_with_work > kManyMore * widths.jobs_in_reference) enter(widths, Widths::Stage::all_run);
  } else if (!would_pause || is_ramping) {
    widths.window = {};
  } else if (widths.stage != Widths::Stage::all_run) {
    judge_trial(widths);
  } else if (widths.window.seconds >= widths.window_s) {
    widths.reference = widths.window;
    widths.jobs_in_reference = jobs_with_work;
    enter(widths, Widths::Stage::draining);
  }
}

}  // namespace

void follow_widths(Widths& widths, const Line& jobs, double elapsed_s) {
  std::map<Family, double> on_host;
  double jobs_with_work = 0;
  int unpaused = 0;
  widths.window.seconds += elapsed_s;
  for (const Claim* claim : jobs) {
    if (claim->job->warming_up || !claim->is_active) continue;
    ++jobs_with_work;
    PaceWindow::Tally& tally = widths.window.families[claim->job->family];
    tally.launches += claim->new_launches;
    if (claim->job->paused) continue;
    ++unpaused;
    tally.job_s += elapsed_s;
    if (claim->is_running()) on_host[claim->job->family] += 1 - claim->job->gpu_wait.value_or(1);
  }
  const bool has_joined = unpaused > std::exchange(widths.unpaused, unpaused);
  widths.since_joining_s = has_joined ? 0 : widths.since_joining_s + elapsed_s;
  // The gap that a job leaves as it ends is no loss by the width.
  const auto wanting = std::ranges::count_if(jobs, &Claim::wants_gpu);
  const bool has_left = wanting < std::exchange(widths.wanting, wanting);
  if (has_left && widths.stage == Widths::Stage::on_trial) enter(widths, Widths::Stage::draining);
  advance_trial(widths, jobs_with_work, elapsed_s);

  std::erase_if(widths.of_family, [&](const auto& entry) {
    return std::ranges::none_of(jobs, [&](const Claim* claim) { return claim->job->family == entry.first; });
  });
  for (const auto& [family, mean] : on_host) {
    double& width = widths.of_family[family];
    width = std::max(width, width_for(mean, kMostIdle));
    // A pause lowers the pace, and with it the number on the host, which must not be taken for a reason to pause more.
    if (widths.stage == Widths::Stage::all_run) width = std::min(width, width_for(mean, kLeastIdle));
  }
}

int width_of(const Widths& widths, Family family) {
  const double needed = widths.of_family.contains(family) ? widths.of_family.at(family) : 0;
  return static_cast<int>(std::ceil(widths.slack * std::max<double>(kLeastWidth, needed)));
}

Places places_for(Widths& widths, const Line& with_work, std::size_t unfinished) {
  const std::size_t width = width_of(widths, with_work.front()->job->family);
  Places places{with_work.size(), with_work.size()};
  // The last jobs end together, since fewer would not fill the card.
  const std::size_t last = width + width / 3;
  if (unfinished <= last) return places;
  places.ahead = std::min({places.ahead, width, unfinished - last});
  if (with_work.size() <= 2 * width || unfinished < 3 * width) return places;
  widths.would_pause = true;
  if (widths.stage != Widths::Stage::all_run) places.running = 2 * width;
  return places;
}

}  // namespace cotenant
