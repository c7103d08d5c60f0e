// A sweep's width: how many of its jobs keep a card nearly full.
//
// Its jobs end soonest if that many go first, as many again fill their gaps, and the rest are paused. The number on the
// host at an average moment is what the present pace needs, and a few more cover chance. But jobs of small kernels wait
// for the GPU without filling it. So the pace is measured with and without pauses, and the width grows if work was
// lost.
#pragma once

#include "policy/queue/claims.hpp"

namespace cotenant {

inline constexpr int kLeastWidth = 2;  // one job fills the other's gaps

// Brings one user's widths on one card up to date. `jobs` are that user's there.
void follow_widths(Widths& widths, const Line& jobs, double elapsed_s);

[[nodiscard]] int width_of(const Widths& widths, Family family);

// Of a sweep's jobs, counted from the first.
struct Places {
  std::size_t ahead;  // whose kernels go first
  std::size_t running;
};
// `unfinished` also counts those that have no GPU work yet.
[[nodiscard]] Places places_for(Widths& widths, const Line& with_work, std::size_t unfinished);

}  // namespace cotenant
