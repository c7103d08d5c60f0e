#include "daemon/job_table.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "protocol/run_note.hpp"

namespace cotenant {
namespace {

JobState final_state(const JobRecord& record) {
  if (record.cancel_requested) return JobState::cancelled;
  return record.exit_code == 0 ? JobState::done : JobState::failed;
}

void log_job(const JobRecord& record, const std::string& event) {
  log_line("job " + std::to_string(record.id) + " (" + record.name + "): " + event);
}

}  // namespace

JobTable::JobTable(const Folders& folders, const Settings& settings, EventLoop& loop, CardSet& cards, Store& store)
    : folders_(folders), settings_(settings), loop_(loop), cards_(cards), store_(store) {
  for (JobRecord& record : store_.jobs()) {
    if (record.state == JobState::running || std::filesystem::exists(folders_.block(record.id))) adopt(record);
  }
  sweep();
  for (const Job* job : running()) {
    if (job->record.cancel_requested) cancel(job->record.id, [](const EventLoop::Failure&) {});
  }
}

void JobTable::adopt(JobRecord record) {
  try {
    const auto job = std::make_shared<Job>(
        Job{record, cards_.cards().at(record.card_uuid), BlockFile::open(folders_.block(record.id))});
    job->cuda_processes = job->file.sweep();
    if (job->running()) schedule(*job);
    jobs_[record.id] = job;
    log_job(record, "adopted");
  } catch (const std::exception& error) {
    log_job(record, std::string("lost: ") + error.what());
    record.exit_code = RunNote::read(folders_.run_note(record.id)).exit_code;
    record.state = final_state(record);
    store_.save(record);
    remove_files(record.id);
  }
}

Job& JobTable::open(JobRecord record, ManagedCard& card) {
  record.card_uuid = card.card.uuid;
  record.card_index = card.card.index;
  store_.save(record);
  try {
    remove_files(record.id);
    const auto job = std::make_shared<Job>(Job{
        record, card,
        BlockFile::create(folders_.block(record.id), uuid_bytes(card.card.uuid), card.card.groups(), settings_.grace)});
    schedule(*job);
    jobs_[record.id] = job;
    log_job(record, "opened on " + card.card.uuid);
    return *job;
  } catch (const std::exception&) {
    record.state = JobState::failed;
    store_.save(record);
    throw;
  }
}

void JobTable::schedule(Job& job) {
  JobRecord& record = job.record;
  try {
    if (record.need) job.card.scheduler.check(std::nullopt, *record.need);
  } catch (const UserError&) {
    log_job(record, "its share was promised to another job meanwhile");
    record.need.reset();
  }
  job.card.scheduler.add(record.id, job.file.block(), record.need, store_.profile(job.card.card.model, record.program),
                         Clock::now());
  job.card.changed();
}

void JobTable::resize(Job& job, std::optional<SmNeed> need, Clock::time_point now) {
  if (need) job.card.scheduler.check(job.record.id, *need);
  job.card.scheduler.resize(job.record.id, need, now);
  job.card.changed();
  job.record.need = need;
  store_.save(job.record);
}

void JobTable::sweep() {
  for (const auto& [id, job] : jobs_) {
    try {
      if (job->running()) follow(job);
      if (!job->running()) follow_ended(job);
    } catch (const std::exception& error) {
      log_job(job->record, error.what());
    }
  }
}

void JobTable::follow(const std::shared_ptr<Job>& job) {
  // In this order: a `run` that has gone has left its last note.
  const bool runner_alive = job->record.runner.alive();
  const RunNote note = RunNote::read(folders_.run_note(job->record.id));
  if (note.command.pid != 0) job->command = note.command;
  job->record.pid = job->command.pid;
  job->cuda_processes = job->file.sweep();
  job->record.counters = job->file.counters();

  for (const BlockFile::Owner& owner : job->cuda_processes) {
    if (job->file.block().slots[owner.slot].ending == Ending::wants_termination) terminate(job, owner);
  }
  const bool command_ended = note.exit_code || (!runner_alive && !job->command.alive());
  if (command_ended && job->cuda_processes.empty()) {
    job->record.exit_code = note.exit_code;
    finish(*job);
  }
}

void JobTable::finish(Job& job) {
  const JobShare share = job.card.scheduler.share(job.record.id);
  job.card.scheduler.remove(job.record.id, Clock::now());
  job.card.changed();
  job.record.sms = job.card.card.sms(share.sms);
  job.record.state = final_state(job.record);
  log_job(job.record, name_of(job.record.state));
  save(job, share.profile);
}

void JobTable::follow_ended(const std::shared_ptr<Job>& job) {
  job->cuda_processes = job->file.sweep();
  if (!job->cuda_processes.empty()) {
    schedule(*job);
    job->record.state = JobState::running;
    job->record.exit_code.reset();
    log_job(job->record, "a process that it left has started CUDA");
    store_.save(job->record);
    return;
  }
  if (job->seeking_leftovers || std::ranges::any_of(job->leftovers, &ProcessId::alive)) return;

  job->seeking_leftovers = true;
  const auto found = std::make_shared<std::set<ProcessId>>();
  loop_.offload([found, tree = tree_of(*job)]() mutable { *found = tree.members(); },
                [this, job, found](const EventLoop::Failure&) {
                  job->seeking_leftovers = false;
                  job->leftovers = *found;
                  if (job->running() || !found->empty() || !job->file.sweep().empty()) return;
                  remove_files(job->record.id);
                  jobs_.erase(job->record.id);
                });
}

void JobTable::terminate(const std::shared_ptr<Job>& job, BlockFile::Owner owner) {
  if (!job->terminating.insert(owner.pid).second) return;
  loop_.offload([&mps = job->card.mps, owner] { mps.terminate_clients({owner.pid}); },
                [job, owner](const EventLoop::Failure& failure) {
                  // After a failure the process goes on waiting, and the next sweep tries again.
                  job->terminating.erase(owner.pid);
                  log_job(job->record, failure.value_or("terminated client " + std::to_string(owner.pid)));
                  ProcessSlot& slot = job->file.block().slots[owner.slot];
                  Ending asked = Ending::wants_termination;
                  if (!failure && slot.pid == owner.pid) slot.ending.compare_exchange_strong(asked, Ending::terminated);
                });
}

void JobTable::cancel(JobId id, std::function<void(const EventLoop::Failure&)> then) {
  Job* job = find(id);
  if (job == nullptr) {
    then(std::nullopt);
    return;
  }
  if (job->running()) {
    job->record.cancel_requested = true;
    store_.save(job->record);
  }
  cancelling_[id].push_back(std::move(then));
  if (cancelling_[id].size() > 1) return;

  std::set<ProcessId> supervisors;
  for (const Job* other : running()) supervisors.insert(other->record.runner);
  auto end_tree = [tree = tree_of(*job), grace = settings_.grace, servers = cards_.mps_servers(),
                   supervisors]() mutable { tree.end(grace, servers, supervisors); };
  loop_.offload(std::move(end_tree), [this, id](const EventLoop::Failure& failure) {
    sweep();
    const auto waiters = cancelling_.extract(id);
    for (const auto& waiter : waiters.mapped()) waiter(failure);
  });
}

ProcessTree JobTable::tree_of(const Job& job) {
  std::set<ProcessId> known = job.leftovers;
  known.insert(job.command);
  for (const BlockFile::Owner& owner : job.cuda_processes) {
    if (const auto process = find_process(owner.pid)) known.insert(process->id);
  }
  return {census_, folders_.block(job.record.id), job.record.runner, known};
}

void JobTable::save(Job& job, const Profile& profile) {
  store_.save(job.record);
  if (profile != Profile{}) store_.save_profile(job.card.card.model, job.record.program, profile);
}

void JobTable::save_progress() {
  for (Job* job : running()) save(*job, job->card.scheduler.share(job->record.id).profile);
}

void JobTable::remove_files(JobId id) {
  std::filesystem::remove(folders_.block(id));
  std::filesystem::remove(folders_.run_note(id));
}

void JobTable::remove_files() {
  for (const auto& [id, job] : jobs_) remove_files(id);
}

Job* JobTable::find(JobId id) {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : found->second.get();
}

std::vector<Job*> JobTable::running() {
  std::vector<Job*> found;
  for (const auto& [id, job] : jobs_) {
    if (job->running()) found.push_back(job.get());
  }
  return found;
}

}  // namespace cotenant
