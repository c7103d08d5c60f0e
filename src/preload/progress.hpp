#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <vector>

#include "preload/driver.hpp"
#include "preload/job_link.hpp"
#include "preload/kernel_weights.hpp"

namespace cotenant::preload {

// Tells the daemon how far the GPU has got, by a timed event after a launch every few milliseconds.
// Counting launches would not do: the host runs a whole step ahead of the GPU.
class Progress {
 public:
  explicit Progress(const JobLink& link) : link_(link) {}

  // Around a launch on `stream`, outside any capture. What `before` returns goes to `after`, which says
  // whether it recorded an event.
  [[nodiscard]] CUevent before(CUstream stream, const Grant& grant, CUcontext primary);
  bool after(CUstream stream, const Grant& grant, CUcontext primary, const Work& work, CUevent started = nullptr) {
    // Between marks, which is nearly always, this takes no lock and reads no clock.
    const std::int64_t weight = weights_.recall(work);
    const bool is_due = (launched_ns_ += weight) >= next_mark_ns_.load(std::memory_order_relaxed);
    if (!is_due && weight != 0 && started == nullptr && !waited_.load(std::memory_order_relaxed)) return false;
    return mark(stream, grant, primary, work, started, weight != 0);
  }
  // In place of `after`, for a launch that failed.
  void abandon(CUevent started);

  void note_wait() { waited_.store(true, std::memory_order_relaxed); }

  // Waits while so much is queued that a new grant would take long to reach the GPU.
  [[nodiscard]] bool is_backlogged() const { return is_backlogged_.load(std::memory_order_relaxed); }
  void limit_backlog();

  // Publishes the marks that the GPU has passed. Returns whether more are likely soon.
  bool collect();
  void clear();
  // No driver call follows this.
  void stop();

 private:
  struct Pending {
    CUevent finished;
    CUevent started;  // only where the launch itself is timed
    Work work;
    Mark mark;
    Clock::time_point queued_at;
    bool queued_behind_another;
  };

  [[gnu::noinline]] bool mark(CUstream stream, const Grant& grant, CUcontext primary, const Work& work, CUevent started,
                              bool is_counted);
  CUevent take_event(CUcontext primary);
  void recycle(std::initializer_list<CUevent> events);
  void publish(Pending& pending);

  const JobLink& link_;
  std::atomic<std::int64_t> launched_ns_;
  std::atomic<std::int64_t> next_mark_ns_;  // the collector zeroes it, so that a launch after a pause is marked
  std::atomic<bool> waited_;
  std::atomic<bool> is_backlogged_;

  // Held by whoever asks the driver about pending events, so that launches need not wait for that.
  std::mutex collector_mutex_;
  bool stopped_ = false;
  CUevent previous_event_ = nullptr;
  Mark previous_mark_;

  std::mutex mutex_;
  KernelWeights weights_;
  std::uint32_t weighing_epoch_ = 0;
  bool has_learned_ = false;
  std::vector<CUevent> spare_events_;
  std::deque<Pending> pending_;
  Clock::time_point marked_at_;
  Clock::time_point step_marked_at_;
  double slowness_ = 1;  // GPU time for each unit of work, lately
  CUevent stuck_event_ = nullptr;
};

}  // namespace cotenant::preload
