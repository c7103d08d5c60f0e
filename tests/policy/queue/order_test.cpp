#include "policy/queue/order.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "lab.hpp"

namespace cotenant {
namespace {

constexpr double kHourS = 3600;

class Order : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(lab.faults, std::vector<std::string>{}); }

  void submit_many(int count, double length_s, const OrderJob& job = {}) {
    for (int i = 0; i < count; ++i) lab.submit(length_s, job);
  }
  JobId submit_unknown(double length_s, Family family) {
    OrderJob& job = lab.submit(length_s, {.family = family});
    job.estimate = estimate_remaining({});
    return job.id;
  }
  void start_over(int cards, int slices = 0) {
    TearDown();
    lab = Lab(cards, slices);
  }
  [[nodiscard]] long started() const { return std::ranges::count_if(lab.snapshot.jobs, &OrderJob::has_started); }

  Lab lab{1};
};

TEST_F(Order, AShortJobPausesALongOneUntilItEnds) {
  lab.pair_speed = 0.3;
  lab.submit(kHourS);
  lab.run_for(10);
  lab.submit(20);
  lab.run_for(10);
  EXPECT_TRUE(lab.runs(2));
  EXPECT_EQ(explain(lab.verdicts[1], lab.job(1)).substr(0, 25), "Paused: job 2 comes first");
  lab.run_for(15);
  EXPECT_TRUE(lab.ended_s.contains(2));
  EXPECT_TRUE(lab.runs(1));
}

TEST_F(Order, ALongJobGoesOnWhileTheShortOneIsStillOnTheHost) {
  lab.submit(kHourS);
  lab.run_for(10);
  lab.startup_s = 5;
  lab.submit(20);
  lab.run_for(4);
  EXPECT_TRUE(lab.runs(1) && lab.runs(2));
  lab.run_for(8);
  EXPECT_FALSE(lab.runs(1));
}

TEST_F(Order, JobsInTwoDomainsRunTogetherUnlessBothKeepTheGpuBusy) {
  lab.submit(100, {.isolated = true});
  lab.submit(110, {.gpu_part = 0.1});
  lab.run_for(5);
  EXPECT_TRUE(lab.runs(1) && lab.runs(2));
  lab.job(2).gpu_part = 1;
  lab.run_for(5);
  EXPECT_NE(lab.runs(1), lab.runs(2));
}

TEST_F(Order, JobsInSeveralDomainsWaitOnlyOnceThoseThatRunKeepTheGpuBusy) {
  for (const bool foreground : {false, true}) {
    start_over(1);
    lab.submit(kHourS, {.foreground = foreground, .isolated = true, .gpu_part = 0.5});
    submit_many(5, kHourS, {.isolated = true, .gpu_part = 0.5});
    lab.run_for(10);
    for (JobId id = 1; id <= 6; ++id) EXPECT_EQ(lab.runs(id), id <= 4) << id;
  }
}

TEST_F(Order, IdleTimeBetweenDomainsGoesToTheShortestJobThatWaits) {
  lab.pair_speed = 0.3;
  lab.submit(100, {.family = 1, .gpu_part = 0.5});
  lab.submit(200, {.family = 2});
  lab.submit(300, {.family = 3, .isolated = true, .gpu_part = 0.5});
  lab.submit(400, {.family = 4});
  for (OrderJob& job : lab.snapshot.jobs) job.devices = DeviceSet(1);
  lab.run_for(30);
  EXPECT_TRUE(lab.runs(1) && lab.runs(2) && lab.runs(3));
  EXPECT_FALSE(lab.runs(4));
}

TEST_F(Order, PartnersOnlyFillTheGapsOfAJobThatIsKnownToEndSoon) {
  lab.pair_speed = 0.8;
  lab.submit(12, {.family = 1});
  lab.submit(kHourS, {.family = 2});
  lab.run_for(4);
  ASSERT_TRUE(lab.runs(1) && lab.runs(2));
  EXPECT_FALSE(lab.verdicts[2].fills_gaps);
  lab.run_for(8);
  ASSERT_TRUE(lab.runs(1) && lab.runs(2));
  EXPECT_TRUE(lab.verdicts[2].fills_gaps);
  EXPECT_FALSE(lab.verdicts[1].fills_gaps || lab.verdicts[1].needs_pace || lab.verdicts[2].needs_pace);

  start_over(1);
  submit_unknown(12, 1);
  submit_unknown(kHourS, 2);
  lab.run_for(3);
  ASSERT_TRUE(lab.runs(1) && lab.runs(2));
  EXPECT_FALSE(lab.verdicts[1].fills_gaps || lab.verdicts[2].fills_gaps);
}

TEST_F(Order, AShareWaitsOnlyForItsOwnUsersSharesAndOnlyIfTheyExceedTheCard) {
  lab.submit(kHourS, {.user = 2, .need = SmNeed{132, 132}});
  for (const int sms : {93, 40, 8}) lab.submit(kHourS, {.user = 1, .need = SmNeed{sms, sms}});  // 70% and 30%
  lab.step();
  EXPECT_TRUE(lab.runs(1) && lab.runs(2) && lab.runs(3));
  EXPECT_EQ(lab.verdicts[4].why, Why::full);
}

TEST_F(Order, TheNextJobStartsJustBeforeItsTurn) {
  lab.submit(100, {.isolated = true});
  lab.submit(200);
  lab.run_for(80);
  EXPECT_EQ(lab.verdicts[2].place, 1);
  lab.run_for(10);
  EXPECT_TRUE(lab.job(2).has_started() && lab.job(2).paused);
}

TEST_F(Order, JobsThatAllowALowerClockGoTogether) {
  for (const double limit : {0.0, 0.1}) {
    start_over(2);
    lab.pair_speed = 0.98;
    lab.submit(kHourS, {.allowed = 0b01});
    lab.submit(kHourS, {.max_slowdown = 0.1, .allowed = 0b10});
    lab.run_for(10);
    lab.submit(kHourS, {.max_slowdown = limit});
    lab.run_for(1);
    EXPECT_EQ(lab.job(3).devices, lab.job(limit > 0 ? 2 : 1).devices);
  }
}

TEST_F(Order, AJobThatAllowsALowerClockIsPartneredWithItsLike) {
  for (const double limit : {0.0, 0.2}) {
    start_over(1);
    lab.pair_speed = 0.56;  // so that a partner gains less than a lower clock is worth
    lab.submit(kHourS, {.max_slowdown = limit});
    const JobId strict = lab.submit(2 * kHourS).id;
    const JobId lenient = lab.submit(3 * kHourS, {.max_slowdown = 0.2}).id;
    for (int i = 0; i < 10; ++i) lab.submit(4 * kHourS);
    lab.run_for(60);
    EXPECT_EQ(lab.runs(strict), limit == 0);
    EXPECT_EQ(lab.runs(lenient), limit > 0);
  }
}

TEST_F(Order, JobsThatBarelySlowEachOtherRunTogether) {
  lab.pair_speed = 0.98;
  submit_many(6, kHourS);
  lab.run_for(60);
  for (JobId id = 1; id <= 6; ++id) EXPECT_TRUE(lab.runs(id)) << id;
}

TEST_F(Order, PriorityComesBeforeLengthButNotBeforeAnotherUser) {
  lab.submit(30);
  lab.submit(kHourS, {.priority = 1});
  lab.submit(kHourS, {.user = 2, .priority = -5});
  lab.run_for(100);
  EXPECT_EQ(lab.job(1).work_s, 0);
  EXPECT_NEAR(lab.job(2).work_s, 50, 3);
  EXPECT_NEAR(lab.job(3).work_s, 50, 3);
}

TEST_F(Order, WithNoEstimateAYoungJobOvertakesAnOldOne) {
  lab.pair_speed = 0.3;
  submit_unknown(kHourS, 1);
  lab.run_for(200);
  const JobId young = submit_unknown(30, 2);
  lab.run_for(36);
  EXPECT_TRUE(lab.ended_s.contains(young));
}

TEST_F(Order, ASweepWithNoEstimatesIsNotAllStartedAtOnce) {
  for (int i = 0; i < 40; ++i) submit_unknown(kHourS, 1);
  for (OrderJob& job : lab.snapshot.jobs) job.peak_bytes.reset();
  lab.run_for(600, 2);
  EXPECT_LE(started(), 16);
  EXPECT_TRUE(lab.runs(1) && lab.runs(4) && !lab.runs(5));
}

TEST_F(Order, JobsWithNoEstimatesLeaveRoomForOneThatIsKnownToBeShort) {
  for (Family family = 1; family <= 40; ++family) submit_unknown(kHourS, family);
  lab.run_for(600, 2);
  const JobId id = lab.submit(2).id;
  lab.run_for(10);
  EXPECT_TRUE(lab.ended_s.contains(id));
}

TEST_F(Order, AStreamOfShortJobsCannotStarveALongOne) {
  lab.submit(100, {.isolated = true});
  while (!lab.ended_s.contains(1) && lab.now_s() < 2000) {
    if (lab.snapshot.jobs.size() < 4) lab.submit(4);
    lab.step(2);
  }
  EXPECT_GT(lab.now_s(), 500);
  EXPECT_LT(lab.now_s(), 1300);
}

TEST_F(Order, AJobThatOnlyFillsTheGapsOfAStreamOfShortOnesComesFirstInTheEnd) {
  lab.pair_speed = 0.8;
  lab.submit(100, {.family = 1});
  lab.run_for(80);
  while (lab.now_s() < 400 && (lab.now_s() < 90 || lab.verdicts[1].why != Why::first)) {
    if (lab.snapshot.jobs.size() < 3) lab.submit(3, {.family = 2});
    lab.job(1).work_s = 80;  // the lab does not slow it for being behind
    lab.job(1).estimate.remaining_s = 20;
    lab.step(0.5);
  }
  EXPECT_GT(lab.now_s(), 150);
  EXPECT_LT(lab.now_s(), 400);
}

TEST_F(Order, AnOldBacklogDoesNotDelayANewShortJob) {
  submit_many(30, kHourS, {.isolated = true});
  lab.run_for(20.5 * kHourS, 600);
  const JobId id = lab.submit(10).id;
  lab.run_for(10);
  EXPECT_TRUE(lab.ended_s.contains(id));
}

TEST_F(Order, AWideJobIsNotStarvedByNarrowOnes) {
  start_over(4);
  submit_many(4, 35);
  lab.step();
  const JobId wide = lab.submit(20, {.whole_cards = 4}).id;
  while (!lab.ended_s.contains(wide) && lab.now_s() < 2000) {
    if (lab.snapshot.jobs.size() < 10) lab.submit(10 + static_cast<int>(lab.now_s()) % 7);
    lab.step(2);
  }
  EXPECT_LT(lab.now_s(), 1100);
}

TEST_F(Order, OnlyAJobThatEndsInTimeUsesAReservedCard) {
  start_over(2);
  lab.submit(1000);
  lab.step();
  lab.submit(100, {.priority = 1, .whole_cards = 2});
  lab.submit(2000);
  lab.step();
  EXPECT_EQ(lab.verdicts[3].why, Why::reserved);
  lab.submit(500);
  lab.step();
  EXPECT_TRUE(lab.runs(4));
}

TEST_F(Order, NoCardIsKeptEmptyForAWideJobThatAForegroundJobBlocks) {
  start_over(2);
  lab.submit(kHourS, {.foreground = true});
  lab.submit(10, {.priority = 1, .whole_cards = 2});
  lab.submit(2 * kHourS);
  lab.step();
  EXPECT_TRUE(lab.runs(3));
}

TEST_F(Order, UsersTakeTurnsByTheirSharesHoweverManyJobsTheyQueue) {
  lab.snapshot.shares[2] = 3;
  submit_many(50, 30, {.user = 1, .isolated = true});
  lab.submit(kHourS, {.user = 2});
  lab.run_for(200);
  EXPECT_NEAR(lab.card_s[1], 50, 3);
  EXPECT_NEAR(lab.card_s[2], 150, 3);
}

TEST_F(Order, UsersTakeTurnsByWhatSlurmAllottedAndOthersGetTheRest) {
  lab.snapshot.shares[2] = 100;
  submit_many(2, kHourS, {.user = 1, .foreground = true, .card_part = 0.1875});
  lab.submit(kHourS, {.user = 2, .foreground = true, .card_part = 0.125});
  lab.run_for(200);
  EXPECT_NEAR(lab.card_s[1], 150, 3);
  EXPECT_NEAR(lab.card_s[2], 50, 3);
  lab.submit(kHourS, {.user = 3});
  lab.card_s.clear();
  lab.run_for(400);
  EXPECT_NEAR(lab.card_s[1], 150, 4);
  EXPECT_NEAR(lab.card_s[3], 200, 4);
}

TEST_F(Order, UsersEndUpWithWholeCardsByTheirShares) {
  start_over(4);
  lab.snapshot.shares[1] = 3;
  submit_many(40, 50, {.user = 2, .isolated = true});
  lab.run_for(20, 1);
  submit_many(40, 50, {.user = 1, .isolated = true});
  lab.run_for(300, 1);
  lab.card_s.clear();
  lab.run_for(200, 1);
  EXPECT_NEAR(lab.card_s[1], 600, 30);
  EXPECT_NEAR(lab.card_s[2], 200, 30);
}

TEST_F(Order, ASliceGoesToUsersByTheirShares) {
  start_over(0, 1);
  lab.snapshot.shares[1] = 2;
  for (const UserId user : {1, 2}) submit_many(30, 10, {.user = user});
  lab.run_for(300, 5);
  EXPECT_NEAR(lab.card_s[1], 200, 10);
  EXPECT_NEAR(lab.card_s[2], 100, 10);
}

TEST_F(Order, ForegroundJobsStartAtOnceAndLeaveRoomForOneQueuedJob) {
  lab.pair_speed = 0.9;
  submit_many(3, kHourS, {.peak_bytes = 25 * kLabGiB});
  lab.run_for(10);
  submit_many(3, kHourS, {.foreground = true, .peak_bytes = 70 * kLabGiB});
  lab.step();
  EXPECT_TRUE(lab.runs(4) && lab.runs(5) && lab.runs(6));
  EXPECT_EQ(lab.runs(1) + lab.runs(2) + lab.runs(3), 1);
}

TEST_F(Order, AJobWaitsForMemoryThatJobsOrStrangersHold) {
  lab.snapshot.devices[0].foreign_bytes = 30 * kLabGiB;
  lab.submit(10, {.peak_bytes = 30 * kLabGiB});
  lab.submit(11, {.peak_bytes = 30 * kLabGiB});
  lab.submit(12, {.peak_bytes = 60 * kLabGiB});
  lab.run_for(5);
  EXPECT_EQ(lab.verdicts[2].why, Why::memory);
  lab.run_for(30);
  EXPECT_TRUE(lab.ended_s.contains(2));
  EXPECT_EQ(lab.verdicts[3].why, Why::memory);
  lab.snapshot.devices[0].foreign_bytes = kLabGiB;
  lab.step();
  EXPECT_TRUE(lab.runs(3));
}

TEST_F(Order, AJobWhoseMemoryIsAwaitedIsNotPaused) {
  lab.submit(kHourS, {.isolated = true});
  lab.step();
  lab.submit(100);
  lab.step();
  EXPECT_FALSE(lab.runs(1));
  lab.job(1).must_run = true;
  lab.step();
  EXPECT_TRUE(lab.runs(1));
}

TEST_F(Order, ASuspendedJobYieldsItsCard) {
  lab.submit(100, {.isolated = true});
  lab.submit(200);
  lab.step();
  lab.job(1).suspended = true;
  lab.step();
  EXPECT_TRUE(!lab.runs(1) && lab.runs(2));
}

TEST_F(Order, AJobJoinsTheCardWhoseJobItComplements) {
  const Profile copying{.speed_at_sms = {{32, 0.9}}, .usage = {.bandwidth = 0.9}};
  const Profile arithmetic{.speed_at_sms = {{32, 0.25}}, .usage = {.bandwidth = 0.05}};
  for (const bool copies : {true, false}) {
    start_over(2);
    lab.submit(kHourS, {.family = 1, .profile = &copying});
    lab.submit(kHourS, {.family = 2, .profile = &arithmetic});
    lab.step();
    lab.submit(100, {.family = 3, .profile = copies ? &copying : &arithmetic});
    lab.step();
    EXPECT_EQ(lab.job(3).devices, lab.job(copies ? 2 : 1).devices);
  }
}

TEST_F(Order, AJobDeepInALongQueueFindsTheOneCardThatItMayUse) {
  start_over(2);
  submit_many(10'000, 100, {.allowed = DeviceSet(1)});
  const JobId last = lab.submit(kHourS, {.allowed = DeviceSet(2)}).id;
  lab.step();
  EXPECT_TRUE(lab.runs(last));
  EXPECT_LE(started(), 17);
}

TEST_F(Order, ADeviceThatTakesNoJobsGetsNone) {
  lab.snapshot.devices[0].takes_jobs = false;
  lab.submit(10);
  lab.step();
  EXPECT_EQ(lab.verdicts[1].why, Why::no_device);
}

TEST_F(Order, AnyMixKeepsTheRulesAndEnds) {
  for (unsigned seed = 1; seed <= 60; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int end) { return static_cast<int>(random() % end); };
    const int cards = 1 + below(4);
    start_over(cards, below(3));
    lab.pair_speed = 0.3 + below(7) / 10.0;
    lab.startup_s = below(4);
    lab.snapshot.shares[0] = 1 + below(5);
    for (int i = 0; i < 25; ++i) {
      OrderJob& job = lab.submit(1 + below(below(3) == 0 ? 100 : 10),
                                 {.user = static_cast<UserId>(below(3)),
                                  .family = static_cast<Family>(below(4)),
                                  .priority = below(5) / 4,
                                  .foreground = below(10) == 0,
                                  .isolated = below(8) == 0,
                                  .whole_cards = below(8) == 0 ? 1 + below(cards) : 0,
                                  .peak_bytes = (1 + below(below(2) == 0 ? 80 : 10)) * kLabGiB});
      if (below(3) == 0) job.estimate = estimate_remaining({});
      if (job.whole_cards == 0 && below(5) == 0) job.allowed = DeviceSet().set(below(cards));
      if (job.whole_cards == 0 && below(8) == 0) job.need = SmNeed{64, 64};
      if (below(2) == 0) lab.step(2);
    }
    while (!lab.snapshot.jobs.empty() && lab.now_s() < 2 * kHourS) lab.step(2);
    ASSERT_EQ(lab.ended_s.size(), 25U) << "seed " << seed;
    ASSERT_EQ(lab.faults, std::vector<std::string>{}) << "seed " << seed;
  }
}

}  // namespace
}  // namespace cotenant
