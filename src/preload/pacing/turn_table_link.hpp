// This process's place in its card's turn table. Each process works out its own turn from the demands there, so a
// hand-over takes one store and, if somebody sleeps, one wake-up.
#pragma once

#include <unistd.h>

#include <array>
#include <atomic>
#include <list>
#include <mutex>

#include "policy/realtime/foreign_allowance.hpp"
#include "preload/link/job_link.hpp"
#include "shm/turn_table.hpp"

namespace cotenant::preload {

// Nothing that a process posts holds for longer than this, unless it is posted again.
inline constexpr Nanoseconds kLease = std::chrono::milliseconds(500);

// In place of its job's domain, for a process that shares a server with no other.
inline constexpr Domain kOutsideMps = ~Domain{0};

// The demands of the living processes at one moment, as they bear on this one.
struct DemandSet {
  std::array<edf::Demand, edf::kMostDemands> slots;
  std::size_t count = 0;
  std::size_t own = 0;

  [[nodiscard]] edf::Demands all() const { return std::span(slots).first(count); }
};

class TurnTableLink {
 public:
  // Until it has the card's table, it has one to itself.
  TurnTableLink(const JobBlock& block, Domain domain) : block_(block), domain_(domain) {}

  // Takes a slot in the table in that file, in place of any other. Returns whether there was one.
  bool join(int file);

  // One thread at a time, for this and `join`.
  void post(edf::Demand demand);

  void read(DemandSet& demands, Nanoseconds now);
  // A launch is about to wait this long for a gap that is long enough.
  void note_wait_for_gap(Nanoseconds until) { waits_for_gap_until_ = until; }

  void announce() { table().announce(); }
  [[nodiscard]] std::uint32_t changes() const { return table().changes; }
  void await_change(std::uint32_t seen, Nanoseconds limit) const { table().await_change(seen, limit); }

 private:
  // A table that has been replaced stays mapped, since other threads may still be reading it.
  struct Place {
    TurnTable* table = nullptr;
    std::uint32_t slot = 0;
  };

  [[nodiscard]] TurnTable& table() const { return *place_.load()->table; }
  void limit_other_users(DemandSet& demands, Nanoseconds now);

  const JobBlock& block_;
  Domain domain_;
  uid_t user_ = geteuid();
  TurnTable private_{};
  std::list<Place> places_{{&private_}};
  std::atomic<const Place*> place_ = &places_.back();
  std::atomic<Nanoseconds> waits_for_gap_until_;
  std::mutex allowance_mutex_;
  ForeignAllowance allowance_;
};

}  // namespace cotenant::preload
