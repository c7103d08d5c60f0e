#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/job.hpp"
#include "core/process.hpp"

namespace cotenant {

enum class JobState : std::uint8_t { running, done, failed, cancelled };  // stored by number

const char* name_of(JobState state);

struct JobCounters {
  std::uint64_t launches = 0;
  std::uint64_t widened_launches = 0;
  std::uint64_t unmoved_graphs = 0;
  std::uint32_t escapes = 0;  // Escape bits
  bool claimed_slot = false;
  bool operator==(const JobCounters&) const = default;
};

// What is kept of a job: enough to list it afterwards, and for a new daemon to adopt it.
struct JobRecord {
  JobId id = 0;
  std::string name;
  std::string program;  // fingerprint of its command and folder
  std::string card_uuid;
  int card_index = 0;
  std::optional<SmNeed> need;
  ProcessId runner;  // its `cotenant run`
  pid_t pid = 0;     // of its command; 0 until that has started
  JobState state = JobState::running;
  bool cancel_requested = false;
  std::optional<int> exit_code;
  int sms = 0;  // its last share
  JobCounters counters;
  bool operator==(const JobRecord&) const = default;
};

}  // namespace cotenant
