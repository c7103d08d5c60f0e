#pragma once

#include "core/usage_meter.hpp"
#include "daemon/gpu/block_link.hpp"
#include "policy/domains/time_shares.hpp"
#include "policy/domains/whole_gpu_time.hpp"
#include "policy/partition/plan_cycle.hpp"

namespace cotenant {

// A job may be a service or a real-time job, but not both.
struct Urgency {
  bool is_service = false;
  std::optional<Task> task;
};

// Runs the policies for one card: reads the jobs' blocks and the card's counters, has each fault domain planned, and
// publishes the grants. It decides nothing itself and has no thread.
class CardScheduler {
 public:
  // A slice has no meter, since its one job is never measured against another.
  CardScheduler(Card card, UsageMeter* meter) : card_(std::move(card)), meter_(meter) {}
  CardScheduler(const CardScheduler&) = delete;

  // Throws UserError if the card cannot give `need` beside the user's other shares. `id` is that of a job to resize.
  void check(UserId user, SmNeed need, JobId id = 0) const { check_share(card_, tenants_, user, need, id); }
  // Why it cannot admit a real-time job; empty if it can, as far as is known of the job.
  [[nodiscard]] std::string objection_to(const Task& task) const { return tasks_.objection(task); }

  // These four publish new grants before they return. The block must stay mapped until `remove`.
  void add(JobId id, JobBlock& block, std::optional<SmNeed> need, const Profile& remembered, Moment now,
           const Urgency& urgency = {}, UserId user = 0);
  void move(JobId id, Domain domain, Moment now);
  void resize(JobId id, std::optional<SmNeed> need, Moment now);
  void remove(JobId id, Moment now);

  // A paused job's launches wait, the work that it has queued runs out, and others get its SMs.
  // `reason` goes into Tenant::reason. Repeating either call costs nothing.
  void pause(JobId id, std::optional<std::string> reason, Moment now);
  void resume(JobId id, Moment now) { pause(id, std::nullopt, now); }

  void set_wishes(JobId id, QueueWishes wishes);

  // Of the card's time. A user who is not listed has an equal part.
  void set_user_parts(const ByUser& parts, Moment now);

  // An economy lapses when the auto-sized jobs or the stated shares change.
  void set_economy(const std::optional<Economy>& economy, Moment now);
  [[nodiscard]] std::optional<Economy> economy() const;

  // Drops all that was measured, so that the next plan starts from nothing.
  void forget(Moment now);

  // Returns how soon to call it again. Call it after each of the above too.
  Nanoseconds tick(Moment now);

  [[nodiscard]] const Tenant& tenant(JobId id) const { return tenants_.at(id); }
  // From the job's last resize until a launch used it.
  [[nodiscard]] std::optional<double> resize_ms(JobId id) const { return links_.at(id).resize_ms(); }
  [[nodiscard]] CardReport report() const;
  // For the clock governor and the energy ledger, which keep figures of their own there.
  [[nodiscard]] Tenants& tenants() { return tenants_; }

 private:
  [[nodiscard]] const PlanCycle* fullest_cycle() const;  // null if there is no job
  PlanCycle& cycle_for(Domain domain);
  void leave_domain(const Tenant& tenant);
  // Plans again for the stale domains, and for any whose surroundings have changed.
  void replan(Moment now);
  void replan_all(Moment now);
  void publish(Moment now);

  Card card_;
  UsageMeter* meter_;
  TaskBook tasks_{card_};
  Tenants tenants_;
  std::map<JobId, BlockLink> links_;
  std::map<Domain, PlanCycle> cycles_;  // of each domain that has a job
  ByUser user_parts_;
  ByDomain time_parts_;  // of the busy domains
  DomainPacer pacer_;
  WholeGpuTimer whole_gpu_timer_;
  std::optional<Moment> ticked_at_;
};

}  // namespace cotenant
