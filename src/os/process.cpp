#include "os/process.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <csignal>
#include <cstdlib>
#include <cstring>

#include "os/files.hpp"
#include "os/subprocess.hpp"
#include "os/text.hpp"

namespace cotenant {
namespace {

std::string read_proc(pid_t pid, const char* file) { return read_file("/proc/" + std::to_string(pid) + "/" + file); }

// Start times count from boot, so they alone could match a record from before a restart.
std::int64_t boot_stamp() {
  constexpr int kDigits = 15;
  static const std::int64_t kStamp = std::stoll(fingerprint(boot_id()).substr(0, kDigits), nullptr, 16);
  return kStamp;
}

void add_entry(Environment& environment, std::string_view entry) {
  const std::size_t equals = entry.find('=');
  if (equals != std::string_view::npos) environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
}

}  // namespace

std::string boot_id() { return read_file("/proc/sys/kernel/random/boot_id"); }

bool is_alive(const ProcessId& process) {
  const auto found = find_process(process.pid);
  return found && found->id == process;
}

// Checked after it is opened, so the descriptor cannot be that of a later process with the same pid.
Descriptor open_pidfd(const ProcessId& process) {
  Descriptor handle(static_cast<int>(syscall(SYS_pidfd_open, process.pid, 0)));
  return handle && is_alive(process) ? std::move(handle) : Descriptor();
}

void send_signal(const ProcessId& process, int number) {
  if (const Descriptor handle = open_pidfd(process)) syscall(SYS_pidfd_send_signal, handle.get(), number, nullptr, 0);
}

std::optional<Process> find_process(pid_t pid) {
  // The fields of proc_pid_stat(5), counted from the one after the name.
  constexpr std::size_t kState = 0;
  constexpr std::size_t kParent = 1;
  constexpr std::size_t kThreads = 17;
  constexpr std::size_t kStartTime = 19;

  const std::string stat = read_proc(pid, "stat");
  const std::size_t name_end = stat.rfind(')');
  if (name_end == std::string::npos) return std::nullopt;
  const auto fields = split(std::string_view(stat).substr(name_end + 1), " ");
  if (fields.size() <= kStartTime) return std::nullopt;
  const bool main_thread_ended = fields[kState] == "Z" || fields[kState] == "X";
  if (main_thread_ended && std::stoi(fields[kThreads]) <= 1) return std::nullopt;

  const std::size_t name_start = stat.find('(') + 1;
  return Process{.id = {pid, boot_stamp() + std::stoll(fields[kStartTime])},
                 .parent = std::stoi(fields[kParent]),
                 .name = stat.substr(name_start, name_end - name_start),
                 .is_stopped = fields[kState] == "T"};
}

ProcessId own_process() {
  const auto self = find_process(getpid());
  if (!self) throw std::runtime_error("cannot read /proc; mount it");
  return self->id;
}

std::vector<pid_t> all_pids() {
  std::vector<pid_t> pids;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    if (const auto pid = parse_number<pid_t>(entry.path().filename().native())) pids.push_back(*pid);
  }
  return pids;
}

ProcessId lock_owner(int file, off_t byte) {
  const auto owners_pid = [&] {
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
  };
  const auto process = find_process(owners_pid());
  // Asked again, since the pid may have been reused in between.
  return process && process->id.pid == owners_pid() ? process->id : ProcessId();
}

std::map<std::filesystem::path, std::string> descriptors_of(pid_t pid) {
  std::map<std::filesystem::path, std::string> found;
  std::error_code gone;
  std::filesystem::directory_iterator entry("/proc/" + std::to_string(pid) + "/fd", gone);
  for (; entry != std::filesystem::directory_iterator(); entry.increment(gone)) {
    found[entry->path()] = std::filesystem::read_symlink(entry->path(), gone);
  }
  return found;
}

std::optional<int> exit_code_behind(const Descriptor& pidfd) {
  // struct pidfd_info, which the oldest supported system's headers lack.
  struct Info {
    std::uint64_t mask = 0;
    std::array<std::uint32_t, 13> unused{};
    std::int32_t wait_status = 0;
  };
  constexpr std::uint64_t kExit = 1U << 3;
  Info info{.mask = kExit};
  if (ioctl(pidfd.get(), _IOWR(0xFF, 11, Info), &info) != 0 || (info.mask & kExit) == 0) return std::nullopt;
  return exit_code_of(info.wait_status);
}

void rename_process(const char* name) {
  prctl(PR_SET_NAME, name);
  // The arguments lie one after another, starting with the program's name.
  if (const std::size_t room = read_proc(getpid(), "cmdline").size(); room > 0) {
    std::strncpy(program_invocation_name, name, room - 1);
  }
}

Environment environment_of(pid_t pid) {
  Environment environment;
  for (const auto& entry : split(read_proc(pid, "environ"), std::string_view("\0", 1))) add_entry(environment, entry);
  return environment;
}

Environment own_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) add_entry(environment, *entry);
  return environment;
}

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::filesystem::path own_program() {
  // After an upgrade the link names the old file, and the new one lies where that did.
  constexpr std::string_view kReplaced = " (deleted)";
  std::string path = std::filesystem::read_symlink("/proc/self/exe");
  if (path.ends_with(kReplaced)) path.resize(path.size() - kReplaced.size());
  return path;
}

}  // namespace cotenant
