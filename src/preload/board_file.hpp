#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace cotenant::preload {

// One of the numbered places that the clients of one MPS server share. The lock on one byte of a file is the claim, and
// ends with the process.
struct SeatClaim {
  int file = -1;  // stays open
  std::uint32_t index = 0;

  // Empty if the process has no MPS server, or every seat is taken.
  static std::optional<SeatClaim> make(const char* name, std::uint32_t seats);
};

// A seat in a file that those clients all map.
struct BoardSeat {
  void* memory = nullptr;  // null if there is none to be had
  std::uint32_t index = 0;

  static BoardSeat take(const char* name, std::size_t bytes, std::uint32_t seats);
  void count_in(std::atomic<std::uint32_t>& seats_used) const;
};

}  // namespace cotenant::preload
