// Runs every test twice, in child processes: with the library preloaded, and without it to check the test itself.
//
//   preload_tests [plain|preloaded] [--gtest_filter=PATTERN] [other GoogleTest options]
//
// A suite with "Preloaded" in its name makes sense only with the library. Each test of a suite with "Alone" in its
// name has a process and a job to itself. After a failure, crash or hang, the remaining tests go on in a new process.
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <ctime>
#include <fstream>
#include <iostream>
#include <support/check.hpp>

#include "harness/surroundings.hpp"

namespace harness {
namespace {

using Names = std::vector<std::string>;

constexpr const char* kJournalVariable = "PRELOAD_TESTS_JOURNAL";
constexpr int kNoCard = 77;  // which ctest reports as skipped

std::string full_name(const testing::TestInfo& test) { return std::string(test.test_suite_name()) + "." + test.name(); }

bool suite_is(const std::string& test, const char* word) { return test.find(word) < test.find('.'); }

// Sends this process a signal unless it is restarted in time. It needs no thread.
class Alarm {
 public:
  Alarm(int signal, int seconds) : time_{.it_value = {.tv_sec = seconds}} {
    sigevent event{.sigev_signo = signal, .sigev_notify = SIGEV_SIGNAL};
    timer_create(CLOCK_MONOTONIC, &event, &timer_);
    restart();
  }
  void restart() { timer_settime(timer_, 0, &time_, nullptr); }

 private:
  itimerspec time_;
  timer_t timer_{};
};

// Tells the launcher of each test that did not fail, and ends the process at one that fails or hangs.
class Journal : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override {
    abort_.restart();
    kill_.restart();
  }

  void OnTestEnd(const testing::TestInfo& test) override {
    if (!test.result()->Failed()) {
      std::ofstream(std::getenv(kJournalVariable), std::ios::app) << full_name(test) << '\n';
      return;
    }
    std::fflush(stdout);
    _exit(1);
  }

  // Every kernel has ended long before either, so a card is never left with a dead client's work.
  int limit_seconds_ = emulated() ? 30 : 10;
  Alarm abort_{SIGABRT, limit_seconds_};
  Alarm kill_{SIGKILL, limit_seconds_ + 3};
};

int run_tests() {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  testing::UnitTest::GetInstance()->listeners().Append(new Journal);
  return RUN_ALL_TESTS();
}

Names selected_tests() {
  GTEST_FLAG_SET(list_tests, true);  // applies the filter and runs nothing
  testing::internal::CaptureStdout();
  std::ignore = RUN_ALL_TESTS();
  testing::internal::GetCapturedStdout();

  Names names;
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  for (int suite = 0; suite < all.total_test_suite_count(); ++suite) {
    for (int index = 0; index < all.GetTestSuite(suite)->total_test_count(); ++index) {
      const testing::TestInfo& test = *all.GetTestSuite(suite)->GetTestInfo(index);
      if (test.should_run()) names.push_back(full_name(test));
    }
  }
  return names;
}

class Launcher {
 public:
  explicit Launcher(Names options) : options_(std::move(options)), groups_(static_cast<int>(group_sms().size())) {
    CUuuid uuid{};
    support::check(cuDeviceGetUuid(&uuid, 0));
    std::memcpy(card_uuid_.data(), &uuid, card_uuid_.size());
    std::string folder = std::filesystem::temp_directory_path() / "preload_tests.XXXXXX";
    folder_ = mkdtemp(folder.data());
    setenv(cotenant::kJobBlockVariable, (folder_ / "job").c_str(), 1);
    setenv(kJournalVariable, (folder_ / "journal").c_str(), 1);
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);  // streams that share a hardware queue stall each other
  }

  void run_pass(const std::string& pass, const Names& tests) {
    std::cout << "======== " << pass << " ========" << std::endl;
    setenv(kPassVariable, pass.c_str(), 1);
    if (preloaded()) setenv("LD_PRELOAD", (library_folder() / "libcotenant_preload.so").c_str(), 1);
    Names together;
    Names alone;
    for (const std::string& test : tests) {
      if (preloaded() || !suite_is(test, "Preloaded")) (suite_is(test, "Alone") ? alone : together).push_back(test);
    }
    while (!together.empty()) together = run_process(pass, together);
    for (const std::string& test : alone) run_process(pass, {test});
  }

  int finish() {
    std::filesystem::remove_all(folder_);
    std::cout << "======== " << passed_ << " passed or were skipped, " << failures_.size() << " failed ========\n";
    for (const std::string& failure : failures_) std::cout << "FAILED " << failure << '\n';
    return failures_.empty() && passed_ > 0 ? 0 : 1;
  }

 private:
  // Returns the tests that the process did not reach.
  Names run_process(const std::string& pass, Names tests) {
    std::filesystem::remove(folder_ / "job");
    std::filesystem::remove(folder_ / "journal");
    support::SharedJob::create(folder_ / "job", card_uuid_, groups_);
    const int status = run_child(tests);
    const std::string ending = WIFSIGNALED(status) ? std::string(" (") + strsignal(WTERMSIG(status)) + ")" : "";

    std::ifstream journal(folder_ / "journal");
    for (std::string test; std::getline(journal, test); ++passed_) std::erase(tests, test);
    if (!tests.empty()) {
      failures_.push_back(pass + " " + tests.front() + ending);
      tests.erase(tests.begin());
    } else if (status != 0) {
      failures_.push_back(pass + ": a process failed after its last test" + ending);
    }
    return tests;
  }

  [[nodiscard]] int run_child(const Names& tests) const {
    Names words{std::filesystem::read_symlink("/proc/self/exe")};
    words.insert(words.end(), options_.begin(), options_.end());
    words.emplace_back("--gtest_filter=");
    for (const std::string& test : tests) words.back() += test + ":";
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });

    // A shell starts a background command with SIGINT and SIGQUIT ignored.
    posix_spawnattr_t attributes;
    sigset_t signals;
    sigfillset(&signals);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    pid_t child = 0;
    int status = -1;
    if (posix_spawn(&child, arguments[0], nullptr, &attributes, arguments.data(), environ) == 0) {
      waitpid(child, &status, 0);
    }
    return status;
  }

  Names options_;
  int groups_;
  std::array<std::uint8_t, 16> card_uuid_{};
  std::filesystem::path folder_;
  Names failures_;
  int passed_ = 0;
};

int launch(const Names& options, const Names& passes) {
  if (!std::ranges::all_of(passes, [](const std::string& pass) { return pass == "plain" || pass == "preloaded"; })) {
    std::cerr << "usage: preload_tests [plain|preloaded] [GoogleTest options]\n";
    return 2;
  }
  if (cuInit(0) != CUDA_SUCCESS) {
    std::cerr << "no GPU: run this under scripts/emulated\n";
    return kNoCard;
  }
  const Names tests = selected_tests();
  Launcher launcher(options);
  for (const char* pass : {"plain", "preloaded"}) {
    if (passes.empty() || std::ranges::count(passes, pass) > 0) launcher.run_pass(pass, tests);
  }
  return launcher.finish();
}

}  // namespace
}  // namespace harness

int main(int argc, char** argv) try {
  const harness::Names options(argv + 1, argv + argc);
  testing::InitGoogleTest(&argc, argv);
  if (std::getenv(harness::kPassVariable) != nullptr || GTEST_FLAG_GET(list_tests)) return harness::run_tests();
  return harness::launch(options, {argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
