// Primary, own and green contexts.
#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "gpu.hpp"
#include "process.hpp"

namespace contract {
namespace {

CUresult launch_with(const Gpu& gpu, CUstream stream, unsigned blocks, CUlaunchAttribute attribute) {
  CUdeviceptr seen = gpu.words_address;
  void* argument = &seen;
  const CUlaunchConfig config{blocks, 1, 1, 256, 1, 1, 0, stream, &attribute, 1};
  return cuLaunchKernelEx(&config, gpu.function("mark_sms"), &argument, nullptr);
}

TEST(Contexts, AResetEndsThePrimaryContextUntilItIsRetainedAgain) {
  Neighbour resetter("reset");
  EXPECT_EQ(resetter.read_line(), "0");
  EXPECT_EQ(resetter.read_line(), "7");
}

TEST(Contexts, AnOwnContextIsPushedAndRefusesAnotherContextsEvents) {
  Gpu gpu;
  CUevent foreign = gpu.event();
  CUcontext own = nullptr;
  CUcontext current = nullptr;
  OK(cuCtxCreate(&own, nullptr, 0, 0));
  OK(cuCtxGetCurrent(&current));
  EXPECT_EQ(current, own);
  EXPECT_EQ(cuEventRecord(foreign, nullptr), CUDA_ERROR_INVALID_HANDLE);
  OK(cuCtxDestroy(own));
  OK(cuCtxGetCurrent(&current));
  EXPECT_EQ(current, gpu.primary);
}

TEST(GreenContexts, TheCardSplitsIntoFifteenGroupsOfEightAndTwelveMore) {
  const Gpu gpu;
  CUdevResource whole{};
  CUdevResource rest{};
  std::vector<CUdevResource> groups(kCardSms);
  OK(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
  unsigned count = groups.size();
  OK(cuDevSmResourceSplitByCount(groups.data(), &count, &whole, &rest, 0, 8));
  EXPECT_EQ(count, 15U);
  EXPECT_EQ(groups[0].sm.smCount, 8U);
  EXPECT_EQ(rest.sm.smCount, 12U);
  count = groups.size();
  OK(cuDevSmResourceSplitByCount(groups.data(), &count, &whole, &rest, CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING,
                                 2));
  EXPECT_EQ(count, 66U);
}

TEST(GreenContexts, AKernelRunsOnItsStreamsSms) {
  Gpu gpu;
  gpu.mark_sms(gpu.partition(2, 3).stream);
  EXPECT_EQ(gpu.take_marked_sms(), 24);
  gpu.mark_sms(nullptr);
  EXPECT_EQ(gpu.take_marked_sms(), kCardSms);
}

TEST(GreenContexts, TheirStreamsAreNonBlockingAndBelongToThePrimaryContextToo) {
  Gpu gpu;
  const Partition partition = gpu.partition(0, 1);
  CUstream stream = nullptr;
  EXPECT_EQ(cuGreenCtxStreamCreate(&stream, partition.green, CU_STREAM_DEFAULT, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuStreamCopyAttributes(partition.stream, gpu.stream()), CUDA_ERROR_INVALID_VALUE);
  CUcontext context = nullptr;
  CUgreenCtx green = nullptr;
  OK(cuStreamGetCtx_v2(partition.stream, &context, &green));
  EXPECT_EQ(context, gpu.primary);
  EXPECT_EQ(green, partition.green);
}

TEST(GreenContexts, WaitsOnThePrimaryContextCoverThem) {
  Gpu gpu;
  CUstream green = gpu.partition(0, 1).stream;
  CUevent event = gpu.event();
  CUdeviceptr memory = 0;
  OK(cuMemAlloc(&memory, 64 << 20));

  gpu.append(green, 1, kSlowMicroseconds);
  OK(cuCtxSynchronize());
  EXPECT_EQ(gpu.words[0], 1U);
  gpu.append(green, 2, kSlowMicroseconds);
  OK(cuCtxRecordEvent(gpu.primary, event));
  OK(cuEventSynchronize(event));
  EXPECT_EQ(gpu.words[0], 12U);
  gpu.append(green, 3, kSlowMicroseconds);
  OK(cuMemFree(memory));
  EXPECT_EQ(gpu.words[0], 123U);
}

TEST(GreenContexts, AContextSynchronizeCoversTheirMemsetsAndCopies) {
  Gpu gpu;
  CUstream green = gpu.partition(0, 1).stream;
  CUstream plain = gpu.stream();
  CUevent event = gpu.event();
  const std::size_t bytes = is_emulated() ? 16 << 20 : 1 << 30;  // a card needs milliseconds for it
  CUdeviceptr memory = 0;
  OK(cuMemAlloc(&memory, 2 * bytes));
  for (const bool copy : {false, true}) {
    gpu.append(plain, 1, kSlowMicroseconds);  // so that it starts only once the wait has begun
    OK(cuEventRecord(event, plain));
    OK(cuStreamWaitEvent(green, event, 0));
    OK(copy ? cuMemcpyDtoDAsync(memory + bytes, memory, bytes, green) : cuMemsetD8Async(memory, 1, 2 * bytes, green));
    OK(cuCtxSynchronize());
    EXPECT_EQ(cuStreamQuery(green), CUDA_SUCCESS) << (copy ? "copy" : "memset");
  }
  OK(cuMemFree(memory));
}

TEST(GreenContexts, MakingOneWaitsForQueuedWork) {
  Gpu gpu;
  gpu.append(gpu.stream(), 1, 5 * kSlowMicroseconds);
  gpu.partition(0, 1);
  EXPECT_EQ(gpu.words[0], 1U);
}

TEST(GreenContexts, ACooperativeGridMustFit) {
  Gpu gpu;
  CUstream green = gpu.partition(0, 2).stream;
  CUlaunchAttribute cooperative{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE};
  cooperative.value.cooperative = 1;
  EXPECT_EQ(launch_with(gpu, green, 16, cooperative), CUDA_SUCCESS);
  EXPECT_EQ(launch_with(gpu, green, 8 * kCardSms, cooperative), CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  OK(cuCtxSynchronize());
  EXPECT_EQ(launch_with(gpu, nullptr, 8 * kCardSms, cooperative), CUDA_SUCCESS);
}

TEST(GreenContexts, ClustersOfSixteenFailEvenOnAllSms) {
  Gpu gpu;
  CUstream green = gpu.partition(0, 16).stream;
  OK(cuFuncSetAttribute(gpu.function("mark_sms"), CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
  CUlaunchAttribute cluster{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  cluster.value.clusterDim = {8, 1, 1};
  EXPECT_EQ(launch_with(gpu, green, 256, cluster), CUDA_SUCCESS);
  cluster.value.clusterDim = {16, 1, 1};
  EXPECT_EQ(launch_with(gpu, green, 256, cluster), CUDA_ERROR_INVALID_CLUSTER_SIZE);
  EXPECT_EQ(launch_with(gpu, nullptr, 256, cluster), CUDA_SUCCESS);
}

TEST(GreenContexts, AGridBarrierHangsWhereItsBlocksDoNotAllFit) {
  SKIP_ON_A_CARD();
  EXPECT_EQ(Neighbour("barrier 4").read_line(), "done");
  Neighbour cramped("barrier 3 2>/dev/null");
  EXPECT_EQ(cramped.read_line(), "hung");
  EXPECT_TRUE(has_incident("grid_barrier_hang", cramped.pid()));
}

TEST(GreenContexts, TwoThreadsInOneAreReported) {
  SKIP_ON_A_CARD();
  Gpu gpu;
  CUstream green = gpu.partition(0, 1).stream;
  std::atomic<bool> refused = false;
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  const auto record_until_refused = [&](CUevent event) {
    while (!refused && std::chrono::steady_clock::now() < end) {
      if (cuEventRecord(event, green) == CUDA_ERROR_ILLEGAL_STATE) refused = true;
    }
  };
  std::thread other(record_until_refused, gpu.event());
  record_until_refused(gpu.event());
  other.join();
  EXPECT_TRUE(has_incident("green_context_race", getpid()));
}

}  // namespace
}  // namespace contract
