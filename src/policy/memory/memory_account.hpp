// What one job counts as holding of a card's memory: its own figures while NVML's agree with them, and else NVML's.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "core/terms.hpp"
#include "policy/memory/memory.hpp"

namespace cotenant {

// What to set aside for each CUDA process beyond its allocations: a context, loaded code and green contexts.
inline constexpr std::uint64_t kContextBytes = std::uint64_t{768} << 20;
// What a context takes at the least.
inline constexpr std::uint64_t kBareContextBytes = std::uint64_t{512} << 20;

// In bytes, as of the last tick.
struct MemoryStatus {
  std::uint64_t used = 0;  // what counts against its quota
  std::uint64_t peak = 0;
  std::uint64_t wanted = 0;   // by allocations that wait for room, or to bring its memory back
  std::uint64_t swapped = 0;  // of `used`
  std::uint64_t movable = 0;  // of `used`, wherever it is
  std::uint64_t moved = 0;    // to the host so far
  std::uint64_t on_host = 0;  // what its swapped memory and spare copies take there
  std::uint64_t on_card = 0;  // what it takes of the card, contexts included
  std::uint64_t peak_footprint =
      0;                     // with what was swapped or awaited; to admit jobs by, and to remember for the next run
  bool awaits_turn = false;  // it has work, and would get room for that if the queue let it run
  bool must_run = false;     // another job waits for its memory, so the scheduler must not keep it paused
  std::string reason;        // while it waits
  std::string refusal;       // the last that other jobs were the cause of
};

// What NVML allows a job to hold. The two differ where it does not list the job's processes.
struct MemoryReading {
  std::uint64_t least = 0;
  std::uint64_t most = 0;
};

// What its processes that have a context say of themselves, summed as in MemoryUse.
struct MemoryReport {
  std::uint64_t processes = 0;
  std::uint64_t launches = 0;
  std::uint64_t allocated = 0;
  std::uint64_t held = 0;  // `allocated`, less what is swapped and what the driver may keep on the host
  std::uint64_t cached = 0;
  std::uint64_t wanted = 0;  // by allocations
  std::uint64_t peak = 0;

  std::uint64_t swapped = 0;
  std::uint64_t moved = 0;
  std::uint64_t on_host = 0;
  std::uint64_t returning = 0;  // of `swapped`, in processes that need it back
  std::uint64_t movable = 0;
  std::uint64_t stuck = 0;
  std::array<std::uint64_t, kObstacles> fixed{};
  Obstacle setback = Obstacle::none;
  bool awaits_gpu = false;
  bool is_flexible = false;
  bool is_interrupted = false;
  bool is_stopping = false;
};

struct MemoryAccount {
  // Returns whether a process has left.
  bool observe(const MemoryReport& next, std::uint64_t capacity, Moment now) {
    const MemoryReport before = std::exchange(report, next);
    has_moved_ |= report.swapped != before.swapped;
    const std::uint64_t held = is_believed() ? report.held : measured_;
    status.on_card = is_believed() ? held + report.cached + report.processes * kContextBytes : held;
    status.used = report.allocated;
    status.swapped = report.swapped;
    status.movable = claim.never_moves() ? 0 : report.movable + report.swapped;
    status.moved = report.moved;
    status.on_host = report.on_host;
    status.wanted = report.wanted + report.returning;
    status.peak = std::max({status.peak, report.allocated, report.peak});
    status.peak_footprint =
        std::max(status.peak_footprint, std::min(capacity, status.on_card + report.swapped + report.wanted));
    most_processes_ = std::max(most_processes_, report.processes);

    const bool has_waited = claim.wanted > 0;
    claim.held = held;
    claim.contexts = report.processes * kBareContextBytes;
    claim.cached = report.cached;
    claim.movable = std::min(held, report.movable);
    claim.stuck = std::min(claim.movable, report.stuck);
    claim.swapped = report.swapped;
    const auto largest = static_cast<Obstacle>(std::ranges::max_element(report.fixed) - report.fixed.begin());
    claim.obstacle = claim.stuck > 0 ? report.setback : largest;
    claim.wanted = status.wanted;
    claim.is_returning = report.returning > 0;
    claim.is_flexible = report.is_flexible;
    claim.is_interrupted = report.is_interrupted;
    claim.is_stopping = report.is_stopping;

    if (before.processes == 0) used_at_ = turn_began_ = now;
    if (report.launches != before.launches || report.allocated != before.allocated || report.awaits_gpu) used_at_ = now;
    if (has_waited && claim.wanted == 0) end_wait(now);
    if (!has_waited) wait_began_ = unblocked_at_ = now;
    if (!has_waited) claim.letdowns = 0;
    claim.waited_s = in_seconds(now - wait_began_);
    claim.blocked_s = in_seconds(now - unblocked_at_);
    claim.quiet_s = in_seconds(now - used_at_);
    claim.turn_s = in_seconds(now - turn_began_);
    return report.processes < before.processes;
  }

  // While the job's own figures contradict these readings, the readings count instead. Returns whether that changed.
  bool audit(MemoryReading reading) {
    if (std::exchange(has_moved_, false) && is_believed()) return false;  // the reading may be from before the move
    // What a process may hold beyond its allocations: its context, a large framework's code, and kernels' stacks.
    const std::uint64_t unbooked = std::max<std::uint64_t>(report.processes, 1) * 4 * kContextBytes;
    const std::uint64_t declared = report.held + report.cached;
    const bool was_believed = is_believed();
    contradictions_ = declared <= reading.most && reading.least <= declared + unbooked ? 0 : contradictions_ + 1;
    measured_ = std::max(reading.least, std::min(declared, reading.most));
    if (was_believed && !is_believed()) status.peak_footprint = 0;
    return is_believed() != was_believed;
  }

  // `is_moving` says that some job's memory has just left the card.
  void accept(const MemoryVerdict& verdict, bool is_moving, Moment now) {
    status.awaits_turn = verdict.room == Room::offered || verdict.room == Room::next_turn;
    const bool is_waiting = status.awaits_turn || verdict.room == Room::blocked;
    status.must_run = verdict.must_run;
    status.reason = is_waiting ? verdict.reason : "";
    if (!is_waiting) status.wanted = 0;
    if (verdict.room == Room::refused) status.refusal = "It was refused GPU memory: " + verdict.reason + ".";
    if (verdict.room != Room::blocked || (is_moving && !verdict.is_exhausted)) unblocked_at_ = now;
    if (std::exchange(was_offered_, verdict.room == Room::offered) && verdict.is_exhausted) ++claim.letdowns;
    if (verdict.room != Room::offered) offered_at_.reset();
    if (verdict.begins_turn && !offered_at_) offered_at_ = now;
  }

  // A peak between two ticks cannot be checked, so it counts only once the job has ended, for the command's next run.
  const MemoryStatus& close(std::uint64_t capacity) {
    const std::uint64_t at_peak = status.peak > 0 ? status.peak + most_processes_ * kContextBytes : 0;
    status.peak_footprint = std::min(capacity, std::max(status.peak_footprint, at_peak));
    return status;
  }

  MemoryReport report;
  MemoryClaim claim;
  MemoryStatus status;

 private:
  // One reading can fall between an allocation and its entry in the block.
  [[nodiscard]] bool is_believed() const { return contradictions_ < 2; }

  void end_wait(Moment now) {
    used_at_ = now;
    if (!offered_at_) return;
    claim.switch_s = in_seconds(now - *offered_at_);
    turn_began_ = now;
  }

  std::uint64_t most_processes_ = 1;
  std::uint64_t measured_ = 0;  // the nearest to what it declared that the last reading allowed
  int contradictions_ = 0;      // by consecutive readings
  bool has_moved_ = false;      // since the last reading
  bool was_offered_ = false;
  Moment used_at_;
  Moment wait_began_;
  Moment unblocked_at_;
  Moment turn_began_;
  std::optional<Moment> offered_at_;  // a turn
};

}  // namespace cotenant
