// Whole sweeps, against starting their jobs with xargs.
#include <gtest/gtest.h>

#include <cmath>

#include "sweep_machine.hpp"

namespace cotenant {
namespace {

using Scripts = std::vector<Script>;

// Alone, the first leaves the card idle for two thirds of the time, and the second for a tenth.
constexpr Script kSmallTraining{.family = 1, .steps = 170, .host_s = 0.016, .gpu_s = 0.008};
constexpr Script kLargeTraining{.family = 2, .steps = 80, .host_s = 0.004, .gpu_s = 0.032, .gib = 5};
constexpr Script kHostStep{.family = 3};

Scripts operator+(Scripts some, const Scripts& more) {
  some.insert(some.end(), more.begin(), more.end());
  return some;
}

// Returns the mean completion time of all at once over the queue's. Some of an unknown sweep wait for the first steps
// of the others, which costs a little if those do not fill the card.
double expect_close_to_xargs(const Scripts& scripts, unsigned seed = 1) {
  const int count = static_cast<int>(scripts.size());
  const SweepResult ours = run_sweep(scripts, seed);
  const SweepResult at_once = run_sweep(scripts, seed, count);
  const double best_s = std::min(at_once.makespan_s, run_sweep(scripts, seed, count / 2).makespan_s);
  EXPECT_GE(best_s / ours.makespan_s, 0.95) << "seed " << seed;
  EXPECT_FALSE(ours.paused_a_start_up);
  return at_once.mean_s / ours.mean_s;
}

TEST(Sweeps, EndAboutAsSoonAsWithXargsAndTheirMeanJobSooner) {
  Script prepared = kLargeTraining;
  prepared.import_s += 1.5;
  for (unsigned seed = 1; seed <= 2; ++seed) {
    double product = 1;
    for (const Scripts& sweep :
         {Scripts(24, kSmallTraining), Scripts(8, kLargeTraining), Scripts(8, prepared) + Scripts(4, kHostStep)})
      product *= expect_close_to_xargs(sweep, seed);
    EXPECT_GE(std::cbrt(product), 1.25) << "seed " << seed;
  }
}

// The steps are those of a vision transformer and, stretched threefold, of a small CNN, as timed on an H200.
TEST(Sweeps, OfJobsWhoseKernelsRunWhileTheyLaunchMoreAreKeptNarrow) {
  constexpr Script kVit{.import_s = 9, .steps = 80, .host_s = 0.040, .gpu_s = 0.0204, .launches_early = true, .gib = 5};
  constexpr Script kCnn{.steps = 333, .host_s = 0.020, .gpu_s = 0.004, .launches_early = true};
  for (unsigned seed = 1; seed <= 3; ++seed) {
    EXPECT_GE(expect_close_to_xargs(Scripts(8, kVit), seed), 1.12) << "seed " << seed;
    EXPECT_GE(expect_close_to_xargs(Scripts(24, kCnn), seed), 1.42) << "seed " << seed;
  }
}

TEST(Sweeps, WhoseMemoryCouldMoveWarmUpTogether) {
  Script fixed = kLargeTraining;
  fixed.can_move = false;
  const double at_once_s = run_sweep(Scripts(8, kLargeTraining), 2, 8).makespan_s;
  EXPECT_GT(at_once_s / run_sweep(Scripts(8, kLargeTraining), 2).makespan_s, 0.985);
  EXPECT_LT(at_once_s / run_sweep(Scripts(8, fixed), 2).makespan_s, 0.985);
}

TEST(Sweeps, OfAnySizeLeaveNoTailThatIdlesTheCard) {
  for (const int count : {3, 5, 7}) expect_close_to_xargs(Scripts(count, kLargeTraining));
  for (const int count : {9, 12, 16}) expect_close_to_xargs(Scripts(count, kSmallTraining));
}

TEST(Sweeps, OfUnlikeProgramsKeepUpWithXargsToo) {
  expect_close_to_xargs(Scripts(6, kLargeTraining) + Scripts(6, kSmallTraining));
  Scripts each_its_own(10, kSmallTraining);
  for (Family family = 0; Script & script : each_its_own) script.family = ++family;
  expect_close_to_xargs(each_its_own);
}

TEST(Sweeps, OfJobsThatWaitForTheGpuWithoutFillingItAreNotKeptNarrow) {
  for (const double overlap : {3, 16}) {
    expect_close_to_xargs(
        Scripts(12, {.steps = static_cast<int>(overlap) * 300, .host_s = 0.001, .gpu_s = 0.01, .overlap = overlap}));
  }
}

TEST(Sweeps, OfJobsThatHardlyWaitAreNeverPaused) {
  EXPECT_EQ(run_sweep(Scripts(12, {.steps = 400, .host_s = 0.05, .gpu_s = 0.002}), 1).paused_s, 0);
}

TEST(Sweeps, DoNotTakeTurns) {
  Script lengthy = kLargeTraining;
  lengthy.steps *= 10;
  const SweepResult ours = run_sweep(Scripts(6, lengthy), 1);
  EXPECT_LT(ours.mean_s, 0.76 * ours.makespan_s);
  EXPECT_LE(ours.most_pauses, 6);
}

TEST(Sweeps, LongerThanTheHostHasCoresOverlapStartUpWithWork) {
  const Scripts scripts(12, kLargeTraining);
  const SweepResult ours = run_sweep(scripts, 1, 0, 4);
  EXPECT_LT(ours.makespan_s, 0.9 * run_sweep(scripts, 1, 12, 4).makespan_s);
}

TEST(Sweeps, OfMemoryThatCannotMoveNeverHoldMoreOfTheCardThanItHas) {
  for (const double gib : {9, 25, 45, 65}) {
    Script script = kLargeTraining;
    script.gib = gib;
    script.can_move = false;
    const SweepResult ours = run_sweep(Scripts(8, script), 1);
    EXPECT_LE(ours.most_gib, 80) << gib;
    EXPECT_LT(ours.makespan_s, run_sweep(Scripts(8, script), 1, 1).makespan_s) << gib;
  }
}

TEST(Sweeps, WhoseLaterJobsAreFarLargerThanTheFirstStillFit) {
  for (const double first_gib : {0.3, 4.0, 9.0}) {
    Script first = kLargeTraining;
    first.gib = first_gib;
    first.import_s /= 4;
    Script later = kLargeTraining;
    later.gib = 55;
    later.can_move = first.can_move = false;
    const SweepResult ours = run_sweep(Scripts{first} + Scripts(15, later), 1);
    EXPECT_LE(ours.most_gib, 80) << first_gib;
    EXPECT_LT(ours.makespan_s, 120) << first_gib;
  }
}

TEST(Sweeps, NeverHoldMoreOfTheHostsMemoryThanItHas) {
  for (const double host_gib : {10, 30, 55}) {
    for (Script script : {kLargeTraining, kHostStep}) {
      script.host_gib = host_gib;
      script.import_s = host_gib / 2;
      const SweepResult ours = run_sweep(Scripts(16, script), 1);
      EXPECT_LE(ours.most_host_gib, 128) << host_gib;
      EXPECT_LT(ours.makespan_s, run_sweep(Scripts(16, script), 1, 1).makespan_s) << host_gib;
    }
  }
}

}  // namespace
}  // namespace cotenant
