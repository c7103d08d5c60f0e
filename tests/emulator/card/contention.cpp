#include "card/contention.hpp"

#include <algorithm>

namespace emulator {
namespace {

constexpr double kTimeSlicingYield = 0.9;
constexpr double kOverlapGain = 0.05;  // one kernel fills the gaps of another
constexpr double kHighPriorityWeight = 8;

double memory_seconds(const Cost& cost, int sms) {
  return cost.bytes / (kBytesPerSecond * std::min(1.0, static_cast<double>(sms) / kSmsThatSaturateMemory));
}

double busy_seconds(const Cost& cost, int sms) { return std::max(cost.sm_seconds / sms, memory_seconds(cost, sms)); }

struct Turn {
  double held = 0;    // the fraction of its SMs' time that a kernel gets
  double shared = 0;  // the fraction of its SMs that others want too
};

Turn turn_of(const Load& load, std::span<const Load> loads) {
  struct Region {
    SmSet sms;
    double rival_weight;
  };
  std::vector<Region> regions{{load.sms, 0}};
  for (const Load& rival : loads) {
    if (&rival == &load || rival.domain != load.domain || rival.weight <= 0) continue;
    for (std::size_t index = regions.size(); index-- > 0;) {
      const Region region = regions[index];
      if ((region.sms & rival.sms) == 0) continue;
      regions[index] = {region.sms & rival.sms, region.rival_weight + rival.weight};
      if ((region.sms & ~rival.sms) != 0) regions.push_back({region.sms & ~rival.sms, region.rival_weight});
    }
  }
  Turn turn;
  for (const Region& region : regions) {
    const double part = static_cast<double>(sm_count(region.sms)) / sm_count(load.sms);
    turn.held += part * load.weight / (load.weight + region.rival_weight);
    if (region.rival_weight > 0) turn.shared += part;
  }
  return turn;
}

double time_slicing_stretch(std::span<const Load> loads) {
  std::vector<int> domains;
  for (const Load& load : loads) {
    if (std::find(domains.begin(), domains.end(), load.domain) == domains.end()) domains.push_back(load.domain);
  }
  return domains.size() > 1 ? static_cast<double>(domains.size()) / kTimeSlicingYield : 1;
}

}  // namespace

// Kernels that want the same SMs alternate, so each holds them in proportion to its length. That is how a program of
// long kernels starves one of short kernels.
Load load_of(const Cost& cost, SmSet sms, int priority, int domain) {
  const double busy = busy_seconds(cost, sm_count(sms));
  return {.sms = sms,
          .weight = priority < 0 ? busy * kHighPriorityWeight : busy,
          .bandwidth = busy > 0 ? cost.bytes / kBytesPerSecond / std::max(busy, cost.seconds) : 0,
          .domain = domain};
}

double duration_among(const Cost& cost, std::span<const Load> loads, std::size_t index) {
  const Load& load = loads[index];
  const int sms = sm_count(load.sms);
  if (loads.size() == 1) return std::max(cost.seconds, busy_seconds(cost, sms));
  double busy = 0;
  if (load.weight > 0) {
    double bandwidth = 0;
    for (const Load& other : loads) {
      if (other.domain == load.domain && other.bandwidth > 0) bandwidth += other.bandwidth * turn_of(other, loads).held;
    }
    const Turn turn = turn_of(load, loads);
    const double held = std::min(1.0, turn.held * (1 + kOverlapGain * turn.shared));
    busy = std::max(cost.sm_seconds / sms, memory_seconds(cost, sms) * std::max(1.0, bandwidth)) / held;
  }
  return std::max(cost.seconds, busy) * time_slicing_stretch(loads);
}

}  // namespace emulator
