#pragma once

#include <map>
#include <optional>

#include "core/process.hpp"

namespace cotenant::cli {

// Looks among this process's descendants for one that has loaded the driver outside the job, as happens when a
// program empties its children's environment. The preload library cannot report that, being absent.
class EscapeWatch {
 public:
  std::optional<Process> find();

 private:
  bool descends(pid_t pid);

  std::map<pid_t, bool> descent_;  // remembered, so that a look costs little on a machine with many processes
};

}  // namespace cotenant::cli
