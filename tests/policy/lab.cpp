#include "lab.hpp"

#include <algorithm>
#include <utility>

#include "support/world.hpp"

namespace cotenant {

Lab::Lab(int cards, int slices) {
  for (int at = 0; at < cards + slices; ++at) {
    snapshot.devices.push_back({.card = h100(), .is_slice = at >= cards});
    snapshot.devices.back().card.memory_bytes = (at < cards ? 80 : 10) * kLabGiB;
  }
}

OrderJob& Lab::submit(double length_s, OrderJob job) {
  job.id = static_cast<JobId>(length_s_.size()) + 1;
  job.submitted_s = snapshot.now_s;
  job.estimate = {.remaining_s = length_s, .basis = Basis::hint};
  if (!job.gpu_part) job.gpu_part = 1;
  if (!job.peak_bytes) job.peak_bytes = kLabGiB;
  length_s_[job.id] = length_s;
  return snapshot.jobs.emplace_back(job);
}

OrderJob& Lab::job(JobId id) {
  return snapshot.jobs.at(std::ranges::find(snapshot.jobs, id, &OrderJob::id) - snapshot.jobs.begin());
}

void Lab::obey() {
  plan_ = plan_order(snapshot, std::move(plan_.ledger));
  for (std::size_t i = 0; i < snapshot.jobs.size(); ++i) {
    OrderJob& job = snapshot.jobs[i];
    const Verdict& verdict = verdicts[job.id] = plan_.verdicts[i];
    const bool may_start = verdict.action == Action::wait || verdict.action == Action::start;
    if (job.has_started() == may_start) faults.emplace_back("a job was started twice, or paused before it started");
    if (job.has_started() && verdict.devices != job.devices) faults.emplace_back("a job was moved");
    if (verdict.action == Action::start) {
      job.devices = verdict.devices;
      if ((job.devices & ~job.allowed).any()) faults.emplace_back("a job is where it may not be");
      if (std::cmp_not_equal(job.devices.count(), std::max(1, job.whole_cards))) faults.emplace_back("card count");
    }
    job.paused = verdict.action == Action::pause;
    job.fills_gaps = verdict.fills_gaps;
    job.allowance = verdict.allowance;
  }
  for (std::size_t device = 0; device < snapshot.devices.size(); ++device) check(device);
}

void Lab::check(std::size_t device) {
  int residents = 0;
  int wanting = 0;
  int running = 0;
  bool is_exclusive = snapshot.devices[device].is_slice;
  std::uint64_t bytes = 0;
  for (const OrderJob& job : snapshot.jobs) {
    if (!job.devices[device]) continue;
    ++residents;
    is_exclusive |= job.whole_cards > 0;
    if (!job.foreground) bytes += job.peak_bytes.value_or(0);
    if (job.busy && !job.suspended) ++wanting;
    if (job.busy && !job.paused) ++running;
  }
  if (is_exclusive && residents > 1) faults.emplace_back("a slice or a whole card is shared");
  if (residents > 1 && bytes > snapshot.devices[device].card.memory_bytes) faults.emplace_back("memory is overbooked");
  if (wanting > 0 && running == 0) faults.emplace_back("every job of a card is paused");
}

// Users have their parts of the card's time, and an isolated job takes turns with each of its user's others.
double Lab::speed_of(const OrderJob& job) const {
  std::size_t device = 0;
  while (!job.devices[device]) ++device;
  ByUser parts;
  double slowdown = 1;
  for (const OrderJob& other : snapshot.jobs) {
    if (!other.busy || other.paused || !other.devices[device]) continue;
    parts[other.user] = plan_.user_parts[device].at(other.user);
    if (other.id != job.id && other.user == job.user)
      slowdown += job.isolated || other.isolated ? 1 : 1 / pair_speed - 1;
  }
  double sum = 0;
  for (const auto& [user, part] : parts) sum += part;
  return parts[job.user] / sum / slowdown;
}

void Lab::step(double seconds) {
  obey();
  for (OrderJob& job : snapshot.jobs) {
    job.busy = job.has_started() && job.work_s >= startup_s;
    job.on_host = !job.busy;
  }
  obey();
  snapshot.now_s += seconds;
  for (OrderJob& job : snapshot.jobs) {
    job.speed.reset();
    if (!job.has_started() || job.paused) continue;
    if (job.busy) job.speed = speed_of(job);
    const double done_s = seconds * job.speed.value_or(1);
    job.work_s += done_s;
    if (job.busy) job.launches += 1000 * done_s;
    card_s[job.user] += done_s * static_cast<double>(job.devices.count());
    if (job.estimate.basis == Basis::age) {
      job.estimate = estimate_remaining({.work_s = job.work_s});
    } else {
      job.estimate.remaining_s -= done_s;
    }
    if (job.work_s >= length_s_[job.id]) ended_s[job.id] = snapshot.now_s;
  }
  std::erase_if(snapshot.jobs, [this](const OrderJob& job) { return ended_s.contains(job.id); });
}

void Lab::run_for(double seconds, double step_s) {
  for (const double end_s = snapshot.now_s + seconds; snapshot.now_s < end_s;) step(step_s);
}

}  // namespace cotenant
