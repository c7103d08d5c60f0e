// One count of bytes over all of a job's processes, kept with no lock that a dying one could leave held.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "preload/link/job_link.hpp"

namespace cotenant::preload {

enum class Residence : std::uint8_t { card, managed };

// Bytes that count against the job for as long as this lives.
class Charge {
 public:
  // Null if they would take the job over its quota. Call it before asking the driver for them.
  static std::shared_ptr<Charge> reserve(const JobLink& link, std::uint64_t bytes, Residence residence);

  Charge(const JobLink& link, std::uint64_t bytes, Residence residence)
      : link_(link), bytes_(bytes), residence_(residence) {}
  ~Charge();
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;

  // The driver has given them.
  void confirm();
  // Moves some of the confirmed bytes to a charge of their own.
  std::shared_ptr<Charge> split(std::uint64_t bytes);

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] Residence residence() const { return residence_; }

  std::atomic<Obstacle> obstacle;  // one that some call has put in the way of its moving
  const Moment made_at = Clock::now();

 private:
  const JobLink& link_;
  std::uint64_t bytes_;
  Residence residence_;
  bool is_confirmed_ = false;
};

// The card's memory as a job with a quota is shown it, which no neighbour can move.
struct ShownMemory {
  std::uint64_t total;
  std::uint64_t free;
};
// Empty for a process with no quota.
std::optional<ShownMemory> shown_memory(std::uint64_t card_bytes);
// What any other job is shown as free: also what idle jobs would give up, but not the room for its own to come back.
std::uint64_t free_with_swapping(std::uint64_t free, std::uint64_t card_bytes);

}  // namespace cotenant::preload
