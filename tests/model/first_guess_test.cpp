#include "model/first_guess.hpp"

#include <gtest/gtest.h>

#include "kernels.hpp"

namespace cotenant::model {
namespace {

template <class... Values>
std::string real_bytes(Values... values) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  return bytes;
}

constexpr std::uint64_t kSomeAddress = 0x7f3a'4000'0000;
constexpr std::array kQuarterAndHalf = {0.25, 0.5};

class JobGuess : public testing::Test {
 protected:
  // As if it had been timed at just what the model says of the typed launch.
  static SeenLaunch seen(const std::string& ptx, int n, double weight) {
    SeenLaunch launch{ptx, "test", launch_of(1 << 18, 256, {"ptr", std::to_string(n)}), 0, weight};
    launch.time_us = predict(workload_of(ptx, launch.launch), 132, h100()).time_us;
    launch.launch.real_arguments = real_bytes(kSomeAddress, n);
    launch.launch.arguments.clear();
    return launch;
  }
  static FirstGuess guess(const std::vector<SeenLaunch>& launches) {
    return guess_job(launches, 1, kQuarterAndHalf, h100());
  }

  const std::string streaming_ = kernel_with(kUpdate);
  const std::string arithmetic_ = kernel_with(repeated("fma.rn.f32 %f0, %f0, %f0, %f1;"));
};

TEST_F(JobGuess, WeighsEachKernelByItsPartOfTheTime) {
  const FirstGuess::Use memory = guess({seen(streaming_, 32, 1)}).use.value();
  const FirstGuess::Use compute = guess({seen(arithmetic_, 1000, 1)}).use.value();
  EXPECT_GT(memory.bandwidth, 0.7);
  EXPECT_GT(memory.speeds[1], 0.8);
  EXPECT_EQ(compute.bandwidth, 0);
  EXPECT_NEAR(compute.speeds[0], 0.25, 0.01);

  const FirstGuess::Use both = guess({seen(streaming_, 32, 0.25), seen(arithmetic_, 1000, 0.75)}).use.value();
  EXPECT_NEAR(both.bandwidth, memory.bandwidth / 4, 1e-6);
  EXPECT_NEAR(1 / both.speeds[0], 0.25 / memory.speeds[0] + 0.75 / compute.speeds[0], 1e-6);
}

TEST_F(JobGuess, IsWithheldUnlessMostOfTheTimeIsAccountedFor) {
  EXPECT_FALSE(guess({seen(streaming_, 32, 0.5)}).use) << "the rest has no PTX";
  for (const double factor : {0.3, 3.0}) {
    SeenLaunch surprising = seen(streaming_, 32, 1);
    surprising.time_us *= factor;
    EXPECT_FALSE(guess({surprising}).use);
  }
}

TEST_F(JobGuess, GoesOnPastALaunchThatCannotBeRead) {
  std::vector launches(3, seen(streaming_, 32, 0.05));
  launches[0].ptx = launches[0].ptx.substr(0, 200);
  launches[1].kernel = "other";
  launches[2].launch.real_arguments = "short";
  launches.push_back(seen(arithmetic_, 1000, 0.85));
  const FirstGuess found = guess(launches);
  EXPECT_EQ(found.use.value().bandwidth, 0);
  ASSERT_EQ(found.notes.size(), 4);
  EXPECT_EQ(found.notes[2], "test: it takes 12 bytes of arguments, not 5");
}

TEST(RealArguments, TwoSizesSideBySideAreNoPointerAndEqualPointersAreOneArray) {
  const std::string ptx = R"(.version 8.0
.target sm_90
.entry test(.param .u64 from, .param .u64 to, .param .align 8 .b8 sizes[8]) {
  .reg .b32 %r<4>; .reg .b64 %rd<5>;
  ld.param.u64 %rd0, [from]; ld.param.u64 %rd1, [to]; ld.param.v2.u32 {%r0, %r1}, [sizes];
  mov.u32 %r2, %tid.x; mul.lo.u32 %r2, %r2, %r0; mul.wide.u32 %rd2, %r2, %r1;
  add.s64 %rd3, %rd0, %rd2; add.s64 %rd4, %rd1, %rd2; ld.global.u32 %r3, [%rd3]; st.global.u32 [%rd4], %r3; ret;
})";
  const auto footprint = [&](std::uint64_t to) {
    Launch launch = launch_of(1, 1024, {});
    launch.real_arguments = real_bytes(kSomeAddress, to, 2, 2);
    return workload_of(ptx, launch).footprint();
  };
  const double typed = workload_of(ptx, launch_of(1, 1024, {"ptr", "ptr", "2,2"})).footprint();
  EXPECT_EQ(footprint(kSomeAddress + (1 << 20)), typed);
  EXPECT_EQ(footprint(kSomeAddress), typed / 2);
}

}  // namespace
}  // namespace cotenant::model
