// Where the processes on one card post their demands, whatever their fault domain or user. The descriptor holder makes
// it, sealed so that nobody can cut it short. Any of them may write anything in it, so a container gets only a copy.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "policy/realtime/edf.hpp"
#include "shm/futex.hpp"
#include "shm/published.hpp"

namespace cotenant {

// Process i holds a lock on byte i of the file, and is the one writer of slot i.
struct TurnTable {
  static constexpr std::uint64_t kStamp = 0x01'73'6e'72'75'74;  // "turns", then the version

  struct alignas(64) Slot {
    Published<edf::Demand> demand;
  };

  std::atomic<std::uint64_t> stamp;
  std::atomic<std::uint32_t> changes;
  std::atomic<std::uint32_t> sleepers;  // too high after a death, which costs only needless wake-ups
  std::atomic<std::uint32_t> slots_used;
  std::array<Slot, edf::kMostDemands> slots;

  // After a post that may change another's turn.
  void announce() {
    ++changes;
    if (sleepers > 0) futex_wake(changes);
  }

  // Sleeps until the next announcement, unless there has been one since `changes` was `seen`.
  void await_change(std::uint32_t seen, Nanoseconds limit) {
    ++sleepers;
    futex_wait(changes, seen, std::max(limit, Nanoseconds()));
    --sleepers;
  }
};

}  // namespace cotenant
