// Stands in for nvidia-cuda-mps-control: starts the daemon (-d, -f) or sends it the commands on standard input.
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <iostream>
#include <string>
#include <system_error>

#include "card/mps_socket.hpp"
#include "tools/mps_daemon.hpp"

namespace {

int run_daemon(bool background) {
  emulator::MpsDaemon daemon;
  const int child = background ? fork() : 0;
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start the daemon");
  if (child > 0 || !background) daemon.write_pid_file(background ? child : getpid());
  if (child > 0) return 0;
  if (background) {
    setsid();
    const int null = open("/dev/null", O_RDWR);
    for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null, standard);
  }
  daemon.serve();
  return 0;
}

int send_commands() {
  const int turn = open((emulator::mps_pipe_directory() + "/control_lock").c_str(), O_RDWR | O_CREAT, 0600);
  if (turn >= 0 && flock(turn, LOCK_EX | LOCK_NB) != 0) {  // the real one serves one caller at a time too
    std::cerr << "Cannot send command to MPS control daemon process\n";
    return 1;
  }
  std::string command;  // the first is empty, and only finds out whether a daemon answers
  do {
    const auto reply = emulator::ask_mps(command);
    if (!reply) {
      std::cerr << "Cannot find MPS control daemon process\n";
      return 1;
    }
    std::cout << *reply << std::flush;
  } while (!command.starts_with("quit") && std::getline(std::cin, command));
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string option = argc > 1 ? argv[1] : "";
  if (option.empty()) return send_commands();
  if (option == "-d" || option == "-f") return run_daemon(option == "-d");
  std::cerr << "usage: nvidia-cuda-mps-control [-d|-f]\n";
  return 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
