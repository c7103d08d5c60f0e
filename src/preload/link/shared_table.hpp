#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace cotenant::preload {

// One of the numbered places in a file that processes share. The lock on one byte is the claim, and ends with the
// process.
struct SlotClaim {
  int file = -1;  // stays open
  std::uint32_t index = 0;

  // Empty if every slot is taken, or the file cannot be opened. Both close the file then.
  static std::optional<SlotClaim> make(const std::string& path, std::uint32_t slots);
  static std::optional<SlotClaim> make(int file, std::uint32_t slots);
};

// A slot in a table that those processes all map. The table begins with its stamp: a name and a version.
struct TableSlot {
  void* memory = nullptr;  // null if there is none to be had, or the table has another stamp
  std::uint32_t index = 0;

  static TableSlot take(const std::optional<SlotClaim>& claim, std::size_t bytes, std::uint64_t stamp);
};

}  // namespace cotenant::preload
