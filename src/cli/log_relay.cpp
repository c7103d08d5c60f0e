#include "cli/log_relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "core/error.hpp"
#include "core/files.hpp"

namespace cotenant::cli {
namespace {

class Copier {
 public:
  explicit Copier(const Descriptor& output) : output_(output) {}

  // Returns how much it read. What a full disk refuses is dropped, so that the job goes on.
  ssize_t copy_some() {
    std::array<char, 65536> buffer;
    const ssize_t count = read(output_.get(), buffer.data(), buffer.size());
    if (count > 0) append(std::string_view(buffer.data(), count));
    return count;
  }

  // Bounded, since a process that the job left may write for ever.
  void catch_up() {
    int waiting = 0;
    ioctl(output_.get(), FIONREAD, &waiting);
    for (ssize_t count = 1; waiting > 0 && count > 0; waiting -= static_cast<int>(count)) count = copy_some();
    append("");
  }

 private:
  void append(std::string_view bytes) {
    try {
      write_all(STDOUT_FILENO, notice_of_gap_, "write the log");
      notice_of_gap_.clear();
      write_all(STDOUT_FILENO, bytes, "write the log");
    } catch (const std::system_error& error) {
      notice_of_gap_ = "\ncotenant: some output is missing here (" + error.code().message() + ")\n";
    }
  }

  const Descriptor& output_;
  std::string notice_of_gap_;
};

[[noreturn]] void relay(const Descriptor& output, Descriptor line) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  setsid();
  prctl(PR_SET_NAME, "job-log");  // so that `killall cotenant` spares it, as it does the job
  Copier copier(output);
  while (true) {
    std::array<pollfd, 2> events = {{{.fd = output.get(), .events = POLLIN}, {.fd = line.get(), .events = POLLIN}}};
    poll(events.data(), events.size(), -1);
    if (events[1].revents != 0) {
      copier.catch_up();
      line = Descriptor();
    } else if (events[0].revents != 0 && copier.copy_some() == 0) {
      _exit(0);
    }
  }
}

}  // namespace

LogRelay::LogRelay() {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe for the job's output");
  const Descriptor output(ends[0]);
  Descriptor input(ends[1]);
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
  line_ = Descriptor(ends[0]);
  Descriptor relays_line(ends[1]);

  // Twice, so that it is no descendant of this process: those are ended with the job.
  const pid_t middle = checked(fork(), "start the job's log");
  if (middle == 0) {
    input = Descriptor();
    line_ = Descriptor();
    const pid_t pid = fork();
    if (pid == 0) relay(output, std::move(relays_line));
    _exit(pid < 0 ? 1 : 0);
  }
  int status = -1;
  waitpid(middle, &status, 0);
  if (status != 0) throw UserError("cannot start the job's log; raise the limit on processes");
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) checked(dup2(input.get(), stream), "redirect the output");
}

void LogRelay::flush() {
  shutdown(line_.get(), SHUT_WR);
  char nothing = 0;
  [[maybe_unused]] const ssize_t count = read(line_.get(), &nothing, 1);
}

}  // namespace cotenant::cli
