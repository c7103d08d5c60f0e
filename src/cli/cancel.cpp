#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "protocol/client.hpp"

namespace cotenant::cli {

int cancel(const std::vector<std::string>& jobs, bool json) {
  const Folders folders;
  const JobList list = Client(folders).ask(CancelRequest{jobs});
  if (json) {
    print_json(list);
    return 0;
  }
  for (const JobStatus& job : list.jobs) {
    const std::string outcome = job.state == "cancelled" ? "is cancelled" : "had already ended (" + job.state + ")";
    print_line(job_label(job.id, job.name) + " " + outcome);
  }
  return 0;
}

}  // namespace cotenant::cli
