// Whose memory is on a card when it is short: who gets room, whose moves to the host for that, and who is refused.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/job.hpp"
#include "core/obstacle.hpp"
#include "core/terms.hpp"

namespace cotenant {

// What a job asked for, or was given, that bears on its memory.
struct MemoryTerms {
  UserId user = 0;
  double share = 1;  // its user's
  int priority = 0;
  Role role = Role::background;
  bool is_resident = false;  // --resident, or it has the device to itself
  bool is_queued = false;

  [[nodiscard]] bool never_moves() const { return is_resident || role == Role::real_time; }
};

// What the queue has last ruled on a job.
struct QueueStanding {
  bool is_paused = false;
  bool is_paused_by_user = false;
  bool is_first = false;      // of its user's queued jobs that have GPU work
  bool is_companion = false;  // it runs beside that one
  int place = 0;              // in the queue's order on this card, from 1; 0 for a job that the queue cannot pause
  bool is_starting = false;   // so it will pause those behind it only once it has its memory
};

// A job on the card. Sizes are in bytes.
struct MemoryClaim : MemoryTerms, QueueStanding {
  JobId id = 0;  // a smaller one is older

  std::uint64_t held = 0;      // allocated on the card
  std::uint64_t contexts = 0;  // about what its processes take besides
  std::uint64_t cached = 0;    // in pools, which give it back by themselves
  std::uint64_t movable = 0;   // of `held`
  std::uint64_t stuck = 0;     // of `movable`, in processes that have just failed to move it
  std::uint64_t swapped = 0;
  Obstacle obstacle = Obstacle::none;  // what keeps `stuck`, or else most of what is not movable

  std::uint64_t wanted = 0;     // by allocations that the driver has refused, and to bring `swapped` back
  bool is_returning = false;    // some of `wanted` is for that
  bool is_flexible = false;     // its allocator would survive a refusal
  bool is_stopping = false;     // at a Ctrl-Z, after which nothing of it can move
  bool is_interrupted = false;  // it needs its memory in order to stop

  int letdowns = 0;  // in this wait, the times that all which could move did, and it was not enough
  double waited_s = 0;
  double blocked_s = 0;  // of that, for which no room could be made
  double quiet_s = 0;    // since it last used the GPU
  double turn_s = 0;     // since its turn began
  double switch_s = 0;   // that the moves for that took
};

struct MemorySnapshot {
  std::uint64_t capacity = 0;
  std::uint64_t free = 0;
  std::uint64_t unmanaged = 0;   // held by processes that belong to no job
  std::uint64_t host_room = 0;   // left of the budget for what moves
  double since_departure_s = 0;  // since a process last left; its memory follows a moment later
  std::vector<MemoryClaim> jobs;
};

enum class Room : std::uint8_t {
  unasked,
  offered,    // it is there, or others are moving out for it
  next_turn,  // it comes when a busy job's turn ends, or when this one is resumed
  blocked,    // too little can move
  back_off,   // its allocator is to make do with less before a busy job moves
  refused,
  never,  // refused, since it would not fit alone either
};

struct MemoryVerdict {
  Room room = Room::unasked;
  bool is_exhausted = false;      // `blocked`, and not only until some move succeeds
  bool begins_turn = false;       // when its wait ends
  std::uint64_t to_move = 0;      // to the host, beyond what is there
  std::uint64_t reclaimable = 0;  // that long idle jobs would give up if it asked
  bool owes_room = false;         // other jobs cannot have all of their memory unless some of its own moves
  bool must_run = false;          // another job waits for it to end, so the queue must not keep it paused
  std::string reason;             // one sentence, unless `unasked`
};

// One verdict for each job, in the snapshot's order.
//
// Room comes from what is free, then from jobs that are not running, the least recently used first, and last from busy
// jobs whose turn is over. Users take turns by their shares; a user's own jobs go by priority, then by the queue's
// order, and otherwise in rotation.
// Where too little can move, a job is soon refused, unless it is queued or was moved itself, and those that hold the
// memory are making progress.
[[nodiscard]] std::vector<MemoryVerdict> plan_memory(const MemorySnapshot& snapshot);

}  // namespace cotenant
