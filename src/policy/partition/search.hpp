// What has been measured of one set of auto-sized jobs, and the one rule by which a way of sharing wins.
//
// A candidate runs for one window, between two under the present choice, so that drift cancels. Each job's pace in it
// is divided by that in the other two. Those ratios need no speed alone, so nothing has to be stopped to learn them.
#pragma once

#include <span>

#include "core/snapshot.hpp"
#include "policy/partition/progress_window.hpp"

namespace cotenant {

struct Trial {
  Candidate candidate;
  std::vector<double> ratios;  // of each job's pace to that under the present choice
  int windows = 0;
  double measured_at_s = 0;
};

[[nodiscard]] std::vector<double> ratios_of(const std::vector<Pace>& paces, const std::vector<Pace>& reference);

class Search {
 public:
  Search(std::size_t jobs, SmRange free_sms);

  // The first is plain sharing.
  [[nodiscard]] const std::vector<Trial>& trials() const { return trials_; }
  [[nodiscard]] const Trial& plain() const { return trials_.front(); }
  [[nodiscard]] const Trial& chosen() const { return trials_[chosen_]; }
  [[nodiscard]] bool has_tried(const Candidate& candidate) const;
  // The present choice if it is of that kind, since any better one has yet to win. Null if none has been tried.
  [[nodiscard]] const Trial* best_of(const CandidateKind& kind) const;

  // Of the jobs under the present choice, over their speeds alone. Empty unless all of those are known.
  [[nodiscard]] const std::vector<double>& speeds() const { return speeds_; }
  // One whose speed alone is known, whether or not the others' are.
  [[nodiscard]] bool starves_a_job() const;
  // What these ratios would add, as a part of the present throughput. Where the speeds are known, that is their sum,
  // and `gain_of` also counts the floor. Where not, it is the ratios' geometric mean, which starves nobody.
  [[nodiscard]] double throughput_gain_of(std::span<const double> ratios) const;
  [[nodiscard]] double gain_of(std::span<const double> ratios) const;

  void pass(double seconds) { age_s_ += seconds; }
  // A window under the present choice, and the jobs' launches a second alone, where known.
  // Returns the jobs whose pace has changed for good, in which case the earlier trials are dropped.
  std::vector<std::size_t> take_reference(const std::vector<Pace>& paces, std::span<const std::optional<double>> alone);
  // Before each trial. A candidate whose windows keep being spoiled counts as a loser, so that others get their turn.
  void note_attempt(const Candidate& candidate);
  [[nodiscard]] bool is_full() const;
  // A window under a candidate. It is judged when the next reference comes.
  void take_trial(const Candidate& candidate, const std::vector<Pace>& paces);
  // Something has come between two windows, so that they cannot be compared.
  void interrupt();
  // The latest reference, if a trial may follow it.
  [[nodiscard]] const std::vector<Pace>* reference() const;

  // These name a candidate to measure again. The first is one that leads but has not yet won, in fewer than that many
  // windows. The second is the most hopeful one, of which age makes any hopeful in the end.
  [[nodiscard]] const Trial* to_confirm(int most_windows) const;
  [[nodiscard]] const Trial* to_retry() const;

 private:
  void judge(const std::vector<Pace>& after);
  [[nodiscard]] bool wins(const Trial& trial, std::span<const double> noise) const;
  void choose(std::size_t index);
  std::vector<std::size_t> follow(const std::vector<Pace>& paces);

  std::vector<Trial> trials_;
  std::size_t chosen_ = 0;
  double age_s_ = 0;
  std::vector<Pace> usual_;  // under the present choice
  std::vector<std::optional<double>> alone_;
  std::vector<double> speeds_;
  std::vector<double> variances_;       // of the logarithm of each job's ratio in one trial
  int references_ = 0;                  // from which those were learned
  int strange_windows_ = 0;             // in a row, whose paces were far from the usual ones
  std::pair<Candidate, int> attempts_;  // in a row, of one that has no record
  std::vector<Pace> before_;
  std::optional<std::pair<Candidate, std::vector<Pace>>> pending_;
};

}  // namespace cotenant
