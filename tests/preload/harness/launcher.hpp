#pragma once

#include <string>
#include <vector>

namespace harness {

using Names = std::vector<std::string>;

// A child adds "EVENT TEST" lines to its journal. It starts no more tests once the stop file lies beside that.
inline constexpr const char* kJournalVariable = "PRELOAD_TESTS_JOURNAL";
inline constexpr const char* kStopFile = "stop";
inline constexpr const char* kStarted = "started";
inline constexpr const char* kPassed = "passed";
inline constexpr const char* kSkipped = "skipped";
inline constexpr const char* kFailed = "failed";

// Runs the tests in each pass, prints a summary, also when interrupted, and returns the exit status.
int run_in_children(const Names& tests, const Names& passes, const Names& options);

}  // namespace harness
