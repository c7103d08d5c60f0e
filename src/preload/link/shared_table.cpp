#include "preload/link/shared_table.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/link/job_link.hpp"

namespace cotenant::preload {

std::optional<SlotClaim> SlotClaim::make(const std::string& path, std::uint32_t slots) {
  return make(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), slots);
}

std::optional<SlotClaim> SlotClaim::make(int file, std::uint32_t slots) {
  if (file < 0) return std::nullopt;
  for (std::uint32_t slot = 0; slot < slots; ++slot) {
    if (try_lock_byte(file, slot)) return SlotClaim{file, slot};
  }
  close(file);
  return std::nullopt;
}

TableSlot TableSlot::take(const std::optional<SlotClaim>& claim, std::size_t bytes, std::uint64_t stamp) {
  if (!claim) return {};
  // Its space is reserved first, since a store into a hole on a full disk is a fatal signal.
  void* memory = posix_fallocate(claim->file, 0, static_cast<off_t>(bytes)) == 0
                     ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, claim->file, 0)
                     : MAP_FAILED;
  if (memory != MAP_FAILED) {
    std::uint64_t found = 0;
    if (static_cast<std::atomic<std::uint64_t>*>(memory)->compare_exchange_strong(found, stamp) || found == stamp) {
      return {memory, claim->index};
    }
    munmap(memory, bytes);
  }
  close(claim->file);
  return {};
}

}  // namespace cotenant::preload
