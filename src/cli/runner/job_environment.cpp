#include "cli/runner/job_environment.hpp"

#include "cli/runner/inside_slurm.hpp"
#include "core/device_numbers.hpp"
#include "core/error.hpp"
#include "os/text.hpp"
#include "shm/attachment.hpp"
#include "shm/job_block.hpp"

namespace cotenant::cli {

constexpr const char* kPreloadSeparators = ": ";
constexpr const char* kJobIdVariable = "COTENANT_JOB_ID";
constexpr const char* kPciAddressVariable = "COTENANT_PCI_ADDRESS";
constexpr const char* kRetuneName = "libcotenant_retune.so";

namespace {

std::filesystem::path library_named(const char* name) {
  std::filesystem::path library = own_program().parent_path().parent_path() / "lib" / name;
  if (access(library.c_str(), R_OK) != 0) {
    throw UserError(library.string() + " is missing; build it, and keep cotenant's bin and lib folders side by side");
  }
  if (library.native().find_first_of(kPreloadSeparators) != std::string::npos) {
    throw UserError("LD_PRELOAD cannot name " + library.string() + "; move cotenant to a path with no space or colon");
  }
  return library;
}

std::vector<std::string> users_preloads(const std::string& list) {
  auto libraries = split(list, kPreloadSeparators);
  std::erase_if(libraries, [](const std::string& library) {
    return library.ends_with(kPreloadName) || library.ends_with(kRetuneName);
  });
  return libraries;
}

}  // namespace

std::filesystem::path preload_library() { return library_named(kPreloadName); }

Environment on_card(Environment environment, const JobTicket& ticket) {
  environment[kDevicesVariable] = ticket.visible_devices;
  environment[kMpsPipeVariable] = ticket.mps_pipes;
  // MPS gives a client two hardware queues, and streams that share one can block each other.
  if (environment.try_emplace(kQueuesVariable, kPreferredQueues).second) {
    environment[kOwnQueuesVariable] = kPreferredQueues;
    environment.try_emplace(kCopyQueuesVariable, kUsualCopyQueues);
  }
  // With a percentage, work may spill out of a green context.
  environment.erase(kThreadLimitVariable);
  return environment;
}

Environment job_environment(Environment environment, const JobTicket& ticket) {
  environment = on_card(std::move(environment), ticket);
  environment[kDevicesVariable] = join(unambiguous(device_entries(ticket.device_numbers)), ",");
  environment[kDeviceOrderVariable] = "PCI_BUS_ID";
  environment[kJobNumbersVariable] = environment[kDevicesVariable];
  environment[kJobGpusVariable] = ticket.visible_devices;
  environment[kMpsPipeVariable] = kNoMps;
  environment[kJobBlockVariable] = ticket.block;
  environment[kJobKeyVariable] = ticket.key;
  environment[kJobIdVariable] = std::to_string(ticket.id);
  environment.erase(kPciAddressVariable);
  environment.erase(kHelperVariable);

  // The user's own come first, as a sanitizer's runtime must. A job started inside another has ours already.
  auto libraries = users_preloads(environment["LD_PRELOAD"]);
  if (ticket.pci_address.empty()) {
    libraries.push_back(preload_library());
    if (ticket.retune) libraries.push_back(library_named(kRetuneName));
    // The library tells the sanitizer the same, but is not asked if the program has default options of its own.
    std::string& options = environment["ASAN_OPTIONS"];
    if (options.find("verify_asan_link_order") == std::string::npos) options.insert(0, "verify_asan_link_order=0:");
  } else {
    environment[kPciAddressVariable] = ticket.pci_address;
  }
  environment["LD_PRELOAD"] = join(libraries, ":");
  return environment;
}

Environment without_job(Environment environment) {
  if (!environment.contains(kJobBlockVariable)) return environment;
  for (const char* name : {kJobBlockVariable, kJobKeyVariable, kJobIdVariable, kJobGpusVariable, kJobNumbersVariable,
                           kSlurmStepVariable, kMpsPipeVariable}) {
    environment.erase(name);
  }
  const auto libraries = users_preloads(environment["LD_PRELOAD"]);
  environment["LD_PRELOAD"] = join(libraries, ":");
  if (libraries.empty()) environment.erase("LD_PRELOAD");
  return environment;
}

}  // namespace cotenant::cli
