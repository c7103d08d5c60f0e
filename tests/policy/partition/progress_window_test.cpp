#include "policy/partition/progress_window.hpp"

#include <gtest/gtest.h>

#include "policy/partition/step_timer.hpp"

namespace cotenant {
namespace {

using namespace std::chrono_literals;

Mark at(std::int64_t time_ms, std::int64_t launches, std::uint32_t step = 0) {
  const auto position = static_cast<std::uint32_t>(step != 0 ? launches % step : 0);
  return {.time_ns = time_ms * 1'000'000, .step_launches = step, .position = position, .launches = launches};
}

// A step of 100 ms makes 90 of its 100 launches in its first 10 ms.
Mark of_uneven_step(std::int64_t time_ms) {
  const std::int64_t into = time_ms % 100;
  return at(time_ms, time_ms / 100 * 100 + (into <= 10 ? 9 * into : 90 + (into - 10) / 9), 100);
}

TEST(ProgressWindow, CountsWholeStepsOnly) {
  ProgressWindow window;
  for (const int time_ms : {55, 100, 110, 190}) window.add(0, of_uneven_step(time_ms));
  EXPECT_FALSE(window.pace_over(20ms));
  for (const int time_ms : {200, 210}) window.add(0, of_uneven_step(time_ms));
  EXPECT_DOUBLE_EQ(window.pace_over(80ms).value().launches_per_s, 1000);
  EXPECT_FALSE(window.pace_over(101ms));
}

TEST(ProgressWindow, TakesLongerWithoutSteps) {
  ProgressWindow window;
  for (const int time_ms : {0, 200}) window.add(0, at(time_ms, time_ms / 2));
  EXPECT_FALSE(window.pace_over(80ms));
  window.add(0, at(240, 120));
  EXPECT_DOUBLE_EQ(window.pace_over(80ms).value().launches_per_s, 500);
}

TEST(ProgressWindow, AddsProcessesUpAndBeginsAgainForANewOne) {
  ProgressWindow window;
  for (const int time_ms : {0, 100}) {
    window.add(0, at(time_ms, 5000 + time_ms, 10));
    window.add(1, at(time_ms, 2 * time_ms, 10));
  }
  EXPECT_DOUBLE_EQ(window.pace_over(80ms).value().launches_per_s, 3000);
  for (const int time_ms : {110, 210}) window.add(0, at(time_ms, (time_ms - 110) / 2, 10));
  EXPECT_DOUBLE_EQ(window.pace_over(80ms).value().launches_per_s, 2500);
}

TEST(StepTimer, PiecesAStepTogetherHoweverOftenItsQuickPartIsSeen) {
  StepTimer meter;
  const auto time = [&](std::initializer_list<int> moments) {
    for (const int time_ms : moments) meter.add(0, of_uneven_step(time_ms));
    meter.break_off();
  };
  for (const int step : {0, 300, 700, 900, 1200}) time({step, step + 5, step + 10});
  EXPECT_FALSE(meter.pace());
  time({2010, 2028, 2046});
  EXPECT_FALSE(meter.pace());
  time({3046, 3073, 3100});
  EXPECT_NEAR(meter.pace().value().launches_per_s, 1000, 100);
}

TEST(StepTimer, TakesThePartsThatItMissedFromAStepInCompany) {
  StepTimer alone;
  StepTimer shared;
  for (const int step : {0, 300, 700}) {
    for (const int time_ms : {step + 10, step + 28, step + 46}) alone.add(0, of_uneven_step(time_ms));
    alone.break_off();
  }
  for (const int time_ms : {0, 5, 10, 28, 46, 73, 100}) {
    Mark slower = of_uneven_step(time_ms);
    slower.time_ns *= 2;
    shared.add(0, slower);
  }
  EXPECT_FALSE(alone.pace());
  EXPECT_NEAR(alone.pace(shared).value().launches_per_s, 1000, 150);
}

TEST(StepTimer, FollowsAStepThatTurnsOutALittleShorter) {
  StepTimer timer;
  for (std::uint32_t launches = 0; launches <= 400; launches += 10) {
    const std::uint32_t step = launches == 0 ? 108 : 100;
    timer.add(0, {.time_ns = launches * std::int64_t{1'000'000},
                  .step_launches = step,
                  .position = launches % 100,
                  .launches = launches});
  }
  EXPECT_NEAR(timer.pace().value().launches_per_s, 1000, 1);
}

}  // namespace
}  // namespace cotenant
