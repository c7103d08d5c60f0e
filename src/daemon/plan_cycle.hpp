// One card's round of planning: show the planner the jobs, publish its grants, and measure what it asks.
#pragma once

#include <map>
#include <optional>

#include "daemon/card_scheduler.hpp"
#include "daemon/contests.hpp"
#include "daemon/probe.hpp"
#include "daemon/task_book.hpp"
#include "daemon/tenant.hpp"

namespace cotenant {

struct PlanCycle {
  using Clock = CardScheduler::Clock;

  Card card;
  UsageMeter* meter;
  std::map<JobId, Tenant> tenants;
  Contests contests{card.spelled_out(kWholeCard)};
  TaskBook tasks{card};
  Plan plan;
  std::optional<Probe> probe;  // points into `tenants`, at contenders only
  Clock::time_point arena_steady_at;
  std::optional<Clock::time_point> ticked_at;
  std::optional<Economy> economy;

  [[nodiscard]] const Field& field() const { return contests.field(); }
  [[nodiscard]] bool has_urgent_jobs() const;
  [[nodiscard]] bool may_run_alone(const Tenant& tenant, Clock::time_point now) const;
  void replan(Clock::time_point now);
  void charge(Clock::duration elapsed);
  // Returns whether the probe has ended.
  bool advance_probe(Clock::time_point now);
  // A job that has moved on to kernels that were never timed is measured alone again. Returns whether one has.
  bool notice_new_kernels(Clock::time_point now);
  // Returns whether some job's guessed usage is now to be measured.
  bool retire_guesses(Clock::time_point now);

 private:
  void publish(Clock::time_point now);
  // Until a window under the new plan is over, the last trial's speeds would stand for it.
  void recall_speeds();
  void start_probe(Clock::time_point now);
  // As measured, or else as the model has it.
  [[nodiscard]] double present_speed(const Tenant& tenant) const;
  void learn(const Probe& finished);
};

}  // namespace cotenant
