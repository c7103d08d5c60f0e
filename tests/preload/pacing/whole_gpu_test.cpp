// What cannot keep to its share gets only the part of the time that the daemon allows.
#include <gtest/gtest.h>

#include <support/eventually.hpp>

#include "harness/gpu.hpp"
#include "preload/pacing/running_time.hpp"

namespace harness {
namespace {

using namespace std::chrono_literals;
using cotenant::time_now;

constexpr double kQuarter = 0.25;

TEST(RunningTime, LeavesOutWaitsButFollowsAKernelThatGrowsLonger) {
  cotenant::preload::RunningTime time;
  EXPECT_EQ(time.judge(1ms, 1s, kQuarter).running, 1ms);
  EXPECT_LT(time.judge(3ms, 1s, kQuarter).running, 1100us);
  EXPECT_EQ(time.judge(30ms, 1s, kQuarter).running, 10ms);
  for (int launch = 0; launch < 50; ++launch) time.judge(3ms, 1s, kQuarter);
  EXPECT_EQ(time.judge(3ms, 1s, kQuarter).running, 3ms);
}

TEST(RunningTime, LeavesOutUsualWaitsForAWhileAfterItWasTimedAlone) {
  cotenant::preload::RunningTime time;
  time.note_alone(1ms, 1s);
  for (const auto elapsed : {2ms, 6ms, 90ms, 6ms, 6ms, 6ms, 6ms, 6ms}) time.judge(elapsed, 1100ms, kQuarter);
  EXPECT_EQ(time.judge(8ms, 2s, kQuarter).running, 1ms);
  EXPECT_GT(time.judge(8ms, 2s, kQuarter).waiting, 3ms);
  for (int launch = 0; launch < 60; ++launch) time.judge(4ms, 2s, kQuarter);
  EXPECT_EQ(std::chrono::round<std::chrono::microseconds>(time.judge(4ms, 2s, kQuarter).waiting), 3ms);
  for (int launch = 0; launch < 100; ++launch)
    EXPECT_EQ(time.judge(30ms, 2s, kQuarter).running, 22ms) << "other arguments";
  EXPECT_GT(time.judge(30ms, 20s, kQuarter).running, 25ms);
  time.note_alone(50ms, 20s);
  EXPECT_EQ(time.judge(3ms, 21s, kQuarter).running, 3ms);
}

TEST(RunningTime, LeavesOutWaitsThatOnlySomeLaunchesHave) {
  cotenant::preload::RunningTime time;
  time.note_alone(300us, 1s);
  for (const auto elapsed : {290us, 310us, 300us}) time.note_likely_alone(elapsed);
  for (int launch = 0; launch < 24; ++launch) {
    const auto verdict = time.judge(launch % 3 == 2 ? 1000us : 340us, 1100ms, kQuarter);
    EXPECT_EQ(verdict.running, 300us);
    EXPECT_GT(verdict.waiting, launch > 8 ? 150us : 0us);
  }
}

TEST(RunningTime, ChargesTheLongLaunchesOfAKernelWhoseTimeAloneVaries) {
  cotenant::preload::RunningTime time;
  time.note_alone(1ms, 1s);
  for (const auto elapsed : {1ms, 4ms, 1ms}) time.note_likely_alone(elapsed);
  for (int launch = 0; launch < 24; ++launch) time.judge(launch % 3 == 2 ? 4ms : 1ms, 1100ms, kQuarter);
  EXPECT_GT(time.judge(4ms, 1100ms, kQuarter).running, 3ms);
}

TEST(RunningTime, DoesNotLearnTheWaitsBeforeTheNeighboursAreBack) {
  cotenant::preload::RunningTime time;
  time.note_alone(500us, 1s);
  for (int launch = 0; launch < 16; ++launch) time.judge(500us, 1010ms, kQuarter);
  for (int launch = 0; launch < 16; ++launch) EXPECT_EQ(time.judge(5ms, 1100ms, kQuarter).running, 500us);
}

TEST(RunningTime, ChargesInFullAKernelThatNeverWaitedAndThenGrows) {
  cotenant::preload::RunningTime time;
  time.note_alone(1ms, 1s);
  for (int launch = 0; launch < 16; ++launch) time.judge(1ms, 1100ms, kQuarter);
  EXPECT_EQ(time.judge(4ms, 2s, kQuarter).running, 3500us);
}

class PreloadedWholeGpuAlone : public testing::Test {
 protected:
  static constexpr Cell kMicros = 10'000;

  // Any one of the slow launches below then costs seconds, so that no test depends on how fast the host is.
  static void limit() {
    job().grant(kSmall);
    job().block().whole_gpu_share = 0.002;
  }

  [[nodiscard]] static Call slow(Gpu& gpu, unsigned blocks) {
    return {gpu.function("append"), blocks, kBlockThreads, {gpu.device(), 0, 0}, {1, kMicros}};
  }

  // The next launch must wait, and goes as soon as nobody else wants the card.
  static void expect_to_be_held_after_one(const Gpu& gpu, const std::function<void()>& launch) {
    limit();
    launch();
    check(cuCtxSynchronize());
    const std::jthread thread = gpu.thread(launch);
    EXPECT_TRUE(support::eventually([] { return job().own_slot().held_threads == 1; }));
    job().block().whole_gpu_share = 0;
  }
};

TEST_F(PreloadedWholeGpuAlone, TimeIsItsPartHoweverFarTheHostRunsAhead) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  Call call = slow(gpu, gpu.card_sms());
  job().grant(kSmall);
  job().block().whole_gpu_share = 0.375;
  const auto began = time_now();
  for (int launch = 0; launch < 20; ++launch) call.launch(stream, Variant::cooperative);
  check(cuCtxSynchronize());
  // 200 ms of work costs 800, less the credit and the last launch.
  EXPECT_GT(time_now() - began, 600ms);
  EXPECT_LT(job().block().whole_gpu_paid_at.load() - time_now(), 200ms);
}

TEST_F(PreloadedWholeGpuAlone, ALaunchGoesEarlyWhileTheNeighboursAreHeldUnlessTheDebtIsLarge) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  Call call = slow(gpu, gpu.card_sms());
  limit();
  std::atomic<cotenant::Nanoseconds>& paid_at = job().block().whole_gpu_paid_at;
  paid_at = time_now() + 1h;
  job().block().whole_gpu_timing = 1;
  const std::jthread thread = gpu.thread([&] { call.launch(stream, Variant::cooperative); });
  EXPECT_TRUE(support::eventually([] { return job().own_slot().held_threads == 1; }));
  EXPECT_TRUE(support::eventually([&] {
    paid_at = time_now() + 450ms;  // never paid
    return job().own_slot().held_threads == 0;
  }));
  job().block().whole_gpu_share = 0;
}

TEST_F(PreloadedWholeGpuAlone, TimeIsNotChargedForWhatKeepsToTheShare) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  CUgraphExec graph = gpu.instantiate(gpu.capture(stream, [&] { gpu.count_sms().launch(stream); }));
  limit();
  for (int round = 0; round < 3; ++round) {
    slow(gpu, gpu.card_sms()).launch(stream);
    slow(gpu, 1).launch(stream, Variant::cooperative);
    check(cuGraphLaunch(graph, stream));
    gpu.count_sms(0, gpu.function("ncclDevKernel_count_sms")).launch(stream);  // which its peers would wait for
  }
  EXPECT_EQ(job().block().whole_gpu_paid_at.load(), 0ns);
}

TEST_F(PreloadedWholeGpuAlone, TimeIsChargedForAGraphThatCannotMove) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  Call call = slow(gpu, 1);
  CUgraphExec graph = gpu.instantiate(gpu.capture(stream, [&] {
    CUdeviceptr scratch = 0;
    check(cuMemAllocAsync(&scratch, 256, stream));
    call.launch(stream);
    check(cuMemFreeAsync(scratch, stream));
  }));
  expect_to_be_held_after_one(gpu, [&] { check(cuGraphLaunch(graph, stream)); });
}

TEST_F(PreloadedWholeGpuAlone, TimeIsChargedForAGraphWithAKernelThatCannotMove) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  Call call = slow(gpu, gpu.card_sms());
  CUgraphExec graph = gpu.instantiate(gpu.capture(stream, [&] { call.launch(stream, Variant::cooperative); }));
  job().grant(kSmall);
  check(cuGraphLaunch(graph, stream));
  expect_to_be_held_after_one(gpu, [&] { check(cuGraphLaunch(graph, stream)); });
}

TEST_F(PreloadedWholeGpuAlone, TimeIsChargedInASecondContextEvenOnceTheFirstHasGone) {
  CUcontext first = nullptr;
  CUcontext second = nullptr;
  check(cuInit(0));
  check(cuCtxCreate(&first, nullptr, 0, 0));
  std::ignore = Gpu(first).card_sms();
  check(cuCtxCreate(&second, nullptr, 0, 0));
  {
    Gpu gpu(second);
    Call call = slow(gpu, gpu.card_sms());
    expect_to_be_held_after_one(gpu, [&] { call.launch(nullptr); });
    check(cuCtxDestroy(first));
    job().block().whole_gpu_paid_at = 0ns;
    expect_to_be_held_after_one(gpu, [&] { call.launch(nullptr); });
  }
  check(cuCtxDestroy(second));
}

TEST_F(PreloadedWholeGpuAlone, LaunchesNeverWaitForWorkThatWaitsForTheHost) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  Call call = gpu.count_sms(gpu.card_sms());
  job().grant(kSmall);
  job().block().whole_gpu_share = 0.5;
  Gate gate(gpu, stream);
  for (int launch = 0; launch < 14; ++launch) call.launch(stream, Variant::cooperative);
  EXPECT_TRUE(gate.is_closed());
  gate.open();
}

}  // namespace
}  // namespace harness
