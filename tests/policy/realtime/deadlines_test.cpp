#include <gtest/gtest.h>

#include <algorithm>

#include "lab.hpp"
#include "policy/realtime/budget_account.hpp"
#include "policy/realtime/service_pace.hpp"
#include "policy/realtime/task_book.hpp"
#include "shm/raise_to.hpp"
#include "shm/response_tally.hpp"
#include "sim/periodic.hpp"
#include "support/world.hpp"

namespace cotenant {
namespace {

using namespace std::chrono_literals;

edf::Demand released_on(SmRange band, Nanoseconds due) {
  return {.role = Role::real_time,
          .bears_strangers = true,
          .band = band,
          .open_until = 1s,
          .promised_until = 1s,
          .due = due,
          .expected = 1s};
}

SmRange sms_in_turn(const std::vector<edf::Demand>& all, std::size_t who) {
  return edf::turn_of(all, who, 16, 1ms).sms;
}

TEST(Edf, WhatIsLeftGoesToLaterDeadlinesAndThenToBackgroundWork) {
  std::vector<edf::Demand> all = {{}, released_on(SmRange::of(4, 10), 20ms)};
  EXPECT_EQ(sms_in_turn(all, 1), SmRange::of(4, 10));
  EXPECT_EQ(sms_in_turn(all, 0), SmRange::of(10, 16));
  all.push_back(released_on(SmRange::of(4, 10), 10ms));
  EXPECT_EQ(sms_in_turn(all, 2), SmRange::of(4, 10));
  EXPECT_EQ(sms_in_turn(all, 1), SmRange::of(10, 16));
  EXPECT_EQ(sms_in_turn(all, 0), SmRange::of(0, 4));
  all[2].bears_strangers = false;
  EXPECT_EQ(sms_in_turn(all, 0).groups(), 0);
  all[1].may_borrow = false;
  EXPECT_EQ(sms_in_turn(all, 1).groups(), 0);
}

TEST(Edf, AServiceComesAfterDeadlinesAndLeavesOnlyWhatItCanSpare) {
  std::vector<edf::Demand> all = {{}, {.role = Role::service, .open_until = 1s}, released_on(SmRange::of(0, 4), 9ms)};
  EXPECT_EQ(sms_in_turn(all, 1), SmRange::of(4, 16));
  EXPECT_EQ(sms_in_turn(all, 0).groups(), 0);
  all[1].kept_groups = 2;
  EXPECT_EQ(sms_in_turn(all, 0), SmRange::of(14, 16));
  EXPECT_EQ(edf::turn_of(all, 0, 16, 1s).sms, SmRange::of(0, 16)) << "every claim is a lease";
}

TEST(Edf, AJobGetsOneBudgetInAPeriodHoweverOftenItIsReleased) {
  const Terms terms{.period = 20ms};
  Nanoseconds earliest{};
  int budgets = 0;
  for (Nanoseconds now = 1ms; now < 190ms; now += 1ms) {
    if (const auto start = edf::budget_start(terms, earliest, now)) {
      earliest = *start + terms.least_gap();
      ++budgets;
    }
  }
  EXPECT_EQ(budgets, 11);
}

struct SweepTotals {
  std::uint64_t releases = 0;
  std::uint64_t misses = 0;
};

// Over the admitted tasks that keep to what they stated.
template <class Change>
SweepTotals sweep_admitted(std::uint64_t seed, Change change) {
  std::mt19937_64 random(seed);
  SweepTotals totals;
  for (int set = 0; set < 40; ++set) {
    sim::Scenario scenario = sim::generate_scenario(h100(), 0.3 + 0.025 * set, random);
    scenario.seconds = 0.25;
    change(scenario, random);
    const sim::PeriodicOutcome outcome = sim::run_periodic(h100(), scenario, sim::Sharing::cotenant);
    for (std::size_t i = 0; i < outcome.tasks.size(); ++i) {
      if (!outcome.tasks[i].admitted || scenario.tasks[i].work > 1) continue;
      totals.releases += outcome.tasks[i].releases;
      totals.misses += outcome.tasks[i].misses;
      EXPECT_EQ(outcome.tasks[i].misses, 0) << "set " << set << ", task " << i;
    }
  }
  return totals;
}

TEST(Bands, AnAdmittedSetNeverMissesBesideAnyBackground) {
  const SweepTotals totals = sweep_admitted(1, [](sim::Scenario& scenario, std::mt19937_64& random) {
    scenario.background_kernel_s = std::array{200e-6, 1e-3, 8e-3}.at(random() % 3);
    scenario.background_bandwidth = random() % 2 == 0 ? 0.9 : 0.1;
    const bool are_in_step = random() % 2 == 0;
    for (sim::PeriodicTask& each : scenario.tasks) {
      if (are_in_step) each.offset_s = 0.005;
      if (random() % 3 == 0) each.task.deadline_s /= 2;
      if (random() % 4 == 0) each.task.longest_kernel_s.reset();
    }
  });
  EXPECT_GT(totals.releases, 1000);
}

TEST(Bands, AnOverrunMakesNoOtherTaskMiss) {
  const SweepTotals totals = sweep_admitted(2, [](sim::Scenario& scenario, std::mt19937_64& random) {
    scenario.tasks.front().work = 2 + static_cast<double>(random() % 20);
    scenario.tasks.back().work = 3;
  });
  EXPECT_GT(totals.releases, 500);
}

TEST(Bands, FitSideBySideWhatWholeCardEdfCannotRun) {
  // Three small networks, each of which takes 40% of the card's time and can use only a quarter of its SMs.
  const Task small{.deadline_s = 0.02,
                   .period_s = 0.02,
                   .budget = {0.008, {{32, 0.009}}},
                   .longest_kernel_s = 200e-6,
                   .bandwidth = 0.05};
  const sim::Scenario scenario{.tasks = {{small}, {small}, {small}}, .seconds = 0.2};
  const auto misses = [&](sim::Sharing sharing) {
    std::uint64_t sum = 0;
    for (const sim::TaskOutcome& task : sim::run_periodic(h100(), scenario, sharing).tasks) sum += task.misses;
    return sum;
  };
  EXPECT_TRUE(plan_bands(h100(), std::vector(3, small)).fits());
  EXPECT_EQ(misses(sim::Sharing::cotenant), 0);
  EXPECT_GT(misses(sim::Sharing::whole_card_edf), 0);
}

// A task that takes 10 ms on the whole card, and has these speeds on fewer SMs.
Task task_with(double bandwidth, const std::map<int, double>& speeds) {
  Task task{.budget = {0.01}, .longest_kernel_s = 200e-6, .bandwidth = bandwidth};
  for (const auto& [sms, speed] : speeds) task.budget.seconds_at_sms[sms] = 0.01 / speed;
  return task;
}

TEST(WorstTime, CoversWhatPairsTookOnAnH100) {
  const Task add = task_with(0.89, {{16, 0.63}, {32, 0.99}});
  const Task sgemm = task_with(0.05, {{32, 0.25}});
  const Task gemm = task_with(0.28, {{32, 0.3}});
  const Task stencil = task_with(0.82, {{32, 0.92}});
  const Task radar = task_with(0.01, {{32, 0.25}});
  // Each task's speed on so many SMs, beside another on the rest.
  const std::vector<std::tuple<Task, int, Task, double>> measured = {
      {sgemm, 116, add, 0.75},   {sgemm, 108, add, 0.65},     {sgemm, 100, add, 0.47}, {sgemm, 68, add, 0.18},
      {gemm, 116, add, 0.73},    {gemm, 108, add, 0.65},      {gemm, 100, add, 0.54},  {add, 16, gemm, 0.42},
      {add, 24, gemm, 0.61},     {add, 32, gemm, 0.66},       {add, 24, sgemm, 0.84},  {radar, 92, stencil, 0.62},
      {stencil, 32, radar, 0.9}, {stencil, 64, stencil, 0.53}};
  for (const auto& [task, sms, other, speed] : measured) {
    EXPECT_GT(worst_seconds(task, sms, h100(), most_traffic(other, 132 - sms, h100())), 0.01 / speed)
        << sms << " SMs at " << speed;
  }
}

TEST(WorstTime, FollowsAContendedTimeInEitherDirection) {
  Task task = task_with(0.05, {{32, 0.25}});
  const auto beside = [&](double traffic) { return worst_seconds(task, 32, h100(), traffic); };
  const double unmeasured = beside(1);
  task.budget = parse_budget("10ms, 40ms@32, 44ms@32 contended", "budget");
  EXPECT_LT(beside(1), unmeasured);
  EXPECT_GT(beside(1), beside(0));
  EXPECT_GT(beside(1.2), 0.044);
  task.budget.contended_at_sms[32] = 0.12;
  EXPECT_GT(beside(1), unmeasured);
  task.budget.contended_at_sms[32] = 0.03;
  EXPECT_EQ(beside(1), beside(0));
  EXPECT_ANY_THROW(parse_budget("10ms, 44ms@32 contended", "budget"));
}

TEST(Bands, FitInAnyOrderAndNeverOverlap) {
  std::mt19937_64 random(3);
  int with_last_group = 0;
  for (int set = 0; set < 20; ++set) {
    std::vector<Task> tasks;
    for (const auto& each : sim::generate_scenario(h100(), 0.8 + 0.02 * set, random).tasks) tasks.push_back(each.task);
    const BandPlan plan = plan_bands(h100(), tasks);
    std::ranges::shuffle(tasks, random);
    EXPECT_EQ(plan_bands(h100(), tasks).fits(), plan.fits());
    for (const BandPlan::Place& one : plan.places) {
      EXPECT_EQ(one.sms, h100().sms(one.terms.band));
      with_last_group += one.terms.band.first > 0 && one.terms.band.end == 16 ? 1 : 0;
      for (const BandPlan::Place& other : plan.places) {
        if (&one == &other || !edf::overlap(one.terms.band, other.terms.band)) continue;
        EXPECT_TRUE(one.terms.shares_band && one.terms.band == other.terms.band);
      }
    }
  }
  EXPECT_GT(with_last_group, 0);
}

TEST(ResponseTally, GivesPercentilesToThreePercent) {
  const auto tally = std::make_unique<ResponseTally>();
  for (Nanoseconds time = 100us; time <= 100ms; time += 100us) {
    ++tally->buckets.at(ResponseTally::bucket_of(time));
    ++tally->count;
    raise_to(tally->worst, time);
  }
  EXPECT_NEAR(tally->seconds_within(0.5), 0.05, 0.0016);
  EXPECT_NEAR(tally->seconds_within(0.99), 0.099, 0.003);
  EXPECT_EQ(ResponseTally::bucket_of(-1s), 0);
  EXPECT_EQ(ResponseTally::bucket_of(24h), ResponseTally::kBuckets - 1);
}

class Measuring : public testing::Test {
 protected:
  // A round of a job's releases, each of which has SMs for this long.
  void release(JobId id, Nanoseconds served) {
    releases.count += 24;
    releases.latest.fill(served);
    book.observe(id, releases);
  }
  [[nodiscard]] Terms terms(JobId id) const { return book.standing(id)->terms; }

  Releases releases;
  TaskBook book{h100()};
};

TEST_F(Measuring, FindsABudgetAndFindsItAgainWhenTheWorkGrows) {
  book.add(1, {.deadline_s = 0.02, .period_s = 0.02}, {});
  release(1, 2ms);
  EXPECT_EQ(terms(1).trial_groups, 4);
  EXPECT_FALSE(book.standing(1)->is_admitted);
  release(1, 3ms);
  const Terms first = terms(1);
  EXPECT_TRUE(first.is_admitted());
  EXPECT_LE(first.band.groups(), 4);

  releases.overruns += 24;
  release(1, 10ms);
  release(1, 10ms);
  EXPECT_GT(terms(1).band.groups(), first.band.groups());
}

TEST_F(Measuring, RefusesAJobThatDoesNotFitAndLeavesTheOthersTheirTerms) {
  book.add(1, {.name = "first", .deadline_s = 0.02, .period_s = 0.02, .budget = {0.012}}, {});
  const Terms before = terms(1);
  book.add(2, {.name = "second", .deadline_s = 0.02, .period_s = 0.02}, {});
  release(2, 12ms);
  EXPECT_TRUE(terms(2).is_refused);
  EXPECT_NE(book.standing(2)->refusal.find("could miss its deadline"), std::string::npos);
  EXPECT_EQ(terms(1), before);
  book.remove(1);
  release(2, 12ms);
  EXPECT_TRUE(terms(2).is_admitted());
}

// Returns how many requests were slowed. Each is, if background work keeps more than `spare` groups.
int serve_requests(ServicePace& pace, int spare) {
  int slowed = 0;
  for (int request = 0; request < 2000; ++request) {
    const bool is_slowed = pace.kept_groups() > spare;
    slowed += is_slowed ? 1 : 0;
    pace.note(is_slowed ? 6500us : 5000us, 100, pace.kept_groups() > 0, 16);
  }
  pace.note(5ms, 100, false, 16);
  return slowed;
}

TEST(ServicePace, SparesSmsOnlyWhereThatDoesNotSlowIt) {
  for (const int spare : {0, 4}) {
    ServicePace pace;
    EXPECT_LT(serve_requests(pace, spare), 10) << "trials must stay well out of the 99th percentile";
    EXPECT_EQ(pace.kept_groups(), spare);
    EXPECT_EQ(pace.patience(), 750us);
  }
}

TEST(ServicePace, StopsSparingSmsThatNobodyTakes) {
  ServicePace pace;
  int spared = 0;
  for (int request = 0; request < 2000; ++request) {
    spared += pace.spares_sms() ? 1 : 0;
    pace.note(5ms, 100, false, 16);
  }
  EXPECT_GT(spared, 0);
  EXPECT_LT(spared, 60);
}

TEST(UrgentOrder, LeavesThePairsOfOtherJobsAsTheyWere) {
  Lab lab(1);
  lab.pair_speed = 0.9;
  lab.submit(600);
  lab.submit(600);
  lab.run_for(30);
  ASSERT_TRUE(lab.runs(1) && lab.runs(2));
  lab.submit(3600, {.urgent = true});
  lab.run_for(1.5);
  EXPECT_TRUE(lab.runs(1) && lab.runs(2) && lab.runs(3));
}

TEST(UrgentOrder, NeverPausesAnUrgentJobAndKeepsNoOtherDomainWaiting) {
  Lab lab(1);
  lab.pair_speed = 0.3;
  lab.submit(3600, {.urgent = true});
  lab.run_for(5);
  lab.submit(20, {.priority = 9});
  lab.submit(20, {.user = 7});
  lab.submit(20, {.foreground = true, .isolated = true});
  lab.run_for(10);
  EXPECT_TRUE(lab.runs(1) && lab.runs(2) && lab.runs(3) && lab.runs(4));
}

}  // namespace
}  // namespace cotenant
