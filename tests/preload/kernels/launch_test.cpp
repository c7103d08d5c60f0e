// Every kind of launch runs on the share if it safely can, and otherwise on the whole card, counted.
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "harness/gpu.hpp"

namespace harness {
namespace {

class Launches : public testing::Test {
 protected:
  Gpu gpu;
  CUstream stream = gpu.stream();
  Growth fallbacks{&ProcessSlot::fallback_launches};
};

CUlaunchAttribute clusters_of(unsigned blocks) {
  return {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value = {.clusterDim = {blocks, 1, 1}}};
}

TEST_F(Launches, FollowEachNewGrant) {
  for (const SmRange share :
       {kSmall, kWholeCard, kLarge, kMedium, kSmall, SmRange::of(gpu.groups() - 2, gpu.groups())}) {
    job().grant(share);
    EXPECT_EQ(gpu.sms_used(stream), gpu.expected_sms(share));
  }
  EXPECT_EQ(fallbacks(), 0);
}

TEST_F(Launches, OfEveryVariantOnEveryStreamRunOnTheShareAndAreCounted) {
  const std::array<On, 8> streams{{{nullptr, false},
                                   {nullptr, true},
                                   {CU_STREAM_LEGACY, true},
                                   {CU_STREAM_PER_THREAD, false},
                                   {stream, false},
                                   {stream, true},
                                   {gpu.blocking_stream(), false},
                                   {CU_STREAM_LEGACY, false}}};
  job().grant(kMedium);
  // Small enough for a cooperative launch on the share, and too large to fit there at one block for each SM.
  const int blocks = gpu.sms(kMedium) + 8;
  for (CUfunction kernel : {gpu.function("count_sms"), gpu.library_kernel("count_sms")}) {
    for (std::size_t variant = 0; variant < kVariantNames.size(); ++variant) {
      for (const On& on : streams) {
        SCOPED_TRACE(testing::Message() << kVariantNames.at(variant) << " on " << on.handle
                                        << (on.per_thread_entry ? " (_ptsz)" : ""));
        const Growth launches(&ProcessSlot::launches);
        gpu.count_sms(blocks, kernel).launch(on, static_cast<Variant>(variant));
        EXPECT_EQ(gpu.counted_sms() <= gpu.sms(kMedium), preloaded());
        EXPECT_EQ(launches(), if_preloaded(1));
      }
    }
  }
  EXPECT_EQ(fallbacks(), 0);
}

TEST_F(Launches, OfACooperativeGridTooLargeForTheShareFallBackToTheWholeGpu) {
  job().grant(kSmall);
  for (const Variant variant : {Variant::cooperative, Variant::extended_cooperative}) {
    gpu.count_sms(gpu.card_sms()).launch(stream, variant);
    EXPECT_GT(gpu.counted_sms(), gpu.sms(kSmall));
  }
  EXPECT_EQ(fallbacks(), if_preloaded(2));
  EXPECT_EQ(gpu.sms_used(stream), gpu.expected_sms(kSmall));
}

TEST_F(Launches, ThatFallBackToTheWholeGpuKeepTheirPlaceInTheStream) {
  job().grant(kSmall);
  Cell* order = gpu.pinned();
  gpu.append(order, 1, 2 * kSlowMicros).launch(stream);
  Call(gpu.function("append"), gpu.card_sms(), kBlockThreads, {address(order), 0, 0}, {2, kSlowMicros})
      .launch(stream, Variant::cooperative);
  gpu.append(order, 3).launch(stream);
  check(cuStreamSynchronize(stream));
  EXPECT_EQ(*order, 123);
  EXPECT_EQ(fallbacks(), if_preloaded(1));
}

TEST_F(Launches, OfClustersOfEightRunOnTheShare) {
  job().grant(kMedium);
  check(gpu.count_sms().try_launch_with(stream, clusters_of(4)));
  check(gpu.count_sms(8 * gpu.card_sms()).try_launch_with(stream, clusters_of(8)));
  EXPECT_EQ(gpu.counted_sms() <= gpu.sms(kMedium), preloaded());
  EXPECT_EQ(fallbacks(), 0);
}

TEST_F(Launches, OfClustersOfSixteenFallBackToTheWholeGpu) {
  check(cuFuncSetAttribute(gpu.function("count_sms"), CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
  for (const SmRange share : {kLarge, SmRange::of(0, gpu.groups())}) {
    job().grant(share);
    check(gpu.count_sms(1024).try_launch_with(stream, clusters_of(16)));
    EXPECT_GT(gpu.counted_sms(), gpu.sms(kLarge));
  }
  EXPECT_EQ(fallbacks(), if_preloaded(2));
}

TEST_F(Launches, ThatFailReturnTheDriversOwnError) {
  const auto errors = [this] {
    CUfunction kernel = gpu.function("count_sms");
    const std::vector<CUdeviceptr> seen{gpu.device(512)};
    return std::array{
        Call(kernel, 1, 2 * kBlockThreads, seen, {0}).try_launch(stream),
        Call(kernel, 0, 1, seen, {0}).try_launch(nullptr, Variant::extended),
        Call(kernel, 1, 0, seen, {0}).try_launch(stream),
        Call(nullptr, 1, 1, seen, {0}).try_launch(stream),
        gpu.count_sms(100 * gpu.card_sms()).try_launch(stream, Variant::cooperative),
        gpu.count_sms(1024).try_launch_with(stream, clusters_of(16)),
        gpu.count_sms(7).try_launch_with(stream, clusters_of(2)),
        cuLaunchKernelEx(nullptr, kernel, nullptr, nullptr),
        cuGraphLaunch(nullptr, stream),
        cuEventRecord(nullptr, stream),
    };
  };
  const auto unmoved = errors();
  EXPECT_EQ(std::ranges::count(unmoved, CUDA_SUCCESS), 0) << testing::PrintToString(unmoved);
  EXPECT_EQ(unmoved[4], CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  for (const Measure measure : {Measure::launches, Measure::kernels}) {
    job().grant(kSmall, measure);
    EXPECT_EQ(errors(), unmoved);
    EXPECT_EQ(gpu.sms_used(stream), gpu.expected_sms(kSmall));
  }
}

TEST_F(Launches, WithNoCurrentContextFailAsTheyWould) {
  job().grant(kSmall);
  Call call = gpu.append(gpu.device(), 1);
  call.launch(nullptr);
  std::jthread([&] { EXPECT_EQ(call.try_launch(nullptr), CUDA_ERROR_INVALID_CONTEXT); }).join();
}

TEST_F(Launches, OfNcclAreNeverNarrowed) {
  job().grant(kSmall);
  for (CUfunction kernel : {gpu.function("ncclDevKernel_count_sms"), gpu.library_kernel("ncclDevKernel_count_sms")}) {
    gpu.count_sms(0, kernel).launch(stream);
    EXPECT_EQ(gpu.counted_sms(), gpu.card_sms());
  }
}

// Grids that are resident at once on the card but not on the share.
class MidSizeGrids : public Launches, public testing::WithParamInterface<Image> {
 protected:
  MidSizeGrids() { job().grant(kSmall); }
  std::array<CUfunction, 2> loaded_both_ways(const char* name) {
    return {gpu.function(name, GetParam()), gpu.library_kernel(name, GetParam())};
  }
};

TEST_P(MidSizeGrids, WithAHiddenBarrierFallBackToTheWholeGpu) {
  for (const char* name : {"meet_by_volatile", "meet_by_atomic", "meet_by_acquire", "meet_by_relaxed_load",
                           "meet_by_fence", "meet_by_call"}) {
    for (CUfunction kernel : loaded_both_ways(name)) {
      const Growth fell_back_now(&ProcessSlot::fallback_launches);
      const CUdeviceptr gave_up = gpu.device();
      Call(kernel, gpu.card_sms(), kBlockThreads, {gpu.device(), gave_up}).launch(stream);
      EXPECT_EQ(Gpu::read(gave_up), 0) << name << " would have hung";
      EXPECT_EQ(fell_back_now(), if_preloaded(1)) << name;
    }
  }
}

TEST_P(MidSizeGrids, WithAHiddenBarrierFallBackToTheWholeGpuInAGraph) {
  for (CUfunction kernel : loaded_both_ways("meet_by_volatile")) {
    const CUdeviceptr gave_up = gpu.device();
    Call call(kernel, gpu.card_sms(), kBlockThreads, {gpu.device(), gave_up});
    check(cuGraphLaunch(gpu.instantiate(gpu.capture(stream, [&] { call.launch(stream); })), stream));
    EXPECT_EQ(Gpu::read(gave_up), 0) << "it would have hung";
  }
}

TEST_P(MidSizeGrids, AreNarrowedIfTheirCodeShowsNoBarrier) {
  for (CUfunction kernel : loaded_both_ways("count_sms")) {
    gpu.count_sms(gpu.card_sms(), kernel).launch(stream);
    EXPECT_EQ(gpu.counted_sms() == gpu.sms(kSmall), preloaded());
  }
  EXPECT_EQ(fallbacks(), 0);
}

TEST_P(MidSizeGrids, AreJudgedAlikeIfTheirFunctionIsAskedForBeforeEachLaunch) {
  const auto function_of = [](CUfunction kernel) {
    CUfunction function = nullptr;
    check(cuKernelGetFunction(&function, reinterpret_cast<CUkernel>(kernel)));
    return function;
  };
  CUfunction harmless = gpu.library_kernel("count_sms", GetParam());
  CUfunction waiting = gpu.library_kernel("meet_by_volatile", GetParam());
  for (int round = 1; round <= 3; ++round) {
    gpu.count_sms(gpu.card_sms(), function_of(harmless)).launch(stream);
    Call(function_of(waiting), gpu.card_sms(), kBlockThreads, {gpu.device(), gpu.device()}).launch(stream);
    EXPECT_EQ(fallbacks(), if_preloaded(round));
  }
}

TEST_P(MidSizeGrids, AreTheOnlyOnesWhoseCodeMatters) {
  CUfunction kernel = gpu.function("count_sms", GetParam());
  for (const int blocks : {gpu.sms(kSmall) + 4, 4 * gpu.card_sms()}) {
    gpu.count_sms(blocks, kernel).launch(stream);
    EXPECT_EQ(gpu.counted_sms() <= gpu.sms(kSmall), preloaded()) << blocks << " blocks";
  }
  EXPECT_EQ(fallbacks(), 0);
}

INSTANTIATE_TEST_SUITE_P(, MidSizeGrids,
                         testing::Values(Image::fatbin, Image::compressed_fatbin, Image::ptx, Image::cubin),
                         named({"fatbin", "compressed_fatbin", "ptx", "cubin"}));

TEST(PreloadedAlwaysPartitionDeathTest, ConfinesAWholeCardGrant) {
  ONLY_EMULATED("a process is slow to start on a card");
  const auto clusters_of_sixteen_fall_back = [] {
    Gpu gpu;
    const Growth fallbacks(&ProcessSlot::fallback_launches);
    check(cuFuncSetAttribute(gpu.function("count_sms"), CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
    check(gpu.count_sms(1024).try_launch_with(nullptr, clusters_of(16)));
    return gpu.counted_sms() > 0 && gpu.sms_used(nullptr) == gpu.card_sms() && fallbacks() == 1;
  };
  setenv("COTENANT_ALWAYS_PARTITION", "1", 1);
  EXPECT_EXIT(std::exit(clusters_of_sixteen_fall_back() ? 0 : 1), testing::ExitedWithCode(0), "");
  unsetenv("COTENANT_ALWAYS_PARTITION");
}

}  // namespace
}  // namespace harness
