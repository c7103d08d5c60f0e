// How fast kernels run beside each other.
#pragma once

#include <span>
#include <vector>

#include "card/model.hpp"
#include "emulator/kernel.hpp"

namespace emulator {

// What a running kernel asks of the card.
struct Load {
  SmSet sms = 0;
  double weight = 0;     // its claim on an SM that others want too
  double bandwidth = 0;  // the fraction of the card's that it uses when undisturbed
  int domain = 0;        // kernels of one domain (a process, or an MPS server) run at once; domains take turns
};

Load load_of(const Cost& cost, SmSet sms, int priority, int domain);

// How long the kernel behind loads[index] would take from start to end among all of `loads`.
double duration_among(const Cost& cost, std::span<const Load> loads, std::size_t index);

}  // namespace emulator
