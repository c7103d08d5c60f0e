// The daemon's part in making a job pay in time for the launches that cannot keep to its share.
#pragma once

#include "policy/partition/tenant.hpp"

namespace cotenant {

// Sets the limit of each tenant with a stated share, while others in its domain are busy. The search judges automatic
// shares by their outcome, and between domains the share is one of time already.
void limit_whole_gpu_time(const Card& card, Tenants& tenants);

// A job cannot tell how long such a launch runs from how long it waits for its neighbours' kernels. So while the limit
// slows a job, its neighbours are now and then held for a moment, in which it times its launches alone.
class WholeGpuTimer {
 public:
  // At each tick, after DomainPacer::pace. It sets Tenant::whole_gpu_timing, and adds to Tenant::yields_turn.
  void advance(Tenants& tenants, bool may_begin, Moment now);
  [[nodiscard]] bool is_holding() const { return hold_.has_value(); }

 private:
  struct Hold {
    JobId subject = 0;
    Moment ends_at;
    bool is_alone = false;
  };

  void begin(Tenants& tenants, Moment now);

  std::optional<Hold> hold_;
  Moment next_at_;
  std::uint32_t holds_ = 0;
};

}  // namespace cotenant
