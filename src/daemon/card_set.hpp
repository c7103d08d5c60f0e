#pragma once

#include <functional>
#include <map>
#include <vector>

#include "daemon/card_scheduler.hpp"
#include "daemon/event_loop.hpp"
#include "device/card_monitor.hpp"
#include "device/inventory.hpp"
#include "device/mps_server.hpp"
#include "protocol/folders.hpp"

namespace cotenant {

struct ManagedCard {
  ManagedCard(const Card& found, const Folders& folders);

  // After any change to the scheduler, so that it is ticked at once.
  void changed() { next_tick = {}; }

  Card card;
  CardMonitor monitor;
  MpsServer mps;
  CardScheduler scheduler;
  CardScheduler::Clock::time_point next_tick;
};

// The machine's cards. They are looked for when the first job needs them, so that other commands work without any.
class CardSet {
 public:
  using Cards = std::map<std::string, ManagedCard>;  // the usable ones, by UUID

  // Takes over the cards of a daemon that died, whose jobs should not wait for a new search.
  CardSet(const Folders& folders, EventLoop& loop);

  // Calls back when they are known. After a failure the next call looks again.
  void find(std::function<void(const EventLoop::Failure&)> then);
  [[nodiscard]] bool is_searching() const { return !waiting_.empty(); }

  [[nodiscard]] const Inventory& inventory() const { return inventory_; }
  Cards& cards() { return cards_; }
  std::vector<MpsServer*> mps_servers();

 private:
  void manage(const Inventory& inventory, Cards& cards) const;

  const Folders& folders_;
  EventLoop& loop_;
  Inventory inventory_;
  Cards cards_;
  std::vector<std::function<void(const EventLoop::Failure&)>> waiting_;
};

}  // namespace cotenant
