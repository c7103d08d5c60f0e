// Measures whether a group index means the same SMs in two MPS processes, which NVIDIA does not promise.
//
// The two run one arithmetic kernel over three windows: the first alone on group 0, both on group 0, and the second
// on group 1. SM numbers cannot tell, because MPS counts them from 0 in each partition.
#pragma once

#include <array>
#include <filesystem>

namespace cotenant {

using ProbeRates = std::array<double, 3>;  // kernels a second in each window

// Plays process 0 or 1 on the one visible card. The two agree on when to start through files in `meeting_place`.
ProbeRates run_group_probe(int role, const std::filesystem::path& meeting_place);

// The two processes' speed together, over that of one alone: 1 and 2 if indexes mean what cotenant needs.
struct GroupOverlap {
  double same_group = 0;
  double different_groups = 0;

  GroupOverlap(const ProbeRates& first, const ProbeRates& second)
      : same_group((first[1] + second[1]) / first[0]), different_groups((first[2] + second[2]) / first[0]) {}
  [[nodiscard]] bool indexes_agree() const { return same_group < 1.4 && different_groups > 1.6; }
};

}  // namespace cotenant
