#include "preload/pacing/phase_table_link.hpp"

#include <algorithm>
#include <span>

#include "core/container.hpp"
#include "preload/link/shared_table.hpp"
#include "shm/futex.hpp"
#include "shm/raise_to.hpp"

namespace cotenant::preload {

std::unique_ptr<PhaseTableLink> PhaseTableLink::open(const std::string& mps_pipes) {
  if (mps_pipes.empty()) return nullptr;
  const TableSlot slot = TableSlot::take(SlotClaim::make(mps_pipes + "/" + kPhaseTable, PhaseTable::kSlots),
                                         sizeof(PhaseTable), PhaseTable::kStamp);
  if (slot.memory == nullptr) return nullptr;
  auto& table = *static_cast<PhaseTable*>(slot.memory);
  raise_to(table.slots_used, slot.index + 1);
  return std::unique_ptr<PhaseTableLink>(new PhaseTableLink(table, table.slots[slot.index]));
}

void PhaseTableLink::post(const Posting& posting) {
  slot_.until.store(posting.until, std::memory_order_relaxed);
  slot_.changes_at.store(posting.changes_at, std::memory_order_relaxed);
  if (slot_.phase == posting.phase && (slot_.is_waiting != 0) == posting.is_waiting && slot_.lag == posting.lag) return;
  slot_.lag = posting.lag;
  slot_.is_waiting = posting.is_waiting ? 1 : 0;
  slot_.phase = posting.phase;
  ++table_.changes;
  futex_wake(table_.changes);
}

Neighbours PhaseTableLink::neighbours_in(Bound phase, Moment now) const {
  Neighbours neighbours;
  for (const PhaseTable::Slot& slot :
       std::span(table_.slots).first(std::min(table_.slots_used.load(), PhaseTable::kSlots))) {
    if (&slot == &slot_ || slot.phase != phase || slot.until.load() < now) continue;
    if (slot.is_waiting != 0) {
      neighbours.is_waiting = true;
    } else {
      neighbours.is_running = true;
      neighbours.lag = std::max(neighbours.lag, slot.lag.load());
      neighbours.first_change = std::min(neighbours.first_change, slot.changes_at.load());
    }
  }
  return neighbours;
}

void PhaseTableLink::await_change(std::uint32_t seen, Clock::duration limit) const {
  futex_wait(table_.changes, seen, limit);
}

}  // namespace cotenant::preload
