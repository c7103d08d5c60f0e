#include "daemon/daemon.hpp"

#include <cstdio>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "core/error.hpp"
#include "core/subprocess.hpp"
#include "protocol/client.hpp"

namespace cotenant::cli {
namespace {

void print_status(const DaemonStatus& status, bool json) {
  if (json) {
    print_json(status);
  } else if (status.pid) {
    print_line("The daemon is running: pid " + std::to_string(*status.pid) + ", version " + status.version + ".");
  } else {
    print_line("The daemon is not running.");
  }
}

DaemonStatus no_daemon() { return {.version = COTENANT_VERSION}; }

}  // namespace

int daemon_start(bool json) {
  const Folders folders;
  print_status(Client(folders).ask(StatusRequest{}), json);
  return 0;
}

int daemon_status(bool json) {
  const Folders folders;
  const auto status = Client(folders).ask_if_running(StatusRequest{});
  print_status(status.value_or(no_daemon()), json);
  return status ? 0 : 1;
}

int daemon_stop(bool json) {
  const Folders folders;
  Client client(folders);
  auto stopped = client.ask_if_running(StopRequest{});
  if (!stopped && std::filesystem::exists(folders.inventory())) {
    // The last daemon died, or is just now ending. Another has to see whether it left jobs or MPS servers.
    stopped = client.ask(StopRequest{});
  }
  if (const auto daemon = stopped ? find_process(stopped->pid.value_or(0)) : std::nullopt) {
    if (!wait_until([&daemon] { return !daemon->id.alive(); }, std::chrono::minutes(1))) {
      throw UserError("MPS has stopped but the daemon has not; see " + folders.log().string());
    }
  }
  print_status(no_daemon(), json);
  return 0;
}

int daemon_forget(bool json) {
  const Folders folders;
  const DaemonStatus status = Client(folders).ask(ForgetRequest{});
  if (json) {
    print_json(status);
  } else {
    print_line("Every learned profile and plan is forgotten.");
  }
  return 0;
}

int daemon_serve() {
  become_daemon(Folders());
  return 0;
}

int daemon_inventory() {
  std::fputs(encode_reply(take_inventory()).c_str(), stdout);
  return 0;
}

}  // namespace cotenant::cli
