#include "preload/memory/quota.hpp"

#include <algorithm>
#include <thread>

#include "shm/raise_to.hpp"

namespace cotenant::preload {
namespace {

// More than any machine has, and small enough that no sum of charges can overflow.
constexpr std::uint64_t kMostBytes = std::uint64_t{1} << 50;
// For a sibling's allocation to succeed or fail. It may be stopped, so not for ever.
constexpr auto kSiblingPatience = 2s;

}  // namespace

std::shared_ptr<Charge> Charge::reserve(const JobLink& link, std::uint64_t bytes, Residence residence) {
  if (bytes > kMostBytes) return nullptr;
  const SharedBlock& shared = link.shared();
  std::atomic<std::uint64_t>& charged = link.slot().memory.charged;
  for (const Moment began = Clock::now(); Clock::now() - began < kSiblingPatience;) {
    // Adding before looking means that of two who race for the last bytes, at least one sees the other.
    charged += bytes;
    const std::uint64_t quota = link.block().memory.quota;
    if (quota == 0 || bytes == 0 || shared.upper_bound(&MemoryUse::charged) <= quota ||
        shared.total(&MemoryUse::charged) <= quota) {
      return std::make_shared<Charge>(link, bytes, residence);
    }
    charged -= bytes;
    if (shared.total(&MemoryUse::allocated) + bytes > quota) break;
    std::this_thread::sleep_for(time_now() % 500us);  // an uneven time, so that one goes first
  }
  return nullptr;
}

Charge::~Charge() {
  MemoryUse& use = link_.slot().memory;
  if (is_confirmed_ && residence_ == Residence::managed) use.managed -= bytes_;
  if (is_confirmed_) use.allocated -= bytes_;
  use.charged -= bytes_;
}

void Charge::confirm() {
  MemoryUse& use = link_.slot().memory;
  is_confirmed_ = true;
  use.allocated += bytes_;
  if (residence_ == Residence::managed) use.managed += bytes_;

  const SharedBlock& shared = link_.shared();
  if (shared.upper_bound(&MemoryUse::allocated) > shared.block().peak_bytes)
    raise_to(shared.block().peak_bytes, shared.total(&MemoryUse::allocated));
}

std::shared_ptr<Charge> Charge::split(std::uint64_t bytes) {
  auto part = std::make_shared<Charge>(link_, std::min(bytes, bytes_), residence_);
  part->is_confirmed_ = is_confirmed_;
  bytes_ -= part->bytes_;
  return part;
}

std::optional<ShownMemory> shown_memory(std::uint64_t card_bytes) {
  const SharedBlock* shared = SharedBlock::of_this_job();
  const std::uint64_t total = std::min(card_bytes, shared != nullptr ? shared->block().memory.quota.load() : 0);
  if (total == 0) return std::nullopt;
  return ShownMemory{total, total - std::min(total, shared->total(&MemoryUse::allocated))};
}

std::uint64_t free_with_swapping(std::uint64_t free, std::uint64_t card_bytes) {
  const SharedBlock* shared = SharedBlock::of_this_job();
  if (shared == nullptr) return free;
  const JobBlock& block = shared->block();
  if (time_now() < Nanoseconds(block.memory.wait_until_ns)) free += block.memory.reclaimable;
  for (const ProcessSlot& slot : block.used_slots()) free -= std::min(free, slot.swap.swapped.load());
  return std::min(free, card_bytes);
}

}  // namespace cotenant::preload
