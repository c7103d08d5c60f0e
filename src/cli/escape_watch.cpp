#include "cli/escape_watch.hpp"

#include <unistd.h>

#include <algorithm>

#include "protocol/attachment.hpp"

namespace cotenant::cli {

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
    if (descends(pid) && uses_cuda_unattached(pid)) return find_process(pid);
  }
  return std::nullopt;
}

}  // namespace cotenant::cli
