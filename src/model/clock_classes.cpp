#include "model/clock_classes.hpp"

#include <algorithm>
#include <cmath>

namespace cotenant {

Features features_of(const Usage& alone, double power_limit_watts) {
  if (alone.is_guess) return {};
  Features features{alone.bandwidth, alone.arithmetic};
  if (alone.watts && power_limit_watts > 0) features[kPowerFeature] = *alone.watts / power_limit_watts;
  return features;
}

double ClockCurve::at(double clock) const {
  const double place = std::clamp((1 - clock) / kStep, 0.0, static_cast<double>(values.size() - 1));
  const auto before = static_cast<std::size_t>(place);
  return std::lerp(values[before], values[std::min(before + 1, values.size() - 1)], place - std::floor(place));
}

const WorkloadClass* ClassModel::classify(const Features& features) const {
  if (!features[kMemoryFeature]) return nullptr;
  return &*std::ranges::min_element(classes, {}, [&](const WorkloadClass& candidate) {
    double distance = 0;
    for (std::size_t i = 0; i < features.size(); ++i) {
      if (features[i]) distance += std::pow((*features[i] - candidate.centre[i]) / spread[i], 2);
    }
    return distance;
  });
}

const ClassModel& shipped_classes() {
  static const ClassModel kModel{
#include "model/clock_classes.def"
  };
  return kModel;
}

}  // namespace cotenant
