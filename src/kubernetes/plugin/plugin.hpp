#pragma once

namespace cotenant::kubernetes {

// Serves the kubelet as its plugin for Dynamic Resource Allocation, until SIGTERM. Returns the exit code.
// The Helm chart sets the variables that it reads.
int run_plugin();

// Tells that plugin whether the container runtime applies CDI devices. It is apart because it needs privilege.
int run_runtime_watch();

}  // namespace cotenant::kubernetes
