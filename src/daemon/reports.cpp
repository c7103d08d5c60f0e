#include "daemon/reports.hpp"

#include <pwd.h>

namespace cotenant {

const std::string& user_name() {
  static const std::string kName = [] {
    const passwd* entry = getpwuid(geteuid());
    return entry != nullptr ? std::string(entry->pw_name) : std::to_string(geteuid());
  }();
  return kName;
}

JobStatus status_of(const JobRecord& ended) {
  const JobCounters& counters = ended.counters;
  return {.id = ended.id,
          .name = ended.name,
          .user = user_name(),
          .state = name_of(ended.state),
          .exit_code = ended.exit_code,
          .pid = ended.pid != 0 ? std::optional(ended.pid) : std::nullopt,
          .gpu = ended.card_uuid,
          .gpu_index = ended.card_index,
          .sms = ended.sms,
          .memory_bytes = 0,
          .launches = counters.launches,
          .widened_launches = counters.widened_launches,
          .unmoved_graphs = counters.unmoved_graphs,
          .attached = counters.claimed_slot && counters.escapes == 0,
          .escapes = escape_names(counters.escapes)};
}

JobStatus status_of(const Job& job) {
  JobStatus status = status_of(job.record);
  if (!job.running()) return status;
  const JobShare share = job.card.scheduler.share(job.record.id);
  status.sms = job.card.card.sms(share.sms);
  status.busy = share.busy;
  status.speed = share.speed;
  status.resize_ms = share.resize_ms;
  if (!job.cuda_processes.empty()) status.memory_bytes.reset();
  return status;
}

Explanation::Job explanation_of(const JobRecord& ended, Profile profile) {
  return {.id = ended.id,
          .name = ended.name,
          .reason = std::string("It has ended (") + name_of(ended.state) + ") and holds no SMs.",
          .profile = std::move(profile)};
}

Explanation::Job explanation_of(const Job& running) {
  const JobShare share = running.card.scheduler.share(running.record.id);
  return {.id = running.record.id,
          .name = running.record.name,
          .sms = running.card.card.sms(share.sms),
          .reason = share.reason,
          .speed = share.speed,
          .profile = share.profile};
}

Explanation::Plan plan_of(const ManagedCard& card) {
  const CardReport report = card.scheduler.report();
  Explanation::Plan plan{.gpu = card.card.uuid,
                         .gpu_index = card.card.index,
                         .settled = report.settled,
                         .settle_s = report.settle_s,
                         .busy_jobs = report.busy_jobs};
  for (const TrialReport& trial : report.trials) plan.trials.push_back({trial.sms, trial.speeds, trial.chosen});
  return plan;
}

}  // namespace cotenant
