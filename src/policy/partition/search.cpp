#include "policy/partition/search.hpp"

#include <cmath>
#include <utility>

#include "policy/partition/merit.hpp"

namespace cotenant {
namespace {

// A smaller lead is not worth leaving plain sharing for, however well it is measured.
constexpr double kLeastGain = 0.01;
constexpr double kGrossGain = 0.2;
constexpr double kFirstNoise = 0.03;
constexpr double kLeastNoise = 0.005;
// Later windows weigh at least one in this many, so that averages follow slow change.
constexpr int kLongestAverage = 10;
// After this long a trial counts for only one window.
constexpr double kStaleAfterS = 10;
constexpr double kHopePerS = 0.004;
// A job whose pace is off by this factor, in this many windows running, is doing something else now.
constexpr double kOtherWorkFactor = 1.3;
constexpr int kOtherWorkWindows = 3;
constexpr std::size_t kMostTrials = 64;

double log_ratio(const Pace& pace, const Pace& other) { return std::log(pace.launches_per_s / other.launches_per_s); }

bool are_like(const std::vector<Pace>& paces, const std::vector<Pace>& others) {
  return std::ranges::equal(paces, others, &Pace::is_like);
}

std::vector<double> product(std::span<const double> first, std::span<const double> second) {
  std::vector<double> result(first.size());
  std::ranges::transform(first, second, result.begin(), std::multiplies{});
  return result;
}

double sum(std::span<const double> values) { return std::reduce(values.begin(), values.end()); }

}  // namespace

std::vector<double> ratios_of(const std::vector<Pace>& paces, const std::vector<Pace>& reference) {
  std::vector<double> ratios(paces.size());
  std::ranges::transform(paces, reference, ratios.begin(), std::divides{}, &Pace::launches_per_s,
                         &Pace::launches_per_s);
  return ratios;
}

Search::Search(std::size_t jobs, SmRange free_sms)
    : trials_{{{.jobs = std::vector(jobs, Allocation{free_sms})}, std::vector(jobs, 1.0), 1}},
      variances_(jobs, kFirstNoise * kFirstNoise) {}

bool Search::has_tried(const Candidate& candidate) const {
  return std::ranges::count(trials_, candidate, &Trial::candidate) > 0;
}

const Trial* Search::best_of(const CandidateKind& kind) const {
  if (chosen().candidate.kind == &kind) return &chosen();
  const Trial* best = nullptr;
  for (const Trial& trial : trials_) {
    if (trial.candidate.kind == &kind && (best == nullptr || gain_of(trial.ratios) > gain_of(best->ratios)))
      best = &trial;
  }
  return best;
}

bool Search::starves_a_job() const {
  for (std::size_t i = 0; i < alone_.size(); ++i) {
    if (usual_[i].launches_per_s < floor_of(alone_.size()) * alone_[i].value_or(0)) return true;
  }
  return false;
}

double Search::throughput_gain_of(std::span<const double> ratios) const {
  if (!speeds_.empty()) return sum(product(speeds_, ratios)) / sum(speeds_) - 1;
  double logarithms = 0;
  for (const double ratio : ratios) logarithms += std::log(ratio);
  return std::expm1(logarithms / static_cast<double>(ratios.size()));
}

double Search::gain_of(std::span<const double> ratios) const {
  if (speeds_.empty()) return throughput_gain_of(ratios);
  return (worth(product(speeds_, ratios)) - worth(speeds_)) / sum(speeds_);
}

std::vector<std::size_t> Search::take_reference(const std::vector<Pace>& paces,
                                                std::span<const std::optional<double>> alone) {
  const std::vector<std::size_t> changed = follow(paces);
  const bool has_changed = !changed.empty();
  alone_.assign(alone.begin(), has_changed ? alone.begin() : alone.end());
  speeds_.resize(std::ranges::count(alone_, std::optional<double>()) == 0 ? alone_.size() : 0);
  for (std::size_t i = 0; i < speeds_.size(); ++i)
    speeds_[i] = std::min(1.0, usual_[i].launches_per_s / alone[i].value());
  const std::size_t was_chosen = chosen_;
  if (has_changed) pending_.reset();
  if (are_like(before_, paces) && !has_changed) judge(paces);
  interrupt();
  if (chosen_ == was_chosen) before_ = paces;
  return changed;
}

std::vector<std::size_t> Search::follow(const std::vector<Pace>& paces) {
  constexpr double kNewest = 0.25;
  if (usual_.empty()) usual_ = paces;
  std::vector<std::size_t> strange;
  for (std::size_t i = 0; i < paces.size(); ++i) {
    if (paces[i].is_like(usual_[i]) && std::abs(log_ratio(paces[i], usual_[i])) < std::log(kOtherWorkFactor)) {
      usual_[i].launches_per_s = std::lerp(usual_[i].launches_per_s, paces[i].launches_per_s, kNewest);
    } else {
      strange.push_back(i);
    }
  }
  strange_windows_ = strange.empty() ? 0 : strange_windows_ + 1;
  // While nothing has been tried, there is nothing to lose by starting afresh.
  const bool has_trials = trials_.size() > 1;
  if (strange_windows_ < (has_trials ? kOtherWorkWindows : 1)) return {};
  strange_windows_ = 0;
  usual_ = paces;
  if (!has_trials) return {};
  const Trial kept = chosen();
  trials_.resize(1);
  if (chosen_ != 0) {
    trials_.front() = {plain().candidate, kept.ratios};
    trials_.push_back(kept);
    chosen_ = 1;
  }
  return strange;
}

void Search::note_attempt(const Candidate& candidate) {
  constexpr int kMostAttempts = 4;
  constexpr double kRatioOfLoser = 0.9;
  if (has_tried(candidate)) return;
  attempts_ = {candidate, attempts_.first == candidate ? attempts_.second + 1 : 1};
  if (attempts_.second < kMostAttempts) return;
  trials_.push_back({candidate, std::vector(candidate.jobs.size(), kRatioOfLoser), 0, age_s_});
  attempts_ = {};
}

bool Search::is_full() const { return trials_.size() >= kMostTrials; }

void Search::take_trial(const Candidate& candidate, const std::vector<Pace>& paces) {
  if (!are_like(before_, paces)) return;
  pending_.emplace(candidate, paces);
  // No drift explains such a lead, and a second reference would starve the job again.
  const std::vector<double> ratios = ratios_of(paces, before_);
  if (!starves_a_job() || has_tried(candidate) || gain_of(ratios) < kGrossGain) return;
  trials_.push_back({candidate, ratios, 1, age_s_});
  choose(trials_.size() - 1);
  interrupt();
}

void Search::interrupt() {
  // One reference is too few to win by, but is enough not to pay for the same loss again.
  if (pending_ && !has_tried(pending_->first)) {
    const std::vector<double> ratios = ratios_of(pending_->second, before_);
    if (gain_of(ratios) < -kFirstNoise) trials_.push_back({pending_->first, ratios, 1, age_s_});
  }
  before_.clear();
  pending_.reset();
}

const std::vector<Pace>* Search::reference() const {
  return before_.empty() || strange_windows_ > 0 ? nullptr : &before_;
}

void Search::judge(const std::vector<Pace>& after) {
  // The two references differ by the noise of two windows. A trial has that of one, and of the mean of two.
  constexpr double kOfTheirVariance = 0.75;
  const double weight = 1.0 / std::min(++references_ + 1, kLongestAverage);
  std::vector<double> noise;
  for (std::size_t i = 0; i < after.size(); ++i) {
    const double seen = kOfTheirVariance * std::pow(log_ratio(after[i], before_[i]), 2);
    variances_[i] = std::lerp(variances_[i], seen, weight);
    noise.push_back(std::sqrt(std::max({variances_[i], seen, kLeastNoise * kLeastNoise})));
  }
  if (!pending_) return;

  const auto& [candidate, paces] = *pending_;
  if (!has_tried(candidate)) trials_.push_back({candidate, chosen().ratios});
  const auto trial = std::ranges::find(trials_, candidate, &Trial::candidate);
  const bool is_stale = age_s_ - std::exchange(trial->measured_at_s, age_s_) > kStaleAfterS;
  trial->windows = 1 + (is_stale ? std::min(trial->windows, 1) : trial->windows);
  for (std::size_t i = 0; i < paces.size(); ++i) {
    const double measured = std::midpoint(log_ratio(paces[i], before_[i]), log_ratio(paces[i], after[i]));
    const double newest = 1.0 / std::min(trial->windows, kLongestAverage);
    trial->ratios[i] = std::exp(std::lerp(std::log(trial->ratios[i]), measured, newest));
  }
  if (wins(*trial, noise)) choose(trial - trials_.begin());
}

// It must lead even if every job's ratio is in truth lower by some standard errors. Plain sharing needs only to lead.
bool Search::wins(const Trial& trial, std::span<const double> noise) const {
  const bool is_plain = &trial == &plain();
  const double errors = trial.windows == 1 ? 4 : is_plain ? 0 : 2;
  const auto samples = static_cast<double>(std::min(trial.windows, kLongestAverage) * noise.size());
  std::vector<double> at_worst = trial.ratios;
  for (std::size_t i = 0; i < noise.size(); ++i) at_worst[i] *= std::exp(-errors * noise[i] / std::sqrt(samples));
  return gain_of(at_worst) > (is_plain ? 0 : kLeastGain);
}

void Search::choose(std::size_t index) {
  const Trial winner = trials_[index];
  trials_[std::exchange(chosen_, index)].measured_at_s = age_s_;
  for (Trial& trial : trials_) {
    for (std::size_t i = 0; i < usual_.size(); ++i) trial.ratios[i] /= winner.ratios[i];
    trial.windows = std::min(trial.windows, 1);  // none was measured against this one
  }
  for (std::size_t i = 0; i < usual_.size(); ++i) usual_[i].launches_per_s *= winner.ratios[i];
  if (!speeds_.empty()) speeds_ = product(speeds_, winner.ratios);
}

const Trial* Search::to_confirm(int most_windows) const {
  if (plain().windows == 0) return &plain();
  const Trial* best = nullptr;
  for (const Trial& trial : trials_) {
    const double least = best != nullptr ? gain_of(best->ratios) : &trial == &plain() ? 0 : kLeastGain;
    if (&trial != &chosen() && trial.windows < most_windows && gain_of(trial.ratios) > least) best = &trial;
  }
  return best;
}

const Trial* Search::to_retry() const {
  const auto hope = [this](const Trial& trial) {
    if (&trial == &chosen()) return -std::numeric_limits<double>::infinity();
    return std::max(-1.0, gain_of(trial.ratios)) +
           (&trial == &plain() ? 2 : 1) * kHopePerS * (age_s_ - trial.measured_at_s);
  };
  const Trial& best = *std::ranges::max_element(trials_, {}, hope);
  return hope(best) > kLeastGain ? &best : nullptr;
}

}  // namespace cotenant
