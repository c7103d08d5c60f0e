#pragma once

#include <filesystem>
#include <string>

#include "core/descriptor.hpp"
#include "core/job.hpp"

namespace cotenant {

inline constexpr const char* kHomeVariable = "COTENANT_HOME";

// Where one daemon's files lie.
class Folders {
 public:
  using Path = std::filesystem::path;

  // Finds them from the environment and makes them, private. Throws UserError if it cannot.
  Folders();

  [[nodiscard]] Path database() const { return state_ / "cotenant.db"; }
  [[nodiscard]] Path log() const { return state_ / "daemon.log"; }
  [[nodiscard]] Path mps_logs(const std::string& card_uuid) const { return state_ / "mps" / card_uuid; }

  [[nodiscard]] Path start_lock() const { return runtime_ / "start.lock"; }
  [[nodiscard]] Path daemon_lock() const { return runtime_ / "daemon.lock"; }
  [[nodiscard]] Path inventory() const { return runtime_ / "cards.json"; }
  [[nodiscard]] Path probe_meeting() const { return runtime_ / "doctor"; }
  [[nodiscard]] Path block(JobId id) const { return runtime_ / ("job-" + std::to_string(id) + ".block"); }
  [[nodiscard]] Path run_note(JobId id) const { return runtime_ / ("job-" + std::to_string(id) + ".run"); }

  // A socket's path may hold only 107 bytes, so these two are short however deep the folders lie.
  [[nodiscard]] Path socket() const;  // valid in this process only
  [[nodiscard]] Path mps_pipes(const std::string& card_uuid) const;

 private:
  Path state_;
  Path runtime_;
  Descriptor runtime_handle_;
};

}  // namespace cotenant
