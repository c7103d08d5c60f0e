#include "cli/supervisor.hpp"

#include <poll.h>

#include <array>
#include <chrono>

#include "cli/escape_watch.hpp"
#include "cli/guesser.hpp"
#include "cli/output.hpp"
#include "protocol/run_note.hpp"

namespace cotenant::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kLookInterval = 250ms;
constexpr auto kRestartInterval = 2s;  // so that a daemon that cannot live is not started in a tight loop

class Supervisor {
 public:
  Supervisor(Child& child, const JobTicket& ticket, Client& client) : child_(child), ticket_(ticket), client_(client) {}

  int wait(const std::function<void()>& at_end) {
    leave_note(std::nullopt);
    const Guesser guesser(ticket_.block);
    std::optional<int> exit_code;
    while (!exit_code) {
      const bool may_restart = Clock::now() >= next_restart_;
      std::array<pollfd, 2> events = {{{.fd = child_.signals().get(), .events = POLLIN},
                                       {.fd = may_restart ? client_.connection().get() : -1, .events = POLLIN}}};
      poll(events.data(), events.size(), kLookInterval.count());
      exit_code = child_.attend();
      if (exit_code) {
        at_end();
        leave_note(exit_code);
      }
      if (may_restart && (events[1].revents != 0 || !client_.connection())) restart_daemon();
      if (!escaped_ && ticket_.pci_address.empty() && Clock::now() >= next_look_) look_for_escape();
    }
    return *exit_code;
  }

 private:
  template <class Action>
  void attempt(Action action) {
    try {
      action();
    } catch (const std::exception& error) {
      if (std::exchange(last_complaint_, error.what()) != error.what()) complain(last_complaint_);
    }
  }

  void leave_note(std::optional<int> exit_code) {
    attempt([&] { RunNote{child_.id(), exit_code}.write(ticket_.run_note); });
  }

  void restart_daemon() {
    next_restart_ = Clock::now() + kRestartInterval;
    attempt([this] { client_.reach_daemon(); });
  }

  void look_for_escape() {
    next_look_ = Clock::now() + kLookInterval;
    attempt([this] {
      const auto process = watch_.find();
      if (!process) return;
      escaped_ = true;
      report_escape(*process, ticket_.block);
    });
  }

  Child& child_;
  const JobTicket& ticket_;
  Client& client_;
  EscapeWatch watch_{getpid()};
  bool escaped_ = false;
  std::string last_complaint_;
  Clock::time_point next_restart_;
  Clock::time_point next_look_ = Clock::now() + kLookInterval;
};

}  // namespace

int supervise(Child& child, const JobTicket& ticket, Client& client, const std::function<void()>& at_end) {
  return Supervisor(child, ticket, client).wait(at_end);
}

}  // namespace cotenant::cli
