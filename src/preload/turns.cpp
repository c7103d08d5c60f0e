#include "preload/turns.hpp"

#include <sys/prctl.h>

#include <thread>
#include <utility>

#include "preload/quiet_thread.hpp"
#include "preload/tracer.hpp"
#include "protocol/futex.hpp"

namespace cotenant::preload {
namespace {

using namespace std::chrono_literals;

// How often the watcher looks for the end of a request that the program is not waiting for.
constexpr Nanoseconds kLookEvery = 200us;
constexpr Nanoseconds kLookEveryWhileAwaited = 1ms;
constexpr Nanoseconds kRenewEvery = 50ms;
constexpr Nanoseconds kFreeRun = 200us;
constexpr Nanoseconds kShortLaunch = 20us;
constexpr Nanoseconds kStarvedAfter = 5s;

thread_local SmRange latest_turn;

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

TurnBoard& Turns::board() {
  std::call_once(opened_, [this] { board_.emplace(link_.block()); });
  return *board_;  // NOLINT(bugprone-unchecked-optional-access)
}

void Turns::post(Nanoseconds now) {
  edf::Demand demand = requests_.demand(now);
  demand.running_on = running_on_;
  demand.present_until = now + kLease;
  demand.launched_at = launched_at_;
  demand.queued = queued_;
  demand.drains_at = flight_.drains_at();
  board().post(stopped_ ? edf::Demand{} : demand);
  is_busy_ = requests_.is_busy();
}

edf::Turn Turns::take_stock(Nanoseconds now) {
  post(now);
  board().read(scene_, now);
  const edf::Turn turn = edf::turn_of(scene_.all(), scene_.own, groups(), now);
  requests_.follow(scene_.all(), scene_.own, turn, now);
  return turn;
}

void Turns::start_watching() {
  if (!is_watching_) is_watching_ = start_quiet_thread([this] { watch(); });
}

// That takes a system call, so it comes after a request's first launch.
void Turns::wake_watcher_if_owed() {
  if (!watcher_is_owed_ || !watcher_is_owed_.exchange(false)) return;
  ++requests_begun_;
  futex_wake(requests_begun_);
}

bool Turns::mark(bool begins) {
  std::unique_lock lock(mutex_);
  requests_.refresh_terms();
  if (requests_.terms().role == Role::background) return false;
  if (!begins) {
    const bool had_begun = requests_.end_mark();
    lock.unlock();
    look_for_end();
    return had_begun;
  }
  start_watching();
  const Nanoseconds now = time_now();
  const bool is_new = requests_.begin_mark(now);
  take_stock(now);
  const bool has_a_budget = requests_.terms().role == Role::real_time;
  if (is_new) watcher_is_owed_ = true;
  lock.unlock();
  if (is_new) board().announce();
  if (has_a_budget) wake_watcher_if_owed();
  return true;
}

void Turns::look_for_end() {
  std::unique_lock lock(mutex_);
  const auto may_be_over = [&] { return requests_.is_busy() && !requests_.is_in_mark() && tickets_out_ == 0; };
  if (!may_be_over()) return;
  const std::uint64_t given = tickets_given_;
  lock.unlock();
  if (!streams_.are_empty() || !flight_.has_passed_all()) return;
  lock.lock();
  if (!may_be_over() || given != tickets_given_) return;
  const Nanoseconds now = time_now();
  flight_.note_empty();
  take_stock(now);
  requests_.note_finished(now);
  post(now);
  lock.unlock();
  board().announce();
}

// Making a green context takes milliseconds, which a release cannot spare.
void Turns::prepare_band(SmRange band) {
  const std::lock_guard lock(preparing_);
  if (stopped_ || !has_context_ || band.groups() == 0 || band.groups() == groups() || link_.block().own_devices != 0)
    return;
  if (CUcontext primary = router_.primary()) pool_.get(band, primary);
}

// Renews the lease, keeps the budget's account while the program waits, and sees the end of a request.
void Turns::watch() {
  std::uint64_t given = 0;
  SmRange prepared;
  bool has_told_refusal = false;
  while (!stopped_) {
    const std::uint32_t begun = requests_begun_;
    const std::uint32_t seen = board().changes();
    std::unique_lock lock(mutex_);
    const Nanoseconds now = time_now();
    requests_.refresh_terms();
    if (requests_.is_busy()) requests_.tend(now);
    take_stock(now);
    const Terms terms = requests_.terms();
    const bool is_open = scene_.seats[scene_.own].is_open(now);
    const Nanoseconds until_change = edf::next_change(scene_.all(), now) - now;
    const bool is_quiet = std::exchange(given, tickets_given_) == tickets_given_;
    lock.unlock();

    if (terms.is_refused && !std::exchange(has_told_refusal, true)) {
      warn("this job's deadline is refused, and it runs on with no promise; `cotenant explain` says why");
    }
    if (!is_busy_) {
      if (std::exchange(prepared, terms.band) != terms.band) prepare_band(terms.band);
      futex_wait(requests_begun_, begun, kRenewEvery);
      continue;
    }
    const bool is_awaited = link_.slot().waiting_threads > 0;
    if (is_quiet) look_for_end();
    const bool is_keen = is_open && (!is_awaited || terms.role == Role::real_time);
    board().await_change(seen, std::min(until_change, is_keen ? kLookEvery : kLookEveryWhileAwaited));
  }
}

bool Turns::must_move() {
  const Grant grant = link_.grant();
  if (grant.watch != Watch::turns || link_.block().own_devices != 0) return false;
  const std::lock_guard lock(mutex_);
  const SmRange granted = grant.sms.is_whole_card() ? SmRange::of(0, groups()) : grant.sms;
  const SmRange allowed = edf::common(take_stock(time_now()).sms, granted);
  if (requests_.terms().role == Role::background) return allowed != latest_turn;
  return edf::common(allowed, latest_turn) != latest_turn;
}

void Turns::clear() {
  const std::lock_guard lock(preparing_);
  has_context_ = false;
  streams_.forget_all();
  flight_.clear();
}

void Turns::stop() {
  streams_.stop();
  flight_.stop();
  const std::scoped_lock lock(preparing_, mutex_);
  stopped_ = true;
  if (tickets_given_ == 0 && !is_watching_) return;
  const Nanoseconds now = time_now();
  if (requests_.is_busy()) requests_.note_finished(now);
  post(now);
  board().announce();
}

Turns::Ticket::Ticket(Turns& turns, const Work& work, CUstream home) : turns_(turns), work_(work), home_(home) {
  std::unique_lock lock(turns.mutex_);
  ++turns.tickets_out_;
  ++turns.tickets_given_;
  turns.requests_.refresh_terms();
  const Nanoseconds now = time_now();
  if (now < turns.free_run_.until) free_run_ = turns.free_run_;
  if (turns.requests_.terms().role == Role::background) return;
  turns.has_context_ = true;
  turns.start_watching();
  const bool is_new = turns.requests_.note_launch(now);
  if (is_new) turns.post(now);
  if (is_new) turns.watcher_is_owed_ = true;
  lock.unlock();
  if (is_new) turns.board().announce();
  turns.streams_.add(home);
}

Turns::Ticket::~Ticket() {
  std::unique_lock lock(turns_.mutex_);
  --turns_.tickets_out_;
  if (leg_ && !free_run_) {
    turns_.running_on_ = sms_;
    turns_.queued_ = queued_;
    turns_.post(turns_.launched_at_ = time_now());
  }
  lock.unlock();
  turns_.wake_watcher_if_owed();
}

Turns::Ticket::Verdict Turns::Ticket::consider(bool is_wide, const Grant& grant, std::uint32_t changes) {
  const SmRange all_sms = SmRange::of(0, turns_.groups());
  const SmRange granted = grant.sms.is_whole_card() ? all_sms : grant.sms;
  std::unique_lock lock(turns_.mutex_);
  const Nanoseconds now = time_now();
  edf::Turn turn = turns_.take_stock(now);
  const edf::Demands all = turns_.scene_.all();
  const std::size_t own = turns_.scene_.own;
  const Terms terms = turns_.requests_.terms();
  const Nanoseconds backlog = all[own].backlog(now);
  const Nanoseconds until_change = std::min(edf::next_change(all, now) - now, kRenewEvery);

  sms_ = turns_.link_.block().own_devices != 0 ? all_sms : edf::common(turn.sms, granted);
  const bool may_spill = turn.is_promised || turn.sms == all_sms;
  if (sms_.groups() == 0 || (is_wide && !may_spill)) return {Verdict::Cause::turn, until_change};
  if (terms.trial_groups != 0) sms_.end = std::min<int>(sms_.end, sms_.first + terms.trial_groups);
  turn.sms = is_wide ? all_sms : sms_;
  const Nanoseconds longest = edf::longest_launch(all, own, turn, turns_.groups(), now);
  const Nanoseconds window = edf::window_of(all, own, now);
  queued_ = edf::ahead_on(turn.sms, all, own, now);
  const bool is_on_loan = all[own].is_promised(now) && !turn.is_promised;
  const bool has_own_band = turn.is_promised && !terms.shares_band && !is_wide && queued_ == Nanoseconds();
  const bool has_the_card = terms.role != Role::real_time && sms_ == all_sms && longest == edf::kNever;
  const bool is_unopposed = has_own_band || has_the_card;
  turns_.free_run_ = {changes, is_unopposed ? now + std::min(until_change, kFreeRun) : Nanoseconds(), sms_, window};
  lock.unlock();

  leg_.reset();
  if (window == edf::kNever) {
    if (home_ == CU_STREAM_PER_THREAD) leg_ = Flight::Leg{.work = work_};
    return {};
  }
  Flight::Leg& leg = leg_.emplace(turns_.flight_.forecast(work_, turn.sms.groups(), window));
  if (can_yield) leg = {.work = work_, .likely = kLead, .window = window};
  // A release would rather keep the GPU fed. Other work adds its lead to the longest waits of a request.
  if (terms.role != Role::real_time) leg.lead = kLead / 2;
  const Nanoseconds nap = turns_.flight_.wait_for_room(leg, home_);
  if (nap > Nanoseconds()) return {Verdict::Cause::room, nap};
  // Waiting for the request or the band will end by itself, so there a doubt is enough.
  const bool can_wait = turn.is_kept || is_on_loan;
  const Nanoseconds length = can_wait ? leg.likely : leg.at_least;
  if (length > std::max(longest, Nanoseconds()) || (is_on_loan && leg.at_least == Nanoseconds() && !can_yield)) {
    // Work that is in the way drains with no announcement.
    return {can_wait ? Verdict::Cause::turn : Verdict::Cause::length,
            std::min(until_change, std::max(length - longest, kLead))};
  }
  if (terms.role == Role::real_time) raise_to(turns_.link_.shared().block().responses.longest_launch, leg.at_least);
  if (!turn.is_promised) return {};
  lock.lock();
  if (turns_.requests_.may_launch(backlog + leg.at_least, now)) return {};
  turns_.post(now);
  turns_.board().announce();
  return {Verdict::Cause::turn};
}

// Only for a launch so short that the others need not hear of it.
bool Turns::Ticket::go_freely(const Grant& grant, std::uint32_t changes) {
  if (!free_run_ || free_run_->changes != changes || !grant.sms.is_whole_card() || home_ == CU_STREAM_PER_THREAD) {
    return false;
  }
  sms_ = free_run_->sms;
  if (free_run_->window == edf::kNever) return true;
  const Flight::Leg& leg = leg_.emplace(turns_.flight_.forecast(work_, sms_.groups(), free_run_->window));
  return leg.likely < kShortLaunch && !can_yield && turns_.flight_.wait_for_room(leg, home_) == Nanoseconds();
}

SmRange Turns::Ticket::await(bool is_wide) {
  const JobLink& link = turns_.link_;
  std::optional<Nanoseconds> too_long_since;
  while (true) {
    const std::uint32_t seen = turns_.board().changes();
    const Grant grant = link.await_release();
    if (grant.watch != Watch::turns || turns_.stopped_) {
      leg_.reset();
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
      if (!too_long_since) too_long_since = time_now();
      if (time_now() - *too_long_since > kStarvedAfter && !turns_.has_warned_of_length_.exchange(true)) {
        warn(
            "a kernel of this job is too long for the gaps between real-time jobs on its GPU, and waits until they "
            "pause or end; use --preemptible or another GPU");
      }
    }
    const Counted held(link.slot().held_threads);
    const TracedWait traced(link, TracedHold::Cause::turn);
    turns_.board().await_change(seen, sleep);
  }
  latest_turn = sms_;
  return sms_.groups() == turns_.groups() ? kWholeCard : sms_;
}

void Turns::Ticket::before(CUstream stream) {
  if (leg_) turns_.flight_.before(*leg_, stream, turns_.router_.primary());
}

unsigned Turns::Ticket::after(CUstream stream, bool succeeded) {
  return leg_ ? turns_.flight_.after(*leg_, stream, home_, turns_.router_.primary(), succeeded) : 0;
}

}  // namespace cotenant::preload
