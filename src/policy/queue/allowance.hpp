// How much of its card's memory a queued job may take before it has to ask again.
//
// Jobs start before their needs are known, so that their start-ups overlap. If they then all grew at once, each would
// wait for the others' memory and some would have to fail. So they may all take a little, or as much as could move to
// the host, and one at a time may grow past that and what its family has shown. The rest wait for a context, or in an
// allocation.
#pragma once

#include "policy/queue/claims.hpp"

namespace cotenant {

// Whether it is taking more than its family has shown, so that others may be waiting to see how much.
[[nodiscard]] bool is_growing(const Claim* claim);

// Whether the device has memory for a job that has not started.
[[nodiscard]] bool has_memory(const OrderDevice& device, const Line& residents, const Claim& claim);

// Of a job that starts now. It is 0 if its command was never run, so one that never uses the GPU is promised nothing.
[[nodiscard]] std::uint64_t first_allowance(const Claim& claim);

// Sets the allowances of the jobs that have started on it.
void allow_memory(const OrderDevice& device, const Line& residents);

}  // namespace cotenant
