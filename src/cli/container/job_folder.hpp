#pragma once

#include "cli/container/container_root.hpp"
#include "rpc/folders.hpp"
#include "rpc/replies.hpp"

namespace cotenant::cli {

// Gives the container kContainerFolder, and an /etc/ld.so.preload that names the library in it. Unlike a variable, that
// reaches every process, and leaves the image's LD_PRELOAD alone. This process ends up with the container's mounts.
void mount_job_folder(const ContainerRoot& root, JobTicket ticket, const Folders& folders, bool is_urgent);

}  // namespace cotenant::cli
