#pragma once

#include <filesystem>
#include <string>

#include "kubernetes/resources.hpp"

namespace cotenant::kubernetes {

// Among the programs. No card is offered and no claim prepared unless it has this boot's id, in place of a problem.
inline constexpr const char* kRuntimeVerdictFile = "runtime_verdict";

// The driver's work on its node. All that it knows is in files and in the API server, so it can restart at any time.
// It never talks to the daemon: a claim's CDI device has the hook that does, when a container starts.
struct Node {
  // Offers the node's cards to the scheduler.
  void publish() const;

  // Both may be repeated.
  [[nodiscard]] Allocation prepare(const std::string& namespace_name, const std::string& name,
                                   const std::string& uid) const;
  void unprepare(const std::string& uid) const;

  std::string node_name;
  double memory_factor = 1;
  // These have the same paths here as on the host.
  std::filesystem::path programs;  // cotenant as the daemon's pod has installed it, with what that found on the host
  std::filesystem::path cdi_folder = "/var/run/cdi";
};

}  // namespace cotenant::kubernetes
