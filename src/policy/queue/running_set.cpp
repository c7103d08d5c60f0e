#include "policy/queue/running_set.hpp"

#include <algorithm>
#include <functional>
#include <span>

#include "core/those.hpp"
#include "policy/queue/allowance.hpp"
#include "policy/queue/width.hpp"

namespace cotenant {
namespace {

bool is_among(const Line& line, const Claim* claim) { return std::ranges::count(line, claim) > 0; }

Line of_sweep(const Line& line, JobId sweep) {
  return those(line, [sweep](const Claim* claim) { return claim->sweep == sweep; });
}

// Nothing says which of the two is the shorter, so a pause would be as likely to raise the mean as to lower it.
bool are_undecided(const Claim& first, const Claim& other) {
  constexpr double kMuchOlder = 4;
  return first.is_guess() && other.is_guess() && first.job->priority == other.job->priority &&
         came_together(*first.job, *other.job) && !first.job->isolated && !other.job->isolated &&
         other.job->estimate.remaining_s < kMuchOlder * std::max(first.job->estimate.remaining_s, first.job->work_s);
}

// A sweep competes through its first job, which then brings as many of the rest as the card has use for.
Line choose_by_sweep(const Card& card, const Line& line, const Line& residents, const Backlog& backlog,
                     Company& company, Widths& widths) {
  const Line in_mps = those(line, [](const Claim* claim) { return !claim->job->isolated; });
  const auto likes_from = [&](const Claim* claim) {
    return claim->job->isolated ? Line{claim} : of_sweep(in_mps, claim->sweep);
  };
  const Line firsts = those(line, [&](const Claim* claim) { return likes_from(claim).front() == claim; });
  const Line partners = company.choose(card, firsts, backlog.jobs + static_cast<double>(line.size() - firsts.size()));
  Line chosen;
  for (const Claim* first : firsts) {
    if (!is_among(partners, first) && !are_undecided(*line.front(), *first)) continue;
    Line likes = likes_from(first);
    const auto waiting = backlog.of_sweep.find(first->sweep);
    const double to_come = waiting == backlog.of_sweep.end() ? 0 : waiting->second;
    const Line active = those(of_sweep(residents, first->sweep),
                              [](const Claim* claim) { return claim->job->has_started() && claim->is_active; });
    const Places places = places_for(widths, likes, active.size() + static_cast<std::size_t>(to_come));
    for (const Claim* later : std::span(likes).subspan(places.ahead)) later->verdict->fills_gaps = true;
    likes.resize(places.running);
    chosen.insert(chosen.end(), likes.begin(), likes.end());
  }
  return chosen;
}

// A job that will end before a search could find a good way to share goes first, and its partners fill its gaps.
// Nothing is timed alone meanwhile, since that would hold it.
void put_first_ahead(const Line& chosen, const Line& residents) {
  constexpr double kSearchS = 5;
  const Line behind = those(chosen, [&](const Claim* claim) { return claim->sweep != chosen.front()->sweep; });
  if (behind.empty() || chosen.front()->is_guess() || chosen.front()->job->estimate.remaining_s >= kSearchS) return;
  for (const Claim* claim : behind) claim->verdict->fills_gaps = true;
  for (const Claim* claim : residents) claim->verdict->needs_pace = false;
}

}  // namespace

void choose_running(const Card& card, const Line& residents, const Backlog& backlog, Company& company, Widths& widths) {
  // An urgent job comes and goes by the millisecond, and takes what it needs without the queue's help.
  const Line jobs = those(residents, [](const Claim* claim) {
    const OrderJob& job = *claim->job;
    return job.has_started() && claim->wants_gpu() && !job.urgent && claim->verdict->why != Why::own_devices &&
           ((!job.warming_up && !is_growing(claim)) || claim->is_exempt());
  });
  const auto cannot_pause = [](const Claim* claim) { return claim->is_exempt() || claim->job->must_run; };
  const Line line = those(jobs, std::not_fn(cannot_pause));
  Line chosen = choose_by_sweep(card, line, residents, backlog, company, widths);
  // One queued job runs beside foreground jobs, which may never end.
  if (line.size() < jobs.size() && !chosen.empty()) chosen.resize(1);
  std::ranges::copy_if(jobs, std::back_inserter(chosen), cannot_pause);
  const bool none_would_gain = std::ranges::all_of(chosen, &Claim::is_unhindered);
  const auto may_join = [&](const Claim* claim) {
    return !is_among(chosen, claim) && (none_would_gain || fills_idle_time(chosen, *claim));
  };
  // From the front each time, since one that joins from another domain may let an earlier one in.
  for (auto next = std::ranges::find_if(line, may_join); next != line.end();
       next = std::ranges::find_if(line, may_join))
    chosen.push_back(*next);
  if (line.size() == jobs.size()) put_first_ahead(chosen, residents);
  for (const Claim* claim : jobs) {
    Verdict& verdict = *claim->verdict;
    if (cannot_pause(claim)) {
      verdict.why = claim->is_exempt() ? Why::exempt : Why::frees_memory;
    } else if (claim == line.front()) {
      verdict.why = Why::first;
    } else if (verdict.other = line.front()->job->id; is_among(chosen, claim)) {
      verdict.why = Why::beside;
    } else {
      verdict.action = Action::pause;
      verdict.why = of_sweep(chosen, claim->sweep).empty() ? Why::behind : Why::sweep;
    }
  }
}

}  // namespace cotenant
