#include "core/job_record.hpp"

#include <array>

namespace cotenant {

const char* name_of(JobState state) {
  constexpr std::array kNames = {"running", "done", "failed", "cancelled"};
  return kNames.at(static_cast<std::size_t>(state));
}

}  // namespace cotenant
