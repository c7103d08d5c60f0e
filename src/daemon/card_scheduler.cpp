#include "daemon/card_scheduler.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/error.hpp"
#include "daemon/probe.hpp"
#include "daemon/tenant.hpp"
#include "policy/planner.hpp"
#include "policy/shares.hpp"

namespace cotenant {
namespace {

using namespace std::chrono_literals;
using Clock = CardScheduler::Clock;

// A job may be measured alone for this long at first, and earns a hundredth of the time that passes.
constexpr Clock::duration kAloneCredit = 1500ms;
constexpr int kTimePerAloneCredit = 100;
// A job whose speed is off by this factor in this many windows running is doing something else now.
constexpr double kDriftFactor = 1.3;
constexpr int kDriftWindows = 2;
// Later windows weigh at least one in this many, so that a trial follows slow change.
constexpr int kLongestAverage = 8;
constexpr std::size_t kMostContests = 64;

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

// Who competes, and for which SMs. Measurements hold only for the same of both.
struct Field {
  std::vector<JobId> contenders;
  SmRange arena;
  auto operator<=>(const Field&) const = default;
};

struct Contest {
  Search search;
  std::optional<double> settle_s;
  int drifting_windows = 0;
};

}  // namespace

struct CardScheduler::State {
  Card card;
  UsageMeter* meter;
  std::map<JobId, Tenant> tenants;
  std::map<Field, Contest> contests;
  Field field;
  Plan plan;
  std::optional<Probe> probe;
  std::map<JobId, SmRange> baseline_arenas;
  std::optional<Clock::time_point> ticked_at;

  Contest& contest() { return contests[field]; }

  [[nodiscard]] Snapshot snapshot() const {
    Snapshot result{.card = card};
    for (const auto& [id, tenant] : tenants) {
      result.jobs.push_back({.id = id,
                             .need = tenant.need,
                             .activity = tenant.activity(),
                             .may_run_alone = tenant.alone_credit > 0s,
                             .profile = tenant.profile});
    }
    return result;
  }

  void replan(Clock::time_point now) {
    Snapshot view = snapshot();
    Field next_field{.arena = place_shares(view).arena};
    for (JobView& job : view.jobs) {
      if (job.is_contender()) next_field.contenders.push_back(job.id);
      job.has_baseline = tenants.at(job.id).baseline && baseline_arenas[job.id] == next_field.arena;
    }
    const bool same_field = next_field == field;
    if (contests.size() > kMostContests)
      std::erase_if(contests, [&](const auto& old) { return old.first != next_field; });
    field = std::move(next_field);
    view.search = contest().search;
    view.is_measuring = same_field && plan.question != Question::none;

    Plan next = make_plan(view);
    validate(next, view);
    if (!same_field || next.question != plan.question || next.subject != plan.subject || next.layout != plan.layout) {
      probe.reset();
    }
    plan = std::move(next);
    if (plan.question == Question::none && !plan.layout.empty()) {
      contest().search.chosen = plan.layout;
      if (!contest().settle_s) contest().settle_s = contest().search.seconds;
    }
    publish(now);
    if (!probe) start_probe(now);
  }

  void publish(Clock::time_point now) {
    const auto active =
        std::ranges::count_if(tenants, [](const auto& entry) { return entry.second.activity() != Activity::idle; });
    auto assignment = plan.assignments.begin();
    for (auto& [id, tenant] : tenants) {
      const bool has_company = active > (tenant.activity() == Activity::idle ? 0 : 1);
      Watch watch = has_company ? Watch::progress : Watch::launches;
      // A measurement that goes on keeps its own setting.
      if (probe && id == plan.subject) watch = tenant.grant().watch;
      const std::uint32_t before = tenant.grant().epoch;
      tenant.publish(assignment->sms, watch, assignment->held, now);
      if (tenant.grant().epoch != before && std::ranges::count(field.contenders, id) > 0) probe.reset();
      tenant.reason = assignment->reason;
      if (plan.layout.empty() || tenant.need || tenant.activity() == Activity::idle) tenant.speed.reset();
      ++assignment;
    }
  }

  void start_probe(Clock::time_point now) {
    if (plan.question == Question::none && plan.layout.empty()) return;
    std::vector<Tenant*> watched;
    std::vector<Tenant*> held;
    for (std::size_t i = 0; i < field.contenders.size(); ++i) {
      Tenant& tenant = tenants.at(field.contenders[i]);
      // Speeds on borrowed SMs say nothing of the layout.
      if (!plan.layout.empty() && tenant.grant().sms != card.simplified(plan.layout[i])) return;
      (tenant.grant().held ? held : watched).push_back(&tenant);
    }
    probe.emplace(plan.question, std::move(watched), std::move(held), *meter, now);
  }

  // Returns whether a job ran out of time for being measured alone, or earned some again.
  bool charge(Clock::duration elapsed) {
    if (plan.question != Question::none) contest().search.seconds += seconds(elapsed);
    bool earned = false;
    for (auto& [id, tenant] : tenants) {
      const bool had_credit = tenant.alone_credit > 0s;
      tenant.alone_credit = std::min(kAloneCredit, tenant.alone_credit + elapsed / kTimePerAloneCredit);
      if (id == plan.subject) tenant.alone_credit -= elapsed;
      earned |= !had_credit && tenant.alone_credit > 0s && id != plan.subject;
    }
    return earned;
  }

  void learn(const Probe& finished) {
    Tenant& first = *finished.watched().front();
    if (plan.question == Question::baseline) {
      forget_contests_of(first.id);
      first.baseline = first.window.pace();
      baseline_arenas[first.id] = field.arena;
      if (card.simplified(field.arena).is_whole_card()) first.profile.usage = finished.usage();
      return;
    }
    std::vector<double> speeds;
    for (const Tenant* tenant : finished.watched()) {
      speeds.push_back(tenant->window.pace().value() / tenant->baseline.value());
    }
    if (plan.question == Question::curve_point) {
      first.profile.speed_at_sms[card.sms(first.grant().sms)] = speeds.front();
      return;
    }
    for (std::size_t i = 0; i < speeds.size(); ++i) finished.watched()[i]->speed = speeds[i];
    record_trial(speeds);
  }

  void record_trial(const std::vector<double>& speeds) {
    std::vector<Trial>& trials = contest().search.trials;
    const auto trial = std::ranges::find(trials, plan.layout, &Trial::layout);
    if (trial == trials.end()) {
      trials.push_back({.layout = plan.layout, .speeds = speeds});
      return;
    }
    std::vector<JobId> drifted;
    for (std::size_t i = 0; plan.question == Question::none && i < speeds.size(); ++i) {
      if (std::abs(std::log(speeds[i] / trial->speeds[i])) > std::log(kDriftFactor))
        drifted.push_back(field.contenders[i]);
    }
    if (drifted.empty()) {
      contest().drifting_windows = 0;
      const double weight = 1.0 / std::min(++trial->windows, kLongestAverage);
      for (std::size_t i = 0; i < speeds.size(); ++i) trial->speeds[i] = std::lerp(trial->speeds[i], speeds[i], weight);
    } else if (++contest().drifting_windows >= kDriftWindows) {
      for (const JobId id : drifted) forget_job(tenants.at(id));
      contest() = {};
    }
  }

  void give_up() {
    if (plan.question != Question::trial) return;
    // A layout under which some job finishes next to nothing is as bad as one can be.
    record_trial(std::vector<double>(plan.layout.size(), 0.0));
  }

  void forget_job(Tenant& tenant) {
    tenant.baseline.reset();
    tenant.profile = {};
  }

  // Its speeds there were measured against another baseline.
  void forget_contests_of(JobId id) {
    const double spent = contest().search.seconds;
    std::erase_if(contests, [&](const auto& entry) { return std::ranges::count(entry.first.contenders, id) > 0; });
    if (std::ranges::count(field.contenders, id) > 0) contest().search.seconds = spent;
  }
};

CardScheduler::CardScheduler(Card card, UsageMeter& meter)
    : state_(std::make_unique<State>(State{.card = std::move(card), .meter = &meter})) {}

CardScheduler::~CardScheduler() = default;

void CardScheduler::check(std::optional<JobId> id, SmNeed need) const {
  const Card& card = state_->card;
  if (need.min > card.sms()) {
    throw UserError(fmt::format("GPU {} has {} SMs, not {}; ask for fewer", card.index, card.sms(), need.min));
  }
  std::vector<SmNeed> needs{need};
  int promised = 0;
  for (const auto& [other, tenant] : state_->tenants) {
    if (other == id || !tenant.need) continue;
    needs.push_back(*tenant.need);
    promised += tenant.need->min;
  }
  if (!shares_fit(card, needs)) {
    throw UserError(fmt::format(
        "GPU {} cannot give {} SMs: other jobs were promised {} of its {}, and shares round up to groups of {}; "
        "ask for fewer, or resize one of those jobs",
        card.index, need.min, promised, card.sms(), card.group_sms.front()));
  }
}

void CardScheduler::add(JobId id, JobBlock& block, std::optional<SmNeed> need, Profile remembered,
                        Clock::time_point now) {
  if (need) check(id, *need);
  state_->tenants.try_emplace(id, id, block, need, std::move(remembered), now).first->second.alone_credit =
      kAloneCredit;
  state_->replan(now);
}

void CardScheduler::resize(JobId id, std::optional<SmNeed> need, Clock::time_point now) {
  if (need) check(id, *need);
  Tenant& tenant = state_->tenants.at(id);
  tenant.need = need;
  state_->replan(now);
  tenant.time_resize(now);
}

void CardScheduler::remove(JobId id, Clock::time_point now) {
  state_->probe.reset();
  state_->forget_contests_of(id);
  state_->baseline_arenas.erase(id);
  state_->tenants.erase(id);
  state_->replan(now);
}

void CardScheduler::forget(Clock::time_point now) {
  state_->probe.reset();
  state_->contests.clear();
  for (auto& [id, tenant] : state_->tenants) {
    state_->forget_job(tenant);
    tenant.alone_credit = kAloneCredit;
  }
  state_->replan(now);
}

Clock::duration CardScheduler::tick(Clock::time_point now) {
  State& state = *state_;
  bool changed = state.charge(now - state.ticked_at.value_or(now));
  state.ticked_at = now;
  for (auto& [id, tenant] : state.tenants) changed |= tenant.observe(now);
  if (state.probe) {
    const Probe::Outcome outcome = state.probe->advance(now);
    if (outcome == Probe::Outcome::measured) state.learn(*state.probe);
    if (outcome == Probe::Outcome::timed_out) state.give_up();
    if (outcome != Probe::Outcome::running) {
      state.probe.reset();
      changed = true;
    }
  }
  if (changed) state.replan(now);
  if (state.plan.question != Question::none) return 4ms;
  return state.tenants.size() > 1 ? 10ms : 100ms;
}

JobShare CardScheduler::share(JobId id) const {
  const Tenant& tenant = state_->tenants.at(id);
  return {.sms = tenant.grant().sms,
          .busy = tenant.activity() != Activity::idle,
          .reason = tenant.reason,
          .speed = tenant.speed,
          .resize_ms = tenant.resize_ms(),
          .profile = tenant.profile};
}

CardReport CardScheduler::report() const {
  CardReport report{.settled = state_->plan.question == Question::none, .busy_jobs = state_->field.contenders};
  const auto found = state_->contests.find(state_->field);
  if (found == state_->contests.end()) return report;
  const Contest& contest = found->second;
  report.settle_s = contest.settle_s;
  for (const Trial& trial : contest.search.trials) {
    TrialReport& row = report.trials.emplace_back(TrialReport{.speeds = trial.speeds});
    for (const SmRange range : trial.layout) row.sms.push_back(state_->card.sms(range));
    row.chosen = trial.layout == contest.search.chosen;
  }
  return report;
}

}  // namespace cotenant
