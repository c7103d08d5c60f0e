#include "policy/queue/order.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/those.hpp"
#include "policy/queue/admission.hpp"
#include "policy/queue/allowance.hpp"
#include "policy/queue/fair_share.hpp"
#include "policy/queue/host_room.hpp"
#include "policy/queue/width.hpp"

namespace cotenant {
namespace {

Queues line_up(const OrderSnapshot& snapshot, const std::vector<Claim>& claims) {
  Queues queues{.residents = std::vector<Line>(snapshot.devices.size())};
  for (const Claim& claim : claims) {
    const OrderJob& job = *claim.job;
    if (!job.has_started()) {
      queues.waiting[job.user].push_back(&claim);
      continue;
    }
    *claim.verdict = {.action = Action::run, .devices = job.devices};
    for (std::size_t at = 0; at < snapshot.devices.size(); ++at) {
      if (job.devices[at]) queues.residents[at].push_back(&claim);
    }
  }
  for (Line& line : queues.residents) std::ranges::sort(line, goes_before);
  for (auto& [user, line] : queues.waiting) {
    std::ranges::sort(line, goes_before);
    const double devices = std::max<double>(1, snapshot.devices.size());
    Backlog& backlog = queues.backlog[user];
    backlog.jobs = static_cast<double>(line.size()) / devices;
    for (const Claim* claim : line) backlog.of_sweep[claim->sweep] += 1 / devices;
  }
  return queues;
}

// A job with no GPU work is never paused: it costs the others nothing, and a hold would only delay its start-up.
void rule_without_search(const OrderDevice& device, const Line& residents) {
  for (const Claim* claim : residents) {
    const OrderJob& job = *claim->job;
    Verdict& verdict = *claim->verdict;
    verdict.other = 0;
    if (job.suspended) {
      verdict.action = Action::pause;
      verdict.why = Why::suspended;
    } else if (verdict.stops) {
      verdict.why = Why::host_memory;
    } else if (device.is_slice || job.whole_cards > 0) {
      verdict.why = Why::own_devices;
    } else if (claim->is_exempt()) {
      verdict.why = Why::exempt;
    } else if (job.asked_bytes > verdict.allowance) {
      verdict.why = Why::allowance;
    } else {
      verdict.why = !job.has_started() ? Why::next : job.busy ? Why::warming_up : Why::idle;
    }
  }
}

// What the memory policy and the planner need to know of the jobs that the queue may pause.
void place_on_device(const Line& residents) {
  for (int place = 0; const Claim* claim : residents) {
    if (claim->is_exempt()) continue;
    const OrderJob& job = *claim->job;
    Verdict& verdict = *claim->verdict;
    verdict.place_on_device = ++place;
    verdict.needs_pace = !job.warming_up && std::ranges::count(residents, claim->sweep, &Claim::sweep) <= kLeastWidth;
    verdict.is_starting = !claim->is_guess() && (job.warming_up || is_growing(claim)) && job.work_s < kLongestStartUpS;
  }
}

std::map<UserId, Line> by_user(const Line& line) {
  std::map<UserId, Line> lines;
  for (const Claim* claim : line) lines[claim->job->user].push_back(claim);
  return lines;
}

void follow_all_widths(const Queues& queues, double elapsed_s, OrderLedger& ledger) {
  auto earlier = std::exchange(ledger.widths, {});
  for (std::size_t at = 0; at < queues.residents.size(); ++at) {
    for (const auto& [user, line] : by_user(queues.residents[at])) {
      follow_widths(ledger.widths[{at, user}] = std::move(earlier[{at, user}]), line, elapsed_s);
    }
  }
}

}  // namespace

OrderPlan plan_order(const OrderSnapshot& snapshot, OrderLedger ledger) {
  if (snapshot.devices.size() > kMaxDevices) throw std::logic_error("more devices than a DeviceSet holds");
  const double elapsed_s = std::max(0.0, snapshot.now_s - ledger.planned_s.value_or(snapshot.now_s));
  ledger.planned_s = snapshot.now_s;
  charge_users(ledger, elapsed_s);
  OrderPlan plan{.verdicts = std::vector<Verdict>(snapshot.jobs.size()), .ledger = std::move(ledger)};

  const std::vector<Claim> claims = weigh_claims(snapshot, elapsed_s, plan);
  Queues queues = line_up(snapshot, claims);
  Company company(plan.ledger.measured);
  for (std::size_t at = 0; at < snapshot.devices.size(); ++at) {
    company.learn(snapshot.devices[at].card, those(queues.residents[at], &Claim::is_running), elapsed_s);
    allow_memory(snapshot.devices[at], queues.residents[at]);
  }
  follow_all_widths(queues, elapsed_s, plan.ledger);
  if (snapshot.host) stop_for_host_memory(*snapshot.host, queues.started());
  admit(snapshot, plan.ledger, company, queues);

  const Holdings holdings = holdings_of(snapshot, queues.residents);
  plan.ledger.holds = holdings.devices;
  for (std::size_t at = 0; at < snapshot.devices.size(); ++at) {
    rule_without_search(snapshot.devices[at], queues.residents[at]);
    place_on_device(queues.residents[at]);
    for (const auto& [user, line] : by_user(queues.residents[at])) {
      choose_running(snapshot.devices[at].card, line, queues.backlog[user], company, plan.ledger.widths[{at, user}]);
    }
  }
  plan.user_parts = holdings.parts;
  return plan;
}

}  // namespace cotenant
