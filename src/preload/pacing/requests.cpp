#include "preload/pacing/requests.hpp"

#include <utility>

#include "preload/pacing/turn_table_link.hpp"
#include "shm/raise_to.hpp"

namespace cotenant::preload {
namespace {

// A service's request that launches nothing for this long may be waiting for a job that it holds, or have lost its end
// mark.
constexpr Nanoseconds kLongestSilence = 2s;
// Shorter gaps are the host's work within a request, such as choosing a token.
constexpr Nanoseconds kShortestRest = 1ms;
// A real-time job that is this late with its next release has paused, and long kernels need not wait for it.
constexpr Nanoseconds kPausedAfter = 1s;

}  // namespace

void Requests::refresh_terms() {
  if (!is_busy_) terms_ = block_.terms.read();
}

// Whether a launch that finds the GPU done belongs to the last request.
bool Requests::continues(Nanoseconds now) const {
  if (!current_) return false;
  const Nanoseconds age = now - current_->began;
  const bool is_close = age - current_->response < kLinger;
  if (terms_.role == Role::service) return is_close;
  return age < terms_.period / 2 || (is_close && age < terms_.least_gap());
}

bool Requests::note_launch(Nanoseconds now) {
  const bool was_busy = is_busy_;
  if (!is_busy_ && !uses_marks_) {
    if (!continues(now)) begin(now);
    is_busy_ = true;
  }
  note_more_launches(1, now);
  return is_busy_ && !was_busy;
}

void Requests::note_more_launches(std::uint64_t count, Nanoseconds now) {
  if (is_busy_ && current_) current_->launches += count;
  active_at_ = now;
}

bool Requests::begin_mark(Nanoseconds now) {
  uses_marks_ = true;
  active_at_ = now;
  if (marks_open_++ > 0) return false;
  if (is_busy_) note_finished(now);
  begin(now);
  return is_busy_ = true;
}

bool Requests::end_mark() {
  if (marks_open_ == 0) return false;
  --marks_open_;
  return true;
}

void Requests::begin(Nanoseconds now) {
  if (current_ && terms_.role == Role::service) {
    const Nanoseconds gap = now - current_->began - current_->response;
    if (gap >= kShortestRest) block_.responses.rest_ns += gap / 1ns;
    pace_.note(current_->response, current_->launches, current_->had_company, static_cast<int>(block_.groups));
  } else if (current_) {
    ResponseTally& responses = block_.responses;
    responses.served[responses.served_count++ % ResponseTally::kRecent] = current_->served;
  }
  refresh_terms();
  current_ = {.began = now, .kept_groups = pace_.kept_groups()};
  if (terms_.role != Role::real_time) return;

  // The job's processes draw on one budget between them.
  Nanoseconds earliest = block_.next_budget_at;
  std::optional<Nanoseconds> start = edf::budget_start(terms_, earliest, now);
  if (start && !block_.next_budget_at.compare_exchange_strong(earliest, *start + terms_.least_gap())) start.reset();
  account_.release(terms_, start, now);
}

void Requests::tally(Nanoseconds now) {
  if (!current_) return;
  Current& request = *current_;
  ResponseTally& responses = block_.responses;
  request.response = now - request.began;
  request.served = account_.spent(now);
  raise_to(responses.worst, request.response);
  const int bucket = ResponseTally::bucket_of(request.response);
  ++responses.buckets[bucket];
  if (request.bucket) {
    --responses.buckets[*request.bucket];
  } else {
    ++responses.count;
  }
  request.bucket = bucket;
  if (terms_.role != Role::real_time) return;
  if (request.response > terms_.deadline && !std::exchange(request.missed, true)) ++responses.misses;
  if (account_.has_overrun(now) && !std::exchange(request.overran, true)) ++responses.overruns;
}

void Requests::note_finished(Nanoseconds now) {
  tally(now);
  is_busy_ = false;
}

void Requests::tend(Nanoseconds now) {
  // A release that never ends is a miss too.
  if (current_ && terms_.role == Role::real_time && now - current_->began > terms_.deadline) tally(now);
}

void Requests::follow(edf::Demands all, std::size_t own, const edf::Turn& turn, Nanoseconds now) {
  if (!current_ || !is_busy_) return;
  if (terms_.role == Role::real_time) {
    const bool has_sms = terms_.is_admitted() ? turn.is_promised : turn.sms.groups() > 0;
    account_.follow(has_sms, edf::in_the_way(all, own, now), all[own].backlog(now), now);
    return;
  }
  for (const edf::Demand& other : all) {
    current_->had_company |= other.role == Role::background && other.launched_at > current_->began;
  }
}

bool Requests::may_launch(Nanoseconds work, Nanoseconds now) {
  return !terms_.shares_band || account_.spend_ahead(work, now);
}

edf::Demand Requests::demand(Nanoseconds now) const {
  edf::Demand demand = edf::demand_under(terms_);
  if (terms_.role == Role::service) demand.patience = pace_.patience();
  if (!current_) return demand;
  demand.open_until =
      is_busy_ ? now + kLease : current_->began + current_->response + (uses_marks_ ? Nanoseconds() : kLinger);
  if (terms_.role == Role::service) {
    if (is_busy_) demand.open_until = std::min(demand.open_until, active_at_ + kLongestSilence);
    demand.due = current_->began + pace_.usual();
    demand.kept_groups = current_->kept_groups;
    demand.spares_sms = pace_.spares_sms();
    return demand;
  }
  account_.describe(demand, now);
  // One that goes on and on is no longer urgent, and would starve the background.
  demand.open_until = std::min(demand.open_until, demand.due + terms_.period);
  if (now > demand.expected + terms_.period + kPausedAfter) demand.expected = edf::kNever;
  return demand;
}

}  // namespace cotenant::preload
