#include "policy/corun_model.hpp"

#include <algorithm>
#include <cmath>

namespace cotenant {
namespace {

// A pure copy reaches about this much of the memory's nominal peak.
constexpr double kReachableBandwidth = 0.9;
// A card with work in flight draws about this much of its limit however little the work does.
constexpr double kBasePower = 0.2;

}  // namespace

double speed_alone(const Card& card, const Profile& profile, double sms) {
  double low_sms = 0;
  double low_speed = 0;
  const auto between = [&](double high_sms, double high_speed) {
    return std::lerp(low_speed, high_speed, (sms - low_sms) / (high_sms - low_sms));
  };
  for (const auto& [at, measured] : profile.speed_at_sms) {
    if (at <= 0 || at >= card.sms()) continue;
    const double speed = std::clamp(measured, low_speed, 1.0);
    if (sms <= at) return between(at, speed);
    low_sms = at;
    low_speed = speed;
  }
  return between(card.sms(), 1.0);
}

std::vector<double> predict_speeds(const Card& card, std::span<const JobView> jobs, const Layout& layout) {
  std::vector<int> tenants(card.group_sms.size());
  for (const SmRange range : layout) {
    const auto [first, end] = card.spelled_out(range);
    for (int group = first; group < end; ++group) ++tenants[group];
  }

  std::vector<double> speeds;
  double bandwidth = 0;
  double power = 0;
  const double base_watts = kBasePower * card.power_limit_watts;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    const auto [first, end] = card.spelled_out(layout[i]);
    double sms = 0;
    for (int group = first; group < end; ++group) sms += static_cast<double>(card.group_sms[group]) / tenants[group];
    const double speed = speeds.emplace_back(speed_alone(card, jobs[i].profile, sms));
    const Usage& usage = jobs[i].profile.usage;
    bandwidth += speed * usage.bandwidth.value_or(0) / kReachableBandwidth;
    if (usage.watts && card.power_limit_watts > 0) {
      power += speed * std::max(0.0, *usage.watts - base_watts) / (card.power_limit_watts - base_watts);
    }
  }
  // Power falls faster than the clock, since the voltage falls with it.
  const double slowdown = std::max({1.0, bandwidth, std::sqrt(power)});
  for (double& speed : speeds) speed /= slowdown;
  return speeds;
}

}  // namespace cotenant
