// A container's process takes turns through a table of its own, since it could forge or erase any demand in the card's.
// The holder carries its one demand out, cut down to what its job may ask for, and the others in, with no user's id.
#pragma once

#include <sys/types.h>

#include <thread>

#include "daemon/holder/mapping.hpp"
#include "shm/turn_table.hpp"

namespace cotenant {

Descriptor make_turn_table();

class TurnRelay {
 public:
  TurnRelay(const Descriptor& cards_table, uid_t user, bool is_urgent);

  // For the process.
  [[nodiscard]] int table() const { return own_file_.get(); }

 private:
  static constexpr std::uint32_t kNoSlot = edf::kMostDemands;

  void claim_slot();
  [[nodiscard]] edf::Demand allowed(edf::Demand demand) const;
  void carry_out(const std::stop_token& stop);
  void carry_in(const std::stop_token& stop);

  uid_t user_;
  bool is_urgent_;
  Descriptor cards_file_;  // opened anew, since a claim on a slot belongs to the open file
  Descriptor own_file_ = make_turn_table();
  Mapping<TurnTable> cards_ = map_shared<TurnTable>(cards_file_);
  Mapping<TurnTable> own_ = map_shared<TurnTable>(own_file_);
  std::atomic<std::uint32_t> carried_in_;      // announcements
  std::atomic<std::uint32_t> has_joined_;      // until then it costs the others no wake-up
  std::atomic<std::uint32_t> slot_ = kNoSlot;  // in the card's table
  std::jthread inward_{[this](const std::stop_token& stop) { carry_in(stop); }};
  std::jthread outward_{[this](const std::stop_token& stop) { carry_out(stop); }};
};

}  // namespace cotenant
