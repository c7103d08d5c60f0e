#include "preload/mps_queues.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "preload/board_file.hpp"
#include "preload/job_link.hpp"

namespace cotenant::preload {
namespace {

constexpr int kClientsWithFourQueues = 12;  // 12 * 4 + 36 * 2 = 120

}  // namespace

void claim_queues() {
  static std::atomic<pid_t> claimed_by;
  // NOLINTBEGIN(concurrency-mt-unsafe): the driver is about to read them the same way
  char* queues = std::getenv(kQueuesVariable);
  const char* pipes = std::getenv("CUDA_MPS_PIPE_DIRECTORY");
  // NOLINTEND(concurrency-mt-unsafe)
  if (queues == nullptr || pipes == nullptr || std::string_view(queues) != kPreferredQueues) return;
  if (claimed_by.exchange(getpid()) == getpid()) return;
  if (SeatClaim::make("cotenant-queues", kClientsWithFourQueues)) return;
  queues[0] = '2';  // in place, since setenv is not safe beside the program's threads
}

void explain_refusal(CUresult result) {
  if (result != CUDA_ERROR_MPS_MAX_CLIENTS_REACHED && result != CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED) return;
  static std::atomic<bool> has_warned;
  if (has_warned.exchange(true)) return;
  warn(
      "this GPU's MPS server is full (48 processes, or fewer that ask for more hardware queues); "
      "start the job again when another has ended");
}

}  // namespace cotenant::preload
