// A container becomes a job through a CDI device, whose hook the runtime calls just before it starts the container.
#include <fcntl.h>

#include <algorithm>

#include "cdi/cdi_spec.hpp"
#include "cli/base/output.hpp"
#include "cli/container/container_root.hpp"
#include "cli/container/job_folder.hpp"
#include "cli/container/oci_bundle.hpp"
#include "cli/input/job_options.hpp"
#include "cli/runner/job_environment.hpp"
#include "core/container.hpp"
#include "os/files.hpp"
#include "os/quantities.hpp"
#include "os/subprocess.hpp"
#include "os/text.hpp"
#include "rpc/client.hpp"
#include "rpc/run_note.hpp"

namespace cotenant::cli {
namespace {

// Which card a container has and whom it trusts are not for its image to say, and the runtime does the starting.
bool is_for_variables(std::string_view option) {
  constexpr std::array kOthers = {"--gpu", "--gpus", "--isolate", "--trust", "--after", "--retry"};
  return std::ranges::find(kOthers, option) == kOthers.end();
}

JobOrder with_variables(JobOrder job, const Environment& environment) {
  for (const auto& [option, apply] : job_options()) {
    std::string name = "COTENANT_";
    for (const unsigned char letter : option.name.substr(2))
      name += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
    const auto given = environment.find(name);
    if (given == environment.end() || given->second.empty() || !is_for_variables(option.name)) continue;
    const std::string& text = given->second;
    const bool is_off = text == "0" || text == "false";
    if (option.is_flag() && !is_off && text != "1" && text != "true")
      throw UserError(name + " is '" + excerpt(text) + "'; set it to 1 or 0");
    apply(job, option.is_flag() && is_off ? "false" : text, name);
  }
  return job;
}

// Kubernetes lets containers share a claim, but each would be a job with all of its quota. The file names its user.
void take_claim(const std::string& file, const Container& container) {
  const Descriptor lock = lock_file(file);
  if (is_alive(RunNote::read(file).command))
    throw UserError("another running container uses this claim; give each container its own");
  RunNote{container.first_process}.write(file);
}

void make_job_of(const Container& container, const Arguments& arguments) {
  const ContainerRoot root(container);
  root.require_libc_for(preload_library());
  if (!root.read(kContainerVariables).empty())
    throw UserError("a container is one job on one card; give it one of cotenant's devices");

  constexpr std::size_t kShortId = 12;  // as runtimes list it
  JobOrder job{.options = {.name = "container-" + container.id.substr(0, kShortId)}};
  if (arguments.flag("--variables")) job = with_variables(std::move(job), container.environment);
  job = with_options(std::move(job), arguments);

  ContainerRequest request{job.options, container.command, container.user, arguments.text("--group").value_or("")};
  if (const auto claim = arguments.text("--claim")) {
    take_claim(*claim, container);
    request.options.name = container.pod;
    request.percent = parse_integer(arguments.text("--percent").value_or(""), "--percent", 1, 100);
  }

  setenv(kSystemVariable, kSystemFolder, 0);
  Client client;
  const JobTicket ticket = client.ask(request);
  RunNote{container.first_process}.write(ticket.run_note);
  mount_job_folder(root, ticket, client.folders(), request.options.is_urgent());
}

// crun drops what a hook says. podman shows crun's standard error, but only if its log has more than one entry.
void tell_cruns_user(const std::string& text) {
  const std::string runtime = "/proc/" + std::to_string(getppid());
  if (find_process(getppid()).value_or(Process()).name != "crun") return;
  const auto append = [](const std::string& path, const std::string& line) {
    const Descriptor file(open(path.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    dprintf(file.get(), "%s\n", line.c_str());
  };
  append(runtime + "/fd/2", "cotenant: " + printable(text));
  const auto words = split(read_file(runtime + "/cmdline"), std::string_view("\0=", 2));
  if (const auto log = std::ranges::find(words, "--log"); words.end() - log > 1)
    append(log[1], R"({"level":"error","msg":)" + json_string("cotenant: " + text) + "}");
}

// A failure keeps the container from starting.
int join_container(const Arguments& arguments) try {
  make_job_of(container_in(read_to_end(Descriptor(dup(STDIN_FILENO)))), arguments);
  return 0;
} catch (const std::exception& error) {
  tell_cruns_user(error.what());
  throw;
}

int print_spec(const Arguments&) {
  const HelperResult nvidias = run_helper({"nvidia-ctk", "cdi", "generate", "--format=json"}, own_environment(), 2min);
  if (!nvidias.succeeded) {
    throw UserError("cannot learn what the driver needs in a container (" + nvidias.complaint +
                    "); install NVIDIA's container toolkit");
  }
  print_json(cdi_spec(nvidias.output, devices_for_users(nvidias.output), own_program()));
  return 0;
}

}  // namespace

Command container_command() {
  return {
      .name = "container",
      .summary = "Make containers jobs of the system daemon",
      .subcommands = {
          {.name = "spec",
           .summary = "Print a CDI spec, whose devices make a container a job",
           .notes = "Example: cotenant container spec | sudo tee /etc/cdi/cotenant.json",
           .action = print_spec},
          {.name = "join",
           .options = job_options_and({{"--group", "NAME"}, {"--variables"}, {"--percent", "N"}, {"--claim", "FILE"}}),
           .action = join_container}}};
}

}  // namespace cotenant::cli
