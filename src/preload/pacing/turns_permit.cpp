// One launch's way through the hand-over.
#include <sys/prctl.h>

#include <thread>

#include "preload/pacing/turns.hpp"
#include "shm/raise_to.hpp"

namespace cotenant::preload {
namespace {

constexpr Nanoseconds kFreeRun = 200us;
constexpr Nanoseconds kStarvedAfter = 5s;
// Behind a stream gate. A resize, or a real-time job that starts, waits for this much.
constexpr Nanoseconds kQueuedAhead = 20ms;

// Linux lets a sleep run 50 us over by default, in which the GPU would run dry. The thread is the program's.
class Punctual {
 public:
  Punctual() : slack_ns_(prctl(PR_GET_TIMERSLACK)) {
    if (slack_ns_ > 1) prctl(PR_SET_TIMERSLACK, 1UL);
  }
  ~Punctual() {
    if (slack_ns_ > 1) prctl(PR_SET_TIMERSLACK, static_cast<unsigned long>(slack_ns_));
  }
  Punctual(const Punctual&) = delete;
  Punctual& operator=(const Punctual&) = delete;

 private:
  int slack_ns_;
};

}  // namespace

void Turns::Permit::open_fast_path() {
  if (grant_.pacing != Pacing::turns || grant_.held || original_ == CU_STREAM_PER_THREAD) return;
  const std::lock_guard lock(turns_.mutex_);
  const FreeRun& run = turns_.free_run_;
  if (!turns_.requests_.is_busy() || run.until == Nanoseconds() || run.sms != sms_) return;
  turns_.fast_path_.open({original_, grant_, run.changes}, place(), run.window != edf::kNever);
  if (timed_) turns_.fast_path_.note_time(work_, timed_->is_sampled ? Nanoseconds() : timed_->likely);
}

Turns::Permit::Permit(Turns& turns, const PacedLaunch& launch)
    : LaunchPermit(kWholeCard),
      turns_(turns),
      work_(launch.work),
      original_(launch.original),
      can_yield_(launch.can_yield) {
  std::unique_lock lock(turns.mutex_);
  ++turns.permits_out_;
  ++turns.permits_given_;
  turns.requests_.refresh_terms();
  const Nanoseconds now = time_now();
  turns.close_fast_path(now);
  if (now < turns.free_run_.until) free_run_ = turns.free_run_;
  if (turns.requests_.terms().role == Role::background) return;
  turns.has_context_ = true;
  turns.start_watching();
  const bool is_new = turns.requests_.note_launch(now);
  if (is_new) turns.post(now);
  if (is_new) turns.watcher_is_owed_ = true;
  lock.unlock();
  if (is_new) turns.table_.announce();
  turns.streams_.add(original_);
}

Turns::Permit::~Permit() {
  std::unique_lock lock(turns_.mutex_);
  --turns_.permits_out_;
  if (timed_ && !free_run_) {
    turns_.running_on_ = sms_;
    turns_.queued_ = queued_;
    const Nanoseconds now = time_now();
    if (stretch_ == Nanoseconds()) turns_.launched_at_ = now;  // one behind the stream gate is no company for a request
    turns_.post(now);
  }
  lock.unlock();
  turns_.wake_watcher_if_owed();
}

Turns::Permit::Verdict Turns::Permit::consider(bool is_wide, const Grant& grant, std::uint32_t changes) {
  const SmRange all_sms = SmRange::of(0, turns_.groups());
  const SmRange granted = grant.sms.spelled_out(turns_.groups());
  std::unique_lock lock(turns_.mutex_);
  const Nanoseconds now = time_now();
  edf::Turn turn = turns_.take_stock(now);
  const edf::Demands all = turns_.demands_.all();
  const std::size_t own = turns_.demands_.own;
  const Terms terms = turns_.requests_.terms();
  const Nanoseconds backlog = all[own].backlog(now);
  const Nanoseconds until_change = std::min(edf::next_change(all, now) - now, kRenewEvery);

  const Nanoseconds window = edf::window_of(all, own, now);
  if (window != edf::kNever && turns_.uses_stream_gate()) {
    const bool is_paused = edf::has_request(all, now);
    sms_ = granted;
    queued_ = {};
    stretch_ = window / 2;  // the rest is for the stream gate to close
    turns_.free_run_ = {changes, grant.sms, now + kFreeRun, sms_, kQueuedAhead, stretch_};
    lock.unlock();
    return queue_ahead(is_paused, until_change);
  }

  stretch_ = {};
  sms_ = turns_.link_.block().own_devices != 0 ? all_sms : edf::common(turn.sms, granted);
  const bool may_spill = turn.is_promised || turn.sms == all_sms;
  if (sms_.groups() == 0 || (is_wide && !may_spill)) return {Verdict::Cause::turn, until_change};
  if (terms.trial_groups != 0) sms_.end = std::min<int>(sms_.end, sms_.first + terms.trial_groups);
  turn.sms = is_wide ? all_sms : sms_;
  const Nanoseconds longest = edf::longest_launch(all, own, turn, turns_.groups(), now);
  queued_ = edf::ahead_on(turn.sms, all, own, now);
  const bool is_on_loan = all[own].is_promised(now) && !turn.is_promised;
  const bool has_own_band = turn.is_promised && !terms.shares_band && !is_wide && queued_ == Nanoseconds();
  const bool has_its_grant = terms.role != Role::real_time && turn.sms == granted && longest == edf::kNever;
  const bool is_unopposed = has_own_band || has_its_grant;
  const Nanoseconds free_until = is_unopposed ? now + std::min(until_change, kFreeRun) : Nanoseconds();
  turns_.free_run_ = {changes, grant.sms, free_until, sms_, window};
  lock.unlock();

  timed_.reset();
  if (window == edf::kNever) {
    if (original_ == CU_STREAM_PER_THREAD) timed_ = InFlightWork::TimedLaunch{.work = work_};
    return {};
  }
  InFlightWork::TimedLaunch& timed = timed_.emplace(turns_.in_flight_.forecast(work_, turn.sms.groups(), window));
  if (can_yield_) timed = {.work = work_, .likely = kLead, .window = window};
  // A release would rather keep the GPU fed. Other work adds its lead to the longest waits of a request.
  if (terms.role != Role::real_time) timed.lead = kLead / 2;
  const Nanoseconds nap = wait_for_room(timed);
  if (nap > Nanoseconds()) return {Verdict::Cause::room, nap};
  // Waiting for the request or the band will end by itself, so there a doubt is enough.
  const bool can_wait = turn.is_kept || is_on_loan;
  const Nanoseconds length = can_wait ? timed.likely : timed.at_least;
  if (length > std::max(longest, Nanoseconds()) || (is_on_loan && timed.at_least == Nanoseconds() && !can_yield_)) {
    // Work that is in the way drains with no announcement.
    return {can_wait ? Verdict::Cause::turn : Verdict::Cause::length,
            std::min(until_change, std::max(length - longest, kLead))};
  }
  if (terms.role == Role::real_time) raise_to(turns_.link_.shared().block().responses.longest_launch, timed.at_least);
  if (!turn.is_promised) return {};
  lock.lock();
  if (turns_.requests_.may_launch(backlog + timed.at_least, now)) return {};
  turns_.post(now);
  turns_.table_.announce();
  return {Verdict::Cause::turn};
}

Turns::Permit::Verdict Turns::Permit::queue_ahead(bool is_paused, Nanoseconds until_change) {
  const InFlightWork::TimedLaunch& timed =
      timed_.emplace(turns_.in_flight_.forecast(work_, sms_.groups(), kQueuedAhead));
  const Nanoseconds nap = wait_for_room(timed);
  if (nap == Nanoseconds()) return {};
  return is_paused ? Verdict{Verdict::Cause::turn, until_change} : Verdict{Verdict::Cause::room, nap};
}

Nanoseconds Turns::Permit::wait_for_room(const InFlightWork::TimedLaunch& timed) {
  return turns_.in_flight_.wait_for_room(timed, original_, turns_.stream_gate_.closed_at());
}

// Only for a launch so short that the others need not hear of it.
bool Turns::Permit::go_freely(const Grant& grant, std::uint32_t changes) {
  if (!free_run_ || free_run_->changes != changes || free_run_->granted != grant.sms ||
      original_ == CU_STREAM_PER_THREAD) {
    return false;
  }
  sms_ = free_run_->sms;
  stretch_ = free_run_->stretch;
  if (free_run_->window == edf::kNever) return true;
  const InFlightWork::TimedLaunch& timed =
      timed_.emplace(turns_.in_flight_.forecast(work_, sms_.groups(), free_run_->window));
  return timed.likely < FastPath::kShortLaunch && !can_yield_ && wait_for_room(timed) == Nanoseconds();
}

SmRange Turns::Permit::await(bool is_wide) {
  const JobLink& link = turns_.link_;
  std::optional<Nanoseconds> too_long_since;
  while (true) {
    const std::uint32_t seen = turns_.table_.changes();
    const Grant grant = grant_ = link.await_release();
    if (grant.pacing != Pacing::turns || turns_.stopped_) {
      timed_.reset();
      return grant.sms;
    }
    if (free_run_ && !is_wide && go_freely(grant, seen)) break;
    free_run_.reset();
    const auto [cause, sleep] = consider(is_wide, grant, seen);
    if (cause == Verdict::Cause::none) break;
    const Punctual punctual;
    if (cause == Verdict::Cause::room) {
      const Counted waiting(link.slot().waiting_threads);
      std::this_thread::sleep_for(sleep);
      continue;
    }
    turns_.wake_watcher_if_owed();
    if (cause == Verdict::Cause::length) {
      turns_.table_.note_wait_for_gap(time_now() + sleep + kRenewEvery);
      if (!too_long_since) too_long_since = time_now();
      if (time_now() - *too_long_since > kStarvedAfter && !turns_.has_warned_of_length_.exchange(true)) {
        warn(
            "a kernel of this job is too long for the gaps between real-time jobs on its GPU, and waits until they "
            "pause or end; use --preemptible or another GPU");
      }
    }
    const Counted held(link.slot().held_threads);
    const TracedWait traced(link, TracedHold::Cause::turn);
    turns_.table_.await_change(seen, sleep);
  }
  latest_turn_ = sms_;
  return place();
}

void Turns::Permit::before(Span& span) {
  if (!timed_) return;
  if (stretch_ > Nanoseconds() && turns_.stream_gate_.guard(span.stream, timed_->likely, stretch_)) ++span.additions;
  if (timed_->is_sampled) span.begin();
}

void Turns::Permit::after(Span& span) {
  if (timed_) turns_.in_flight_.add(*timed_, span, original_);
}

}  // namespace cotenant::preload
