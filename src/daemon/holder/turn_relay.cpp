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
constexpr std::uint32_t kInsideSlot = 0;  // the first that is free, in a table that the process has to itself

}  // namespace

Descriptor make_turn_table() {
  Descriptor table(checked(memfd_create("cotenant-turns", MFD_CLOEXEC | MFD_ALLOW_SEALING), "make a turn table"));
  checked(ftruncate(table.get(), sizeof(TurnTable)), "size a turn table");
  checked(fcntl(table.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), "seal a turn table");
  return table;
}

void TurnRelay::Unmap::operator()(TurnTable* table) const { munmap(table, sizeof(TurnTable)); }

TurnRelay::Mapping TurnRelay::map(const Descriptor& file) {
  void* memory = mmap(nullptr, sizeof(TurnTable), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  checked(memory == MAP_FAILED ? -1 : 0, "map a turn table");
  return Mapping(static_cast<TurnTable*>(memory));
}

TurnRelay::TurnRelay(int cards_table, uid_t user, bool is_urgent)
    : user_(user),
      is_urgent_(is_urgent),
      cards_file_(checked(open(("/proc/self/fd/" + std::to_string(cards_table)).c_str(), O_RDWR | O_CLOEXEC),
                          "open a turn table")) {}

std::optional<std::uint32_t> TurnRelay::claim_slot() {
  for (std::uint32_t slot = 0; slot < edf::kMostDemands; ++slot) {
    const struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
    if (fcntl(cards_file_.get(), F_OFD_SETLK, &lock) != 0) continue;
    raise_to(cards_->slots_used, slot + 1);
    return slot;
  }
  return std::nullopt;
}

// Background work asks nobody to make way, and only says what it has in flight.
edf::Demand TurnRelay::allowed(edf::Demand demand) const {
  demand.user = user_;
  if (is_urgent_) return demand;
  return {.running_on = demand.running_on,
          .domain = demand.domain,
          .user = user_,
          .present_until = demand.present_until,
          .expected = edf::kNever,
          .launched_at = demand.launched_at,
          .drains_at = demand.drains_at,
          .queued = demand.queued};
}

void TurnRelay::carry_out(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { futex_wake(own_->changes); });
  std::optional<std::uint32_t> slot;
  std::jthread inward;
  for (std::uint32_t announced = 0; !stop.stop_requested();) {
    const std::uint32_t seen = own_->changes;
    // A process that never takes turns costs the others no wake-up.
    if (!slot && own_->slots_used > 0 && (slot = claim_slot()))
      inward = std::jthread([this, slot = *slot](const std::stop_token& inner) { carry_in(inner, slot); });
    const edf::Demand demand = own_->slots[kInsideSlot].demand.read();
    if (slot) cards_->slots[*slot].demand.write(allowed(demand));
    const std::uint32_t by_process = seen - carried_in_;
    if (std::exchange(announced, by_process) != by_process) {
      if (slot && is_urgent_) cards_->announce();
      std::this_thread::sleep_for(kLeastRest);
    }
    own_->await_change(seen, time_now() < demand.present_until ? kCarriedEvery : kCarriedWhileIdle);
  }
  if (!slot) return;
  cards_->slots[*slot].demand.write({});
  cards_->announce();
}

void TurnRelay::carry_in(const std::stop_token& stop, std::uint32_t own_slot) {
  for (std::uint32_t announced = cards_->changes - 1; !stop.stop_requested();) {
    const std::uint32_t seen = cards_->changes;
    // In a user namespace, the process has another id than on the host.
    const edf::Demand own = own_->slots[kInsideSlot].demand.read();
    const std::uint32_t used = std::min<std::uint32_t>(cards_->slots_used, edf::kMostDemands);
    for (std::uint32_t slot = 0; slot < used; ++slot) {
      if (slot == own_slot) continue;
      edf::Demand demand = cards_->slots[slot].demand.read();
      demand.user = demand.user == user_ ? own.user : ~own.user;
      own_->slots[slot == kInsideSlot ? own_slot : slot].demand.write(demand);
    }
    own_->slots_used = used;
    if (std::exchange(announced, seen) != seen) {
      ++carried_in_;
      own_->announce();
    }
    cards_->await_change(seen, time_now() < own.present_until ? kCarriedEvery : kCarriedWhileIdle);
  }
}

}  // namespace cotenant
