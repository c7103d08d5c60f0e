// A stream that holds nothing but a wait for a green stream's event must still count in the legacy stream's barriers.
// The preload library brings a program's stream up to date in this way.
#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <tuple>

#include "gpu.hpp"

namespace contract {
namespace {

// The stream that waits, the stream that must follow it, and the operation that shows whether it does.
using Case = std::tuple<std::string, std::string, std::string>;

class BareWait : public testing::TestWithParam<Case> {
 protected:
  CUstream stream_named(const std::string& name) {
    if (name == "legacy") return CU_STREAM_LEGACY;
    if (name == "thread") return CU_STREAM_PER_THREAD;
    if (name == "blocking") return gpu_.stream(CU_STREAM_DEFAULT);
    CUstream doomed = nullptr;
    OK(cuStreamCreate(&doomed, CU_STREAM_DEFAULT));
    return doomed;
  }

  // The word that the green stream writes, as the operation finds it.
  unsigned observe(const std::string& operation, CUstream stream, CUevent event) {
    unsigned number = 0;
    if (operation == "copy") {
      OK(cuMemcpyDtoH(&number, gpu_.card_words, sizeof number));
      return number;
    }
    if (operation == "kernel") OK(gpu_.launch("store_after", stream, gpu_.card_words + sizeof number, 1U, 0U));
    if (operation == "record") OK(cuEventRecord(event, stream));
    OK(operation == "record" ? cuEventSynchronize(event) : cuStreamSynchronize(stream));
    return gpu_.words[0];
  }

  Gpu gpu_;
};

TEST_P(BareWait, HoldsBackTheOtherSideOfTheBarrier) {
  const auto& [waiter_name, follower_name, operation] = GetParam();
  CUstream green = gpu_.partition(0, 1).stream;
  CUstream waiter = stream_named(waiter_name);
  CUstream follower = stream_named(follower_name);
  CUevent link = gpu_.event();
  CUevent probe = gpu_.event();

  OK(gpu_.launch("store_after", green, operation == "copy" ? gpu_.card_words : gpu_.words_address, 7U,
                 kSlowMicroseconds));
  OK(cuEventRecord(link, green));
  OK(cuStreamWaitEvent(waiter, link, 0));
  if (waiter_name == "destroyed") OK(cuStreamDestroy(waiter));
  EXPECT_EQ(observe(operation, follower, probe), 7U);
}

TEST(GreenStreams, WithOnlyAWaitAreBusy) {
  Gpu gpu;
  CUstream waiter = gpu.partition(0, 1).stream;
  CUevent link = gpu.event();
  for (CUstream worker : {gpu.stream(), gpu.partition(1, 2).stream}) {
    gpu.words[0] = 0;
    OK(gpu.launch("store_after", worker, gpu.words_address, 7U, kSlowMicroseconds));
    OK(cuEventRecord(link, worker));
    OK(cuStreamWaitEvent(waiter, link, 0));
    while (cuStreamQuery(waiter) == CUDA_ERROR_NOT_READY) std::this_thread::yield();
    EXPECT_EQ(gpu.words[0], 7U);
  }
}

std::string name_of(const testing::TestParamInfo<Case>& info) {
  const auto& [waiter, follower, operation] = info.param;
  return waiter + "_then_" + follower + "_" + operation;
}

using testing::Combine;
using testing::Values;
INSTANTIATE_TEST_SUITE_P(BeforeLegacy, BareWait,
                         Combine(Values("blocking", "destroyed", "thread"), Values("legacy"),
                                 Values("record", "kernel", "copy", "synchronize")),
                         name_of);
INSTANTIATE_TEST_SUITE_P(InLegacy, BareWait,
                         Combine(Values("legacy"), Values("blocking", "thread"), Values("record", "kernel")), name_of);

}  // namespace
}  // namespace contract
