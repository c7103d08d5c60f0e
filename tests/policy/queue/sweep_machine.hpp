// A made-up host and card on which programs start up, take memory and train, step by step.
#pragma once

#include <vector>

#include "policy/queue/order.hpp"

namespace cotenant {

struct Script {
  Family family = 0;
  double import_s = 5;   // on one core
  double warm_up_s = 3;  // on one core, with a context; it takes its memory meanwhile
  int steps = 0;         // with none it never starts CUDA
  double host_s = 0;     // of each step
  double gpu_s = 0;
  bool launches_early = false;  // its kernels are queued throughout its time on the host, as PyTorch's are
  double overlap = 1;           // how many jobs' kernels the card can run at their full speed
  double gib = 0.3;
  bool can_move = true;  // though this machine moves nothing
  double host_gib = 1;   // which it takes as it imports
};

struct SweepResult {
  double makespan_s = 0;
  double mean_s = 0;
  double paused_s = 0;  // summed over the jobs
  int most_pauses = 0;  // of one job
  bool paused_a_start_up = false;
  double most_gib = 0;       // held at once, of the card's 80
  double most_host_gib = 0;  // of 128
};

// Under the queue, which has learned nothing; or if `slots` is not 0, as `xargs -P slots` would.
SweepResult run_sweep(const std::vector<Script>& scripts, unsigned seed, int slots = 0, int cores = 16);

}  // namespace cotenant
