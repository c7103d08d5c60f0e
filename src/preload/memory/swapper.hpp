// The thread that moves the process's memory: out when the daemon orders it, and back when a call needs it.
#pragma once

#include <future>

#include "preload/exit/drainer.hpp"
#include "preload/link/swap_barrier.hpp"
#include "preload/memory/mover.hpp"

namespace cotenant::preload {

class Swapper {
 public:
  struct Parts {
    const JobLink& link;
    SwapBarrier& barrier;
    Drainer& drainer;
    Router& router;
    PartitionPool& pool;
    Fences& fences;
    const Ledger& ledger;
    Regions& regions;
    Mover& mover;
    CUdevice device;
  };
  explicit Swapper(const Parts& parts);

  // Never returns.
  void run();
  // From now on none of the process's memory moves out.
  void keep_all(Obstacle obstacle) { of_process_ = obstacle; }
  // The context is about to end. The caller has a pass.
  void forget(CUcontext context);
  // The process is exiting. Once it returns, the driver is called only for a thread that waits.
  void stop();

 private:
  CUresult enter_when_back();
  void wake() const;
  [[nodiscard]] bool is_daemon_alive() const;
  [[nodiscard]] std::uint64_t target() const;
  [[nodiscard]] bool may_come_back() const;
  Survey survey();
  void keep_survey_fresh();
  void evict();
  [[nodiscard]] Obstacle close_and_drain();
  template <class Move>
  void with_gpu(Move move);
  void bring_back();
  void open_if_whole();
  bool release_spare_copies();  // false if there are more
  void attend_to_ctrl_z();

  Parts parts_;
  const MemoryGrant& grant_;
  SwapReport& report_;
  const SwapOrder& order_;
  std::atomic<Obstacle> of_process_;
  std::atomic<bool> is_stopped_;
  std::atomic<std::uint32_t> openings_;  // a futex for the waiters
  std::atomic<std::uint32_t> failures_;  // each increment makes them fail with `failure_`
  std::atomic<CUresult> failure_;

  std::mutex context_mutex_;     // held while the context is in use; it comes after the barrier's
  CUcontext context_ = nullptr;  // in which the host's copies are registered

  // The rest is the thread's own.
  std::future<bool> drained_;
  Nanoseconds drain_patience_;
  Moment retry_at_;
  std::uint64_t failed_host_limit_ = 0;
  Moment moved_at_;
  Moment stop_by_;
  Moment surveyed_at_;
  std::uint64_t surveyed_bytes_ = 0;
};

}  // namespace cotenant::preload
