#include "daemon/jobs/job_table.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "core/error.hpp"
#include "core/those.hpp"
#include "daemon/jobs/deleted_block.hpp"
#include "daemon/jobs/fault_watch.hpp"
#include "daemon/jobs/job_energy.hpp"
#include "daemon/jobs/job_files.hpp"
#include "daemon/jobs/outcome.hpp"
#include "os/files.hpp"
#include "os/text.hpp"
#include "policy/queue/card_choice.hpp"

namespace cotenant {
namespace {

constexpr int kEndedJobsKept = 100'000;  // of each user
constexpr auto kPruneInterval = 10min;
constexpr auto kRelinkInterval = 2s;  // after a failure, since each try reads all of /proc
// For a job's end to wait until its log is whole, and its command has been waited for. It is reached only if a process
// that the job left floods the log, or nothing waits for orphans.
constexpr auto kLastWordsLimit = 2s;

// A job whose block is from another version is still followed to its end, by its note and its processes.
BlockFile block_of(const Folders& folders, const JobRecord& record) {
  try {
    return reopen_block(folders, record);
  } catch (const std::exception& error) {
    log_job(record, error.what());
    return BlockFile::blank();
  }
}

bool waits_at_a_launch(const JobBlock& block) {
  return std::ranges::any_of(block.used_slots(), [](const ProcessSlot& slot) { return slot.held_threads > 0; });
}

bool has_a_context(const Job& job) {
  return std::ranges::any_of(job.cuda_processes, [&job](const BlockFile::Owner& owner) {
    return job.slot_of(owner).lacks_context == 0 && job.slot_of(owner).ending != Ending::finished;
  });
}

Responses summary_of(const ResponseTally& tally) {
  return {.count = tally.count,
          .misses = tally.misses,
          .overruns = tally.overruns,
          .median_s = tally.seconds_within(0.5),
          .p99_s = tally.seconds_within(0.99),
          .worst_s = std::chrono::duration<double>(tally.worst.load()).count()};
}

void learn_profile(History& history, const Job& job, const Profile& profile) {
  history.learn_profile(job.card.card.model, job.record.program, profile);
  history.learn_kernels(job.card.card.model, job.record.program, job.file.block().kernels.records());
}

}  // namespace

JobTable::JobTable(DaemonContext& context) : context_(context) {
  std::vector<JobRecord> records = context.store.running();
  for (const JobId id : jobs_with_files(context.folders)) {
    const auto record = context.store.job(id);
    if (record && record->state == JobState::running) continue;
    if (record && record->has_ended() && record->attempts > 0) {
      records.push_back(*record);
    } else {
      remove_job_files(context.folders, id);
    }
  }
  if (!records.empty()) context.cards.find_now();
  for (JobRecord& record : records) {
    try {
      check_record(record);
    } catch (const UserError& error) {
      fail_as_damaged(record, error.what());
      continue;
    }
    adopt(std::move(record));
  }
  sweep();
}

void JobTable::adopt(JobRecord record) {
  Attempt& attempt = record.attempt;
  double unseen_s = 0;
  if (record.state == JobState::running && !record.suspended) {
    // With no daemon nothing held it. A runner that has gone wrote its note last when the command ended.
    struct stat note{};
    stat(note_of(context_.folders, record.id).c_str(), &note);
    const double ran_until = is_alive(attempt.runner) ? unix_time()
                                                      : static_cast<double>(note.st_mtim.tv_sec) +
                                                            static_cast<double>(note.st_mtim.tv_nsec) / 1e9;
    unseen_s = std::max(0.0, ran_until - attempt.seen_at);
    attempt.run_s += unseen_s;
    attempt.work_s += unseen_s;
  }
  log_job(record, "adopted");
  ManagedCard& card = context_.cards.of_running_job(attempt.devices.substr(0, attempt.devices.find(',')));
  BlockFile file = block_of(context_.folders, record);
  // Nothing could tell which of its processes are on the server, or hold their descriptors.
  if (!file.descriptor() && record.state == JobState::running) context_.servers.retire(attempt.server);
  OutputPipe output = OutputPipe::open(context_.folders, record.id);
  Job& job = add(std::move(record), card, std::move(file), std::move(output));
  job.adopted = true;
  job.was_on_server = job.record.attempt.domain != kNoDomain && !job.record.attempt.server.empty();
  job.credited_s = job.record.attempt.gpu_s;
  if (has_a_context(job)) job.record.attempt.gpu_s += unseen_s;
  const DomainGrant grant = job.file.block().domain.read();
  job.why_apart = printable({grant.notice.data(), strnlen(grant.notice.data(), grant.notice.size())});
}

void JobTable::fail_as_damaged(JobRecord record, const std::string& flaw) {
  record.state = JobState::failed;
  record.ended_at = unix_time();
  record.reason = "Its record is damaged (" + printable(flaw) + "); submit it again.";
  log_job(record, record.reason);
  logging_failure([&] { context_.store.save(record); });
  queue_changed = true;
}

void JobTable::drop(JobId id) {
  if (jobs_.erase(id) > 0) remove_job_files(context_.folders, id);
}

Job& JobTable::add(JobRecord record, ManagedCard& card, BlockFile file, OutputPipe output) {
  const auto job = std::make_shared<Job>(
      Job{.record = std::move(record), .card = card, .file = std::move(file), .output = std::move(output)});
  job->cuda_processes = job->file.sweep();
  if (job->running()) schedule(*job);
  jobs_[job->id()] = job;
  return *job;
}

void JobTable::schedule(Job& job) {
  JobRecord& record = job.record;
  std::optional<SmNeed> need;
  try {
    need = need_on(job.card.card, record.options);
    if (need) job.card.scheduler.check(record.user, *need);
  } catch (const UserError&) {
    tell_once(context_.folders, job,
              "Its share was promised to another job meanwhile, so the scheduler chooses its SMs.");
    need.reset();
    record.options.sms.reset();
  }
  const auto now = job.followed_at = Clock::now();
  job.earlier_work_s = record.attempt.work_s;
  job.file.block().preemptible = record.options.preemptible ? 1 : 0;
  // An adopted job's block has newer ones.
  if (KernelTable& kernels = job.file.block().kernels; kernels.records().empty()) {
    for (const KernelRecord& kernel : context_.history.kernels(job.card.card.model, record.program))
      kernels.put(kernel);
  }
  job.card.scheduler.add(record.id, job.file.block(), need,
                         context_.history.profile(job.card.card.model, record.program), now, urgency_of(record),
                         record.user);
  job.card.scheduler.move(record.id, record.attempt.domain, now);
  job.card.memory.add(record.id, job.file.block(), record.options.memory_bytes,
                      memory_terms_of(record, context_.settings.shares), now);
  open_energy_accounts(context_.cards, job);
  if (record.suspended) job.card.scheduler.pause(record.id, "It is paused.", now);
  job.card.changed();
  queue_changed = true;
}

void JobTable::sweep() {
  std::vector<std::pair<Job*, RunNote>> ending;
  for (Job* job : running()) {
    logging_failure([&] {
      if (const auto note = follow(*job)) ending.emplace_back(job, *note);
    });
  }
  // A job may have ended on a server whose client had been let go just after it was looked at.
  for (Job* job : ending.empty() ? std::vector<Job*>() : running()) logging_failure([&] { follow_clients(*job); });
  logging_failure(
      [this] { watch_for_faults({context_.folders, context_.servers, context_.history, context_.codes}, running()); });
  for (const auto& entry : ending) {
    if (!has_unexplained_fault(*entry.first) && entry.first->cuda_processes.empty())
      logging_failure([&] { finish(*entry.first, entry.second); });
  }

  std::set<std::string> servers;
  for (const auto& entry : jobs_) {
    const std::shared_ptr<Job>& job = entry.second;
    const std::string& server = job->record.attempt.server;
    if (context_.servers.takes_jobs(server) || job->was_on_server || !job->file.descriptor()) servers.insert(server);
    if (job->unsaved) save(*job);
    if (job->record.has_ended() && !job->unsaved) logging_failure([&] { follow_ended(job); });
  }
  std::erase_if(jobs_, [this](const auto& entry) {
    const bool is_requeued = entry.second->record.state == JobState::queued && !entry.second->unsaved;
    if (is_requeued) remove_job_files(context_.folders, entry.first);
    return is_requeued;
  });
  context_.servers.tidy(servers, context_.settings.idle_exit);
}

// Returns its last note, if it has come to an end.
std::optional<RunNote> JobTable::follow(Job& job) {
  // In this order: a runner that has gone has left its last note.
  const std::filesystem::path path = note_of(context_.folders, job.id());
  const bool is_watched = is_alive(job.record.attempt.runner) || RunNote::is_claimed(path);
  RunNote note = RunNote::read(path);
  follow_command(job, note);
  follow_clients(job);
  mend_files(job);
  measure(job);

  // A retry would otherwise run beside what is left of this attempt, and be killed with it.
  if (job.being_stopped && !job.record.foreground) return std::nullopt;
  if ((!note.exit_code && (is_watched || is_alive(job.command))) || !job.cuda_processes.empty()) return std::nullopt;
  if (!note.exit_code && job.command_handle) note.exit_code = exit_code_behind(job.command_handle);
  return awaits_last_words(job, note) ? std::nullopt : std::optional(note);
}

void JobTable::follow_command(Job& job, const RunNote& note) {
  const bool is_container = job.record.options.is_container();
  if (note.command.pid != 0 && std::exchange(job.command, note.command) != note.command &&
      (!job.record.foreground || is_container)) {
    job.command_handle = open_pidfd(job.command);
  }
  job.record.attempt.pid = job.command.pid;
  // A container cannot reach its note, and its owner could name only processes that are the owner's to end.
  if (is_container) job.proven_command = job.command;
  if (job.proven_command == job.command) return;
  const ProcessId& runner = job.record.attempt.runner;
  const auto process = find_process(job.command.pid);
  const auto parent = process ? find_process(process->parent) : std::nullopt;
  // A queued job's runner is its command's grandparent.
  if (parent && (parent->id == runner || (parent->parent == runner.pid && is_alive(runner))))
    job.proven_command = process->id;
}

void JobTable::follow_clients(Job& job) {
  constexpr std::size_t kMostPastClients = 4096;
  job.cuda_processes = job.file.sweep();
  if (job.past_clients.size() > kMostPastClients) job.past_clients.clear();
  for (const BlockFile::Owner& owner : job.cuda_processes) job.past_clients.try_emplace(owner.client, owner.process);
}

void JobTable::mend_files(Job& job) {
  if (RunNote::has_lost_output(context_.folders.run_note(job.id()))) {
    tell_once(context_.folders, job,
              "Some of its output is missing from its log, which could not be written; the disk may have been full.");
  }
  const Descriptor& block = job.file.descriptor();
  if (!block || Clock::now() < job.next_relink || file_id(context_.folders.block(job.id())) == file_id(path_of(block)))
    return;
  job.next_relink = Clock::now() + kRelinkInterval;
  if (relink_block(context_.folders, job)) job.next_relink = {};
}

bool JobTable::awaits_last_words(Job& job, const RunNote& note) const {
  if (!job.command_ended_at) job.command_ended_at = Clock::now();
  const bool is_unfinished = job.output.waiting_bytes() > 0 || (!note.exit_code && job.command_handle);
  return is_unfinished && Clock::now() - *job.command_ended_at < kLastWordsLimit;
}

void JobTable::measure(Job& job) {
  Attempt& attempt = job.record.attempt;
  const JobBlock& block = job.file.block();
  const Tenant& tenant = job.card.scheduler.tenant(job.id());
  const auto now = Clock::now();
  const auto elapsed = now - std::exchange(job.followed_at, now);
  const bool awaits_room = job.memory().wanted > 0 || job.lacks_room;
  const bool is_held = (job.paused && waits_at_a_launch(block)) || awaits_room;
  // One that only fills gaps is as good as paused between them.
  const double worked_s = std::clamp<double>(job.earlier_work_s + tenant.work_s - attempt.work_s, 0.0, elapsed / 1.0s);
  if (!is_held) attempt.run_s += tenant.is_behind ? worked_s : elapsed / 1.0s;
  if (!is_held && has_a_context(job)) attempt.gpu_s += elapsed / 1.0s;
  attempt.seen_at = unix_time();
  // The scheduler takes such a wait for work on the host.
  if (awaits_room) job.earlier_work_s = attempt.work_s - tenant.work_s;
  attempt.work_s = job.earlier_work_s + tenant.work_s;
  attempt.sms = job.card.kind == DeviceKind::virtual_function ? 0 : job.card.card.sms(tenant.sms());
  attempt.admitted = tenant.task.is_admitted;
  if (job.record.options.is_urgent()) attempt.responses = summary_of(block.responses);
  if (!tenant.task.refusal.empty()) tell_once(context_.folders, job, tenant.task.refusal);
  attempt.peak_bytes = std::max(attempt.peak_bytes, job.memory().peak);
  attempt.moved_bytes = job.memory().moved;
  if (const JobCounters counters = job.file.counters(); counters.claimed_slot || counters.escapes != 0) {
    attempt.counters = counters;
  }
  job.trail.note(attempt.counters.launches, attempt.work_s);
  if (const auto fraction = block.reported_progress()) job.reported.note(*fraction, attempt.work_s);
  if (!job.memory().refusal.empty()) tell_once(context_.folders, job, job.memory().refusal);
}

void JobTable::finish(Job& job, const RunNote& note) {
  JobRecord& record = job.record;
  close_energy_accounts(context_.cards, job);
  const Profile profile = job.card.scheduler.tenant(job.id()).profile;
  const MemoryStatus memory = job.card.memory.remove(job.id(), Clock::now());
  job.card.scheduler.remove(job.id(), Clock::now());
  job.card.changed();
  job.paused = false;
  job.unsaved = queue_changed = true;

  record.attempt.peak_bytes = std::max(record.attempt.peak_bytes, memory.peak);
  record.attempt.moved_bytes = memory.moved;
  logging_failure([&] { mend_files(job); });
  conclude(record, note, static_cast<bool>(job.command_handle));
  log_job(record, name_of(record.state));
  if (!record.reason.empty()) add_to_job_log(context_.folders, job.id(), record.reason);
  unpruned_users_.insert(record.user);
  if (note.untouched) return;
  if (record.state == JobState::done && !job.has_faulted && record.attempt.gpu_s > 0)
    context_.history.learn_fault(record.program, false);
  if (!job.adopted) context_.history.learn_run(record, job.trail, memory.peak_footprint);
  learn_profile(context_.history, job, profile);
}

void JobTable::follow_ended(const std::shared_ptr<Job>& job) {
  job->cuda_processes = job->file.sweep();
  if (!job->cuda_processes.empty()) {
    schedule(*job);
    // Its command has succeeded, or has had all its tries.
    job->record.free_attempts =
        std::min(job->record.free_attempts, job->record.attempts - job->record.options.retries - 1);
    job->command_ended_at.reset();
    job->record.state = JobState::running;
    job->record.attempt.exit_code.reset();
    job->record.ended_at.reset();
    log_job(job->record, "a process that it left has started CUDA");
    save(*job);
    return;
  }
  mend_files(*job);
  if (job->seeking_leftovers || job->output.waiting_bytes() > 0 || std::ranges::any_of(job->leftovers, is_alive))
    return;

  job->seeking_leftovers = true;
  const auto found = std::make_shared<std::set<ProcessId>>();
  context_.loop.offload([found, tree = tree_of(*job)]() mutable { *found = tree.members(); },
                        [this, job, found](const EventLoop::Failure&) {
                          job->seeking_leftovers = false;
                          job->leftovers = *found;
                          if (job->running() || job->unsaved || !found->empty() || !job->file.sweep().empty()) return;
                          if (find(job->id()) == job) drop(job->id());
                        });
}

ProcessTree JobTable::tree_of(const Job& job) {
  std::set<ProcessId> known = job.leftovers;
  known.insert(job.proven_command);
  for (const BlockFile::Owner& owner : job.cuda_processes) known.insert(owner.process);
  std::set<std::string> queued_keys;
  for (const auto& [id, other] : jobs_) {
    if (id != job.id() && !other->record.foreground) queued_keys.insert(key_of(other->record));
  }
  // After a failure `run --retry` goes on to start another job, whose processes are not this one's.
  const JobRecord& record = job.record;
  const bool runner_is_free = record.foreground && record.options.retries > 0 &&
                              (record.has_ended() || record.attempt.stop == StopCause::time_limit);
  const ProcessId runner = runner_is_free ? ProcessId() : record.attempt.runner;
  return {census_, key_of(record), record.user, runner, known, std::move(queued_keys)};
}

void JobTable::record_progress(Job& job) {
  const Attempt& attempt = job.record.attempt;
  context_.store.save(job.record);
  if (attempt.code == kUnknownCode) return;
  context_.codes.add_proof(attempt.code, attempt.gpu_s - job.credited_s);
  if (job.file.block().avoids_mps != 0) context_.codes.keep_outside_mps(attempt.code);
  context_.database.once_committed([&job, credited_s = attempt.gpu_s] { job.credited_s = credited_s; });
}

void JobTable::save(Job& job) {
  job.unsaved = !logging_failure([&] { context_.database.atomically([&] { record_progress(job); }); });
  if (!job.running() && !job.unsaved) queue_changed = true;
}

void JobTable::save_progress() {
  context_.database.atomically([this] {
    for (Job* job : running()) {
      record_progress(*job);
      learn_profile(context_.history, *job, job->card.scheduler.tenant(job->id()).profile);
    }
  });
  if (Clock::now() >= next_prune_ && !unpruned_users_.empty()) prune();
}

void JobTable::prune() {
  next_prune_ = Clock::now() + kPruneInterval;
  for (const uid_t user : std::exchange(unpruned_users_, {})) {
    std::set<JobId> ids;
    for (const EndedJob& job : context_.store.ended(user, kEndedJobsKept)) ids.insert(job.id);
    spare_needed(ids);
    for (const JobId id : ids) std::filesystem::remove(context_.folders.job_log(id));
    context_.store.remove(ids);
  }
}

void JobTable::spare_needed(std::set<JobId>& ids) const {
  for (const auto& [id, job] : jobs_) {
    if (job->running() || job->unsaved || !job->leftovers.empty()) ids.erase(id);
  }
  context_.store.spare_needed(ids);
}

void JobTable::remove_files() {
  for (const auto& [id, job] : jobs_) {
    if (!job->unsaved) remove_job_files(context_.folders, id);
  }
}

std::shared_ptr<Job> JobTable::find(JobId id) {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : found->second;
}

std::vector<Job*> JobTable::all() {
  std::vector<Job*> found;
  found.reserve(jobs_.size());
  for (const auto& [id, job] : jobs_) found.push_back(job.get());
  return found;
}

std::vector<Job*> JobTable::running() { return those(all(), &Job::running); }

std::vector<Job*> JobTable::on_server(const std::string& name) {
  return those(running(), [&name](const Job* job) {
    return job->record.attempt.server == name && !job->placed(Placement::in_mps).empty();
  });
}

std::optional<JobRecord> JobTable::record(JobId id) {
  const auto job = find(id);
  return job ? job->record : context_.store.job(id);
}

}  // namespace cotenant
