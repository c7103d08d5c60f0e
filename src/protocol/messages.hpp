// What commands and the daemon say to each other: one line of JSON each way.
// A reply's body is also what the command prints under --json.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/job.hpp"
#include "core/process.hpp"
#include "device/inventory.hpp"

namespace cotenant {

// Status and stop are understood whatever the version, so that a daemon of another can always be replaced.
inline constexpr int kProtocolVersion = 1;
inline constexpr std::size_t kLongestRequest = std::size_t{64} << 10;
inline constexpr std::size_t kLongestReply = std::size_t{16} << 20;

struct DaemonStatus {
  std::optional<pid_t> pid;
  std::string version;
};

struct JobTicket {
  JobId id = 0;
  std::string card_uuid;
  std::string notice;  // for the user, if not empty
};

struct JobStatus {
  JobId id = 0;
  std::string name;
  std::string user;
  std::string state;
  std::optional<int> exit_code;
  std::optional<pid_t> pid;
  std::string gpu;
  int gpu_index = 0;
  int sms = 0;
  std::optional<std::uint64_t> memory_bytes;
  std::uint64_t launches = 0;
  std::uint64_t widened_launches = 0;
  std::uint64_t unmoved_graphs = 0;
  bool attached = false;
  bool busy = false;
  std::optional<double> speed;
  std::optional<double> resize_ms;
  std::vector<std::string> escapes;
};

struct JobList {
  std::vector<JobStatus> jobs;
};

struct Explanation {
  struct Job {
    JobId id = 0;
    std::string name;
    int sms = 0;
    std::string reason;
    std::optional<double> speed;
    Profile profile;
  };
  struct Trial {
    std::vector<int> sms;
    std::vector<double> speeds;
    bool chosen = false;
  };
  struct Plan {
    std::string gpu;
    int gpu_index = 0;
    bool settled = true;
    std::optional<double> settle_s;
    std::vector<JobId> busy_jobs;
    std::vector<Trial> trials;
  };
  std::vector<Job> jobs;
  std::vector<Plan> cards;
};

struct Checkup {
  struct Check {
    std::string name;
    std::string status;  // "ok", "warning", "failed" or "skipped"
    std::string detail;
  };
  bool ok = true;
  std::vector<Check> checks;
};

struct Refusal {
  std::string error;
};

using Reply = std::variant<Refusal, DaemonStatus, JobTicket, JobList, Explanation, Checkup, Inventory>;

// Which cards a job may use.
struct CardWish {
  std::optional<std::string> gpu;      // --gpu
  std::optional<std::string> visible;  // CUDA_VISIBLE_DEVICES
  bool pci_order = false;              // CUDA_DEVICE_ORDER=PCI_BUS_ID
};

// Each request may be sent twice to the same effect, since a daemon may die before it answers.
struct StatusRequest {
  using Answer = DaemonStatus;
};
struct StopRequest {
  using Answer = DaemonStatus;
};
struct ForgetRequest {
  using Answer = DaemonStatus;
};
struct OpenRequest {
  using Answer = JobTicket;
  std::string name;
  std::string program;
  std::optional<std::string> sms;
  CardWish cards;
  ProcessId runner;
};
struct ListRequest {
  using Answer = JobList;
  bool all = false;
};
struct ExplainRequest {
  using Answer = Explanation;
  std::optional<std::string> job;
};
struct ResizeRequest {
  using Answer = JobList;
  std::string job;
  std::optional<std::string> sms;
};
struct CancelRequest {
  using Answer = JobList;
  std::vector<std::string> jobs;
};

using Request = std::variant<StatusRequest, StopRequest, ForgetRequest, OpenRequest, ListRequest, ExplainRequest,
                             ResizeRequest, CancelRequest>;

// Lines end in a newline. Invalid UTF-8 becomes U+FFFD.
std::string encode_request(const Request& request);
std::string encode_reply(const Reply& reply);

// Both throw UserError for a line that is malformed or of another version.
Request decode_request(std::string_view line);
Reply decode_reply(std::string_view line);

// The body alone, in ASCII, for --json.
std::string json_report(const Reply& reply);

}  // namespace cotenant
