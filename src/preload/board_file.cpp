#include "preload/board_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "preload/job_link.hpp"

namespace cotenant::preload {

std::optional<SeatClaim> SeatClaim::make(const char* name, std::uint32_t seats) {
  const char* pipes = std::getenv("CUDA_MPS_PIPE_DIRECTORY");  // NOLINT(concurrency-mt-unsafe): as the driver does
  if (pipes == nullptr) return std::nullopt;
  const int file = ::open((std::string(pipes) + "/" + name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) return std::nullopt;
  for (std::uint32_t seat = 0; seat < seats; ++seat) {
    if (try_lock_byte(file, seat)) return SeatClaim{file, seat};
  }
  close(file);
  return std::nullopt;
}

BoardSeat BoardSeat::take(const char* name, std::size_t bytes, std::uint32_t seats) {
  const std::optional<SeatClaim> claim = SeatClaim::make(name, seats);
  if (!claim) return {};
  // Its space is reserved first, since a store into a hole on a full disk is a fatal signal.
  void* memory = posix_fallocate(claim->file, 0, static_cast<off_t>(bytes)) == 0
                     ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, claim->file, 0)
                     : MAP_FAILED;
  if (memory != MAP_FAILED) return {memory, claim->index};
  close(claim->file);
  return {};
}

void BoardSeat::count_in(std::atomic<std::uint32_t>& seats_used) const {
  std::uint32_t used = seats_used;
  while (used <= index && !seats_used.compare_exchange_weak(used, index + 1)) {
  }
}

}  // namespace cotenant::preload
