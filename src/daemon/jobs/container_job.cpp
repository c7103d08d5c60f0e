#include "daemon/jobs/container_job.hpp"

#include <fcntl.h>

#include <algorithm>

#include "core/container.hpp"
#include "daemon/host/mps_pool.hpp"
#include "daemon/jobs/allotment.hpp"
#include "daemon/jobs/job_files.hpp"
#include "os/files.hpp"

namespace cotenant {

Caller acting_for_owner(const ContainerRequest& request, Caller caller) {
  if (request.percent && caller.user.uid != 0)
    throw UserError("only Kubernetes, as root, can allot a part of a card; use COTENANT_SMS");
  if (caller.user.uid == 0) caller.user = request.owner;
  return caller;
}

OpenRequest job_for(const ContainerRequest& request, const Inventory& inventory) {
  constexpr std::size_t kLongestGroup = 63;  // as of a namespace in Kubernetes
  if (request.group.size() > kLongestGroup ||
      request.group.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    throw UserError("a group's name may have up to 63 small letters, digits and hyphens; choose another");
  }
  JobOptions options = request.options;
  if (options.gpus) throw UserError("a container has a part of one card; leave out --gpus");
  if (request.percent) {
    const auto found = std::ranges::find(inventory.cards, options.gpu.value_or(""),
                                         [](const FoundCard& each) { return each.card.uuid; });
    if (found == inventory.cards.end() || *request.percent < 1 || *request.percent > 100)
      throw UserError("the claim is for no part of a card of this node; make the pod again");
    options = with_allotment(std::move(options), found->card, *request.percent, 100);
  }
  options.container_group = request.group;
  // Its code is out of sight, so none could be proven.
  options.trust = !request.group.empty();
  options.isolate = request.group.empty();
  // The same command is another program than on the host.
  return {.job = {.options = options, .command = request.command}, .origin = {.folder = "container"}};
}

std::filesystem::path group_folder(const Folders& folders, const JobRecord& record) {
  const std::string group = record.options.group();
  return group.empty() ? "" : folders.mps_pipes(MpsPool::family_of(record.attempt.devices, record.user, group));
}

std::filesystem::path prepare_container_files(const Folders& folders, const JobRecord& record) {
  make_system_folder(folders.holder_for_container(record.options.is_urgent(), record.attempt.devices));
  if (const auto group = group_folder(folders, record); !group.empty()) {
    make_system_folder(group);
    for (const char* table : kServerTables) {
      if (!exists(group / table)) open_lock(group / table);
      hand_over(group / table, record.user);
    }
  }
  const std::filesystem::path block = folders.container_block(record.id);
  make_private_folder(block.parent_path());
  create_symlink(block, folders.block(record.id));
  return block;
}

}  // namespace cotenant
