// An MPS server shares its hardware queues among its clients, and refuses a client whose queues it cannot give.
// Streams that share a queue block each other, so the first clients take the eight that they would have without MPS,
// and later ones fewer.
#pragma once

#include <cuda.h>

#include "preload/link/job_link.hpp"

namespace cotenant::preload {

// The number that the user has set, or 0 if it is cotenant's to choose.
std::uint32_t own_queues();

// Before cuInit, which reads the number.
void claim_queues(const JobLink& link);

[[nodiscard]] bool means_full_server(CUresult result);
// Says what a failure to start means, if it is that the server is full.
void explain_refusal(CUresult result);

}  // namespace cotenant::preload
