#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "core/quantities.hpp"
#include "protocol/client.hpp"

namespace cotenant::cli {

int resize(const std::string& job, const std::string& sms, bool json) {
  ResizeRequest request{.job = job};
  if (sms != "auto") request.sms = ShareRequest(sms).text();

  const Folders folders;
  const JobList list = Client(folders).ask(request);
  if (json) {
    print_json(list);
  } else {
    const JobStatus& resized = list.jobs.at(0);
    print_line(job_label(resized.id, resized.name) + " now has " + std::to_string(resized.sms) + " SMs");
  }
  return 0;
}

}  // namespace cotenant::cli
