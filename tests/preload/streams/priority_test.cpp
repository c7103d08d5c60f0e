// What a grant with priority does to the program's streams.
#include <gtest/gtest.h>

#include "harness/gpu.hpp"

namespace harness {
namespace {

class PreloadedPriorityAlone : public testing::Test {
 protected:
  static void favour(bool has_priority) {
    cotenant::Grant grant = job().block().grant;
    grant.has_priority = has_priority;
    ++grant.epoch;
    job().block().grant = grant;
  }

  static int priority_of(CUstream stream) {
    int priority = 1;
    check(cuStreamGetPriority(stream, &priority));
    return priority;
  }

  void launch(CUstream stream, const char* kernel = "report_stream") {
    Call(gpu.function(kernel), 2, kBlockThreads, {address(seen), address(seen + 1)}).launch(stream);
  }

  Gpu gpu;
  CUstream own = gpu.stream(CU_STREAM_NON_BLOCKING, -1);
  Cell* seen = gpu.pinned(2);
};

TEST_F(PreloadedPriorityAlone, RaisesEachStreamThatLaunchesInItsOwnOrderAndThenRestoresIt) {
  favour(true);
  for (CUstream stream : {own, own, CUstream()}) launch(stream);
  EXPECT_EQ(priority_of(own), -3);
  EXPECT_EQ(priority_of(nullptr), -2);
  favour(false);
  launch(own);
  EXPECT_EQ(priority_of(own), -1);
  EXPECT_EQ(priority_of(nullptr), 0);
}

TEST_F(PreloadedPriorityAlone, IsNotGivenToAKernelWhoseBlocksMayWaitForEachOther) {
  favour(true);
  launch(own);
  launch(own, "poll_and_report_stream");
  EXPECT_EQ(priority_of(own), -1);
  launch(own);
  EXPECT_EQ(priority_of(own), -3);
}

TEST_F(PreloadedPriorityAlone, ReachesTheSafeKernelsOfAGraphThatIsLaunchedAgainUntilItIsUpdated) {
  ONLY_EMULATED("a kernel on a card cannot see its priority");
  for (const auto& [kernel, expected] : {std::pair("report_stream", -3), {"poll_and_report_stream", -1}}) {
    CUgraph graph = gpu.capture(own, [&, name = kernel] { launch(own, name); });
    CUgraphExec executable = gpu.instantiate(graph);
    const auto replayed_at = [&](bool has_priority) {
      favour(has_priority);
      check(cuGraphLaunch(executable, own));
      check(cuStreamSynchronize(own));
      return static_cast<int>(seen[0]);
    };
    EXPECT_EQ(replayed_at(true), -1);
    EXPECT_EQ(replayed_at(true), expected);
    EXPECT_EQ(replayed_at(false), -1);
    EXPECT_EQ(replayed_at(true), expected);
    CUgraphExecUpdateResultInfo why{};
    check(cuGraphExecUpdate(executable, graph, &why));
    EXPECT_EQ(replayed_at(true), -1);
  }
}

TEST_F(PreloadedPriorityAlone, IsNotRecordedInACapture) {
  favour(true);
  launch(own);
  gpu.capture(own, [&] { launch(own); });
  EXPECT_EQ(priority_of(own), -1);
  launch(own);
  EXPECT_EQ(priority_of(own), -3);
}

}  // namespace
}  // namespace harness
