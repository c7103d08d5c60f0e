#include "daemon/card_scheduler.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/error.hpp"
#include "daemon/contests.hpp"
#include "daemon/probe.hpp"
#include "daemon/task_book.hpp"
#include "daemon/tenant.hpp"
#include "policy/corun_model.hpp"
#include "policy/planner.hpp"
#include "policy/shares.hpp"

namespace cotenant {
namespace {

using namespace std::chrono_literals;
using Clock = CardScheduler::Clock;

// A pace alone holds for one arena, so none is measured while the stated shares keep changing.
constexpr auto kSteadyArena = 300ms;

}  // namespace

struct CardScheduler::State {
  Card card;
  UsageMeter* meter;
  std::map<JobId, Tenant> tenants;
  Contests contests{card.spelled_out(kWholeCard)};
  TaskBook tasks{card};
  Plan plan;
  std::optional<Probe> probe;  // points into `tenants`, at contenders only
  Clock::time_point arena_steady_at;
  std::optional<Clock::time_point> ticked_at;
  std::optional<Economy> economy;

  [[nodiscard]] const Field& field() const { return contests.field(); }

  [[nodiscard]] bool has_urgent_jobs() const {
    return std::ranges::any_of(tenants, [](const auto& entry) { return entry.second.is_urgent; });
  }

  [[nodiscard]] bool may_run_alone(const Tenant& tenant, Clock::time_point now) const {
    if (now < arena_steady_at) return false;
    if (!tenant.alone_credit.is_spent()) return true;
    // Long kernels take longer to measure than the credit lasts. Such a job may finish while it keeps working.
    return probe && tenant.id == plan.subject && tenant.activity() == Activity::busy &&
           now - tenant.marked_at() < AloneCredit::kFull && tenant.alone_credit.may_overdraw();
  }

  void replan(Clock::time_point now) {
    Snapshot view{.card = card};
    Field next_field;
    for (const auto& [id, tenant] : tenants) {
      view.jobs.push_back({.id = id,
                           .need = tenant.need,
                           .activity = tenant.activity(),
                           .profile = tenant.profile,
                           .pause = tenant.pause,
                           .rhythm = tenant.rhythm_meter.rhythm(),
                           .memory_speed = tenant.memory_speed,
                           .is_urgent = tenant.is_urgent,
                           .has_twins = tenant.has_twins()});
      tenant.add_guess_to(view.jobs.back(), card);
      if (view.jobs.back().is_contender()) next_field.contenders.push_back(id);
    }
    next_field.arena = place_shares(view).arena;
    if (next_field.arena != field().arena) arena_steady_at = now + kSteadyArena;
    const bool same_field = next_field == field();
    if (!same_field) {
      probe.reset();
      economy.reset();
      for (auto& [id, tenant] : tenants) tenant.speed.reset();
    }
    contests.enter(std::move(next_field));

    for (JobView& job : view.jobs) {
      Tenant& tenant = tenants.at(job.id);
      job.has_baseline = tenant.baseline && tenant.baseline_arena == field().arena;
      job.may_run_alone = tenant.may_run_alone = may_run_alone(tenant, now);
      // The search that follows the wait for credit needs all of its time.
      if (job.is_contender() && !job.has_baseline && tenant.alone_credit.is_spent() && !job.may_run_alone) {
        contests.restart();
      }
    }
    view.search = contests.present().search;
    if (economy && economy->trial >= view.search.trials.size()) economy.reset();
    if (economy && economy->trial) view.thrifty = view.search.trials[*economy->trial].layout;
    view.is_measuring = same_field && plan.question != Question::none;

    Plan next = make_plan(view);
    validate(next, view);
    const bool is_new = next.question != plan.question || next.subject != plan.subject || next.layout != plan.layout ||
                        next.narrow_groups != plan.narrow_groups || next.first_percent != plan.first_percent;
    if (is_new) probe.reset();
    plan = std::move(next);
    if (plan.question == Question::none && !plan.layout.empty() && !view.thrifty) contests.choose(plan);
    publish(now);
    if (is_new) recall_speeds();
    if (!probe) start_probe(now);
  }

  void publish(Clock::time_point now) {
    const auto active =
        std::ranges::count_if(tenants, [](const auto& entry) { return entry.second.activity() != Activity::idle; });
    const bool takes_turns = has_urgent_jobs();
    auto assignment = plan.assignments.begin();
    for (auto& [id, tenant] : tenants) {
      const bool has_company = active > (tenant.activity() == Activity::idle ? 0 : 1);
      Watch watch = has_company || economy ? Watch::progress : Watch::launches;
      const int narrow_groups = field().has(id) ? plan.narrow_groups : 0;
      if (narrow_groups != 0) watch = Watch::phases;
      if (id == plan.subject && plan.question == Question::curve_point) watch = Watch::curves;
      // A measurement that goes on keeps its own setting.
      if (probe && id == plan.subject) watch = tenant.grant().watch;
      if (takes_turns) watch = Watch::turns;
      const std::uint32_t before = tenant.grant().epoch;
      tenant.publish(assignment->sms, watch, assignment->held, now, narrow_groups, assignment->sm_percent);
      if (tenant.grant().epoch != before && field().has(id)) probe.reset();
      const TaskBook::Standing* task = tenant.pause ? nullptr : tasks.standing(id);
      tenant.give_reason(task != nullptr ? task->reason : assignment->reason, card, now);
      if (plan.layout.empty() || tenant.need || tenant.activity() == Activity::idle) tenant.speed.reset();
      ++assignment;
    }
  }

  // Until a window under the new plan is over, the last trial's speeds would stand for it.
  void recall_speeds() {
    const Trial* trial = contests.trial_of(plan);
    for (std::size_t i = 0; trial != nullptr && i < trial->speeds.size(); ++i) {
      tenants.at(field().contenders[i]).speed = trial->speeds[i];
    }
  }

  void start_probe(Clock::time_point now) {
    if (plan.question == Question::none && plan.layout.empty()) return;
    std::vector<Tenant*> watched;
    std::vector<Tenant*> held;
    for (std::size_t i = 0; i < field().contenders.size(); ++i) {
      Tenant& tenant = tenants.at(field().contenders[i]);
      // Speeds on borrowed SMs say nothing of the layout.
      if (!plan.layout.empty() && tenant.grant().sms != card.simplified(plan.layout[i])) return;
      if (plan.first_percent != 0 && plan.question == Question::none && tenant.activity() != Activity::busy) return;
      (tenant.grant().held ? held : watched).push_back(&tenant);
    }
    // Its kernels are about to be weighed again, which changes the unit of its pace.
    if (plan.question == Question::baseline) tenants.at(plan.subject).baseline.reset();
    const bool wants_usage = plan.question == Question::baseline && card.simplified(field().arena).is_whole_card() &&
                             tenants.at(plan.subject).profile.usage == Usage{};
    probe.emplace(plan.question, std::move(watched), std::move(held), wants_usage ? meter : nullptr, now);
  }

  // As measured, or else as the model has it.
  [[nodiscard]] double present_speed(const Tenant& tenant) const {
    if (tenant.is_waiting()) return 0;
    if (tenant.activity() != Activity::busy || tenant.is_urgent) return 1;
    const SmRange range = tenant.grant().sms;
    const auto sharers = std::ranges::count_if(tenants, [&](const auto& entry) {
      const Tenant& other = entry.second;
      return other.activity() == Activity::busy && !other.is_waiting() && !other.is_urgent &&
             other.grant().sms == range;
    });
    return tenant.speed.value_or(speed_alone(card, tenant.profile, card.sms(range) / static_cast<double>(sharers)));
  }

  void charge(Clock::duration elapsed) {
    const double seconds = std::chrono::duration<double>(elapsed).count();
    if (plan.question != Question::none) contests.count_search_time(seconds);
    for (auto& [id, tenant] : tenants) {
      const double speed = present_speed(tenant);
      tenant.work_s += seconds * speed;
      tenant.recent_speed += std::min(seconds, 1.0) * (speed - tenant.recent_speed);
      if (tenant.grant().watch == Watch::phases) tenant.keep_floor(seconds, field().contenders.size());
      tenant.alone_credit.earn(elapsed);
      if (id == plan.subject) tenant.alone_credit.spend(elapsed);
    }
  }

  // Returns whether the probe has ended.
  bool advance_probe(Clock::time_point now) {
    if (!probe) return false;
    const Probe::Outcome outcome = probe->advance(now);
    if (outcome == Probe::Outcome::running) return false;
    if (outcome == Probe::Outcome::measured) {
      learn(*probe);
    } else if (plan.question == Question::trial) {
      // A layout under which some job finishes next to nothing is as bad as one can be.
      contests.record(plan, std::vector<double>(plan.layout.size(), 0.0));
    }
    probe.reset();
    return true;
  }

  void learn(const Probe& finished) {
    Tenant& first = *finished.watched().front();
    if (plan.question == Question::baseline) {
      contests.forget(first.id);  // its speeds there were measured against another baseline
      first.baseline = first.window.pace();
      first.baseline_arena = field().arena;
      if (finished.usage()) first.profile.usage = *finished.usage();
      return;
    }
    std::vector<double> speeds;
    for (const Tenant* tenant : finished.watched()) {
      speeds.push_back(tenant->window.pace().value() / tenant->baseline.value());
    }
    if (plan.question == Question::curve_point) {
      first.profile.speed_at_sms[card.sms(first.grant().sms)] = speeds.front();
      first.review_kernels();
      return;
    }
    for (std::size_t i = 0; i < speeds.size(); ++i) finished.watched()[i]->speed = speeds[i];
    if (plan.question != Question::trial && economy && economy->is_slowed) return;
    // Speeds swing with slow phases, and lanes follow those by themselves.
    const auto is_slow = [](const Tenant* tenant) { return tenant->rhythm_meter.rhythm() == Rhythm::slow; };
    if (plan.question == Question::trial ||
        (plan.narrow_groups != 0 && std::ranges::any_of(finished.watched(), is_slow))) {
      contests.record(plan, speeds);
      return;
    }
    for (const JobId id : contests.follow(plan, speeds)) tenants.at(id).forget();
  }

  // A job that has moved on to kernels that were never timed is measured alone again. Returns whether one has.
  bool notice_new_kernels(Clock::time_point now) {
    if (plan.layout.empty() || !card.simplified(field().arena).is_whole_card()) return false;
    for (const JobId id : field().contenders) {
      Tenant& tenant = tenants.at(id);
      if (!tenant.alone_credit.can_spare_a_measurement() || !tenant.rhythm_meter.has_strange_kernels(now)) continue;
      tenant.baseline.reset();
      tenant.profile.speed_at_sms.clear();
      probe.reset();
      contests.restart();
      return true;
    }
    return false;
  }

  // Returns whether some job's guessed usage is now to be measured.
  bool retire_guesses(Clock::time_point now) {
    if (plan.layout.empty() || plan.question != Question::none || !card.simplified(field().arena).is_whole_card() ||
        std::ranges::none_of(field().contenders, [&](JobId id) { return tenants.at(id).has_outlived_guess(now); })) {
      return false;
    }
    // All at once, so that one search follows.
    for (const JobId id : field().contenders) {
      if (tenants.at(id).profile.usage.is_guess) tenants.at(id).give_up_guess();
    }
    probe.reset();
    contests.restart();
    return true;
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

std::string CardScheduler::objection_to(const Task& task) const { return state_->tasks.objection(task); }

void CardScheduler::add(JobId id, JobBlock& block, std::optional<SmNeed> need, const Profile& remembered,
                        Clock::time_point now, const Urgency& urgency) {
  if (need) check(id, *need);
  Tenant& tenant = state_->tenants.try_emplace(id, id, block, need, remembered, now).first->second;
  tenant.is_urgent = urgency.is_service || urgency.task;
  if (urgency.is_service) block.terms.write({.role = Role::service});
  if (urgency.task) state_->tasks.add(id, block, *urgency.task);
  state_->replan(now);
}

void CardScheduler::resize(JobId id, std::optional<SmNeed> need, Clock::time_point now) {
  if (need && state_->tasks.standing(id) != nullptr) {
    throw UserError("a real-time job gets the SMs that it needs; leave out --sms");
  }
  if (need) check(id, *need);
  Tenant& tenant = state_->tenants.at(id);
  tenant.need = need;
  state_->economy.reset();
  state_->replan(now);
  tenant.time_resize(now);
}

void CardScheduler::remove(JobId id, Clock::time_point now) {
  if (state_->field().has(id)) state_->probe.reset();
  state_->tenants.erase(id);
  state_->tasks.remove(id);
  state_->replan(now);
  state_->contests.forget(id);
}

void CardScheduler::pause(JobId id, std::string reason, Clock::time_point now) {
  Tenant& tenant = state_->tenants.at(id);
  if (tenant.pause == reason) return;
  tenant.pause = std::move(reason);
  state_->replan(now);
}

void CardScheduler::resume(JobId id, Clock::time_point now) {
  if (std::exchange(state_->tenants.at(id).pause, std::nullopt)) state_->replan(now);
}

void CardScheduler::set_economy(std::optional<Economy> economy, Clock::time_point now) {
  state_->economy = economy;
  state_->probe.reset();
  state_->replan(now);
}

std::optional<Economy> CardScheduler::economy() const { return state_->economy; }

void CardScheduler::restart_paces() {
  for (auto& [id, tenant] : state_->tenants) tenant.energy_window.clear();
}

std::optional<double> CardScheduler::pace(JobId id, Clock::duration length) const {
  const ProgressWindow& window = state_->tenants.at(id).energy_window;
  return window.covers(length) ? window.pace() : std::nullopt;
}

void CardScheduler::learn_usage(JobId id, const Usage& usage) { state_->tenants.at(id).profile.usage = usage; }

void CardScheduler::forget(Clock::time_point now) {
  state_->economy.reset();
  state_->probe.reset();
  state_->contests.forget_all();
  for (auto& [id, tenant] : state_->tenants) {
    tenant.forget();
    tenant.forget_kernels();
    tenant.alone_credit = {};
  }
  state_->replan(now);
}

Clock::duration CardScheduler::tick(Clock::time_point now) {
  State& state = *state_;
  state.charge(now - state.ticked_at.value_or(now));
  state.ticked_at = now;
  bool changed = state.tasks.observe();
  for (auto& [id, tenant] : state.tenants) changed |= tenant.observe(now);
  changed |= state.advance_probe(now) || state.notice_new_kernels(now) || state.retire_guesses(now);
  for (const auto& [id, tenant] : state.tenants) changed |= tenant.may_run_alone != state.may_run_alone(tenant, now);
  if (changed) state.replan(now);
  if (state.plan.question != Question::none) return 4ms;
  return state.tenants.size() > 1 ? 10ms : 100ms;
}

JobShare CardScheduler::share(JobId id) const {
  const Tenant& tenant = state_->tenants.at(id);
  const TaskBook::Standing* task = state_->tasks.standing(id);
  return {.sms = tenant.grant().sms,
          .busy = tenant.demand() != Activity::idle,
          .has_work = tenant.demand() == Activity::busy,
          .paused = tenant.pause.has_value(),
          .reason = tenant.reason,
          .speed = tenant.speed,
          .resize_ms = tenant.resize_ms(),
          .profile = tenant.profile,
          .work_s = tenant.work_s,
          .expected_speed = tenant.speed.value_or(tenant.recent_speed),
          .band_sms = task != nullptr && task->is_admitted ? std::optional(task->sms) : std::nullopt,
          .refusal = task != nullptr ? task->refusal : "",
          .band = task != nullptr ? task->band : kWholeCard};
}

CardReport CardScheduler::report() const {
  const Field& field = state_->field();
  const bool has_a_choice =
      field.contenders.size() > 1 && std::cmp_less_equal(field.contenders.size(), field.arena.groups());
  // A plan may ask nothing because it is waiting to be allowed to measure.
  const bool has_chosen = state_->plan.question == Question::none && !state_->plan.layout.empty();
  CardReport report{.settled = has_chosen || !has_a_choice || state_->has_urgent_jobs(), .busy_jobs = field.contenders};
  const Contest& contest = state_->contests.present();
  report.settle_s = contest.settle_s;
  for (const Trial& trial : contest.search.trials) {
    TrialReport& row = report.trials.emplace_back(TrialReport{.speeds = trial.speeds});
    for (const SmRange range : trial.layout) row.sms.push_back(state_->card.sms(range));
    row.chosen =
        trial.layout == contest.search.chosen && contest.search.chosen_lanes == 0 && contest.search.chosen_percent == 0;
  }
  for (const Trial& trial : contest.search.lane_trials) {
    const int narrow = state_->card.sms(SmRange::of(0, trial.narrow_groups));
    report.lane_trials.push_back({.sms = {narrow, state_->card.sms() - narrow},
                                  .speeds = trial.speeds,
                                  .chosen = trial.narrow_groups == contest.search.chosen_lanes});
  }
  return report;
}

}  // namespace cotenant
