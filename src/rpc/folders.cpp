#include "rpc/folders.hpp"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "core/error.hpp"
#include "os/files.hpp"
#include "os/process.hpp"
#include "os/text.hpp"

namespace cotenant {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestPipeFolder = 70;  // leaves room for the names that MPS puts in it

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

// systemd removes its runtime folders at logout, when queued jobs have yet to run.
bool ends_with_login(const fs::path& session) {
  if (!session.native().starts_with("/run/user/")) return false;
  const passwd* user = getpwuid(geteuid());
  return user == nullptr || access((fs::path("/var/lib/systemd/linger") / user->pw_name).c_str(), F_OK) != 0;
}

// If its folder has been deleted, a daemon and its jobs may still be using the name.
bool is_usable_link(const fs::path& link) {
  std::error_code absent;
  const fs::path parent = fs::read_symlink(link, absent).parent_path();
  mkdir(parent.c_str(), S_IRWXU);
  return is_own_folder(parent);
}

// A login has XDG_RUNTIME_DIR and a cron job has not, yet both must reach one daemon: the first leaves a link.
fs::path xdg_runtime_folder(const fs::path& state) {
  const fs::path link = state / "run";
  if (is_usable_link(link)) return fs::read_symlink(link);
  const Descriptor lock = lock_file(state / "run.lock");
  if (is_usable_link(link)) return fs::read_symlink(link);

  const auto session = absolute_variable("XDG_RUNTIME_DIR");
  const bool is_lasting = session && is_own_folder(*session) && !ends_with_login(*session);
  const fs::path parent = is_lasting ? *session / "cotenant" : temporary_folder();
  fs::path folder = parent / fingerprint(state.native()).substr(0, 8);
  make_private_folder(parent);
  make_private_folder(folder);
  fs::remove(link);
  fs::create_directory_symlink(folder, link);
  return folder;
}

Descriptor handle_of(const fs::path& folder) {
  return Descriptor(checked(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC), "open " + folder.string()));
}

}  // namespace

fs::path make_system_folder(const fs::path& folder) {
  constexpr auto kOthersPassThrough = fs::perms::owner_all | fs::perms::group_exec | fs::perms::others_exec;
  const mode_t mask = umask(S_IWGRP | S_IWOTH);
  fs::create_directories(folder);
  umask(mask);
  fs::path real = fs::canonical(folder);
  for (fs::path part = real; part != part.root_path(); part = part.parent_path()) {
    struct stat status{};
    checked(lstat(part.c_str(), &status), "examine " + part.string());
    const bool is_protected = (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
    if (status.st_uid == 0 && (is_protected || (part != real && (status.st_mode & S_ISVTX) != 0))) continue;
    throw UserError("others than root can write to " + part.string() + "; choose a folder that is root's alone");
  }
  fs::permissions(real, kOthersPassThrough);
  return real;
}

Folders::Folders() {
  const auto home = variable(kHomeVariable);
  const auto named_system = variable(kSystemVariable);
  const fs::path system = named_system.value_or(kSystemFolder);
  is_system_ = !home && (named_system || access(system.c_str(), F_OK) == 0);
  if (is_system_) {
    state_ = runtime_ = fs::absolute(system);
    return;
  }
  state_ = home ? fs::absolute(*home) / "state" : xdg_state_folder();
  make_private_folder(state_);
  state_ = fs::canonical(state_);
  runtime_ = home ? state_.parent_path() / "run" : xdg_runtime_folder(state_);
  runtime_handle_ = handle_of(state_);
  restore_runtime();
}

void Folders::restore_runtime() const {
  despite_deletions([this] {
    if (is_system_) return static_cast<void>(make_system_folder(runtime_));
    if (runtime_.parent_path() != state_.parent_path()) make_private_folder(runtime_.parent_path());
    make_private_folder(runtime_);
    checked(dup3(handle_of(runtime_).get(), runtime_handle_.get(), O_CLOEXEC), "open " + runtime_.string());
  });
}

Folders::Folders(const Path& state, const Path& runtime)
    : state_(make_system_folder(state)), runtime_(make_system_folder(runtime)), is_system_(true) {
  if (mps_pipes("any").parent_path() != runtime_) {
    throw UserError(runtime_.string() + " is too long a path for MPS's sockets; choose one of under 50 bytes");
  }
  make_system_folder(job_log(0).parent_path());
  make_system_folder(run_note(0).parent_path());
  make_system_folder(mps_logs("any").parent_path());
}

fs::path Folders::holder_for_container(bool is_urgent, std::string card_uuid) const {
  if (!is_urgent) return runtime_ / "holder";
  // By the digits alone, since a socket's path is short.
  std::erase_if(card_uuid, [](unsigned char letter) { return std::isxdigit(letter) == 0; });
  return holders_for_urgent() / card_uuid;
}

std::string Folders::helper_mark() const { return fingerprint(state_.native()); }

fs::path Folders::holder_lock() const {
  return state_ / ("holder-" + fingerprint((runtime_ / kHolderSocket).native()) + ".lock");
}

fs::path Folders::socket(const char* name) const {
  constexpr std::size_t kLongestPath = 107;
  if ((runtime_ / name).native().size() <= kLongestPath) return runtime_ / name;
  return path_of(runtime_handle_) / name;
}

fs::path Folders::mps_pipes(const std::string& server) const {
  const std::size_t at = server.find('@');
  fs::path name = "mps-" + fingerprint(runtime_.native() + server.substr(0, at));
  const bool fits = (runtime_ / name).native().size() <= kLongestPipeFolder;
  if (at != std::string::npos) name /= server.substr(at + 1);
  if (fits) return runtime_ / name;
  make_private_folder(temporary_folder());
  return temporary_folder() / name;
}

}  // namespace cotenant
