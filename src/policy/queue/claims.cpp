#include "policy/queue/claims.hpp"

#include <algorithm>
#include <utility>

#include "policy/queue/footprints.hpp"
#include "policy/queue/sweeps.hpp"

namespace cotenant {
namespace {

// A job that is passed over for ten times its remaining time goes before any newcomer. Plain waiting does not count,
// nor does waiting for jobs of the same batch: an old backlog would then stand in front of every short job.
constexpr double kAgeing = 0.1;

// A running job yields only to a clearly shorter one, or two that are ranked by age would swap at every plan.
constexpr double kIncumbent = 0.9;
constexpr double kIncumbentByGuess = 0.5;

// How long a job with no GPU work still counts as about to have some.
constexpr double kStartUpS = 30;
constexpr double kGapS = 5;
// A job that waits for the GPU for more of its time than this could gain by another's pause. That is remembered, since
// it may wait less just because the other has been paused.
constexpr double kSlightWait = 0.3;
constexpr double kHinderedS = 30;

ByUser latest_running(const std::vector<Claim>& claims) {
  ByUser latest;
  for (const Claim& claim : claims) {
    if (!claim.job->has_started() || !claim.is_running() || claim.job->foreground) continue;
    double& submitted_s = latest.try_emplace(claim.job->user, claim.job->submitted_s).first->second;
    submitted_s = std::max(submitted_s, claim.job->submitted_s);
  }
  return latest;
}

void follow_activity(Claim& claim, JobAccount& account, double now_s) {
  const OrderJob& job = *claim.job;
  if (!job.has_started()) {
    account = {.passed_over_s = account.passed_over_s};  // it may be waiting to be retried
    return;
  }
  if (!account.active_until_s) account.active_until_s = now_s + kStartUpS;
  if (claim.wants_gpu() || job.asked_bytes > 0 || job.stopped) {
    account.active_until_s = std::max(now_s + kGapS, job.warming_up ? *account.active_until_s : 0);
  }
  claim.is_active = !job.suspended && now_s < *account.active_until_s;
  if (claim.is_running() && !job.warming_up && job.gpu_wait > kSlightWait)
    account.hindered_until_s = now_s + kHinderedS;
  claim.is_unhindered = job.gpu_wait && job.gpu_wait <= kSlightWait && account.hindered_until_s < now_s;
  claim.new_launches = std::max(0.0, job.launches - std::exchange(account.launches, job.launches));
}

void drop_ended(OrderLedger& ledger, const OrderSnapshot& snapshot) {
  if (ledger.jobs.size() <= 2 * snapshot.jobs.size()) return;
  std::unordered_map<JobId, JobAccount> kept;
  for (const OrderJob& job : snapshot.jobs) kept.insert(ledger.jobs.extract(job.id));
  ledger.jobs = std::move(kept);
}

}  // namespace

std::vector<Claim> weigh_claims(const OrderSnapshot& snapshot, double elapsed_s, OrderPlan& plan) {
  std::vector<Claim> claims;
  claims.reserve(snapshot.jobs.size());
  for (const OrderJob& job : snapshot.jobs) claims.push_back({.job = &job, .verdict = &plan.verdicts[claims.size()]});

  const ByUser latest = std::exchange(plan.ledger.latest_running_s, latest_running(claims));
  for (Claim& claim : claims) {
    const OrderJob& job = *claim.job;
    const auto [entry, is_new] = plan.ledger.jobs.try_emplace(job.id);
    JobAccount& account = entry->second;
    follow_activity(claim, account, snapshot.now_s);

    const auto rival = latest.find(job.user);
    const bool waits = !is_new && (!job.has_started() || job.paused || job.fills_gaps) && !job.suspended;
    if (waits && rival != latest.end() && rival->second > job.submitted_s + kSameBatchS) {
      account.passed_over_s += elapsed_s;
    }
    double remaining_s = job.estimate.remaining_s * std::max(1, job.whole_cards);
    if (claim.is_running()) remaining_s *= claim.is_guess() ? kIncumbentByGuess : kIncumbent;
    claim.rank = remaining_s - kAgeing * account.passed_over_s;
  }
  follow_footprints(claims, elapsed_s, plan.ledger);
  find_sweeps(claims);
  drop_ended(plan.ledger, snapshot);
  return claims;
}

}  // namespace cotenant
