#include "daemon/gpu/block_link.hpp"

#include "shm/futex.hpp"

namespace cotenant {

namespace {

// The job may have written anything, and differences of these must not overflow.
std::int64_t bounded(std::int64_t count) { return std::clamp<std::int64_t>(count, 0, std::int64_t{1} << 61); }

Mark bounded(Mark mark) {
  for (std::int64_t* count : {&mark.time_ns, &mark.work_ns, &mark.launches}) *count = bounded(*count);
  return mark;
}

}  // namespace

BlockLink::BlockLink(JobBlock& block, Tenant& tenant) : block_(block), tenant_(tenant), written_(block.grant) {
  tenant.grant = written_;
  tenant.sm_percent = block.sm_percent;
  tenant.review_kernels(block.kernels.records());
}

JobSample BlockLink::read() {
  JobSample sample{.tallies = {.runs_libraries = block_.runs_libraries != 0},
                   .has_persistent_kernels = block_.preemptible != 0 && block_.persistent.launches > 0};
  sample.rest = Nanoseconds(bounded(block_.responses.rest_ns));
  sample.whole_gpu_paid_at = Moment(block_.whole_gpu_paid_at.load());
  Tallies& tallies = sample.tallies;
  for (const ProcessSlot& slot : block_.used_slots()) {
    tallies.launches += slot.launches;
    sample.waits += slot.waits;
    tallies.work.memory_ns += slot.phases.memory_ns;
    tallies.work.compute_ns += slot.phases.compute_ns;
    tallies.work.stray_ns += slot.phases.stray_ns;
    tallies.work.changes += slot.phases.changes;
    const auto index = static_cast<int>(&slot - block_.slots.data());
    const std::uint64_t written = slot.marks_written;
    std::uint64_t& next = marks_read_.at(index);
    // The older half of the ring may be overwritten while we read.
    if (written - next > ProcessSlot::kMarks / 2) next = written - ProcessSlot::kMarks / 2;
    for (; next != written; ++next)
      sample.marks.emplace_back(index, bounded(slot.marks.at(next % ProcessSlot::kMarks)));
    if (slot.client == 0) continue;
    sample.is_waiting |= slot.held_threads > 0;
    sample.awaits_gpu |= slot.waiting_threads > 0;
    sample.unfinished_marks = std::max<std::uint32_t>(sample.unfinished_marks, slot.unfinished_marks);
    tallies.unclassified = std::max<double>(tallies.unclassified, slot.phases.unclassified);
  }
  if (written_.measure == Measure::curves) sample.kernels = block_.kernels.records();
  if (resize_) resize_->ms = resize_ms();
  return sample;
}

Releases BlockLink::releases() const {
  const ResponseTally& tally = block_.responses;
  Releases releases{tally.served_count, tally.overruns, tally.longest_launch, block_.own_devices != 0};
  for (std::uint64_t back = 1; back <= releases.latest.size(); ++back) {
    releases.latest.at(back - 1) = tally.served.at((releases.count - back) % ResponseTally::kRecent);
  }
  return releases;
}

void BlockLink::write(const Card& card, Moment now) {
  constexpr auto kHoldLease = 500ms;  // how long a hold outlives the daemon
  if (tenant_.task.terms != block_.terms.read()) block_.terms.write(tenant_.task.terms);
  block_.has_own_urgent = tenant_.has_own_urgent ? 1 : 0;
  block_.foreign_part = static_cast<float>(tenant_.foreign_part);
  block_.whole_gpu_share = static_cast<float>(tenant_.whole_gpu_share);
  block_.whole_gpu_timing = tenant_.whole_gpu_timing;
  block_.lag = tenant_.floor_account.lag();
  block_.narrow_groups = tenant_.floor_account.needs_every_sm() ? 0 : tenant_.narrow_groups;
  block_.steady_phase = tenant_.rhythm_meter.steady_phase();
  block_.sm_percent = tenant_.sm_percent;

  Grant grant = tenant_.grant;
  grant.held |= tenant_.yields_turn;
  if (grant.held) block_.hold_until_ns = (now + kHoldLease).time_since_epoch() / 1ns;
  if (std::exchange(written_, grant) != grant) {
    block_.grant = grant;
    ++block_.grant_futex;
    futex_wake(block_.grant_futex);
  }

  if (traced_.first == tenant_.grant.epoch && traced_.second == tenant_.reason) return;
  traced_ = {tenant_.grant.epoch, tenant_.reason};
  block_.trace.decisions.push({.at_ns = now.time_since_epoch() / 1ns,
                               .sms = static_cast<std::uint16_t>(card.sms(grant.sms)),
                               .groups = grant.sms,
                               .card_sms = static_cast<std::uint16_t>(card.sms()),
                               .narrow_groups = static_cast<std::uint8_t>(tenant_.narrow_groups),
                               .held = static_cast<std::uint8_t>(tenant_.grant.held),
                               .reason = decltype(TracedDecision::reason)::of(tenant_.reason)});
}

std::optional<double> BlockLink::resize_ms() const {
  if (!resize_ || resize_->ms) return resize_ ? resize_->ms : std::nullopt;
  std::optional<double> soonest;
  for (const ProcessSlot& slot : block_.used_slots()) {
    if (static_cast<std::int32_t>(slot.applied_epoch - resize_->epoch) < 0) continue;
    // A resize that changed nothing was in use at once.
    const double delay = std::max(0.0, 1e3 * in_seconds(Moment(Nanoseconds(slot.applied_at_ns)) - resize_->at));
    soonest = std::min(soonest.value_or(delay), delay);
  }
  return soonest;
}

}  // namespace cotenant
