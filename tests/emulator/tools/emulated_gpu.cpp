// Lets tests see what happened on the emulated cards.
#include <fstream>
#include <iostream>
#include <string>

#include "card/shared_state.hpp"

int main(int argc, char** argv) try {
  const std::string command = argc == 2 ? argv[1] : "";
  if (command != "incidents" && command != "clients") {
    std::cerr << "usage: emulated-gpu incidents|clients\n";
    return 2;
  }
  emulator::SharedState state(emulator::SharedState::default_folder());
  state.reap();
  if (command == "incidents") {
    std::ifstream incidents(state.incidents_path());
    for (std::string line; std::getline(incidents, line);) std::cout << line << '\n';
    return 0;
  }
  for (const emulator::Client* client : state.clients()) {
    std::cout << client->pid << ' ' << client->card << (client->mps_server != 0 ? " mps" : " direct")
              << (client->in_flight ? " busy\n" : " idle\n");
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "emulated-gpu: " << error.what() << '\n';
  return 1;
}
