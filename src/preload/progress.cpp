#include "preload/progress.hpp"

#include <algorithm>
#include <cmath>
#include <thread>
#include <utility>

namespace cotenant::preload {
namespace {

using namespace std::chrono_literals;

// An event costs about as much as an empty launch, so this keeps marks to a few thousandths of the time.
constexpr auto kMarkEvery = 2ms;
constexpr std::size_t kMostPending = 4096;

// Longer than most programs' steps, so that only one which never waits for the GPU is kept back.
constexpr auto kLongestBacklog = 150ms;
// The oldest work may be waiting for a launch that we are keeping back.
constexpr auto kStuckAfter = 200ms;

double nanoseconds_between(CUevent from, CUevent to) {
  float milliseconds = 0;
  // The first version, which drivers before CUDA 12.8 have too.
  DRIVER_VERSION_OF(cuEventElapsedTime, decltype(&cuEventElapsedTime))(&milliseconds, from, to);
  return 1e6 * milliseconds;
}

}  // namespace

CUevent Progress::take_event(CUcontext primary) {
  CUevent event = nullptr;
  if (spare_events_.empty()) {
    const ContextScope scope(primary);
    DRIVER(cuEventCreate)(&event, CU_EVENT_DEFAULT);
  } else {
    event = spare_events_.back();
    spare_events_.pop_back();
  }
  return event;
}

void Progress::recycle(std::initializer_list<CUevent> events) {
  std::ranges::copy_if(events, std::back_inserter(spare_events_), [](CUevent event) { return event != nullptr; });
}

CUevent Progress::before(CUstream stream, const Grant& grant, CUcontext primary) {
  if (grant.watch != Watch::kernels) return nullptr;
  std::unique_lock lock(mutex_);
  if (pending_.size() >= kMostPending) return nullptr;
  CUevent started = take_event(primary);
  lock.unlock();
  DRIVER(cuEventRecord)(started, stream);
  return started;
}

void Progress::abandon(CUevent started) {
  const std::lock_guard lock(mutex_);
  recycle({started});
}

bool Progress::mark(CUstream stream, const Grant& grant, CUcontext primary, const Work& work, CUevent started,
                    bool is_counted) {
  const bool starts_step = waited_.exchange(false);
  const Clock::time_point now = Clock::now();
  std::unique_lock lock(mutex_);
  if (!is_counted) launched_ns_ += weights_.look_up(work);
  const bool is_due = launched_ns_ >= next_mark_ns_ || (starts_step && now - step_marked_at_ >= kMarkEvery);
  if (started == nullptr && (!is_due || pending_.size() >= kMostPending)) return false;
  next_mark_ns_ = launched_ns_ + static_cast<std::int64_t>(kMarkEvery / 1.0ns / slowness_);
  marked_at_ = now;
  if (starts_step) step_marked_at_ = now;
  CUevent finished = take_event(primary);

  // A full stream makes the record wait.
  lock.unlock();
  const bool recorded = DRIVER(cuEventRecord)(finished, stream) == CUDA_SUCCESS;
  lock.lock();
  if (!recorded) {
    recycle({started, finished});
    return false;
  }
  const Mark mark{.work_ns = launched_ns_, .epoch = grant.epoch, .starts_step = starts_step};
  pending_.push_back({finished, started, work, mark, now, !pending_.empty()});
  link_.slot().unfinished_marks = pending_.size();
  return true;
}

void Progress::limit_backlog() {
  if (!is_backlogged()) return;
  const Counted waiting(link_.slot().waiting_threads);
  const Clock::time_point began = Clock::now();
  while (is_backlogged_ && link_.grant().watch != Watch::launches) {
    if (Clock::now() - began > kStuckAfter) {
      const std::lock_guard lock(mutex_);
      if (!pending_.empty()) stuck_event_ = pending_.front().finished;
      is_backlogged_ = false;
      return;
    }
    std::this_thread::sleep_for(1ms);
  }
}

bool Progress::collect() {
  const std::lock_guard collecting(collector_mutex_);
  std::unique_lock lock(mutex_);
  while (!stopped_ && !pending_.empty()) {
    Pending oldest = pending_.front();
    lock.unlock();
    const bool passed = DRIVER(cuEventQuery)(oldest.finished) != CUDA_ERROR_NOT_READY;
    if (passed) publish(oldest);
    lock.lock();
    if (!passed) break;
    pending_.pop_front();
    stuck_event_ = nullptr;
  }
  if (std::exchange(has_learned_, false)) weights_.drop_notes();
  link_.slot().unfinished_marks = pending_.size();
  const Clock::time_point now = Clock::now();
  if (now - marked_at_ >= kMarkEvery) next_mark_ns_ = 0;
  const auto backlog = std::chrono::duration<double, std::nano>(
      pending_.empty() ? 0 : slowness_ * static_cast<double>(launched_ns_ - pending_.front().mark.work_ns));
  is_backlogged_ = !stopped_ && backlog > kLongestBacklog && now - pending_.front().queued_at > kLongestBacklog / 4 &&
                   pending_.front().finished != stuck_event_;
  return !pending_.empty() || now - marked_at_ < 1s;
}

void Progress::publish(Pending& pending) {
  const double gap = previous_event_ != nullptr ? nanoseconds_between(previous_event_, pending.finished) : 0;
  const double kernel_ns = pending.started != nullptr ? nanoseconds_between(pending.started, pending.finished) : 0;
  pending.mark.time_ns = previous_mark_.time_ns + static_cast<std::int64_t>(gap);
  ProcessSlot& slot = link_.slot();
  const std::uint64_t count = slot.marks_written;
  slot.marks[count % ProcessSlot::kMarks] = pending.mark;
  slot.marks_written = count + 1;

  const std::lock_guard lock(mutex_);
  const auto work_ns = static_cast<double>(pending.mark.work_ns - previous_mark_.work_ns);
  if (pending.queued_behind_another && gap > 0 && work_ns > 0) slowness_ = std::lerp(slowness_, gap / work_ns, 0.1);
  // Weights stand still from the moment that the daemon starts to compare paces.
  if (kernel_ns > 0 && link_.grant().epoch == pending.mark.epoch) {
    if (std::exchange(weighing_epoch_, pending.mark.epoch) != pending.mark.epoch) weights_.clear();
    weights_.learn(pending.work, kernel_ns);
    has_learned_ = true;
    slowness_ = 1;
  }
  recycle({pending.started, std::exchange(previous_event_, pending.finished)});
  previous_mark_ = pending.mark;
}

void Progress::clear() {
  const std::scoped_lock lock(collector_mutex_, mutex_);
  for (const Pending& pending : pending_) recycle({pending.started, pending.finished});
  recycle({std::exchange(previous_event_, nullptr)});
  for (CUevent event : spare_events_) DRIVER(cuEventDestroy)(event);
  spare_events_.clear();
  pending_.clear();
  link_.slot().unfinished_marks = 0;
  is_backlogged_ = false;
}

void Progress::stop() {
  const std::lock_guard collecting(collector_mutex_);
  stopped_ = true;
  is_backlogged_ = false;
}

}  // namespace cotenant::preload
