#include "policy/domains/whole_gpu_time.hpp"

#include <utility>

namespace cotenant {
namespace {

constexpr auto kTimingEvery = 2s;
constexpr auto kLeastGap = 600ms;  // between any two holds, so that many such jobs cost the neighbours little more
constexpr auto kDebtWorthTiming = 50ms;
// A thread may wait for the GPU for ever, so a held job need never look drained.
constexpr auto kLongestDraining = 200ms;
constexpr auto kLongestIdling = 24ms;  // of the neighbour that drains first
constexpr auto kTimeAlone = 8ms;

bool is_neighbour(const Tenant& job, const Tenant& subject) {
  return &job != &subject && job.domain == subject.domain && job.activity != Activity::idle;
}

}  // namespace

void limit_whole_gpu_time(const Card& card, Tenants& tenants) {
  std::map<Domain, int> active;
  for (const auto& [id, job] : tenants) active[job.domain] += job.activity != Activity::idle ? 1 : 0;
  for (auto& [id, job] : tenants) {
    const bool has_company = active[job.domain] > (job.activity != Activity::idle ? 1 : 0);
    const bool is_limited = job.need && !job.is_urgent && has_company && !job.grant.sms.is_whole_card();
    job.whole_gpu_share = is_limited ? 1.0 * card.sms(job.grant.sms) / card.sms() : 0;
  }
}

// The job that has waited longest for one goes first.
void WholeGpuTimer::begin(Tenants& tenants, Moment now) {
  Tenant* subject = nullptr;
  for (auto& [id, job] : tenants) {
    const bool is_slowed = job.whole_gpu_share > 0 && job.sample.whole_gpu_paid_at >= now + kDebtWorthTiming;
    if (!is_slowed || now < job.whole_gpu_timed_at + kTimingEvery) continue;
    if (subject == nullptr || job.whole_gpu_timed_at < subject->whole_gpu_timed_at) subject = &job;
  }
  if (subject == nullptr) return;
  subject->whole_gpu_timed_at = now;
  hold_ = {subject->id, now + kLongestDraining};
  next_at_ = now + kLeastGap;
}

void WholeGpuTimer::advance(Tenants& tenants, bool may_begin, Moment now) {
  for (auto& [id, job] : tenants) job.whole_gpu_timing = 0;
  const bool is_new = !hold_ && may_begin && now >= next_at_;
  if (is_new) begin(tenants, now);
  if (!hold_) return;

  const auto subject = tenants.find(hold_->subject);
  const auto is_urgent_neighbour = [&](const auto& entry) {
    return entry.second.is_urgent && entry.second.domain == subject->second.domain;
  };
  if (subject == tenants.end() || now >= hold_->ends_at || std::ranges::any_of(tenants, is_urgent_neighbour)) {
    return hold_.reset();
  }
  bool have_all_drained = !is_new;
  for (auto& [id, job] : tenants) {
    if (!is_neighbour(job, subject->second)) continue;
    job.yields_turn = true;
    have_all_drained &= job.is_drained;
    if (job.is_drained && !hold_->is_alone) hold_->ends_at = std::min(hold_->ends_at, now + kLongestIdling);
  }
  if (have_all_drained && !std::exchange(hold_->is_alone, true)) {
    hold_->ends_at = now + kTimeAlone;
    ++holds_;
  }
  if (hold_->is_alone) subject->second.whole_gpu_timing = holds_;
}

}  // namespace cotenant
