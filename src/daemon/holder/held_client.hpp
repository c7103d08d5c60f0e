#pragma once

#include <functional>
#include <list>
#include <mutex>

#include "daemon/holder/mapping.hpp"
#include "shm/drain_page.hpp"
#include "shm/holder_messages.hpp"

namespace cotenant {

class HeldClient;

// The holder's living clients.
struct Roster {
  std::mutex mutex;
  std::list<const HeldClient*> clients;
};

// One MPS client, on a thread of the holder. Nothing that it sends or writes is trusted.
class HeldClient {
 public:
  // Throws unless the two files are a job's block and a drain page.
  HeldClient(const HolderMessage& hello, uid_t user, Descriptor block, const Descriptor& page, Roster& roster);

  // Returns when the client has gone and its work has drained, or there is no more hope that it will.
  void hold(const Descriptor& socket);

 private:
  [[nodiscard]] bool may_hold(std::size_t descriptors);
  [[nodiscard]] bool has_neighbours(const std::function<bool(const HeldClient&)>& test = {}) const;
  [[nodiscard]] bool await_drain();
  [[nodiscard]] bool waiting_helps_neighbours(Nanoseconds now) const;

  int slot_;
  Domain domain_;
  uid_t user_;
  Descriptor block_;
  Nanoseconds grace_;
  Mapping<DrainPage> page_;
  Roster& roster_;
  std::size_t descriptors_ = 0;  // under the roster's lock
};

}  // namespace cotenant
