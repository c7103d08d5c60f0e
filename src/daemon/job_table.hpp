#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "core/job_record.hpp"
#include "daemon/card_set.hpp"
#include "daemon/process_tree.hpp"
#include "daemon/settings.hpp"
#include "protocol/block_file.hpp"
#include "store/store.hpp"

namespace cotenant {

struct Job {
  JobRecord record;
  ManagedCard& card;
  BlockFile file;
  ProcessId command;
  std::vector<BlockFile::Owner> cuda_processes;
  std::set<pid_t> terminating;

  // Once it has ended: the processes that it left, any of which may yet start CUDA and so bring it back.
  std::set<ProcessId> leftovers;
  bool seeking_leftovers = false;

  [[nodiscard]] bool running() const { return record.state == JobState::running; }
};

// The jobs that have a block, and their passage from start to end. The truth is in their files and processes,
// which it reads again at each sweep, so a new daemon adopts a job by the same steps that follow it.
class JobTable {
 public:
  using Clock = CardScheduler::Clock;

  JobTable(const Folders& folders, const Settings& settings, EventLoop& loop, CardSet& cards, Store& store);

  Job& open(JobRecord record, ManagedCard& card);
  void resize(Job& job, std::optional<SmNeed> need, Clock::time_point now);
  void cancel(JobId id, std::function<void(const EventLoop::Failure&)> then);

  // Notices what has died, ended or asked for termination.
  void sweep();
  void save_progress();
  void remove_files();

  [[nodiscard]] bool empty() const { return jobs_.empty(); }
  Job* find(JobId id);
  std::vector<Job*> running();

 private:
  void adopt(JobRecord record);
  void schedule(Job& job);
  void follow(const std::shared_ptr<Job>& job);
  void follow_ended(const std::shared_ptr<Job>& job);
  void finish(Job& job);
  void save(Job& job, const Profile& profile);
  void terminate(const std::shared_ptr<Job>& job, BlockFile::Owner owner);
  void remove_files(JobId id);
  ProcessTree tree_of(const Job& job);

  const Folders& folders_;
  const Settings& settings_;
  EventLoop& loop_;
  CardSet& cards_;
  Store& store_;
  Census census_;
  std::map<JobId, std::shared_ptr<Job>> jobs_;  // shared with work that is under way
  std::map<JobId, std::vector<std::function<void(const EventLoop::Failure&)>>> cancelling_;
};

}  // namespace cotenant
