// Other processes, as /proc shows them.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/process.hpp"
#include "os/descriptor.hpp"

namespace cotenant {

// Marks the daemon, MPS and cotenant's other helpers, which belong to no job even if one of its processes began them.
// Each daemon has a value of its own, by which it knows its helpers.
inline constexpr const char* kHelperVariable = "COTENANT_HELPER";

std::string boot_id();

bool is_alive(const ProcessId& process);
Descriptor open_pidfd(const ProcessId& process);         // none once it has ended
void send_signal(const ProcessId& process, int number);  // does nothing once it has ended

struct Process {
  ProcessId id;
  pid_t parent = 0;
  std::string name;
  bool is_stopped = false;  // by a signal, not by a debugger
};

// Empty once the process has ended, even if nobody has waited for it yet.
std::optional<Process> find_process(pid_t pid);
ProcessId own_process();
std::vector<pid_t> all_pids();

// The process that has a POSIX lock on that byte; none if it has gone, or lies outside this PID namespace.
ProcessId lock_owner(int file, off_t byte);

// The process's descriptors, as paths under /proc, with what each leads to. Empty for another user's.
std::map<std::filesystem::path, std::string> descriptors_of(pid_t pid);

// As a shell would report it, once the process behind the pidfd has been waited for. It takes Linux 6.15.
std::optional<int> exit_code_behind(const Descriptor& pidfd);

// Changes what ps shows of this process, so that `pkill -f cotenant` passes it by. The name has at most 15 bytes.
void rename_process(const char* name);

// As the process was started. Empty for another user's.
Environment environment_of(pid_t pid);
Environment own_environment();
std::optional<std::string> variable(const char* name);  // an empty value counts as none

std::filesystem::path own_program();

}  // namespace cotenant
