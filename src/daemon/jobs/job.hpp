#pragma once

#include <set>

#include "daemon/gpu/card_set.hpp"
#include "daemon/jobs/output_pipe.hpp"
#include "policy/queue/launch_meter.hpp"
#include "policy/queue/remaining_time.hpp"
#include "policy/queue/wait_meter.hpp"
#include "shm/block_file.hpp"
#include "store/history.hpp"

namespace cotenant {

// A job that has been given a device. It stays while it runs, and then until its end is on record and the processes
// that it left have gone.
struct Job {
  JobRecord record;
  ManagedCard& card;  // with --gpus, the first
  BlockFile file;
  bool unsaved = false;

  OutputPipe output;         // none in the foreground
  ProcessId command;         // from a file that the job can write, which is not proof enough to signal it
  ProcessId proven_command;  // the same, once the kernel has shown it to descend from the runner
  Descriptor command_handle;
  std::optional<Moment> command_ended_at;
  Moment next_relink;

  std::vector<BlockFile::Owner> cuda_processes;
  std::map<ClientId, ProcessId> past_clients;  // since MPS may blame one that has gone
  bool was_on_server = false;                  // at some moment since the last look for faults
  double credited_s = 0;                       // the part of Attempt::gpu_s that its code's record has
  std::optional<Moment> asking_since;
  std::string why_apart;
  bool has_faulted = false;
  int faults_told = 0;
  std::set<ClientId> terminating;
  std::optional<Moment> faulted_at;
  bool being_stopped = false;

  Moment followed_at = Clock::now();
  double earlier_work_s = 0;  // that the card's scheduler did not see, less what it counted in error
  ReportedProgress reported;
  Trail trail;
  bool adopted = false;  // so its work is only roughly known

  Profile profile;                         // what the last plan was shown of it
  bool paused = false;                     // by the last plan
  std::string standing;                    // what that plan said of it
  std::optional<std::uint64_t> allowance;  // by that plan; empty until the first
  bool lacks_room = false;                 // it waits for a larger one, or is stopped
  WaitMeter waits;
  LaunchMeter launches;

  std::uint64_t host_bytes = 0;
  bool computes = true;      // on the host, at the last look
  bool stopped = false;      // by the last plan, for want of host memory
  bool was_stopped = false;  // as its processes have last been told

  // Once it has ended: the processes that it left, any of which may yet start CUDA and so bring it back.
  std::set<ProcessId> leftovers;
  bool seeking_leftovers = false;

  [[nodiscard]] JobId id() const { return record.id; }
  [[nodiscard]] bool running() const { return record.state == JobState::running; }
  [[nodiscard]] const MemoryStatus& memory() const { return card.memory.status(id()); }  // while it runs
  [[nodiscard]] ProcessSlot& slot_of(const BlockFile::Owner& owner) const { return file.block().slots.at(owner.slot); }
  // Those of its processes that are placed so, or were when they died if their work has yet to drain.
  [[nodiscard]] std::vector<BlockFile::Owner> placed(Placement placement) const;
};

// "job 7 (train)"
std::string label_of(const JobRecord& record);
void log_job(const JobRecord& record, const std::string& event);

// The value of kJobKeyVariable in its latest attempt.
std::string key_of(const JobRecord& record);

Urgency urgency_of(const JobRecord& record);
MemoryTerms memory_terms_of(const JobRecord& record, const std::map<uid_t, double>& shares);

// Puts a sentence on the job's record and in its log.
void tell(const Folders& folders, Job& job, const std::string& notice);
void tell_once(const Folders& folders, Job& job, const std::string& notice);

// Throws UserError if its options cannot be read, as they could when it was accepted.
void check_record(const JobRecord& record);

// `started` is null for a job that has not.
Estimate estimate_of(const History& history, const JobRecord& record, const Job* started);

// Why it must run outside MPS wherever it goes, as a clause; empty if it need not.
std::string cause_of_isolation(const History& history, const JobRecord& record);

}  // namespace cotenant
