#include "cli/escape_watch.hpp"

#include <algorithm>

#include "cli/job_environment.hpp"
#include "core/files.hpp"
#include "protocol/job_block.hpp"

namespace cotenant::cli {
namespace {

bool has_escaped(pid_t pid) {
  // The environment is read first because a large program's maps take milliseconds, and stall it meanwhile.
  Environment environment = environment_of(pid);
  const bool asks_for_library = environment["LD_PRELOAD"].find(kPreloadName) != std::string::npos;
  if (environment.contains(kHelperVariable) || (asks_for_library && environment.contains(kJobBlockVariable))) {
    return false;
  }
  const std::string maps = read_file("/proc/" + std::to_string(pid) + "/maps");
  if (maps.find("/libcuda.so") == std::string::npos) return false;
  // A program that sets its title writes over its environment, yet still has the library.
  return asks_for_library || maps.find(kPreloadName) == std::string::npos;
}

}  // namespace

bool EscapeWatch::descends(pid_t pid) {
  if (const auto known = descent_.find(pid); known != descent_.end()) return known->second;
  auto process = find_process(pid);
  while (process && process->parent != getpid()) {
    const pid_t parent = process->parent;
    process = find_process(parent);
    // An ancestor that ended just now leaves the question open until the next look.
    if (!process && parent > 1) return false;
  }
  return descent_[pid] = process.has_value();
}

std::optional<Process> EscapeWatch::find() {
  std::vector<pid_t> pids = all_pids();
  std::ranges::sort(pids);
  std::erase_if(descent_, [&pids](const auto& entry) { return !std::ranges::binary_search(pids, entry.first); });
  for (const pid_t pid : pids) {
    if (descends(pid) && has_escaped(pid)) return find_process(pid);
  }
  return std::nullopt;
}

}  // namespace cotenant::cli
