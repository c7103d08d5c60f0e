#include "core/card.hpp"

#include <numeric>

namespace cotenant {

int Card::sms(SmRange range) const {
  const auto [first, end] = spelled_out(range);
  return std::accumulate(group_sms.begin() + first, group_sms.begin() + end, 0);
}

}  // namespace cotenant
