#include "daemon/gpu/card_scheduler.hpp"

#include <utility>

namespace cotenant {

PlanCycle& CardScheduler::cycle_for(Domain domain) { return cycles_.try_emplace(domain, card_).first->second; }

void CardScheduler::add(JobId id, JobBlock& block, std::optional<SmNeed> need, const Profile& remembered, Moment now,
                        const Urgency& urgency, UserId user) {
  Tenant& added = tenants_[id];
  static_cast<JobView&>(added) = {
      .id = id, .need = need, .profile = remembered, .is_urgent = urgency.is_service || urgency.task};
  added.user = user;
  const BlockLink& link = links_.try_emplace(id, block, added).first->second;
  if (urgency.is_service) added.task.terms.role = Role::service;
  if (urgency.task) tasks_.add(id, *urgency.task, link.releases());
  cycle_for(kNoDomain).tenants.emplace(id, added);
  cycle_for(kNoDomain).is_stale = true;
  replan(now);
}

void CardScheduler::move(JobId id, Domain domain, Moment now) {
  Tenant& tenant = tenants_.at(id);
  if (tenant.domain == domain) return;
  tasks_.move(id, domain);
  leave_domain(tenant);
  tenant.domain = domain;
  cycle_for(domain).tenants.emplace(id, tenant);
  replan_all(now);
}

void CardScheduler::resize(JobId id, std::optional<SmNeed> need, Moment now) {
  if (need) check(tenants_.at(id).user, *need, id);
  tenants_.at(id).need = need;
  cycle_for(tenants_.at(id).domain).set_economy(std::nullopt);
  replan(now);
  links_.at(id).time_resize(now);
}

void CardScheduler::remove(JobId id, Moment now) {
  tasks_.remove(id);
  leave_domain(tenants_.at(id));
  links_.erase(id);
  tenants_.erase(id);
  replan_all(now);
}

void CardScheduler::leave_domain(const Tenant& tenant) {
  cycle_for(tenant.domain).remove(tenant.id);
  if (cycle_for(tenant.domain).tenants.empty()) cycles_.erase(tenant.domain);
}

void CardScheduler::pause(JobId id, std::optional<std::string> reason, Moment now) {
  Tenant& tenant = tenants_.at(id);
  if (tenant.pause == reason) return;
  tenant.set_pause(std::move(reason));
  cycle_for(tenant.domain).is_stale = true;
  replan(now);
}

void CardScheduler::set_wishes(JobId id, QueueWishes wishes) {
  Tenant& tenant = tenants_.at(id);
  if (std::exchange(tenant.queue, wishes) != wishes) cycle_for(tenant.domain).is_stale = true;
}

void CardScheduler::set_user_parts(const ByUser& parts, Moment now) {
  if (std::exchange(user_parts_, parts) != parts) replan(now);
}

void CardScheduler::replan(Moment now) {
  time_parts_ = divide_between_domains(time_claims(card_, tenants_), parts_of_users(tenants_, user_parts_));
  int urgent_jobs = 0;
  bool has_real_time_jobs = false;
  for (auto& [id, tenant] : tenants_) {
    urgent_jobs += tenant.is_urgent ? 1 : 0;
    if (const TaskBook::Standing* standing = tasks_.standing(id)) tenant.task = *standing;
    has_real_time_jobs |= tasks_.standing(id) != nullptr;
  }
  for (auto& [domain, cycle] : cycles_) {
    const bool has_rivals = time_parts_.size() > 1 && time_parts_.contains(domain);
    cycle.set_surroundings({.urgent_jobs = urgent_jobs,
                            .has_real_time_jobs = has_real_time_jobs,
                            .time_part = has_rivals ? time_parts_.at(domain) : 1,
                            .is_paced = has_rivals && !are_about_equal(time_parts_)});
    if (cycle.is_stale) cycle.replan();
  }
  publish(now);
}

void CardScheduler::replan_all(Moment now) {
  for (auto& [domain, cycle] : cycles_) cycle.is_stale = true;
  replan(now);
}

void CardScheduler::publish(Moment now) {
  limit_other_users(tenants_, parts_of_users(tenants_, user_parts_));
  limit_whole_gpu_time(card_, tenants_);
  for (auto& [id, link] : links_) link.write(card_, now);
}

void CardScheduler::set_economy(const std::optional<Economy>& economy, Moment now) {
  for (auto& [domain, cycle] : cycles_) {
    cycle.set_economy(economy);
  }
  replan_all(now);
}

std::optional<Economy> CardScheduler::economy() const {
  const bool has_lapsed = std::ranges::any_of(cycles_, [](const auto& entry) { return !entry.second.economy(); });
  return has_lapsed || cycles_.empty() ? std::nullopt : fullest_cycle()->economy();
}

void CardScheduler::forget(Moment now) {
  for (auto& [domain, cycle] : cycles_) cycle.forget();
  for (auto& [id, tenant] : tenants_) {
    links_.at(id).forget_kernels();
    tenant.forget();
  }
  set_economy(std::nullopt, now);
}

Nanoseconds CardScheduler::tick(Moment now) {
  const Nanoseconds elapsed = now - std::exchange(ticked_at_, now).value_or(now);
  bool has_new_standings = false;
  for (auto& [id, link] : links_) {
    if (tasks_.standing(id) != nullptr) has_new_standings |= tasks_.observe(id, link.releases());
    if (Tenant& tenant = tenants_.at(id); tenant.observe(link.read(), elapsed, now))
      cycle_for(tenant.domain).is_stale = true;
  }
  has_new_standings |= note_starvation(tenants_, now);
  const Tenant* lone = only_busy_job(tenants_);
  for (auto& [domain, cycle] : cycles_) {
    cycle.advance(meter_, lone, elapsed, now);
    cycle.is_stale |= has_new_standings;
  }
  if (std::ranges::any_of(cycles_, [](const auto& entry) { return entry.second.is_stale; })) replan(now);
  pacer_.pace(tenants_, time_parts_, parts_of_users(tenants_, user_parts_), in_seconds(elapsed));
  const bool is_measuring = std::ranges::any_of(cycles_, [](const auto& each) { return each.second.is_measuring(); });
  whole_gpu_timer_.advance(tenants_, !is_measuring, now);
  publish(now);
  if (is_measuring || whole_gpu_timer_.is_holding()) return 4ms;
  return tenants_.size() > 1 ? 10ms : 100ms;
}

const PlanCycle* CardScheduler::fullest_cycle() const {
  const auto auto_sized = [](const auto& entry) { return entry.second.scope().auto_sized.size(); };
  return cycles_.empty() ? nullptr : &std::ranges::max_element(cycles_, {}, auto_sized)->second;
}

CardReport CardScheduler::report() const {
  if (!cycles_.empty() && time_parts_.size() <= 1) return fullest_cycle()->report();
  CardReport report;
  for (const auto& [id, tenant] : tenants_) {
    if (tenant.is_auto_sized()) report.busy_jobs.push_back(id);
  }
  return report;
}

}  // namespace cotenant
