// Makes a job pay in time for the launches that cannot keep to its share.
//
// The daemon says what part of the card the job has. Each is charged its likely time when it is launched, and the
// difference once its events have passed. The job's next such launch waits until the clock has caught up with the
// charges. None waits for the GPU, whose work may itself be waiting for a later launch.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "preload/kernels/kernel_weights.hpp"
#include "preload/pacing/running_time.hpp"
#include "preload/timing/timeline.hpp"

namespace cotenant::preload {

class WholeGpuAccount {
  struct Timings;
  // Of the launches that go while the neighbours are held, only the first of a shape is sure to end before they go on.
  enum class Company : std::uint8_t { neighbours, none, likely_none, unknown };

 public:
  // One launch, from its turn until the driver has it. An empty one does nothing.
  class Turn {
   public:
    Turn() = default;

    // Around the driver's call, on the program's own stream. `after` follows only a launch that succeeded.
    void before(CUstream stream);
    void after();

   private:
    friend class WholeGpuAccount;
    WholeGpuAccount* account_ = nullptr;
    std::shared_ptr<Timings> timings_;
    Work work_;
    double width_ = 0;
    Company company_ = Company::neighbours;
    std::optional<Span> span_;
  };

  explicit WholeGpuAccount(const JobLink& link) : link_(link) {}

  [[nodiscard]] bool is_limited() const { return share() > 0; }
  // Sleeps, with no lock held, until the launch may go. `width` is the part of the card's SMs that it can occupy.
  [[nodiscard]] Turn await_turn(const Work& work, double width, CUcontext context);

  void forget(CUcontext context);  // before it is destroyed
  void stop();                     // no driver call follows this

 private:
  struct Sample {
    Work work;
    double width = 0;
    Nanoseconds charged{};
    Nanoseconds launched_at{};
    Nanoseconds host_time{};
    Company company = Company::neighbours;
  };
  struct Shape {
    RunningTime time;
    std::optional<Nanoseconds> latest;
    std::uint32_t timed_in = 0;  // as JobBlock::whole_gpu_timing
    int launches_in_hold = 0;
  };
  // An event can be recorded only in the context that made it.
  struct Timings {
    explicit Timings(CUcontext of) : context(of) {}

    CUcontext const context;
    Timeline timeline;
    Track<Sample> samples{timeline};
  };

  [[nodiscard]] double share() const { return link_.block().whole_gpu_share.load(std::memory_order_relaxed); }
  [[nodiscard]] Company claim_timing(const Work& work);
  [[nodiscard]] Shape& shape_of(const Work& work);  // under the mutex
  [[nodiscard]] std::shared_ptr<Timings> timings_in(CUcontext context);
  [[nodiscard]] Nanoseconds likely_time(const Work& work, const Timings& timings, bool is_sampled);
  void collect(Timings& timings);
  void charge(Nanoseconds time, double width, Nanoseconds not_before);

  const JobLink& link_;
  std::mutex mutex_;  // never held over a driver call
  std::map<CUcontext, std::shared_ptr<Timings>> timings_;
  std::unordered_map<std::uint64_t, Shape> shapes_;  // by Work::hash
  Nanoseconds mean_time_{};
  bool stopped_ = false;
};

}  // namespace cotenant::preload
