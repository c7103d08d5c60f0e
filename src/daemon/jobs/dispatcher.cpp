#include "daemon/jobs/dispatcher.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "daemon/jobs/job_allowance.hpp"
#include "policy/queue/card_choice.hpp"

namespace cotenant {
namespace {

constexpr auto kSearchInterval = 5s;
constexpr std::size_t kNewestSeen = 50;  // so that a short job behind a long batch is not overlooked
constexpr int kRestPerPlan = 4;          // so that planning takes at most a fifth of the daemon's time

double steady_seconds() { return time_now() / 1.0s; }

template <class Test>
DeviceSet devices_where(const CardSet::Cards& devices, Test test) {
  DeviceSet set;
  std::size_t at = 0;
  for (const ManagedCard& device : devices) set[at++] = test(device);
  return set;
}

bool has_lost_work(const Job& job) {
  return std::ranges::any_of(
             job.cuda_processes,
             [&job](const BlockFile::Owner& owner) { return job.slot_of(owner).ending == Ending::finished; }) &&
         (job.has_faulted || job.record.attempt.harm != Harm::none);
}

// A job that is ending, or has lost its GPU work to a fault, is let go on to its end.
bool must_run(const Job& job) {
  return job.memory().must_run || job.record.attempt.stop != StopCause::none || has_lost_work(job);
}

bool is_busy(const Job& job) {
  if (job.memory().awaits_turn) return true;
  return job.card.scheduler.tenant(job.id()).demand == Activity::busy && job.memory().wanted == 0 && !job.lacks_room;
}

void expect_peak(OrderJob& view, const History& history, const JobRecord& record, const Card& card) {
  auto peak = history.of_program(record.program).peak_bytes;
  view.peak_is_of_family = !peak && !record.options.memory_bytes;
  if (!peak) peak = history.of_family(record.family).peak_bytes;
  if (record.options.memory_bytes) peak = *record.options.memory_bytes + kContextBytes;
  view.peak_bytes = peak ? std::optional(std::min(*peak, card.memory_bytes)) : std::nullopt;
}

}  // namespace

Moment Dispatcher::tick() {
  const auto now = Clock::now();
  measure_waits(now);
  host_.refresh([this] { latest_plan_ = {}; });
  if (jobs_.queue_changed || now >= latest_plan_ || urges() != planned_urges_) {
    if (now < earliest_plan_) return earliest_plan_;
    plan_now();
  }
  return jobs_.queue_changed ? earliest_plan_ : latest_plan_;
}

void Dispatcher::measure_waits(Moment now) {
  constexpr auto kJustLaunched = 250ms;
  const double seconds = in_seconds(now - std::exchange(measured_at_, now));
  for (Job* job : jobs_.running()) {
    const Tenant& tenant = job->card.scheduler.tenant(job->id());
    job->launches.add(seconds, tenant.sample.tallies.launches);
    if (job->paused || !tenant.is_busy()) continue;
    job->waits.add(seconds, tenant.is_pressing, now - tenant.launched_at < kJustLaunched);
  }
}

// What the running jobs want, which changes with no event to tell of it.
std::vector<bool> Dispatcher::urges() const {
  std::vector<bool> found;
  for (const Job* job : jobs_.running()) {
    found.insert(found.end(), {is_busy(*job) && !job->record.options.is_urgent(), must_run(*job), job->waits.is_warm(),
                               asked_bytes_of(*job) > allowance_of(*job)});
  }
  return found;
}

void Dispatcher::plan_now() {
  const auto began = Clock::now();
  latest_plan_ = began + std::chrono::duration_cast<Clock::duration>(kReplanS * 1s);
  if (std::exchange(jobs_.queue_changed, false)) load_candidates();
  planned_urges_ = urges();
  if (cards_.cards().empty()) return look_for_cards();
  history_.trim_memory();

  OrderSnapshot snapshot{.now_s = steady_seconds(), .shares = settings_.shares, .host = host_.host()};
  const std::uint64_t pinnable = snapshot.host ? snapshot.host->pinnable_bytes : 0;
  for (const ManagedCard& device : cards_.cards()) {
    const std::uint64_t budget = cards_.host_budget_of(device, settings_.swap);
    snapshot.devices.push_back(
        {.card = device.card,
         .is_slice = device.kind != DeviceKind::card,
         .foreign_bytes = device.unmanaged_bytes,
         .swap_room = std::min(budget - std::min(budget, device.memory.host_bytes()), pinnable)});
  }
  for (Job* job : jobs_.running()) {
    if (OrderJob view = view_of(*job); view.has_started()) snapshot.jobs.push_back(view);
  }
  const std::size_t started = snapshot.jobs.size();
  for (auto& [id, candidate] : candidates_) {
    const JobRecord& record = candidate.record;
    if (!record.foreground && (!unmanaged_.is_known() || launcher_.trouble(record.user))) continue;
    update(candidate);
    if (candidate.view.allowed.any()) snapshot.jobs.push_back(candidate.view);
  }

  OrderPlan plan = plan_order(snapshot, std::move(ledger_));
  ledger_ = std::move(plan.ledger);
  auto user_parts = plan.user_parts.begin();
  for (ManagedCard& device : cards_.cards()) device.scheduler.set_user_parts(*user_parts++, began);
  const auto cost = Clock::now() - began;
  for (std::size_t i = 0; i < snapshot.jobs.size(); ++i) {
    const OrderJob& view = snapshot.jobs[i];
    const Verdict& verdict = plan.verdicts[i];
    if (i < started) {
      hold_or_release(*jobs_.find(view.id), verdict, view);
    } else if (verdict.action == Action::start && (view.foreground || !launcher_.trouble(view.user))) {
      if (!passes_admission(view.id, *devices_in(verdict.devices).front())) continue;
      launcher_.start(candidates_.at(view.id).record, devices_in(verdict.devices));
      if (const auto job = jobs_.find(view.id)) {
        allow(*job, verdict.allowance);
        candidates_.erase(view.id);
      }
    } else {
      candidates_.at(view.id).verdict = verdict;
    }
  }
  earliest_plan_ = Clock::now() + kRestPerPlan * cost;
}

// Since it was accepted, other real-time jobs may have started. It is refused if it now fits on no card.
bool Dispatcher::passes_admission(JobId id, const ManagedCard& device) {
  Candidate& candidate = candidates_.at(id);
  JobRecord& record = candidate.record;
  const std::optional<Task> task = urgency_of(record).task;
  if (!task) return true;
  const std::string objection = device.scheduler.objection_to(*task);
  if (objection.empty()) return true;
  jobs_.queue_changed = true;
  candidate.view.allowed &= devices_where(
      cards_.cards(), [&task](const ManagedCard& each) { return each.scheduler.objection_to(*task).empty(); });
  if (candidate.view.allowed.any()) return false;
  record.state = JobState::failed;
  record.ended_at = unix_time();
  record.reason = "It was refused: " + objection + ".";
  log_job(record, record.reason);
  store_.save(record);
  candidates_.erase(id);
  return false;
}

void Dispatcher::load_candidates() {
  const std::vector<JobId> ids = store_.ready(kQueueDepth, kNewestSeen);
  std::erase_if(candidates_, [&ids](const auto& entry) { return !std::ranges::binary_search(ids, entry.first); });
  for (const JobId id : ids) {
    if (candidates_.contains(id) || jobs_.find(id)) continue;
    auto record = store_.job(id);
    if (!record) continue;
    try {
      check_record(*record);
      candidates_[id] = {.record = *std::move(record)};
    } catch (const UserError& error) {
      jobs_.fail_as_damaged(*record, error.what());
    }
  }
}

// For jobs that an earlier daemon accepted.
void Dispatcher::look_for_cards() {
  if (candidates_.empty() || cards_.is_searching() || Clock::now() < next_search_) return;
  cards_.find([this](const EventLoop::Failure& failure) {
    card_trouble_ = failure.value_or("");
    next_search_ = Clock::now() + kSearchInterval;
    jobs_.queue_changed = true;
  });
}

// Fills in the fields that queued and running jobs have in common.
OrderJob Dispatcher::view_of(const JobRecord& record) const {
  return {.id = record.id,
          .user = record.user,
          .family = record.family,
          .submitted_s = steady_seconds() - (unix_time() - record.submitted_at),
          .priority = record.options.priority,
          .foreground = record.foreground,
          .urgent = record.options.is_urgent(),
          .whole_cards = record.options.gpus.value_or(0),
          .max_slowdown = settings_.clock_control ? record.options.max_slowdown.value_or(0) : 0,
          .card_part = record.options.card_part.value_or(0),
          .has_quota = record.options.memory_bytes.has_value(),
          .allowed = devices_where(cards_.cards(), [&record](const ManagedCard& device) {
            return may_use(device, record.options, record.allowed);
          })};
}

OrderJob Dispatcher::view_of(Job& job) const {
  const JobRecord& record = job.record;
  const Tenant& tenant = job.card.scheduler.tenant(job.id());
  OrderJob view = view_of(record);
  view.estimate = estimate_of(history_, record, &job);
  view.isolated = record.attempt.server.empty();
  view.domain = record.attempt.domain;
  view.need = need_on(job.card.card, record.options);
  expect_peak(view, history_, record, job.card.card);
  view.profile = &(job.profile = tenant.profile);
  view.devices = devices_where(cards_.cards(),
                               [&record](const ManagedCard& device) { return record.attempt.is_on(device.card.uuid); });
  view.busy = is_busy(job);
  view.paused = job.paused;
  view.fills_gaps = tenant.is_behind;
  view.suspended = record.suspended;
  view.must_run = must_run(job);
  view.clients = static_cast<int>(job.cuda_processes.size());
  view.bytes = job.memory().peak_footprint;
  view.movable_bytes = job.memory().movable;
  view.swapped_bytes = job.memory().swapped;
  view.work_s = record.attempt.work_s;
  view.speed = tenant.speed;
  view.gpu_part = tenant.gpu_part();
  view.gpu_wait = job.waits.part();
  view.launches = job.launches.count();
  view.on_host = view.bytes == 0 && view.launches == 0;
  view.warming_up = !job.waits.is_warm();
  view.allowance = allowance_of(job);
  view.asked_bytes = asked_bytes_of(job);
  view.awaits_memory = job.memory().wanted > 0;
  view.host_bytes = job.host_bytes;
  view.computes = job.computes && !record.foreground;
  view.stopped = job.stopped;
  return view;
}

void Dispatcher::update(Candidate& candidate) {
  const JobRecord& record = candidate.record;
  OrderJob& view = candidate.view;
  if (view.id == 0) view = view_of(record);
  const std::vector<ManagedCard*> devices = devices_in(view.allowed);
  if (devices.empty()) {
    candidate.verdict = {.why = Why::no_device};
    return;
  }
  const Card& largest =
      std::ranges::max(devices, {}, [](const ManagedCard* each) { return each->card.memory_bytes; })->card;
  view.estimate = estimate_of(history_, record, nullptr);
  view.isolated = !cause_of_isolation(history_, record).empty();
  view.need = need_on(largest, record.options);
  expect_peak(view, history_, record, largest);
  view.profile = &history_.profile(largest.model, record.program);
}

void Dispatcher::hold_or_release(Job& job, const Verdict& verdict, const OrderJob& view) {
  job.standing = explain(verdict, view);
  job.stopped = verdict.stops;
  job.lacks_room = verdict.stops || view.asked_bytes > verdict.allowance;
  allow(job, verdict.allowance);
  const bool was_paused = std::exchange(job.paused, verdict.action == Action::pause);
  job.card.memory.set_standing(job.id(), {job.paused, job.record.suspended, verdict.why == Why::first,
                                          verdict.why == Why::beside, verdict.place_on_device, verdict.is_starting});
  job.card.scheduler.set_wishes(job.id(), {verdict.place_on_device > 0, verdict.needs_pace, verdict.fills_gaps});
  if (job.paused) {
    job.card.scheduler.pause(job.id(), job.standing, Clock::now());
  } else {
    job.card.scheduler.resume(job.id(), Clock::now());
  }
  if (job.paused != was_paused) job.card.changed();
}

std::vector<ManagedCard*> Dispatcher::devices_in(const DeviceSet& set) const {
  std::vector<ManagedCard*> devices;
  std::size_t at = 0;
  for (ManagedCard& device : cards_.cards()) {
    if (set[at++]) devices.push_back(&device);
  }
  return devices;
}

std::vector<JobId> Dispatcher::waiting_in_order() const {
  std::vector<JobId> ids;
  for (const auto& [id, candidate] : candidates_) {
    if (candidate.verdict && candidate.verdict->place > 0) ids.push_back(id);
  }
  std::ranges::stable_sort(ids, {}, [this](JobId id) { return candidates_.at(id).verdict->place; });
  return ids;
}

std::string Dispatcher::why_it_waits(const JobRecord& queued) const {
  if (queued.suspended) return "It is paused, and will not start until it is resumed.";
  if (!store_.damage().empty()) return "It may not start: " + store_.damage() + ".";
  const auto found = candidates_.find(queued.id);
  if (found == candidates_.end()) {
    const std::vector<JobId> awaited = store_.awaited_by(queued.id);
    if (!awaited.empty()) {
      return fmt::format("It waits for {} {} to succeed.", awaited.size() > 1 ? "jobs" : "job",
                         fmt::join(awaited, ", "));
    }
    if (queued.batch_limit) return fmt::format("Its batch runs at most {} at a time.", *queued.batch_limit);
  }
  if (cards_.cards().empty() && !card_trouble_.empty()) return "It cannot start: " + card_trouble_ + ".";
  if (const auto trouble = launcher_.trouble(queued.user)) return "It cannot start: " + *trouble + ".";
  if (found != candidates_.end() && found->second.verdict) return explain(*found->second.verdict, found->second.view);
  if (found != candidates_.end() || jobs_.queue_changed) return "It has just been queued.";
  return fmt::format("At least {} of its user's jobs are ahead of it.", kQueueDepth);
}

}  // namespace cotenant
