#include "policy/domains/time_shares.hpp"

#include <gtest/gtest.h>

namespace cotenant {
namespace {

using namespace std::chrono_literals;

// Jobs that each have a fault domain, on a card whose driver gives equal turns to those that have work.
class TimeSlicing : public testing::Test {
 protected:
  static constexpr auto kTick = 10ms;
  static constexpr int kTicks = 6000;

  // It alternates between `work` ticks of the card's time and `rest` ticks on the host.
  JobId add(UserId user, bool is_urgent, double work = 1, int rest = 0) {
    const JobId id = std::ssize(tenants_) + 1;
    tenants_[id].user = user;
    tenants_[id].domain = id;
    tenants_[id].is_urgent = is_urgent;
    programs_[id] = {.work = work, .rest = rest, .work_left = work};
    return id;
  }

  void run(const ByUser& user_parts) {
    Moment now{1h};
    for (int tick = 0; tick < kTicks; ++tick, now += kTick) {
      std::vector<JobId> running;
      for (auto& [id, job] : tenants_) {
        const bool has_work = programs_[id].rest_left-- <= 0;
        job.observe({.is_waiting = has_work && job.yields_turn, .awaits_gpu = has_work && !job.yields_turn}, {}, now);
        if (job.sample.awaits_gpu) running.push_back(id);
        if (job.yields_turn) ++held_ticks_[job.user];
      }
      for (const JobId id : running) work(id, 1.0 / running.size());
      pacer_.pace(tenants_, {}, user_parts, in_seconds(kTick));
    }
  }

  Tenants tenants_;
  ByUser parts_;  // of the card's time that each user got
  std::map<UserId, int> held_ticks_;

 private:
  struct Program {
    double work = 0;
    int rest = 0;
    double work_left = 0;
    int rest_left = 0;
  };

  void work(JobId id, double ticks) {
    parts_[tenants_[id].user] += ticks / kTicks;
    Program& program = programs_[id];
    program.work_left -= ticks;
    if (program.work_left < 1e-9) program = {program.work, program.rest, program.work, program.rest};
  }

  std::map<JobId, Program> programs_;
  DomainPacer pacer_;
};

TEST_F(TimeSlicing, AJobThatFillsGapsHasASmallPartOfTheTimeUnlessAnotherUserCouldTakeIt) {
  const JobId first = add(1, false);
  const JobId behind = add(1, false);
  tenants_[behind].queue.fills_gaps = true;
  const auto lead_of_first = [&] {
    for (auto& [id, job] : tenants_) job.activity = Activity::busy;
    const ByDomain parts = divide_between_domains(time_claims({.group_sms = {8, 8}}, tenants_), {{1, 0.5}, {2, 0.5}});
    return parts.at(first) / parts.at(behind);
  };
  EXPECT_GT(lead_of_first(), 5);
  add(2, false);
  EXPECT_NEAR(lead_of_first(), 1, 1e-6);
}

TEST_F(TimeSlicing, ServicesInManyDomainsTakeOnlyTheirUsersPart) {
  for (int i = 0; i < 4; ++i) add(1, true);
  add(1, false);
  add(2, false);
  run({{1, 0.5}, {2, 0.5}});
  EXPECT_GT(parts_[2], 0.45);
  EXPECT_NEAR(parts_[1] + parts_[2], 1, 1e-6);
  EXPECT_EQ(held_ticks_[2], 0);
}

TEST_F(TimeSlicing, TwoUsersServicesGetTheirUsersParts) {
  for (const UserId user : {1, 1, 1, 2}) add(user, true);
  run({{1, 0.25}, {2, 0.75}});
  EXPECT_NEAR(parts_[2], 0.75, 0.02);
}

TEST_F(TimeSlicing, ServicesWithinTheirUsersPartAreNeverHeld) {
  for (int i = 0; i < 3; ++i) add(1, true, 25, 150);
  add(2, false);
  run({{1, 0.5}, {2, 0.5}});
  EXPECT_GT(parts_[1], 0.25);
  EXPECT_EQ(held_ticks_[1], 0);
}

TEST_F(TimeSlicing, NoServiceIsHeldForAUserWhoHasNoWork) {
  for (int i = 0; i < 3; ++i) add(1, true);
  add(2, false, 1, kTicks);
  run({{1, 0.1}, {2, 0.9}});
  EXPECT_EQ(held_ticks_[1], 0);
}

TEST_F(TimeSlicing, WaitingForOtherDomainsTurnsDoesNotMakeAJobLookBusier) {
  const JobId half_idle = add(1, false, 2, 2);
  for (int i = 0; i < 2; ++i) add(1, false);
  run({{1, 1}});
  EXPECT_NEAR(tenants_[half_idle].gpu_part().value(), 0.5, 0.02);
}

}  // namespace
}  // namespace cotenant
