#include "daemon/holder/turn_relay.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "core/error.hpp"
#include "os/files.hpp"
#include "shm/raise_to.hpp"

namespace cotenant {
namespace {

// Nobody announces a renewed lease or more work in flight.
constexpr Nanoseconds kCarriedEvery = 2ms;
constexpr Nanoseconds kCarriedWhileIdle = 50ms;
// Whatever announcements it makes, a process wakes the others no more often than this.
constexpr Nanoseconds kLeastRest = 20us;
// A background container is believed as far as one that keeps the rules could have got.
constexpr Nanoseconds kMostInFlight = 2ms;
constexpr std::uint32_t kSlotsKept = 32;  // from background containers, which need none to make way
constexpr std::uint32_t kInsideSlot = 0;  // the first that is free, in a table that the process has to itself

}  // namespace

Descriptor make_turn_table() {
  Descriptor table(checked(memfd_create("cotenant-turns", MFD_CLOEXEC | MFD_ALLOW_SEALING), "make a turn table"));
  checked(ftruncate(table.get(), sizeof(TurnTable)), "size a turn table");
  checked(fcntl(table.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), "seal a turn table");
  return table;
}

TurnRelay::TurnRelay(const Descriptor& cards_table, uid_t user, bool is_urgent)
    : user_(user),
      is_urgent_(is_urgent),
      cards_file_(checked(open(path_of(cards_table).c_str(), O_RDWR | O_CLOEXEC), "open a turn table")) {}

void TurnRelay::claim_slot() {
  for (std::uint32_t slot = 0; slot < edf::kMostDemands - (is_urgent_ ? 0 : kSlotsKept); ++slot) {
    const struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
    if (fcntl(cards_file_.get(), F_OFD_SETLK, &lock) != 0) continue;
    raise_to(cards_->slots_used, slot + 1);
    slot_ = slot;
    return;
  }
}

// Background work asks nobody to make way, and only says what it has in flight.
edf::Demand TurnRelay::allowed(edf::Demand demand) const {
  demand.user = user_;
  if (is_urgent_) return demand;
  const Nanoseconds now = time_now();
  const Nanoseconds launched_at = std::clamp(demand.launched_at, {}, now);
  return {.running_on = demand.running_on,
          .domain = demand.domain,
          .user = user_,
          .present_until = demand.present_until,
          .expected = edf::kNever,
          .launched_at = launched_at,
          .drains_at = std::clamp(demand.drains_at, {}, launched_at + kMostInFlight),
          .queued = std::clamp(demand.queued, {}, kMostInFlight)};
}

void TurnRelay::carry_out(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { own_->announce(); });
  for (std::uint32_t announced = 0, seen = own_->changes; !stop.stop_requested(); seen = own_->changes) {
    if (has_joined_ == 0 && own_->slots_used > 0) {
      claim_slot();
      has_joined_ = 1;
      futex_wake(has_joined_);
    }
    const edf::Demand demand = own_->slots[kInsideSlot].demand.read();
    if (slot_ != kNoSlot) cards_->slots[slot_].demand.write(allowed(demand));
    if (const std::uint32_t by_process = seen - carried_in_; std::exchange(announced, by_process) != by_process) {
      if (is_urgent_) cards_->announce();
      std::this_thread::sleep_for(kLeastRest);
    }
    own_->await_change(seen, time_now() < demand.present_until ? kCarriedEvery : kCarriedWhileIdle);
  }
  if (slot_ == kNoSlot) return;
  cards_->slots[slot_].demand.write({});
  cards_->announce();
}

void TurnRelay::carry_in(const std::stop_token& stop) {
  while (has_joined_ == 0 && !stop.stop_requested()) futex_wait(has_joined_, 0, kCarriedWhileIdle);
  for (std::uint32_t announced = cards_->changes - 1; !stop.stop_requested();) {
    const std::uint32_t seen = cards_->changes;
    // In a user namespace, the process has another id than on the host.
    const edf::Demand own = own_->slots[kInsideSlot].demand.read();
    const std::uint32_t used = std::min<std::uint32_t>(cards_->slots_used, edf::kMostDemands);
    std::uint32_t inside = kInsideSlot + 1;
    for (std::uint32_t slot = 0; slot < used && inside < edf::kMostDemands; ++slot) {
      if (slot == slot_) continue;
      edf::Demand demand = cards_->slots[slot].demand.read();
      demand.user = demand.user == user_ ? own.user : ~own.user;
      own_->slots[inside++].demand.write(demand);
    }
    own_->slots_used = inside;
    if (std::exchange(announced, seen) != seen) {
      ++carried_in_;
      own_->announce();
    }
    cards_->await_change(seen, time_now() < own.present_until ? kCarriedEvery : kCarriedWhileIdle);
  }
}

}  // namespace cotenant
