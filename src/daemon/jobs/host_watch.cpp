#include "daemon/jobs/host_watch.hpp"

#include <csignal>

#include "os/files.hpp"
#include "os/host_memory.hpp"
#include "os/text.hpp"

namespace cotenant {
namespace {

constexpr auto kHostPeriodInStartUp = 100ms;
constexpr auto kHostPeriod = 1s;
constexpr int kRestPerReading = 10;  // each goes through all of /proc

struct HostUse {
  std::shared_ptr<Job> job;  // not for the worker thread
  pid_t runner = 0;
  std::optional<ProcessTree> to_signal;
  bool stops = false;
  std::uint64_t bytes = 0;
  bool computes = false;
};

void add_process(HostUse& use, pid_t pid) {
  const std::string folder = "/proc/" + std::to_string(pid);
  // Of proc_pid_statm(5): resident pages, less those of files, which the kernel can drop and like jobs share.
  if (const std::vector<std::string> pages = split(read_file(folder + "/statm"), " "); pages.size() > 2) {
    const std::uint64_t resident = parse_number<std::uint64_t>(pages[1]).value_or(0);
    use.bytes += (resident - std::min(resident, parse_number<std::uint64_t>(pages[2]).value_or(0))) * getpagesize();
  }
  const std::string stat = read_file(folder + "/stat");
  use.computes |= stat.substr(stat.rfind(')') + 1).starts_with(" R");
}

void read_uses(std::vector<HostUse>& uses) {
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : all_pids()) {
    if (const auto process = find_process(pid)) children.emplace(process->parent, pid);
  }
  for (HostUse& use : uses) {
    for (std::vector<pid_t> unvisited{use.runner}; !unvisited.empty();) {
      const pid_t pid = unvisited.back();
      unvisited.pop_back();
      add_process(use, pid);
      while (auto child = children.extract(pid)) unvisited.push_back(child.mapped());
    }
    if (!use.to_signal) continue;
    for (const ProcessId& process : use.to_signal->members()) send_signal(process, use.stops ? SIGSTOP : SIGCONT);
  }
}

}  // namespace

void HostWatch::refresh(std::function<void()> then) {
  const auto began = Clock::now();
  if (is_reading_ || began - read_at_ < std::max<Clock::duration>(kHostPeriodInStartUp, kRestPerReading * cost_))
    return;
  const auto uses = std::make_shared<std::vector<HostUse>>();
  bool is_due = began - read_at_ >= kHostPeriod;
  for (Job* job : jobs_.running()) {
    if (job->record.foreground) continue;
    HostUse& use = uses->emplace_back(HostUse{jobs_.find(job->id()), job->record.attempt.runner.pid});
    use.stops = job->stopped;
    std::atomic<std::uint32_t>& is_stopped = job->file.block().is_stopped;
    if (job->stopped) is_stopped = 1;
    if (is_stopped != 0) use.to_signal.emplace(jobs_.tree_of(*job));
    is_due |= job->stopped != job->was_stopped ||
              (!job->waits.is_warm() && !job->stopped && job->record.attempt.run_s < kLongestStartUpS);
  }
  if (!is_due || uses->empty()) return;
  is_reading_ = true;
  loop_.offload([uses] { read_uses(*uses); },
                [this, uses, began, then = std::move(then)](const EventLoop::Failure& failure) {
                  is_reading_ = false;
                  read_at_ = Clock::now();
                  cost_ =
                      std::min<Clock::duration>(read_at_ - began, Clock::duration(kHostPeriod) / kRestPerReading / 2);
                  // Moved out, so that no job is destroyed on the worker's thread.
                  for (const HostUse& use : std::exchange(*uses, {})) {
                    if (failure) continue;
                    Job& job = *use.job;
                    // Swapped copies have a budget of their own, and say nothing of what its family needs.
                    job.host_bytes = use.bytes - std::min(use.bytes, job.memory().on_host);
                    job.computes = use.computes || job.command.pid == 0;
                    job.file.block().is_stopped = (job.was_stopped = use.stops) ? 1 : 0;
                  }
                  then();
                });
}

std::optional<OrderHost> HostWatch::host() {
  if (Clock::now() - host_read_at_ < kHostPeriodInStartUp / 2) return host_;
  host_read_at_ = Clock::now();
  const HostMemory memory = read_host_memory();
  if (memory.total_bytes == 0) return host_;
  return host_ = {static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)), memory.total_bytes, memory.available_bytes,
                  memory.pinnable_bytes};
}

}  // namespace cotenant
