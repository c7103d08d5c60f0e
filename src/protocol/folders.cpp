#include "protocol/folders.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/process.hpp"
#include "core/text.hpp"

namespace cotenant {
namespace {

namespace fs = std::filesystem;

bool is_own_folder(const fs::path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

std::optional<fs::path> absolute_variable(const char* name) {
  const auto value = variable(name);
  if (!value || !value->starts_with('/')) return std::nullopt;
  return *value;
}

fs::path temporary_folder() { return "/tmp/cotenant-" + std::to_string(geteuid()); }

// One for each host, because machines may share a home folder.
fs::path xdg_state_folder() {
  utsname system{};
  uname(&system);
  const fs::path own = fs::path("cotenant") / system.nodename;
  if (const auto state = absolute_variable("XDG_STATE_HOME")) return *state / own;
  if (const auto home = absolute_variable("HOME")) return *home / ".local/state" / own;
  throw UserError("HOME is not set, so cotenant has nowhere to keep its files; set it, or COTENANT_HOME");
}

// A login has XDG_RUNTIME_DIR and a cron job has not, yet both must reach one daemon: the first leaves a link.
fs::path xdg_runtime_folder(const fs::path& state) {
  const Descriptor lock = lock_file(state / "run.lock");
  const fs::path link = state / "run";
  if (fs::is_symlink(link) && is_own_folder(fs::read_symlink(link))) return fs::read_symlink(link);

  const auto session = absolute_variable("XDG_RUNTIME_DIR");
  const fs::path parent = session && is_own_folder(*session) ? *session / "cotenant" : temporary_folder();
  fs::path folder = parent / fingerprint(state.native()).substr(0, 8);
  make_private_folder(parent);
  make_private_folder(folder);
  fs::remove(link);
  fs::create_directory_symlink(folder, link);
  return folder;
}

}  // namespace

Folders::Folders() {
  const auto home = variable(kHomeVariable);
  state_ = home ? fs::absolute(*home) / "state" : xdg_state_folder();
  make_private_folder(state_);
  state_ = fs::canonical(state_);
  runtime_ = home ? state_.parent_path() / "run" : xdg_runtime_folder(state_);
  make_private_folder(runtime_);
  runtime_handle_ =
      Descriptor(checked(open(runtime_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open " + runtime_.string()));
}

fs::path Folders::socket() const {
  constexpr std::size_t kLongestPath = 107;
  const fs::path name = "daemon.sock";
  if ((runtime_ / name).native().size() <= kLongestPath) return runtime_ / name;
  return fs::path("/proc/self/fd") / std::to_string(runtime_handle_.get()) / name;
}

fs::path Folders::mps_pipes(const std::string& card_uuid) const {
  constexpr std::size_t kLongestFolder = 70;  // leaves room for the names that MPS puts in it
  const std::string name = "mps-" + fingerprint(runtime_.native() + card_uuid);
  if ((runtime_ / name).native().size() <= kLongestFolder) return runtime_ / name;
  make_private_folder(temporary_folder());
  return temporary_folder() / name;
}

}  // namespace cotenant
