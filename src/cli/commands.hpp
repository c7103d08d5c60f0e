// One function for each command. It returns the exit code, or throws what the user should read.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cotenant::cli {

struct RunOptions {
  std::vector<std::string> command;
  std::optional<std::string> name;
  std::optional<std::string> sms;
  std::optional<std::string> gpu;
  bool sigchld_was_ignored = false;
};

int run(const RunOptions& options);
int ps(bool all, bool json);
int resize(const std::string& job, const std::string& sms, bool json);
int cancel(const std::vector<std::string>& jobs, bool json);
int explain(const std::optional<std::string>& job, bool json);
int doctor(bool json);

int daemon_start(bool json);
int daemon_stop(bool json);
int daemon_status(bool json);
int daemon_forget(bool json);

// Hidden: the helpers that cotenant starts from its own program.
int daemon_serve();
int daemon_inventory();
int doctor_probe(int role, const std::string& meeting_place);

}  // namespace cotenant::cli
