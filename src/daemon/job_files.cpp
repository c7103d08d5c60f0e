#include "daemon/job_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/files.hpp"
#include "core/text.hpp"
#include "protocol/run_note.hpp"

namespace cotenant {
namespace {

namespace fs = std::filesystem;

// Without O_NONBLOCK the owner's lease on the file would hold up the daemon.
constexpr int kAppend = O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

void hand_over(const fs::path& file, uid_t owner) {
  checked(lchown(file.c_str(), owner, -1), "hand over " + file.string());
}

}  // namespace

BlockFile create_job_files(const Site& site, const JobRecord& record, const ManagedCard& device) {
  const Folders& folders = site.folders;
  remove_job_files(folders, record.id);
  RunNote{.untouched = true}.write(folders.run_note(record.id));
  const bool has_uuid = device.kind != DeviceKind::virtual_function;
  BlockFile file = BlockFile::create(folders.block(record.id),
                                     has_uuid ? uuid_bytes(device.card.uuid) : std::array<std::uint8_t, 16>(),
                                     device.card.groups(), site.settings.grace);
  file.block().isolated = record.attempt.server.empty() ? 1 : 0;
  file.block().own_devices = record.options.gpus || device.kind != DeviceKind::card ? 1 : 0;
  file.block().sketch.is_declined = record.options.max_slowdown ? 1 : 0;  // its class needs the counters
  hand_over(folders.run_note(record.id), record.user);
  hand_over(folders.block(record.id), record.user);
  return file;
}

void remove_job_files(const Folders& folders, JobId id) {
  fs::remove(folders.block(id));
  fs::remove(folders.run_note(id));
}

std::vector<JobId> jobs_with_files(const Folders& folders) {
  std::vector<JobId> ids;
  for (const auto& entry : fs::directory_iterator(folders.run_note(0).parent_path())) {
    const std::string stem = entry.path().stem();
    const auto id = parse_number<JobId>(stem.substr(stem.find('-') + 1));
    if (id && entry.path() == folders.run_note(*id)) ids.push_back(*id);
  }
  return ids;
}

Descriptor open_job_log(const Folders& folders, const JobRecord& record) {
  const fs::path path = folders.job_log(record.id);
  if (!fs::exists(path.parent_path())) make_private_folder(path.parent_path());
  if (record.attempts == 1) fs::remove(path);
  Descriptor log(checked(open(path.c_str(), kAppend | O_CREAT, S_IRUSR | S_IWUSR), "open " + path.string()));
  checked(fcntl(log.get(), F_SETFL, O_APPEND), "set up " + path.string());
  // On a full disk the job would run and all its output be lost. Some file systems cannot reserve room.
  constexpr off_t kFirstOutput = 4096;
  if (fallocate(log.get(), FALLOC_FL_KEEP_SIZE, lseek(log.get(), 0, SEEK_END), kFirstOutput) != 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    checked(-1, "make room for " + path.string());
  }
  hand_over(path, record.user);
  return log;
}

void add_to_job_log(const Folders& folders, JobId id, const std::string& line) {
  const Descriptor log(open(folders.job_log(id).c_str(), kAppend));
  const std::string text = "cotenant: " + line + "\n";
  [[maybe_unused]] const ssize_t written = write(log.get(), text.data(), text.size());
}

}  // namespace cotenant
