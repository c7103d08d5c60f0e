#include "preload/link/mps_queues.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>

#include "core/container.hpp"
#include "core/mps_limits.hpp"
#include "os/descriptor.hpp"
#include "preload/driver/driver.hpp"

namespace cotenant::preload {
namespace {

int most_clients() {
  int version = 0;
  DRIVER(cuDriverGetVersion)(&version);
  return most_mps_clients(version);
}

// A claim is a lock on one byte. It belongs to the open file, which the descriptor holder keeps for as long as a killed
// client keeps its queues.
int claim_number(const JobLink& link) {
  Descriptor claims(open((link.mps_pipes() + "/" + kQueueClaims).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!claims) return kUsualQueues;
  const int most = most_clients();
  for (int place = 0; given_queues(place, most) > 1; ++place) {
    const struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = place, .l_len = 1};
    if (fcntl(claims.get(), F_OFD_SETLK, &lock) != 0) continue;
    std::ignore = claims.release();
    return given_queues(place, most);
  }
  return 1;
}

// NOLINTBEGIN(concurrency-mt-unsafe): the driver is about to read the environment too
bool is_ours_to_choose() {
  const char* queues = std::getenv(kQueuesVariable);
  const char* ours = std::getenv(kOwnQueuesVariable);
  return queues != nullptr && ours != nullptr && std::string_view(queues) == ours && std::strlen(ours) == 1;
}

// A program that names its own number gets as many queues for copies, as it would have.
void withdraw_copy_queues() {
  const char* value = std::getenv(kCopyQueuesVariable);
  if (value != nullptr && std::string_view(value) == kUsualCopyQueues && std::getenv(kOwnQueuesVariable) != nullptr)
    unsetenv(kCopyQueuesVariable);
}

}  // namespace

std::uint32_t own_queues() {
  if (is_ours_to_choose()) return 0;
  const char* queues = std::getenv(kQueuesVariable);
  return queues == nullptr ? kUsualQueues
                           : std::clamp<long>(std::strtol(queues, nullptr, 10), kUsualQueues, kMostQueues);
}

void claim_queues(const JobLink& link) {
  static std::atomic<pid_t> claimed_by;
  if (!is_ours_to_choose()) return withdraw_copy_queues();
  if (link.mps_pipes().empty() || claimed_by.exchange(getpid()) == getpid()) return;
  const std::string number = std::to_string(claim_number(link));
  // Both exist, and glibc frees nothing to replace one, so the program's threads may be reading them.
  for (const char* name : {kQueuesVariable, kOwnQueuesVariable}) setenv(name, number.c_str(), 1);
}
// NOLINTEND(concurrency-mt-unsafe)

bool means_full_server(CUresult result) {
  return result == CUDA_ERROR_MPS_MAX_CLIENTS_REACHED || result == CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED;
}

void explain_refusal(CUresult result) {
  if (!means_full_server(result)) return;
  static std::atomic<bool> has_warned;
  if (has_warned.exchange(true)) return;
  warn("this GPU's MPS server is full (" + std::to_string(most_clients()) +
       " processes, or fewer that ask for more hardware queues); start the job again when another has ended");
}

}  // namespace cotenant::preload
