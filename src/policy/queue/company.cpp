#include "policy/queue/company.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "policy/energy/energy.hpp"
#include "policy/partition/corun_model.hpp"
#include "policy/partition/merit.hpp"

namespace cotenant {
namespace {

// Each of two programs that nothing is known of. It is hopeful enough for the pair to be tried, and so measured.
constexpr double kUnknownSpeed = 0.65;
// Even two alike programs gain this much, from each other's gaps, which their profiles do not show.
constexpr double kGapGain = 1.07;
constexpr double kSlowestSpeed = 0.05;
constexpr double kLearningS = 3;
constexpr std::size_t kPairsRemembered = 10'000;

constexpr std::size_t kMostTogether = 8;
// Once a job is slowed this much the card is full, whatever a sum over pairs promises for one more.
constexpr double kFull = 0.33;
constexpr double kLaterArrivals = 1;  // jobs that will queue behind these
constexpr double kLowerPriority = 0.25;
constexpr double kChange = 0.03;  // what a new partner must gain, so that noise changes nothing

double interference_at(double speed) { return 1 / std::clamp(speed, kSlowestSpeed, 1.0) - 1; }

bool is_known(const Profile* profile) { return profile != nullptr && *profile != Profile{}; }

// One that has not started CUDA is taken to join the other.
bool are_apart(const OrderJob& a, const OrderJob& b) {
  return a.isolated || b.isolated || (a.domain != b.domain && a.domain != kNoDomain && b.domain != kNoDomain);
}

double gpu_part(const OrderJob& job) {
  const auto host_wait = job.profile != nullptr ? job.profile->usage.host_wait : std::nullopt;
  return host_wait ? 1 - *host_wait : job.gpu_part.value_or(interference_at(kUnknownSpeed));
}

// Under the split that the planner would aim for.
std::array<double, 2> pair_speeds(const Card& card, const OrderJob& first, const OrderJob& second) {
  const std::array jobs{JobView{.profile = *first.profile}, JobView{.profile = *second.profile}};
  std::vector<double> best = predict_speeds(card, jobs, {kWholeCard, kWholeCard});
  for (int cut = 1; cut < card.groups(); ++cut) {
    const auto speeds = predict_speeds(card, jobs, {SmRange::of(0, cut), SmRange::of(cut, card.groups())});
    if (std::min(speeds[0], speeds[1]) >= floor_of(2) && speeds[0] + speeds[1] > best[0] + best[1]) best = speeds;
  }
  return {best[0] * kGapGain, best[1] * kGapGain};
}

}  // namespace

bool fills_idle_time(const Line& running, const Claim& other) {
  constexpr double kSlightIdleness = 0.1;
  double idle_part = 1;
  bool spans_domains = false;
  for (const Claim* claim : running) {
    if (claim->job->priority > other.job->priority) return false;  // it would take turns, and not only idle time
    idle_part *= 1 - gpu_part(*claim->job);
    spans_domains |= are_apart(*claim->job, *other.job) || are_apart(*claim->job, *running.front()->job);
  }
  return spans_domains && idle_part > kSlightIdleness;
}

double Company::interference(const Card& card, const OrderJob& on, const OrderJob& from) {
  // Two domains take turns, so they are in each other's way only while both have work.
  if (are_apart(on, from)) return std::min(gpu_part(on), gpu_part(from));
  const std::pair key{on.family, from.family};
  if (const auto found = measured_.find(key); found != measured_.end()) return found->second;
  if (!is_known(on.profile) || !is_known(from.profile)) return interference_at(kUnknownSpeed);
  if (!predicted_.contains(key)) {
    const auto [own, other] = pair_speeds(card, on, from);
    predicted_[key] = interference_at(own);
    predicted_[{from.family, on.family}] = interference_at(other);
  }
  return predicted_[key];
}

double Company::slowdown(const Card& card, const Claim* claim, const Line& together) {
  double sum = 0;
  for (const Claim* other : together) {
    if (other != claim) sum += interference(card, *claim->job, *other->job);
  }
  return sum;
}

void Company::learn(const Card& card, const Line& running, double elapsed_s) {
  // Such speeds would not hold with the two in the other order.
  const auto is_behind_others = [&](const Claim* claim) {
    return std::ranges::all_of(running,
                               [&](const Claim* each) { return each->sweep != claim->sweep || each->job->fills_gaps; });
  };
  const auto is_telling = [&](const Claim* claim) {
    const OrderJob& job = *claim->job;
    return job.speed > 0 && !job.need && !is_behind_others(claim) && !are_apart(job, *running.front()->job) &&
           job.user == running.front()->job->user;
  };
  if (running.size() < 2 || !std::ranges::all_of(running, is_telling)) return;
  if (measured_.size() > kPairsRemembered) measured_.clear();
  const double step = -std::expm1(-elapsed_s / kLearningS) / static_cast<double>(running.size() - 1);
  for (const Claim* claim : running) {
    const double error = interference_at(*claim->job->speed) - slowdown(card, claim, running);
    for (const Claim* other : running) {
      if (other == claim) continue;
      const double corrected = interference(card, *claim->job, *other->job) + step * error;
      measured_[{claim->job->family, other->job->family}] = std::max(0.0, corrected);
    }
  }
}

Line Company::choose(const Card& card, const Line& line, double backlog) {
  if (line.empty()) return {};
  const OrderJob& first = *line.front()->job;
  const auto value_of = [&](const Line& together) {
    double sum = 0;
    for (const Claim* claim : together) {
      const auto from_it_on = static_cast<double>(line.end() - std::ranges::find(line, claim));
      const double urgency = claim->job->priority < first.priority ? kLowerPriority : 1;
      sum += urgency * (from_it_on + backlog + kLaterArrivals) / (1 + slowdown(card, claim, together));
    }
    const auto [strictest, most_lenient] =
        std::ranges::minmax(together, {}, [](const Claim* claim) { return claim->job->max_slowdown; });
    return sum * (1 - clock_clash(strictest->job->max_slowdown, most_lenient->job->max_slowdown));
  };

  Line chosen{line.front()};
  const auto has_slack = [&](const Claim* claim) { return slowdown(card, claim, chosen) < kFull; };
  while (chosen.size() < kMostTogether && std::ranges::all_of(chosen, has_slack)) {
    double best = value_of(chosen);
    const Claim* partner = nullptr;
    for (const Claim* claim : line) {
      if (std::ranges::count(chosen, claim) > 0) continue;
      chosen.push_back(claim);
      double value = value_of(chosen);
      if (!claim->is_running()) value *= 1 - kChange;
      chosen.pop_back();
      if (value > best) std::tie(best, partner) = std::pair(value, claim);
    }
    if (partner == nullptr) break;
    chosen.push_back(partner);
  }
  return chosen;
}

}  // namespace cotenant
