#include <gtest/gtest.h>

#include <random>

#include "core/error.hpp"
#include "simulation.hpp"

namespace cotenant {
namespace {

using namespace std::chrono_literals;

class Scheduling : public testing::Test, protected Simulation {
 protected:
  [[nodiscard]] int sms(const SimulatedJob& job) const { return card.sms(job.grant().sms); }

  SimulatedJob& steady_ = add(1, kArithmetic);
};

TEST_F(Scheduling, LeavesAJobAloneOnTheCardUnwatched) {
  run(2s);
  EXPECT_EQ(steady_.grant(), Grant{});
  EXPECT_EQ(measuring.count(), 0);
}

TEST_F(Scheduling, LendsAPausingJobsSmsAndReturnsThemWithoutMeasuring) {
  SimulatedJob& copier = add(2, kCopying);
  ASSERT_TRUE(settles_within(4s));
  const auto measured = measuring;
  for (const auto pause : {50ms, 2000ms}) {
    copier.has_work = false;
    run(pause);
    EXPECT_EQ(sms(steady_), 132);
    copier.has_work = true;
    run(15ms);
    EXPECT_EQ(sms(steady_), 92);
  }
  EXPECT_EQ(measuring, measured);
}

TEST_F(Scheduling, GivesAPausedJobsSmsAwayAndReturnsThemWithoutMeasuring) {
  const SimulatedJob& copier = add(2, kCopying);
  ASSERT_TRUE(settles_within(4s));
  const auto measured = measuring;
  scheduler.pause(2, "paused by its owner", now);
  const double work_ms = copier.work_ms;
  run(5s);
  EXPECT_EQ(copier.work_ms, work_ms);
  EXPECT_EQ(sms(steady_), 132);
  EXPECT_EQ(scheduler.tenant(2).reason, "paused by its owner");
  EXPECT_EQ(scheduler.tenant(2).demand, Activity::busy);
  scheduler.resume(2, now);
  run(15ms);
  EXPECT_EQ(sms(copier), 40);
  EXPECT_GT(copier.work_ms, work_ms);
  EXPECT_EQ(measuring, measured);
}

TEST_F(Scheduling, LendsAPausedJobsStatedShare) {
  add(2, kCopying, SmNeed{32, 32});
  run(200ms);
  ASSERT_EQ(sms(steady_), 100);
  scheduler.pause(2, "paused by its owner", now);
  EXPECT_EQ(sms(steady_), 132);
}

TEST_F(Scheduling, CountsAJobsWorkInSecondsOfRunningAlone) {
  run(2s);
  const SimulatedJob& copier = add(2, kCopying);
  run(10s);
  scheduler.pause(1, "paused by its owner", now);
  run(3s);
  EXPECT_NEAR(scheduler.tenant(1).work_s, steady_.work_ms / 1000, 0.3);
  EXPECT_NEAR(scheduler.tenant(2).work_s, copier.work_ms / 1000, 0.3);
}

TEST_F(Scheduling, EndsAHoldWhenTheMeasuredJobLeaves) {
  add(2, kCopying);
  ASSERT_TRUE(run_until([&] { return steady_.grant().held; }, 5s));
  remove(2);
  EXPECT_FALSE(steady_.grant().held);
  EXPECT_EQ(sms(steady_), 132);
}

TEST_F(Scheduling, LetsAHoldLapseSoonAfterItsLastTick) {
  add(2, kCopying);
  ASSERT_TRUE(run_until([&] { return steady_.grant().held; }, 5s));
  EXPECT_LE(steady_.block->hold_until_ns, (now + 500ms).time_since_epoch() / 1ns);
}

TEST_F(Scheduling, SaysThatAJobGetsNothingBesideAServiceThatLeavesNoGap) {
  SimulatedJob& service = add(2, kCopying, std::nullopt, {}, {.is_service = true});
  add(3, kCopying, std::nullopt, {}, {.is_service = true});
  steady_.is_stuck = true;
  run(2s);
  EXPECT_TRUE(service.grant().has_priority);
  EXPECT_EQ(scheduler.tenant(1).speed, 0);
  EXPECT_TRUE(scheduler.tenant(1).reason.starts_with("gets nothing"));
  steady_.is_stuck = false;
  run(100ms);
  EXPECT_NE(scheduler.tenant(1).speed, 0);
  EXPECT_TRUE(scheduler.tenant(1).reason.starts_with("makes way"));
}

TEST_F(Scheduling, GivesBackgroundWorkWhatCostsABusyServiceUnderATenth) {
  for (const auto& [useful_sms, expected] : {std::pair(20.0, 132), {100.0, 32}, {1000.0, 0}}) {
    Simulation world;
    SimulatedJob& background = world.add(1, kArithmetic);
    const SimulatedJob& service = world.add(2, {.useful_sms = 1}, std::nullopt, {}, {.is_service = true});
    world.amend_speed = [&](const SimulatedJob& job, double speed) {
      const bool is_alone = &job != &service || background.grant().pacing == Pacing::turns;
      return is_alone ? speed : 1 / (1 + useful_sms * world.card.sms(background.grant().sms) / 132 / 250);
    };
    world.run(60s);
    int as_expected = 0;
    const double before_ms = service.work_ms;
    for (int look = 0; look < 100; ++look) {
      world.run(200ms);
      as_expected += (background.grant().pacing == Pacing::turns ? 0 : sms(background)) == expected ? 1 : 0;
    }
    EXPECT_GE(as_expected, 90) << useful_sms;
    EXPECT_GT(service.work_ms - before_ms, 0.9 * 20'000) << useful_sms;
  }
}

TEST_F(Scheduling, DoesNotBlameBackgroundWorkForWhatABusyServiceLosesOnTheHost) {
  for (const bool polls : {false, true}) {
    Simulation world;
    const SimulatedJob& background = world.add(1, kArithmetic);
    SimulatedJob& service = world.add(2, {.useful_sms = 1}, std::nullopt, {}, {.is_service = true});
    service.host_part = 0.9;
    service.polls = polls;
    world.amend_speed = [&](const SimulatedJob& job, double speed) {
      return &job != &service ? speed : background.grant().pacing == Pacing::turns ? 1 : 0.8;
    };
    world.run(1s);
    EXPECT_EQ(world.run_until([&] { return background.grant().pacing == Pacing::turns; }, 60s), polls);
  }
}

TEST_F(Scheduling, HoldsBackgroundWorkAgainOnceTheServiceRests) {
  SimulatedJob& service = add(2, {.useful_sms = 1}, std::nullopt, {}, {.is_service = true});
  ASSERT_TRUE(run_until([&] { return steady_.grant().pacing == Pacing::none; }, 1s));
  const auto rests_and_is_protected = [&] {
    service.block->responses.rest_ns += 700'000;
    return steady_.grant().pacing == Pacing::turns;
  };
  EXPECT_TRUE(run_until(rests_and_is_protected, 300ms));
  EXPECT_FALSE(run_until([&] { return !rests_and_is_protected(); }, 30s));
}

TEST_F(Scheduling, GivesBackgroundWorkTheCardWhileABusyServiceIsPaused) {
  const SimulatedJob& service = add(2, {.useful_sms = 1}, std::nullopt, {}, {.is_service = true});
  amend_speed = [&](const SimulatedJob& job, double speed) {
    return &job == &service && steady_.grant().pacing == Pacing::none && sms(steady_) > 32 ? 0.5 : speed;
  };
  ASSERT_TRUE(run_until([&] { return sms(steady_) == 32; }, 5s));
  scheduler.pause(2, "paused by its owner", now);
  run(50ms);
  EXPECT_EQ(sms(steady_), 132);
}

TEST_F(Scheduling, SurvivesAJobThatWritesNonsenseIntoItsMarks) {
  SimulatedJob& liar = add(2, kCopying);
  std::mt19937_64 random(1);
  ProcessSlot& slot = liar.block->slots[0];
  for (int round = 0; round < 3000; ++round) {
    const auto any = [&] { return static_cast<std::int64_t>(random()) >> (random() % 64); };
    slot.marks[slot.marks_written++ % ProcessSlot::kMarks] = {
        any(), any(), liar.grant().epoch, static_cast<std::uint32_t>(random() % 2 == 0 ? any() : 100), 0, any()};
    liar.block->responses.rest_ns = any();
    liar.block->persistent.launches = liar.block->preemptible = steady_.block->preemptible = round % 1000 < 700 ? 1 : 0;
    steady_.block->persistent.launches = 1;
    run(round % 500 == 0 ? 600ms : 3ms);
  }
  EXPECT_LE(steady_.longest_hold, 450ms);
  EXPECT_LE(scheduler.tenant(2).work_s, 13);
}

TEST_F(Scheduling, IsNotDisturbedByJobsThatNeverLaunch) {
  add(2, kCopying);
  for (JobId id = 3; id < 60; ++id) {
    add(id, kArithmetic).has_work = false;
    run(70ms);
    remove(id);
  }
  EXPECT_TRUE(scheduler.report().settle_s);
}

TEST_F(Scheduling, HoldsNobodyWhileAShareIsResizedAHundredTimesASecond) {
  const SimulatedJob& copier = add(2, kCopying);
  const SimulatedJob& resized = add(3, kArithmetic, SmNeed{16, 16});
  for (int round = 0; round < 500; ++round) {
    const int asked = 16 + 8 * (round % 5);
    resize(3, {asked, asked});
    run(10ms);
    ASSERT_EQ(sms(resized), asked);
    ASSERT_EQ(sms(steady_), 132 - asked);
    ASSERT_LE(scheduler.resize_ms(3).value(), 1);
  }
  EXPECT_EQ((steady_.held + copier.held + resized.held).count(), 0);
  ASSERT_TRUE(settles_within(4s));
  EXPECT_EQ(sms(steady_) + sms(copier) + sms(resized), 132);
}

// The address sanitizer sees any pointer that outlives its tenant or block.
TEST_F(Scheduling, SurvivesJobsThatComeGoAndChangeAtRandom) {
  std::mt19937 random(1);
  std::map<JobId, SimulatedJob*> others;
  for (int event = 0; event < 400; ++event) {
    const JobId id = 2 + static_cast<JobId>(random() % 3);
    const auto choice = random() % 10;
    if (!others.contains(id)) {
      others[id] = &add(id, choice < 5 ? kCopying : kArithmetic);
    } else if (choice < 5) {
      remove(id);
      others.erase(id);
    } else if (choice < 8) {
      others[id]->has_work = !others[id]->has_work;
    } else if (choice < 9) {
      resize(id, {1 + static_cast<int>(random() % 32), 64});
    } else {
      scheduler.forget(now);
    }
    run(std::chrono::milliseconds(random() % 300));
  }
  for (const auto& [id, job] : others) remove(id);
  EXPECT_FALSE(steady_.grant().held);
  EXPECT_EQ(sms(steady_), 132);
}

TEST_F(Scheduling, RefusesAShareThatDoesNotFitAndChangesNothing) {
  add(2, kCopying, SmNeed{100, 100});
  run(200ms);
  EXPECT_THROW(resize(1, {40, 40}), UserError);
  EXPECT_THROW(resize(2, {133, 133}), UserError);
  run(200ms);
  EXPECT_EQ(sms(steady_), 32);
}

TEST_F(Scheduling, RoundsSharesToGroupsOnlyWithinAFaultDomain) {
  resize(1, {66, 66});
  const SimulatedJob& later = add(2, kCopying, SmNeed{66, 66});
  for (const JobId id : {1, 2}) scheduler.move(id, id, now);
  run(200ms);
  EXPECT_EQ(std::pair(sms(steady_), sms(later)), std::pair(132, 132));
  EXPECT_TRUE(scheduler.tenant(2).reason.starts_with("asked for 66 SMs; its fault domain has 50%"));
  EXPECT_NO_THROW(resize(1, {65, 65}));

  scheduler.move(2, 1, now);
  EXPECT_EQ(std::pair(sms(steady_), sms(later)), std::pair(68, 64));
  EXPECT_TRUE(scheduler.tenant(2).reason.starts_with("has what is left"));
  EXPECT_THROW(resize(2, {65, 65}), UserError);
}

}  // namespace
}  // namespace cotenant
