#include "policy/domains/whole_gpu_time.hpp"

#include <gtest/gtest.h>

#include <set>
#include <utility>

namespace cotenant {
namespace {

using namespace std::chrono_literals;

TEST(WholeGpuTime, IsLimitedOnlyForAStatedShareBesideABusyJobOfItsDomain) {
  const auto limit_after = [](void (*change)(Tenant& job, Tenant& neighbour)) {
    Tenants tenants;
    for (const JobId id : {1, 2}) {
      tenants[id].domain = 1;
      tenants[id].activity = Activity::busy;
    }
    tenants[1].need = SmNeed{8, 8};
    tenants[1].grant.sms = SmRange::of(0, 1);
    change(tenants[1], tenants[2]);
    limit_whole_gpu_time({.group_sms = {8, 8, 8, 8}}, tenants);
    return tenants[1].whole_gpu_share;
  };
  EXPECT_NEAR(limit_after([](Tenant&, Tenant&) {}), 0.25, 1e-9);
  EXPECT_GT(limit_after([](Tenant& job, Tenant&) { job.activity = Activity::idle; }), 0) << "for its first launches";
  EXPECT_EQ(limit_after([](Tenant& job, Tenant&) { job.need.reset(); }), 0);
  EXPECT_EQ(limit_after([](Tenant& job, Tenant&) { job.is_urgent = true; }), 0);
  EXPECT_EQ(limit_after([](Tenant& job, Tenant&) { job.grant.sms = kWholeCard; }), 0);
  EXPECT_EQ(limit_after([](Tenant&, Tenant& neighbour) { neighbour.activity = Activity::idle; }), 0);
  EXPECT_EQ(limit_after([](Tenant&, Tenant& neighbour) { neighbour.domain = 2; }), 0);
}

class WholeGpuTiming : public testing::Test {
 protected:
  static constexpr auto kTick = 4ms;

  WholeGpuTiming() {
    for (const JobId id : {1, 2, 3}) {
      tenants_[id].activity = Activity::busy;
      tenants_[id].id = id;
      tenants_[id].whole_gpu_share = 0.25;
    }
  }

  // A job drains one tick after it is held, unless it is `endless`.
  void run(Nanoseconds length, const std::vector<JobId>& in_debt, JobId endless = 0) {
    for (const Moment end = now_ + length; now_ < end; now_ += kTick) {
      for (auto& [id, job] : tenants_) job.is_drained = std::exchange(job.yields_turn, false) && id != endless;
      for (const JobId id : in_debt) tenants_[id].sample.whole_gpu_paid_at = now_ + 100ms;
      timer_.advance(tenants_, true, now_);
      for (const auto& [id, job] : tenants_) {
        held_[id] += job.yields_turn ? kTick : 0ms;
        if (job.whole_gpu_timing == 0) continue;
        timings_[id].insert(job.whole_gpu_timing);
        for (const auto& [other, neighbour] : tenants_) EXPECT_TRUE(other == id || neighbour.is_drained);
      }
    }
  }

  Tenants tenants_;
  WholeGpuTimer timer_;
  Moment now_{1h};
  std::map<JobId, Nanoseconds> held_;
  std::map<JobId, std::set<std::uint32_t>> timings_;
};

TEST_F(WholeGpuTiming, JobsInDebtTakeTurnsAndCostTheirNeighboursUnderAHundredthEach) {
  run(12s, {1, 2});
  EXPECT_EQ(timings_[1].size(), 6);
  EXPECT_EQ(timings_[2].size(), 6);
  EXPECT_TRUE(timings_[3].empty());
  EXPECT_GT(held_[3], 0ms);
  EXPECT_LT(held_[3], 240ms);
}

TEST_F(WholeGpuTiming, NobodyIsHeldWithoutDebtOrBesideAnUrgentJob) {
  run(5s, {});
  tenants_[3].is_urgent = true;
  run(5s, {1});
  EXPECT_EQ(held_[2] + held_[3], 0ms);
}

TEST_F(WholeGpuTiming, ANeighbourThatNeverDrainsStallsTheOthersOnlyBriefly) {
  run(1s, {1}, 2);
  EXPECT_TRUE(timings_[1].empty());
  EXPECT_LE(held_[3], 32ms);
}

TEST_F(WholeGpuTiming, AHoldEndsWithItsJob) {
  run(kTick, {1});
  ASSERT_TRUE(tenants_[2].yields_turn);
  tenants_.erase(1);
  run(kTick, {});
  EXPECT_FALSE(tenants_[2].yields_turn);
}

}  // namespace
}  // namespace cotenant
