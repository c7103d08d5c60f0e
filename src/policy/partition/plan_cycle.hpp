// One fault domain's round of planning: run the tuner of its auto-sized jobs, and turn the plan into grants.
#pragma once

#include "policy/partition/busy_service.hpp"
#include "policy/partition/tuner.hpp"

namespace cotenant {

// What the rest of the card means for one fault domain.
struct Surroundings {
  int urgent_jobs = 0;  // on the card
  bool has_real_time_jobs = false;
  double time_part = 1;
  bool is_paced = false;  // the driver's equal turns would not give it that part

  [[nodiscard]] bool has_rivals() const { return time_part < 1; }
  bool operator==(const Surroundings&) const = default;
};

struct CardReport {
  bool settled = true;
  std::optional<double> settle_s;  // from the jobs' all being busy until it first settled
  std::vector<JobId> busy_jobs;
  std::vector<Trial> trials;  // the first is plain sharing
  std::size_t chosen = 0;
  std::vector<double> speeds;  // under that; empty unless all are known
};

// What the clock governor asks of the scheduler. Under it every job reports its progress, and nothing is tried.
struct Economy {
  bool is_slowed = false;          // the clock is lowered
  std::optional<Candidate> split;  // one that was measured, to run in place of the chosen one
};

// The auto-sized jobs, and what they share. A trial holds only while that stays the same.
struct SearchScope {
  std::vector<JobId> auto_sized;
  SmRange free_sms;
  // Beside a service: 0 while they fill its gaps, or else as BusyService::part.
  std::optional<double> background_part;
  bool is_ordered = false;  // by the queue: some only fill the others' gaps, and nothing else is tried

  [[nodiscard]] bool has(JobId id) const { return std::ranges::count(auto_sized, id) > 0; }
  auto operator<=>(const SearchScope&) const = default;
};

class PlanCycle {
 public:
  explicit PlanCycle(const Card& card) : card_(card) {}

  std::map<JobId, Tenant&> tenants;
  bool is_stale = false;  // something has changed that calls for a new plan

  [[nodiscard]] const SearchScope& scope() const { return scope_; }
  [[nodiscard]] const std::optional<Economy>& economy() const { return economy_; }
  [[nodiscard]] CardReport report() const;
  // Whether it should have its next tick soon.
  [[nodiscard]] bool is_measuring() const { return may_tune() && tuner_->is_measuring(); }

  void set_surroundings(const Surroundings& changed);
  void set_economy(const std::optional<Economy>& economy);
  void remove(JobId id);
  void forget();

  // At each tick, once the tenants have observed. `lone` is the card's only busy job, if it has just one.
  void advance(UsageMeter* meter, const Tenant* lone, Nanoseconds elapsed, Moment now);
  void replan();

 private:
  [[nodiscard]] bool may_tune() const;
  [[nodiscard]] const Tenant* only_service() const;
  void interrupt();
  void enter(SearchScope scope);
  void time_lone_job(Tenant& tenant, bool is_lone, Moment now);
  [[nodiscard]] Choice in_queues_order() const;
  [[nodiscard]] Measure measure_for(const Tenant& tenant, bool has_company, bool follows_phases) const;
  void give_grants(Plan plan);
  // As measured, or else as the model has it.
  [[nodiscard]] double present_speed(const Tenant& tenant) const;
  [[nodiscard]] double speed_in_gaps(const Tenant& tenant) const;

  const Card& card_;
  Surroundings surroundings_;
  std::optional<Economy> economy_;
  BusyService busy_service_;
  SearchScope scope_;
  std::map<SearchScope, Tuner> tuners_;  // of earlier scopes too, in case they come back
  Tuner* tuner_ = nullptr;               // null unless there are several auto-sized jobs
};

}  // namespace cotenant
