#include "cli/container/job_folder.hpp"

#include <fcntl.h>
#include <linux/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "cli/runner/job_environment.hpp"
#include "core/container.hpp"
#include "core/error.hpp"
#include "os/files.hpp"
#include "os/text.hpp"
#include "shm/block_file.hpp"

namespace cotenant::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPreloadList = "/etc/ld.so.preload";

// A mount that is not attached anywhere yet, and so can be taken into another namespace.
// glibc has functions for these calls only from 2.36.
class Mount {
 public:
  static Mount of_new_folder() {
    const Descriptor setup(call("make a file system", SYS_fsopen, "tmpfs", FSOPEN_CLOEXEC));
    call("make a file system", SYS_fsconfig, setup.get(), FSCONFIG_SET_STRING, "mode", "755", 0);
    call("make a file system", SYS_fsconfig, setup.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0);
    return Mount(call("mount a file system", SYS_fsmount, setup.get(), FSMOUNT_CLOEXEC, 0));
  }

  static Mount of(const fs::path& source, bool is_writable) {
    Mount mount(call("mount " + source.string(), SYS_open_tree, AT_FDCWD, source.c_str(), OPEN_TREE_CLONE | O_CLOEXEC));
    mount.restrict(is_writable);
    return mount;
  }

  void restrict(bool is_writable) const {
    // Unless it is private, what is mounted on it appears on the host too.
    const mount_attr limits{.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (is_writable ? 0U : MOUNT_ATTR_RDONLY),
                            .propagation = MS_PRIVATE};
    call("restrict a mount", SYS_mount_setattr, tree_.get(), "", AT_EMPTY_PATH, &limits, sizeof limits);
  }

  void attach(const Descriptor& folder, const std::string& name = "") const {
    call("mount in the container", SYS_move_mount, tree_.get(), "", folder.get(), name.c_str(),
         MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
  }

  [[nodiscard]] const Descriptor& top() const { return tree_; }

 private:
  explicit Mount(int tree) : tree_(tree) {}

  template <class... Words>
  static int call(const std::string& action, long number, Words... words) {
    return static_cast<int>(checked(syscall(number, words...), action));
  }

  Descriptor tree_;
};

void write_public_file(const fs::path& path, std::string_view text) {
  replace_file(path, text);
  permissions(path, fs::perms::owner_read | fs::perms::group_read | fs::perms::others_read);
}

// Its folder is its owner's, who could put a link to any file in its place.
Descriptor open_container_block(const fs::path& path) {
  Descriptor block = open_to_read(path, O_NOFOLLOW | O_NONBLOCK);
  if (!is_block(block.get())) throw UserError("the job's block is not of this version; restart cotenant's daemon");
  return block;
}

}  // namespace

void mount_job_folder(const ContainerRoot& root, JobTicket ticket, const Folders& folders, bool is_urgent) {
  const fs::path inside = kContainerFolder;
  const Mount folder = Mount::of_new_folder();
  const fs::path draft = path_of(folder.top());
  std::vector<std::pair<fs::path, Mount>> mounts;
  const auto add = [&](const fs::path& name, const fs::path& source, bool is_writable) {
    is_directory(source) ? void(create_directory(draft / name)) : write_public_file(draft / name, "");
    mounts.emplace_back(name, Mount::of(source, is_writable));
  };

  for (const fs::path& file : fs::directory_iterator(preload_library().parent_path())) {
    if (file.filename().native().starts_with("libcotenant_")) add(file.filename(), file, false);
  }
  add("block", path_of(open_container_block(folders.container_block(ticket.id))), true);
  // A folder, since the socket is another if the holder starts again.
  add("holder", folders.holder_for_container(is_urgent, ticket.visible_devices), false);
  create_symlink(fs::path("holder") / kHolderSocket, draft / kHolderSocket);
  if (const fs::path group = ticket.mps_pipes; !group.empty()) {
    const fs::path name = fs::path(kContainerServers).filename();
    add(name, group, false);
    for (const char* table : kServerTables) mounts.emplace_back(name / table, Mount::of(group / table, true));
  }

  ticket.block = inside / "block";
  ticket.device_numbers = "0";
  Environment environment = job_environment({}, ticket);
  std::string preloads = root.read(kPreloadList) + "\n";
  for (const fs::path library : split(environment.extract("LD_PRELOAD").mapped(), ":"))
    preloads += (inside / library.filename()).string() + "\n";
  std::string variables;
  for (const auto& [name, value] : environment) variables.append(name).append("=").append(value).push_back('\0');
  write_public_file(draft / fs::path(kContainerVariables).filename(), variables);
  write_public_file(draft / "preloads", preloads);
  folder.restrict(false);

  const Descriptor top = root.mount_point(inside, S_IFDIR);
  const Descriptor list = root.mount_point(kPreloadList, S_IFREG);
  root.enter();
  folder.attach(top);
  for (const auto& [name, mount] : mounts) mount.attach(folder.top(), name);
  Mount::of(draft / "preloads", false).attach(list);
}

}  // namespace cotenant::cli
