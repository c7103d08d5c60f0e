#include "preload/link/mps_join.hpp"

#include <fcntl.h>

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <optional>
#include <thread>

#include "core/container.hpp"
#include "preload/link/job_devices.hpp"
#include "preload/link/mps_queues.hpp"
#include "ptx/dynamic_parallelism.hpp"
#include "shm/futex.hpp"
#include "shm/holder_messages.hpp"

namespace cotenant::preload {
namespace {

constexpr Nanoseconds kDaemonLimit = 10s;  // a private daemon is replaced within 2 s, and a system one by systemd
constexpr Nanoseconds kQuietWait = 3s;
constexpr Nanoseconds kRecoveryLimit = 60s;

// NOLINTBEGIN(concurrency-mt-unsafe): the driver is about to read the environment the same way
std::string_view variable_or_empty(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Replacing a variable that exists swaps one pointer, so the program's other threads may go on reading theirs.
void point_at(const char* pipes) { setenv(kMpsPipeVariable, pipes, 1); }
// NOLINTEND(concurrency-mt-unsafe)

void tell_once(JobBlock& block, std::string_view notice) {
  const std::uint64_t hash = std::hash<std::string_view>()(notice);
  if (!notice.empty() && block.told_notice.exchange(hash) != hash) warn(notice);
}

std::string printable_name(std::string path) {
  std::ranges::replace_if(path, [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
  return path.substr(path.rfind('/') + 1);
}

// Empty if it may join.
std::string reason_to_stay_outside() {
  const std::optional<std::string> object = ptx::loaded_object_that_launches_kernels();
  return object ? printable_name(*object) + " has kernels that launch kernels, which MPS would drop" : "";
}

// A debugger waits for every other client of a server to leave, and a profiler or sanitizer would measure or stop them
// too. That says nothing of the code, so it is not remembered.
bool is_under_a_tool() {
  if (!variable_or_empty("CUDA_INJECTION64_PATH").empty() ||
      !variable_or_empty("NV_SANITIZER_INJECTION_PORT_BASE").empty() ||
      !variable_or_empty("NV_COMPUTE_PROFILER_PERFWORKS_DIR").empty()) {
    return true;
  }
  std::array<char, 1024> status{};
  const Descriptor file(open("/proc/self/status", O_RDONLY | O_CLOEXEC));
  if (read(file.get(), status.data(), status.size() - 1) <= 0) return false;
  return std::strstr(status.data(), "TracerPid:\t") != nullptr &&
         std::strstr(status.data(), "TracerPid:\t0") == nullptr;
}

void ask_daemon(JobLink& link) {
  JobBlock& block = link.shared().block();
  std::atomic<Placement>& placement = link.slot().placement;
  placement = Placement::asked;
  const Nanoseconds asked_at = time_now();
  bool has_told = false;
  for (std::uint32_t seen = block.answer_futex; placement == Placement::asked; seen = block.answer_futex) {
    if (time_now() > std::max(asked_at + kDaemonLimit, Nanoseconds(block.answer_by_ns))) {
      Placement asked = Placement::asked;
      if (placement.compare_exchange_strong(asked, Placement::outside_mps)) link.report(Escape::no_mps);
      return;
    }
    // The daemon looks at its jobs whenever a caller hangs up.
    const bool is_there = static_cast<bool>(Descriptor(link.connect_to(kDaemonSocket, SOCK_STREAM)));
    if (!is_there && time_now() > asked_at + kQuietWait && !std::exchange(has_told, true)) {
      warn("waiting for cotenant's daemon, without which this process cannot join an MPS server");
    }
    futex_wait(block.answer_futex, seen, 200ms);
    tell_once(block, block.domain.read().notice.data());
  }
}

void place(JobLink& link) {
  JobBlock& block = link.shared().block();
  const std::string_view pipes = variable_or_empty(kMpsPipeVariable);
  if (block.has_daemon == 0) return link.settle(kNoDomain, pipes);

  const std::string reason = block.isolated == 0 ? reason_to_stay_outside() : "";
  if (!reason.empty() && block.avoids_mps.exchange(1) == 0) warn("this job runs outside MPS, since " + reason);
  const bool has_own_server = !pipes.empty() && pipes != kNoMps;
  link.slot().shuns_mps = has_own_server || is_under_a_tool() ? 1 : 0;
  link.slot().own_queues = own_queues();
  if (block.own_devices != 0) {
    link.slot().placement = Placement::outside_mps;
  } else {
    ask_daemon(link);
  }
  if (pipes.empty()) point_at(kNoMps);  // or it would find a server that the machine has in the default folder
  const DomainGrant grant = block.domain.read();
  link.settle(grant.domain, link.slot().placement == Placement::in_mps ? grant.mps_pipes.data() : "");
}

// The variable names the server only during such a call, so that no child inherits it.
CUresult run_on_server(const JobLink& link, const Call& call) {
  if (link.slot().placement != Placement::in_mps) return run_on_job_devices(call);
  point_at(link.mps_pipes().c_str());
  const CUresult result = run_on_job_devices(call);
  point_at(kNoMps);
  return result;
}

template <class Run>
CUresult retry_until_ready(Run run) {
  CUresult result = run();
  if (result == CUDA_ERROR_MPS_SERVER_NOT_READY) warn("waiting for this GPU's MPS server to recover from a fault");
  // Clients that have exited keep their places until the holder has closed them, one after another.
  constexpr auto kClosingLimit = 3s;
  const Nanoseconds began = time_now();
  while ((result == CUDA_ERROR_MPS_SERVER_NOT_READY && time_now() < began + kRecoveryLimit) ||
         (means_full_server(result) && time_now() < began + kClosingLimit)) {
    std::this_thread::sleep_for(100ms);
    result = run();
  }
  explain_refusal(result);
  return result;
}

}  // namespace

CUresult start_cuda(const Call& call) {
  if (!is_in_a_job() && job_gpus().empty()) return call.run();
  JobLink* link = JobLink::of_this_process();
  static std::recursive_mutex mutex;  // a profiler's callback may call cuInit from within cuInit
  static int depth = 0;
  const std::lock_guard lock(mutex);
  if (link == nullptr && std::string_view(job_block_path()).starts_with(kContainerFolder)) {
    warn("a container may not use the GPU outside its limits, so CUDA does not start in this process");
    return CUDA_ERROR_NOT_PERMITTED;
  }
  if (link == nullptr) return run_on_job_devices(call);
  if (link->has_started_cuda() || depth > 0) return call.run();
  ++depth;
  const CUresult result = retry_until_ready([&] {
    place(*link);
    claim_queues(*link);
    return run_on_server(*link, call);
  });
  --depth;
  if (result == CUDA_SUCCESS) link->note_started_cuda();
  return result;
}

CUresult run_when_server_is_ready(const Call& call) {
  return retry_until_ready([&] { return call.run(); });
}

void give_up_mps(const JobLink& link, std::string_view cause) {
  if (!link.is_in_mps() || link.shared().block().avoids_mps.exchange(1) != 0) return;
  warn(std::string(cause) + "; run the job again, and it will be kept outside MPS");
}

}  // namespace cotenant::preload
