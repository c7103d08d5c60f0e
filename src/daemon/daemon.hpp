#pragma once

#include "protocol/folders.hpp"

namespace cotenant {

// Forks the daemon. It returns in the parent once the daemon listens, or throws what kept it from starting;
// it returns in the child when the daemon has ended.
void become_daemon(const Folders& folders);

}  // namespace cotenant
