#include "preload/memory/swapper.hpp"

#include <algorithm>
#include <thread>

#include "os/host_memory.hpp"
#include "preload/driver/quiet_thread.hpp"
#include "preload/exit/signals.hpp"
#include "preload/link/faults.hpp"
#include "preload/memory/room_wait.hpp"
#include "shm/futex.hpp"

namespace cotenant::preload {
namespace {

// Queued work may be waiting for a call that the barrier keeps out, so the wait for it has a limit. That doubles until
// it is long enough, and the program runs for four times as long between two tries.
constexpr Nanoseconds kFirstDrainPatience = 2s;
constexpr Nanoseconds kLongestDrainPatience = 64s;
constexpr auto kDrainPoll = 100us;
constexpr auto kRetryAfterSetback = 250ms;

constexpr auto kWatchfulRest = 20ms;
constexpr auto kIdleRest = 500ms;
constexpr auto kSurveyEvery = 400ms;
constexpr auto kSurveyUnchangedEvery = 5s;
// Long enough to last from one turn to the next.
constexpr auto kSpareCopiesLast = 120s;
// The runner starts a new daemon well within this.
constexpr auto kPatienceWithoutDaemon = 60s;
constexpr auto kLongestStopDelay = 10s;
constexpr auto kAnnounceReturnAfter = 5s;

}  // namespace

Swapper::Swapper(const Parts& parts)
    : parts_(parts),
      grant_(parts.link.block().memory),
      report_(parts.link.slot().swap),
      order_(parts.link.slot().swap_order),
      drain_patience_(kFirstDrainPatience) {
  parts_.barrier.enter_when_back = [this] { return enter_when_back(); };
}

void Swapper::wake() const {
  ++parts_.link.shared().block().memory.futex;
  futex_wake(grant_.futex);
}

bool Swapper::is_daemon_alive() const { return time_now() < Nanoseconds(grant_.wait_until_ns); }

std::uint64_t Swapper::target() const {
  return is_daemon_alive() && !is_stopped_ && !parts_.drainer.has_begun() ? order_.target.load() : 0;
}

bool Swapper::may_come_back() const {
  return report_.waiters > 0 && (grant_.has_room != 0 || !is_daemon_alive()) && !parts_.drainer.has_begun();
}

// On a thread of the program. A signal that it handles ends no wait, since the handler may need the memory.
CUresult Swapper::enter_when_back() {
  const Counted waiting(report_.waiters);
  const std::uint32_t refusals = grant_.refusals;
  const std::uint32_t failures = failures_;
  const Moment began = Clock::now();
  Moment daemon_seen_at = began;
  bool has_announced = false;
  wake();
  for (std::uint32_t seen = openings_; !parts_.barrier.try_enter(); seen = openings_) {
    const Moment now = Clock::now();
    if (is_daemon_alive()) daemon_seen_at = now;
    if (failures_ != failures) return failure_;
    if (parts_.drainer.has_begun()) return CUDA_ERROR_DEINITIALIZED;
    if (report_.swapped > 0 && (grant_.refusals != refusals || now - daemon_seen_at > kPatienceWithoutDaemon)) {
      warn("this job's GPU memory is on the host, and cannot come back: " +
           (grant_.refusals != refusals ? why_refused(grant_) : "the GPU is full, and cotenant's daemon has gone"));
      return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (was_interrupted_within(now - began + 2s)) report_.is_interrupted = 1;
    if (now - began > kAnnounceReturnAfter && grant_.has_room == 0 && report_.moved == report_.swapped &&
        report_.swapped > 0 && !std::exchange(has_announced, true)) {
      warn("this job's GPU memory has moved to the host, and it waits for its turn; `cotenant explain` says why");
    }
    futex_wait(openings_, seen, kWatchfulRest);
  }
  report_.is_interrupted = 0;
  return CUDA_SUCCESS;
}

Survey Swapper::survey() {
  Obstacle of_process = of_process_;
  if (!is_only_device(parts_.device)) of_process = Obstacle::contexts;
  if (of_process == Obstacle::none && has_unseen_access()) of_process = Obstacle::unseen_access;
  surveyed_at_ = Clock::now();
  surveyed_bytes_ = parts_.link.slot().memory.allocated;
  Survey found = take_survey(parts_.ledger, parts_.regions, of_process);
  std::ranges::copy(found.fixed, report_.fixed.begin());
  return found;
}

void Swapper::keep_survey_fresh() {
  const bool has_changed = parts_.link.slot().memory.allocated != surveyed_bytes_;
  const auto age = Clock::now() - surveyed_at_;
  if (has_changed ? age > kSurveyEvery : surveyed_bytes_ > 0 && age > kSurveyUnchangedEvery) survey();
}

// Returns none once no call is under way and the GPU has finished all of the process's work.
Obstacle Swapper::close_and_drain() {
  if (parts_.pool.has_captures()) return Obstacle::capture;
  parts_.barrier.close();
  const Moment until = Clock::now() + drain_patience_;
  const auto await = [&](const auto& is_over) {
    while (!is_over()) {
      report_.show_life();
      if (Clock::now() > until || parts_.drainer.has_begun() || is_stopped_) return false;
      std::this_thread::sleep_for(kDrainPoll);
    }
    return true;
  };
  const auto has_drained = [this] { return !drained_.valid() || drained_.wait_for(0s) == std::future_status::ready; };
  if (!await([this] { return parts_.barrier.is_empty() && parts_.drainer.gate().is_empty(); }) || !await(has_drained))
    return Obstacle::running;
  if (parts_.pool.has_captures()) return Obstacle::capture;
  if (parts_.drainer.gate().is_routing()) parts_.router.cover_all();
  parts_.pool.await_builder();

  const auto promise = std::make_shared<std::promise<bool>>();
  drained_ = promise->get_future();
  if (!start_quiet_thread([this, promise] { promise->set_value(parts_.drainer.drain()); })) promise->set_value(false);
  return await(has_drained) && drained_.get() ? Obstacle::none : Obstacle::running;
}

// Its copies count as the program's own work does, so that a death of any kind waits for them.
template <class Move>
void Swapper::with_gpu(Move move) {
  CallGate& gate = parts_.drainer.gate();
  const CallGate::Way way = gate.enter(true);
  if (way == CallGate::Way::closed) return;
  const std::lock_guard lock(context_mutex_);
  if (const std::vector<CUcontext> all = parts_.drainer.contexts(); context_ == nullptr && !all.empty())
    context_ = all.front();
  const ContextScope scope(context_);
  {
    const Counted kept = parts_.fences.keep_notes();
    parts_.fences.note(CU_STREAM_LEGACY);
    report_.show_life();
    move();
  }
  parts_.fences.end_wait(CU_STREAM_LEGACY, nullptr, parts_.fences.begin_wait(CU_STREAM_LEGACY));
  moved_at_ = Clock::now();
  gate.leave(way);
}

void Swapper::evict() {
  const std::lock_guard lock(parts_.barrier.moving);
  const bool is_closed = parts_.barrier.is_closed();
  // Those who have waited go in first.
  if ((!is_closed && report_.waiters > 0) || is_stopped_) return;
  const std::uint64_t host_limit = order_.host_limit;
  const std::uint64_t swapped_before = report_.swapped;
  Obstacle setback = is_closed || survey().movable.empty() ? Obstacle::none : close_and_drain();
  if (setback == Obstacle::none && parts_.barrier.is_closed() && !is_stopped_) {
    if (parts_.drainer.contexts().size() != 1) setback = Obstacle::contexts;
    drain_patience_ = std::max(kFirstDrainPatience, drain_patience_ / 2);
    with_gpu([&] {
      const auto present_target = [&] { return report_.show_life(), target(); };
      if (setback == Obstacle::none) setback = parts_.mover.move_out(survey().movable, present_target, host_limit);
    });
    survey();
  }
  open_if_whole();

  if (setback != Obstacle::none || report_.swapped == swapped_before) retry_at_ = Clock::now() + kRetryAfterSetback;
  if (setback == Obstacle::running) {
    retry_at_ += 4 * drain_patience_;
    drain_patience_ = std::min(kLongestDrainPatience, 2 * drain_patience_);
  }
  failed_host_limit_ = host_limit;
  report_.setback = setback;
}

void Swapper::bring_back() {
  const std::lock_guard lock(parts_.barrier.moving);
  CUresult result = CUDA_SUCCESS;
  if (report_.swapped > 0) {
    with_gpu([&] {
      result = parts_.mover.move_in([&] { return report_.show_life(), may_come_back(); });
      if (result == CUDA_ERROR_OUT_OF_MEMORY) report_room(parts_.link.slot().memory, true, time_now() - 1ms);
    });
  }
  open_if_whole();
  if (result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY) return;
  note_if_fault(parts_.link, result);
  failure_ = result;
  ++failures_;
  futex_wake(openings_);
  std::this_thread::sleep_for(kWatchfulRest);
}

// It needs the barrier's lock.
void Swapper::open_if_whole() {
  if (report_.swapped > 0) return;
  parts_.barrier.open();
  ++openings_;
  futex_wake(openings_);
}

bool Swapper::release_spare_copies() {
  HostStore& store = parts_.regions.store;
  if (!store.has_spare() || parts_.pool.has_captures()) return true;
  const bool are_unwanted = Clock::now() - moved_at_ > kSpareCopiesLast || read_host_memory().pinnable_bytes == 0;
  const std::lock_guard lock(context_mutex_);
  if (is_stopped_) return true;
  const ContextScope scope(context_);
  return store.shrink_to(are_unwanted ? 0 : order_.host_limit.load(), Clock::now() + kWatchfulRest);
}

// A stopped process can move nothing, so first it gives up the room that the jobs which it displaced will need.
void Swapper::attend_to_ctrl_z() {
  const bool owes_room = grant_.owes_room != 0 && is_daemon_alive();
  if (owes_room) defer_stops(parts_.link.shared().block().memory.futex);
  const bool is_stopping = is_stop_deferred();
  if (report_.is_stopping.exchange(is_stopping ? 1 : 0) == 0) stop_by_ = Clock::now() + kLongestStopDelay;
  if (!is_stopping || (owes_room && Clock::now() < stop_by_)) return;
  take_deferred_stop();
  report_.is_stopping = 0;
}

void Swapper::run() {
  while (true) {
    const std::uint32_t seen = grant_.futex;
    attend_to_ctrl_z();
    report_.show_life();
    const bool has_more_host = report_.setback == Obstacle::host_full && order_.host_limit > failed_host_limit_;
    const bool may_retry = Clock::now() >= retry_at_ || has_more_host;
    if (target() > report_.swapped && may_retry) {
      evict();
      std::this_thread::yield();
      continue;
    }
    if (parts_.barrier.is_closed() && (report_.swapped == 0 || may_come_back())) {
      bring_back();
      if (report_.on_host > order_.host_limit) release_spare_copies();
      continue;
    }
    if (report_.waiters > 0 && report_.swapped > 0) {
      const std::lock_guard lock(context_mutex_);
      const ContextScope scope(context_);
      report_room(parts_.link.slot().memory, false, time_now());
    }
    // A process can linger in its exit handlers, and nothing of it moves any more.
    if (may_retry) report_.setback = is_stopped_ ? Obstacle::running : Obstacle::none;
    if (!is_stopped_) keep_survey_fresh();
    if (!release_spare_copies()) continue;
    const bool is_watchful = report_.waiters > 0 || report_.is_stopping != 0 || !may_retry;
    futex_wait(grant_.futex, seen, is_watchful ? Nanoseconds(kWatchfulRest) : kIdleRest);
  }
}

void Swapper::forget(CUcontext context) {
  const std::lock_guard lock(context_mutex_);
  if (context == nullptr || context != context_) return;
  const ContextScope scope(std::exchange(context_, nullptr));
  parts_.regions.store.unregister_all();
  parts_.mover.scan.unload();
}

void Swapper::stop() {
  is_stopped_ = true;
  const std::lock_guard lock(context_mutex_);
}

}  // namespace cotenant::preload
