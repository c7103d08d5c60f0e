#pragma once

#include <cstdio>
#include <string>
#include <vector>

namespace contract {

// What a shell command printed, errors included.
std::string output_of(const std::string& command);
bool has_incident(const std::string& kind, int pid);

// A second process on the card: this program, in one of the roles of roles.cpp.
class Neighbour {
 public:
  explicit Neighbour(const std::string& role, const std::string& variables = "");
  Neighbour(const Neighbour&) = delete;
  Neighbour& operator=(const Neighbour&) = delete;
  ~Neighbour();  // kills it on the emulated GPU, and waits for it on a card

  std::string read_line();
  double read_number() { return std::stod(read_line()); }
  [[nodiscard]] int pid() const { return pid_; }

 private:
  std::FILE* output_;
  int pid_;
};

int play_role(const std::vector<std::string>& words);

// A private MPS daemon, which the neighbours that start while it lasts attach to.
class Mps {
 public:
  explicit Mps(const std::string& variables = "");
  Mps(const Mps&) = delete;
  Mps& operator=(const Mps&) = delete;
  ~Mps();

  static std::string ask(const std::string& command);
  [[nodiscard]] const std::string& folder() const { return folder_; }

 private:
  std::string folder_ = "/tmp/contract-mps.XXXXXX";
  std::string outer_folder_;
};

}  // namespace contract
