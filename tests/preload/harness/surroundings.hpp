// What a test process has been given by the launcher.
#pragma once

#include <filesystem>
#include <support/shared_job.hpp>
#include <vector>

namespace harness {

inline constexpr const char* kPassVariable = "PRELOAD_TESTS_PASS";  // "plain" or "preloaded"

bool preloaded();
bool emulated();
support::SharedJob& job();  // without the library nothing reads its grants
std::filesystem::path library_folder();
std::vector<int> group_sms();  // of the first card

}  // namespace harness

#define ONLY_EMULATED(reason) \
  if (!harness::emulated()) GTEST_SKIP() << (reason)
