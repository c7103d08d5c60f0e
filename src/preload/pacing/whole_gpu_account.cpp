#include "preload/pacing/whole_gpu_account.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "preload/link/swap_barrier.hpp"

namespace cotenant::preload {
namespace {

// What a job takes of the neighbours' SMs they never get back. So it may take them for only this much of its part of
// the time, which leaves the neighbours of a job with a quarter at least five sixths of their speed.
constexpr double kPartOfShare = 2.0 / 3;
// How far the charges may run ahead of the clock, so that the few such launches in a program's step never wait.
constexpr Nanoseconds kCredit = 100ms;
// A kernel may have spent its time waiting for the host.
constexpr Nanoseconds kLargestDebt = 10s;
// A launch that is timed alone goes before its turn, which must not let long ones outrun the limit.
constexpr Nanoseconds kLargestDebtForTiming = 500ms;
constexpr Nanoseconds kCollectEvery = 2ms;
// For work that was never timed. Too much is given back, but too little would let a long queue of it in.
constexpr Nanoseconds kFirstGuess = 4ms;
constexpr Nanoseconds kLargestGuess = 50ms;
// A launch that took the host longer, as when its code is loaded, may have left the GPU idle between its events.
constexpr Nanoseconds kSlowLaunch = 200us;
// The router leaves room in a stream for this many pairs of events.
constexpr std::size_t kMostSamples = 32;
constexpr std::size_t kMostShapes = 16'384;
constexpr int kTimesInMean = 16;

// The time for which a launch counts as having taken the neighbours' SMs. While it waited for those it ran on the job's
// own. The job still gets no more than its share of the card.
Nanoseconds time_taken(RunningTime::Verdict time, double share) {
  const auto taken = time.running - time.waiting * (share / (1 - share));
  return std::chrono::duration_cast<Nanoseconds>(std::max(taken, kPartOfShare * time.running));
}

}  // namespace

WholeGpuAccount::Turn WholeGpuAccount::await_turn(const Work& work, double width, CUcontext context) {
  Turn turn;
  turn.timings_ = timings_in(context);
  if (!turn.timings_) return turn;
  turn.account_ = this;
  turn.work_ = work;
  turn.width_ = width;

  const auto time_left = [&] {
    collect(*turn.timings_);
    turn.company_ = claim_timing(work);
    const bool is_timed = turn.company_ == Company::none || turn.company_ == Company::likely_none;
    const bool is_over = is_timed || !is_limited() || turn.timings_->timeline.is_stopped();
    return is_over ? Nanoseconds() : link_.block().whole_gpu_paid_at.load() - kCredit - time_now();
  };
  Nanoseconds left = time_left();
  if (left <= Nanoseconds()) return turn;
  const StepOut while_held;
  const Counted held(link_.slot().held_threads);
  const TracedWait traced(link_, TracedHold::Cause::turn);
  for (; left > Nanoseconds(); left = time_left()) std::this_thread::sleep_for(std::min(left, kCollectEvery));
  return turn;
}

void WholeGpuAccount::Turn::before(CUstream stream) {
  if (account_ == nullptr || timings_->samples.size() >= kMostSamples) return;
  span_.emplace(timings_->timeline, stream, timings_->context).begin();
}

void WholeGpuAccount::Turn::after() {
  if (account_ == nullptr) return;
  const Nanoseconds now = time_now();
  const bool is_sampled = span_ && span_->began() && span_->end();
  const Nanoseconds likely = account_->likely_time(work_, *timings_, is_sampled);
  account_->charge(likely, width_, now);
  if (!is_sampled) return;
  timings_->samples.push({span_->began(), span_->end(), {work_, width_, likely, now, now - span_->began_at, company_}});
}

WholeGpuAccount::Shape& WholeGpuAccount::shape_of(const Work& work) {
  if (shapes_.size() >= kMostShapes) shapes_.clear();
  return shapes_[work.hash()];
}

WholeGpuAccount::Company WholeGpuAccount::claim_timing(const Work& work) {
  const std::uint32_t hold = link_.block().whole_gpu_timing.load(std::memory_order_relaxed);
  if (hold == 0) return Company::neighbours;
  if (link_.block().whole_gpu_paid_at.load() > time_now() + kLargestDebtForTiming) return Company::unknown;
  const std::lock_guard lock(mutex_);
  Shape& shape = shape_of(work);
  if (std::exchange(shape.timed_in, hold) != hold) shape.launches_in_hold = 0;
  if (shape.launches_in_hold == RunningTime::kTimesAlone) return Company::unknown;
  return ++shape.launches_in_hold == 1 ? Company::none : Company::likely_none;
}

Nanoseconds WholeGpuAccount::likely_time(const Work& work, const Timings& timings, bool is_sampled) {
  const std::optional<Sample> oldest = timings.samples.oldest();
  const std::lock_guard lock(mutex_);
  if (const std::optional<Nanoseconds> latest = shape_of(work).latest) return *latest;
  if (!is_sampled) return mean_time_;
  return std::clamp(oldest ? time_now() - oldest->launched_at : Nanoseconds(), kFirstGuess, kLargestGuess);
}

void WholeGpuAccount::collect(Timings& timings) {
  if (timings.samples.size() == 0 || timings.timeline.is_stopped()) return;
  const ContextScope scope(timings.context);
  timings.samples.collect([&](const Track<Sample>::Point& point, const Event& previous) {
    const Sample& sample = point.note;
    const auto time_since = [&](const Event& event, Nanoseconds otherwise) {
      const std::optional<double> ns = timings.timeline.elapsed_ns(event, point.ended);
      return ns ? Nanoseconds(static_cast<std::int64_t>(std::max(*ns, 0.0))) : otherwise;
    };
    const Nanoseconds elapsed = time_since(point.began, {});
    // Launches that overlap in several streams pay for that time once.
    const Nanoseconds most = time_since(previous, elapsed);

    const std::lock_guard lock(mutex_);
    Shape& shape = shape_of(sample.work);
    Nanoseconds time = elapsed;
    if (sample.host_time > kSlowLaunch) {
      time -= std::min(elapsed, sample.host_time);
    } else if (sample.company == Company::none) {
      shape.time.note_alone(elapsed, sample.launched_at);
    } else if (sample.company == Company::likely_none) {
      shape.time.note_likely_alone(elapsed);
    } else if (const double part = share(); sample.company == Company::neighbours && part > 0) {
      time = time_taken(shape.time.judge(elapsed, sample.launched_at, part), part);
    }
    shape.latest = time = std::min(most, time);
    charge(time - sample.charged, sample.width, Nanoseconds());
    mean_time_ += (time - mean_time_) / kTimesInMean;
  });
}

void WholeGpuAccount::charge(Nanoseconds time, double width, Nanoseconds not_before) {
  const double part = kPartOfShare * share();
  if (part <= 0) return;
  const auto cost = std::chrono::duration_cast<Nanoseconds>(time * (width / part));
  const Nanoseconds latest = time_now() + kLargestDebt;
  std::atomic<Nanoseconds>& paid_at = link_.shared().block().whole_gpu_paid_at;
  Nanoseconds seen = paid_at;
  while (!paid_at.compare_exchange_weak(seen, std::min(std::max(seen, not_before) + cost, latest))) {
  }
}

std::shared_ptr<WholeGpuAccount::Timings> WholeGpuAccount::timings_in(CUcontext context) {
  const std::lock_guard lock(mutex_);
  if (stopped_) return nullptr;
  std::shared_ptr<Timings>& timings = timings_[context];
  if (!timings) timings = std::make_shared<Timings>(context);
  return timings;
}

void WholeGpuAccount::forget(CUcontext context) {
  std::unique_lock lock(mutex_);
  const auto entry = timings_.extract(context);
  lock.unlock();
  if (!entry) return;
  Timings& timings = *entry.mapped();
  collect(timings);
  timings.samples.clear();
  timings.timeline.destroy_stock();
  timings.timeline.stop();
}

void WholeGpuAccount::stop() {
  std::unique_lock lock(mutex_);
  stopped_ = true;
  const auto all = timings_;
  lock.unlock();
  for (const auto& [context, timings] : all) timings->timeline.stop();
}

}  // namespace cotenant::preload
