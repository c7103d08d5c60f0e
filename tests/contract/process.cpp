#include "process.hpp"

#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "gpu.hpp"

namespace contract {
namespace {

constexpr const char* kPipeVariable = "CUDA_MPS_PIPE_DIRECTORY";

std::string read_until(std::FILE* file, int end) {
  std::string text;
  for (int letter = std::fgetc(file); letter != end && letter != EOF; letter = std::fgetc(file))
    text += static_cast<char>(letter);
  return text;
}

}  // namespace

std::string output_of(const std::string& command) {
  std::FILE* pipe = popen((command + " 2>&1").c_str(), "re");
  std::string output = read_until(pipe, EOF);
  pclose(pipe);
  return output;
}

bool has_incident(const std::string& kind, int pid) {
  return output_of("emulated-gpu incidents").find(kind + ' ' + std::to_string(pid) + '\n') != std::string::npos;
}

Neighbour::Neighbour(const std::string& role, const std::string& variables)
    : output_(popen(
          ("echo $$; exec env " + variables + " /proc/" + std::to_string(getpid()) + "/exe --role " + role).c_str(),
          "re")),
      pid_(std::stoi(read_line())) {}

Neighbour::~Neighbour() {
  if (is_emulated()) kill(pid_, SIGKILL);
  read_until(output_, EOF);
  pclose(output_);
}

std::string Neighbour::read_line() { return read_until(output_, '\n'); }

Mps::Mps(const std::string& variables) {
  if (const char* outer = std::getenv(kPipeVariable)) outer_folder_ = outer;
  OK(mkdtemp(folder_.data()) == nullptr);
  setenv(kPipeVariable, folder_.c_str(), 1);
  OK(std::system(
      (variables + " CUDA_MPS_LOG_DIRECTORY=" + folder_ + " nvidia-cuda-mps-control -d </dev/null >/dev/null")
          .c_str()));
}

Mps::~Mps() {
  ask("quit");
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
  if (outer_folder_.empty()) {
    unsetenv(kPipeVariable);
  } else {
    setenv(kPipeVariable, outer_folder_.c_str(), 1);
  }
}

std::string Mps::ask(const std::string& command) { return output_of("echo " + command + " | nvidia-cuda-mps-control"); }

}  // namespace contract
