#include "policy/memory/memory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "policy/memory/memory_words.hpp"

namespace cotenant {
namespace {

// Half of what PCIe 5 gives. A slower link shows in MemoryClaim::switch_s.
constexpr double kLinkBytesPerSecond = 25e9;
constexpr double kTurnOverSwitch = 20;
constexpr double kShortestTurnSeconds = 0.5;
constexpr double kShortestIdleSeconds = 0.25;
// A job that grows by many small allocations gets some room ahead, so that not each of them has to wait.
constexpr std::uint64_t kMostBytesAhead = std::uint64_t{1} << 30;
// The books are not exact, and a job that finds too little room for its last bytes would wait for a second move.
constexpr std::uint64_t kReturnMargin = 32 << 20;
constexpr double kTrimSeconds = 0.3;  // for pools to give back what they cache

// Long enough for a dead process's memory to be back.
constexpr double kSettleSeconds = 1;
// For a measurement of the free memory, and an answer from the driver.
constexpr double kHopelessPatienceSeconds = 0.05;
// A job that has not used the GPU for this long is making no progress.
constexpr double kProgressSeconds = 10;
// A job that was moved has lost its room through no fault of its own, so it is borne with for longer.
constexpr double kReturnPatienceSeconds = 60;

// The books are not exact. Without a limit, a request at their very edge would move the others out and in for ever.
constexpr int kMostLetdowns = 3;

using Claims = std::vector<const MemoryClaim*>;

std::uint64_t left_of(std::uint64_t bytes, std::uint64_t taken) { return bytes - std::min(bytes, taken); }

double seconds_to_move(std::uint64_t bytes) { return static_cast<double>(bytes) / kLinkBytesPerSecond; }

double patience_with(Obstacle setback) {
  if (setback == Obstacle::capture || setback == Obstacle::running) return 120;
  return setback == Obstacle::silent ? 10 : 5;
}

// A rest counts once it has lasted as long as two moves would. A service's counts sooner, since another's request
// waits.
bool is_running(const MemoryClaim& job, std::uint64_t lack) {
  if (job.is_paused || job.is_stopping || job.is_returning) return false;
  const double moves_s = job.role == Role::service ? 0 : 2 * seconds_to_move(std::min(lack, job.held));
  return job.wanted > 0 || job.quiet_s < std::max(kShortestIdleSeconds, moves_s);
}

bool is_long_idle(const MemoryClaim& job) {
  return job.is_paused || (job.wanted == 0 && job.quiet_s >= kProgressSeconds);
}

bool has_right_of_way(const MemoryClaim& job, const MemoryClaim& other) {
  if (job.role != other.role) return job.role == Role::service;
  if (job.user != other.user || other.is_interrupted) return false;
  const bool is_ahead = (job.is_first && other.is_companion) || (job.is_starting && job.place < other.place);
  return job.is_interrupted || job.priority > other.priority || is_ahead;
}

bool gives_room_back(const MemoryClaim& job, const MemoryClaim& to) {
  return !job.never_moves() && job.role == to.role;
}

bool will_end_by_itself(const MemoryClaim& job) {
  return job.role == Role::background && !job.is_paused_by_user && job.wanted == 0 &&
         (job.is_paused || job.quiet_s < kProgressSeconds);
}

class Residency {
 public:
  explicit Residency(const MemorySnapshot& card) : card_(card), verdicts_(card.jobs.size()), free_(card.free) {}

  std::vector<MemoryVerdict> plan() {
    Claims blocked;
    for (const MemoryClaim* job : line_up()) {
      serve(*job);
      if (verdict_of(*job).room == Room::blocked) blocked.push_back(job);
    }
    // Where jobs wait for each other, the youngest is refused first, and may end before the next is.
    std::ranges::sort(blocked, std::greater(), &MemoryClaim::id);
    double extra_s = 0;
    for (const MemoryClaim* job : blocked) {
      bear_or_refuse(*job, extra_s);
      if (job->held > 0) extra_s += 2 * kSettleSeconds;
    }
    for (const MemoryClaim& job : card_.jobs) {
      MemoryVerdict& verdict = verdict_of(job);
      verdict.reclaimable = reclaimable_for(job);
      const std::uint64_t owed = owed_by(job);
      verdict.owes_room = owed > 0;
      if (job.is_stopping) verdict.to_move = std::max(verdict.to_move, owed);
    }
    return std::move(verdicts_);
  }

 private:
  MemoryVerdict& verdict_of(const MemoryClaim& job) { return verdicts_[&job - card_.jobs.data()]; }

  void rule(const MemoryClaim& job, Room room, std::string reason) {
    verdict_of(job).room = room;
    verdict_of(job).reason = std::move(reason);
  }

  static std::string waiting(const MemoryClaim& job, std::string_view why) {
    return fmt::format("It waits for {} of GPU memory; {}.", in_mib(job.wanted), why);
  }

  Claims line_up() {
    Claims line;
    std::map<UserId, double> unserved_s;
    for (const MemoryClaim& job : card_.jobs) {
      if (job.held + job.contexts + job.wanted == 0) continue;
      const double since_s = job.wanted > 0 ? job.waited_s : job.quiet_s;
      double& least_s = unserved_s.try_emplace(job.user, since_s).first->second;
      least_s = std::min(least_s, since_s);
      if (job.wanted == 0) continue;
      if (job.wanted > left_of(card_.capacity, job.held)) {
        rule(job, Room::never, "");
      } else if (job.is_stopping || (job.is_paused && !job.is_interrupted)) {
        rule(job, Room::next_turn, waiting(job, "none is made for it while it is paused"));
      } else {
        line.push_back(&job);
      }
    }
    // A job that only allocates is still in its turn. Users choose their own priorities, so two users' are not
    // compared.
    std::ranges::sort(line, {}, [&](const MemoryClaim* job) {
      return std::tuple(job->is_returning, -unserved_s.at(job->user), job->user, !job->is_interrupted, -job->priority,
                        !job->is_first, -job->waited_s, job->id);
    });
    return line;
  }

  [[nodiscard]] bool is_within_share(const MemoryClaim& waiter) const {
    std::map<UserId, double> shares;
    std::uint64_t bytes = waiter.wanted;
    for (const MemoryClaim& job : card_.jobs) {
      shares[job.user] = job.share;
      if (job.user == waiter.user) bytes += job.held;
    }
    double total = 0;
    for (const auto& [user, share] : shares) total += share;
    return static_cast<double>(bytes) <= static_cast<double>(card_.capacity) * waiter.share / total;
  }

  [[nodiscard]] bool may_move_when_idle(const MemoryClaim& holder, const MemoryClaim& waiter) const {
    if (&holder == &waiter || holder.never_moves() || waiter.letdowns >= kMostLetdowns) return false;
    if (holder.role == Role::service && waiter.role != Role::service) return false;
    return gives_room_back(waiter, holder) || holder.user == waiter.user || is_within_share(waiter);
  }

  // A job that is at work would be lost if it moved for good. But a service may have its own room again.
  [[nodiscard]] bool may_move_for(const MemoryClaim& holder, const MemoryClaim& waiter) const {
    const bool cannot_work = holder.is_stopping || (holder.is_returning && holder.blocked_s >= kSettleSeconds);
    return may_move_when_idle(holder, waiter) &&
           (gives_room_back(waiter, holder) || waiter.is_returning || cannot_work || is_long_idle(holder));
  }

  [[nodiscard]] bool is_turn_over(const MemoryClaim& holder, const MemoryClaim& waiter, std::uint64_t lack) const {
    if (has_right_of_way(waiter, holder)) return true;
    if (has_right_of_way(holder, waiter)) return false;
    // The longest sets every turn, or a job that is quick to move would get less of the card.
    double measured_s = holder.switch_s;
    for (const MemoryClaim& job : card_.jobs) measured_s = std::max(measured_s, job.wanted > 0 ? job.switch_s : 0);
    // A measured switch may have skipped zeros, or waited for a long kernel or for the host's memory.
    const double expected_s = seconds_to_move(std::min(lack, holder.held));
    const double switch_s = measured_s > 0 ? std::clamp(measured_s, expected_s / 8, 8 * expected_s + 0.1) : expected_s;
    const double turn_s = std::max(kShortestTurnSeconds, kTurnOverSwitch * switch_s);
    return holder.turn_s >= turn_s * std::max(1.0, holder.share / waiter.share);
  }

  // In the order in which they give way.
  [[nodiscard]] Claims holders_for(const MemoryClaim& waiter, std::uint64_t lack) const {
    Claims holders;
    for (const MemoryClaim& job : card_.jobs) {
      if (job.movable > 0 && may_move_for(job, waiter)) holders.push_back(&job);
    }
    std::ranges::sort(holders, {}, [&](const MemoryClaim* job) {
      const bool runs = is_running(*job, lack);
      return std::tuple(runs, runs && !is_turn_over(*job, waiter, lack), job->role == Role::service,
                        runs ? -job->turn_s : -job->quiet_s, job->id);
    });
    return holders;
  }

  [[nodiscard]] std::uint64_t owed_by(const MemoryClaim& holder) const {
    std::uint64_t needed = 0;
    for (const MemoryClaim& job : card_.jobs) {
      if (may_move_for(holder, job)) needed = std::max({needed, job.swapped, job.wanted});
    }
    // The books may count a little more as free than is.
    return needed == 0 ? 0
                       : std::min(left_of(holder.movable, holder.stuck), left_of(needed + kMostBytesAhead, card_.free));
  }

  // A program that sizes itself by the free memory should not come to take turns with a neighbour that only rests.
  [[nodiscard]] std::uint64_t reclaimable_for(const MemoryClaim& asker) const {
    std::uint64_t bytes = 0;
    for (const MemoryClaim& job : card_.jobs) {
      if (is_long_idle(job) && may_move_for(job, asker)) bytes += left_of(job.movable, job.stuck);
    }
    return std::min(bytes, card_.host_room);
  }

  [[nodiscard]] std::uint64_t about_to_be_free(const MemoryClaim& waiter) const {
    std::uint64_t bytes = free_;
    for (const MemoryClaim& job : card_.jobs) bytes += waiter.waited_s < kTrimSeconds ? job.cached : 0;
    return bytes;
  }

  void serve(const MemoryClaim& waiter) {
    const std::uint64_t lack = left_of(waiter.wanted, about_to_be_free(waiter));
    const std::uint64_t margin = waiter.is_returning ? kReturnMargin : std::min(waiter.held / 4, kMostBytesAhead);
    const std::uint64_t ahead = lack > 0 ? margin : 0;
    std::map<const MemoryClaim*, std::uint64_t> moves;
    std::uint64_t sure = 0;
    std::uint64_t hoped = 0;
    bool takes_turn = false;
    bool disturbs = false;
    const MemoryClaim* in_the_way = nullptr;
    for (const MemoryClaim* holder : holders_for(waiter, lack)) {
      if (sure >= lack) break;
      const MemoryVerdict& verdict = verdict_of(*holder);
      const bool is_served = verdict.room == Room::offered;
      const bool runs = is_running(*holder, lack);
      const bool is_next = !is_turn_awaited_ || has_right_of_way(waiter, *holder);
      if (is_served || (runs && (!is_next || !is_turn_over(*holder, waiter, lack)))) {
        if (in_the_way == nullptr) in_the_way = holder;
        hoped += holder->movable;
        continue;
      }
      // One that has just failed to move is asked again, but not counted on.
      const std::uint64_t offer = left_of(holder->movable, verdict.to_move);
      moves[holder] = std::min(offer, lack + ahead - sure);
      sure += std::min(moves[holder], left_of(offer, holder->stuck));
      hoped += moves[holder];
      takes_turn |= runs;
      disturbs |= !is_long_idle(*holder);
    }

    verdict_of(waiter).is_exhausted = hoped < lack;
    if (hoped < lack) return rule(waiter, Room::blocked, "");
    if (waiter.is_flexible && (disturbs || sure < lack)) return rule(waiter, Room::back_off, "");
    if (sure < lack && in_the_way != nullptr) {
      is_turn_awaited_ = true;
      return rule(waiter, Room::next_turn, waiting(waiter, fmt::format("job {} has its turn", in_the_way->id)));
    }
    // No other job is moved for room that may never be whole.
    for (const auto& [holder, bytes] : moves)
      verdict_of(*holder).to_move += sure >= lack || holder->stuck > 0 ? bytes : 0;
    if (sure < lack) return rule(waiter, Room::blocked, "");
    free_ = left_of(free_, waiter.wanted);
    verdict_of(waiter).begins_turn = !is_turn_awaited_ && (waiter.is_returning || takes_turn);
    rule(waiter, Room::offered, waiting(waiter, "room is being made"));
  }

  void bear_or_refuse(const MemoryClaim& waiter, double extra_s) {
    const std::uint64_t lack = left_of(waiter.wanted, card_.free);
    const MemoryClaim* largest = nullptr;
    std::uint64_t most = card_.unmanaged;
    std::uint64_t of_others = card_.unmanaged;
    std::uint64_t in_time = 0;
    double patience_s = waiter.is_returning ? kReturnPatienceSeconds : kSettleSeconds;
    for (const MemoryClaim& job : card_.jobs) {
      if (&job == &waiter) continue;
      const std::uint64_t all = job.held + job.contexts + job.cached;
      const std::uint64_t movable = may_move_for(job, waiter) ? left_of(job.movable, job.stuck) : 0;
      of_others += all;
      in_time += will_end_by_itself(job) ? all : movable;
      if (job.stuck > 0 && verdict_of(job).to_move > 0) patience_s = std::max(patience_s, patience_with(job.obstacle));
      // Its rest may turn out to be more than a pause in its work.
      if (job.movable > 0 && !is_running(job, lack) && !may_move_for(job, waiter) && may_move_when_idle(job, waiter))
        patience_s = std::max(patience_s, kProgressSeconds + kSettleSeconds);
      if (all - movable > most) std::tie(largest, most) = std::pair(&job, all - movable);
    }
    const std::string holder = name_holder(card_, waiter, largest);
    const bool is_settled = card_.since_departure_s >= kSettleSeconds || waiter.blocked_s >= kProgressSeconds;
    // Processes outside cotenant show only after a while, and may be what leaves it no room.
    const bool is_hopeless = lack > of_others && card_.capacity - waiter.held - waiter.wanted < 4 * waiter.contexts;
    if (is_settled && is_hopeless && !waiter.is_returning && waiter.blocked_s >= kHopelessPatienceSeconds)
      return rule(waiter, Room::never, "");

    const bool awaits_progress = in_time >= lack && (waiter.is_queued || waiter.is_returning);
    if (waiter.is_flexible) return rule(waiter, Room::back_off, "");
    if ((waiter.is_interrupted && waiter.blocked_s >= kSettleSeconds) ||
        (!awaits_progress && is_settled && waiter.blocked_s >= patience_s + extra_s)) {
      return rule(waiter, Room::refused, holder);
    }
    rule(waiter, Room::blocked, waiting(waiter, holder));
    for (const MemoryClaim& job : card_.jobs)
      verdict_of(job).must_run |=
          awaits_progress && will_end_by_itself(job) && job.swapped == 0 && job.held + job.contexts > 0;
  }

  const MemorySnapshot& card_;
  std::vector<MemoryVerdict> verdicts_;
  std::uint64_t free_;            // and not yet promised
  bool is_turn_awaited_ = false;  // by a job earlier in the line
};

}  // namespace

std::vector<MemoryVerdict> plan_memory(const MemorySnapshot& snapshot) { return Residency(snapshot).plan(); }

}  // namespace cotenant
