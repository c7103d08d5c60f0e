#include "core/card.hpp"

#include <numeric>

namespace cotenant {

int Card::sms(SmRange range) const {
  const int end = range.is_whole_card() ? groups() : range.end;
  return std::accumulate(group_sms.begin() + range.first, group_sms.begin() + end, 0);
}

}  // namespace cotenant
