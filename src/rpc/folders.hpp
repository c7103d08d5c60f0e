#pragma once

#include <filesystem>
#include <string>

#include "core/job.hpp"
#include "os/descriptor.hpp"
#include "shm/holder_messages.hpp"

namespace cotenant {

inline constexpr const char* kHomeVariable = "COTENANT_HOME";
inline constexpr const char* kSystemVariable = "COTENANT_SYSTEM";  // the system daemon's runtime folder
inline constexpr const char* kSystemFolder = "/run/cotenant";      // its default

// One that others may pass through. Throws UserError if anyone but root could write to it, or to one above it.
std::filesystem::path make_system_folder(const std::filesystem::path& folder);

// Where one daemon's files lie.
//
// The system daemon's folders are root's, and others may pass through them. It gives a job's files to the job's
// owner, who can then write in them but never put another file, or a link, in their place.
class Folders {
 public:
  using Path = std::filesystem::path;

  // Finds them from the environment, and makes those of a private daemon. Throws UserError if it cannot.
  Folders();

  // Makes the system daemon's own.
  Folders(const Path& state, const Path& runtime);

  [[nodiscard]] bool is_system() const { return is_system_; }

  // The value of kHelperVariable and kKeeperVariable in this daemon's helpers.
  [[nodiscard]] std::string helper_mark() const;

  // Makes the runtime folder again if it has been deleted. All that must outlast that is in the state folder.
  void restore_runtime() const;

  // Of the system daemon, only it knows these.
  [[nodiscard]] Path database() const { return state_ / "cotenant.db"; }
  [[nodiscard]] Path log() const { return state_ / "daemon.log"; }
  [[nodiscard]] Path job_log(JobId id) const { return state_ / "logs" / (std::to_string(id) + ".log"); }
  [[nodiscard]] Path mps_logs(const std::string& server) const { return state_ / "mps" / server; }
  [[nodiscard]] Path daemon_lock() const { return state_ / "daemon.lock"; }
  [[nodiscard]] Path holder_lock() const;
  [[nodiscard]] Path clock_notes() const { return state_; }
  [[nodiscard]] Path card_profiles() const { return state_ / "profiles"; }
  [[nodiscard]] Path run_note(JobId id) const { return state_ / "jobs" / ("job-" + std::to_string(id) + ".run"); }
  [[nodiscard]] Path output_pipe(JobId id) const { return run_note(id).replace_extension(".out"); }

  [[nodiscard]] Path runtime() const { return runtime_; }
  [[nodiscard]] Path start_lock() const { return runtime_ / "start.lock"; }
  [[nodiscard]] Path inventory() const { return runtime_ / "cards.json"; }
  [[nodiscard]] Path block(JobId id) const { return runtime_ / ("job-" + std::to_string(id) + ".block"); }
  // A container's block is here, and that is a link to it.
  [[nodiscard]] Path container_block(JobId id) const { return block(id).replace_extension(".container") / "block"; }
  // Each has one of the holder's sockets and nothing else. By which, the holder knows whether a container may ask
  // others to make way, and on which card.
  [[nodiscard]] Path holder_for_container(bool is_urgent, std::string card_uuid) const;
  [[nodiscard]] Path holders_for_urgent() const { return runtime_ / "urgent"; }

  // A socket's path may hold only 107 bytes, so these are short however deep the folders lie.
  [[nodiscard]] Path socket(const char* name = kDaemonSocket) const;  // valid in this process only
  [[nodiscard]] Path mps_pipes(const std::string& server) const;      // that of FAMILY@N lies in that of FAMILY

 private:
  Path state_;
  Path runtime_;
  Descriptor runtime_handle_;
  bool is_system_ = false;
};

}  // namespace cotenant
