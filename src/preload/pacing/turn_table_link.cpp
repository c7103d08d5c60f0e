#include "preload/pacing/turn_table_link.hpp"

#include "preload/link/shared_table.hpp"
#include "shm/futex.hpp"
#include "shm/raise_to.hpp"

namespace cotenant::preload {

bool TurnTableLink::join(int file) {
  const TableSlot slot =
      TableSlot::take(SlotClaim::make(file, edf::kMostDemands), sizeof(TurnTable), TurnTable::kStamp);
  if (slot.memory == nullptr) return false;
  const Place& old = *place_;
  const Place& place = places_.emplace_back(Place{static_cast<TurnTable*>(slot.memory), slot.index});
  place.table->slots[place.slot].demand.write(old.table->slots[old.slot].demand.read());
  raise_to(place.table->slots_used, slot.index + 1);
  place_ = &place;
  futex_wake(old.table->changes);
  announce();
  return true;
}

void TurnTableLink::post(edf::Demand demand) {
  demand.domain = domain_;
  demand.user = user_;
  const Place& place = *place_;
  place.table->slots[place.slot].demand.write(demand);
}

void TurnTableLink::read(DemandSet& demands, Nanoseconds now) {
  const auto [table, own_slot] = *place_;
  const std::size_t used = std::clamp<std::size_t>(table->slots_used, own_slot + 1, edf::kMostDemands);
  demands.count = 0;
  for (std::size_t slot = 0; slot < used; ++slot) {
    const edf::Demand demand = table->slots[slot].demand.read();
    const bool is_present = now < demand.present_until && demand.present_until < now + 4 * kLease;
    if (slot == own_slot) demands.own = demands.count;
    if (!is_present && slot != own_slot) continue;
    const bool shares_server = slot == own_slot || (domain_ != kOutsideMps && demand.domain == domain_);
    demands.slots[demands.count++] = edf::as_seen(demand, shares_server, static_cast<int>(block_.groups));
  }
  if (block_.foreign_part > 0) limit_other_users(demands, now);
}

void TurnTableLink::limit_other_users(DemandSet& demands, Nanoseconds now) {
  const auto is_foreign = [&](const edf::Demand& demand) {
    // A demand can claim any user, but the daemon knows whether ours has an urgent job at all.
    const bool is_urgent = demand.role != Role::background;
    return &demand != &demands.slots[demands.own] &&
           (demand.user != user_ || (is_urgent && block_.has_own_urgent == 0));
  };
  const auto keeps_us_back = [&](const edf::Demand& demand) {
    return is_foreign(demand) && (demand.is_open(now) || (demand.is_admitted() && now < waits_for_gap_until_.load()));
  };
  const bool is_wanted = std::ranges::any_of(demands.all(), keeps_us_back);
  const std::lock_guard lock(allowance_mutex_);
  if (allowance_.makes_way(is_wanted, block_.foreign_part, now)) return;
  for (edf::Demand& demand : std::span(demands.slots).first(demands.count)) {
    if (is_foreign(demand)) demand = {};
  }
}

}  // namespace cotenant::preload
