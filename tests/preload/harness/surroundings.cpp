#include "harness/surroundings.hpp"

#include <cstdlib>
#include <string_view>
#include <support/check.hpp>

namespace harness {

using support::check;

bool preloaded() {
  const char* pass = std::getenv(kPassVariable);
  return pass != nullptr && std::string_view(pass) == "preloaded";
}

bool emulated() { return std::getenv("EMULATED_GPUS") != nullptr; }

support::SharedJob& job() {
  static support::SharedJob shared(std::getenv(cotenant::kJobBlockVariable));
  return shared;
}

std::filesystem::path library_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib";
}

std::vector<int> group_sms() {
  CUdevResource card{};
  check(cuDeviceGetDevResource(0, &card, CU_DEV_RESOURCE_TYPE_SM));
  unsigned count = card.sm.smCount / cotenant::kSmsPerGroup;
  std::vector<CUdevResource> groups(count);
  CUdevResource remainder{};
  check(cuDevSmResourceSplitByCount(groups.data(), &count, &card, &remainder, 0, cotenant::kSmsPerGroup));
  groups.resize(count);
  if (remainder.type == CU_DEV_RESOURCE_TYPE_SM && remainder.sm.smCount > 0) groups.push_back(remainder);
  std::vector<int> sms;
  sms.reserve(groups.size());
  for (const CUdevResource& group : groups) sms.push_back(static_cast<int>(group.sm.smCount));
  return sms;
}

}  // namespace harness
