#pragma once

#include "core/plan.hpp"
#include "core/usage_meter.hpp"
#include "policy/partition/tenant.hpp"

namespace cotenant {

// Leaves one job alone on the card for a moment, which is too short for the others' users to notice. What takes longer
// to learn is pieced together over several holds. Queued jobs can wait, so among them one hold lasts until it is done.
class Hold {
 public:
  Hold(Topic topic, Tenant& subject, std::span<Tenant* const> jobs, Moment now, bool is_patient = false)
      : topic_(topic), subject_(subject), jobs_(jobs), began_(now), is_patient_(is_patient) {}

  // What it is worth learning of this job alone; empty if there is nothing.
  [[nodiscard]] static std::optional<Topic> topic_for(const Tenant& job, std::span<Tenant* const> jobs, Moment now);
  // Whether the queue needs its pace, and the others can wait for that however many they are.
  [[nodiscard]] static bool is_awaited(const Tenant& job, std::span<Tenant* const> jobs);
  [[nodiscard]] static bool can_time_kernels(const Tenant* job);

  enum class Outcome : std::uint8_t { goes_on, needs_grants, ended };
  Outcome advance(const Card& card, UsageMeter* meter, Moment now);
  // Changes what the plan gives one of the jobs.
  void amend(const Card& card, const Tenant& job, Assignment& assignment, Measure& measure) const;
  [[nodiscard]] Topic topic() const { return topic_; }
  [[nodiscard]] bool is_patient() const { return is_patient_; }
  [[nodiscard]] const Tenant& subject() const { return subject_; }
  // The part of the card's throughput that it is likely to cost just now.
  [[nodiscard]] double cost() const;

 private:
  enum class Stage : std::uint8_t { moving, draining, alone };

  Outcome end(const Card& card, Moment now);

  Topic topic_;
  Tenant& subject_;
  std::span<Tenant* const> jobs_;
  Moment began_;
  bool is_patient_;
  Stage stage_ = Stage::moving;
  std::optional<Moment> stalled_since_;  // when the first of the others ran out of queued work
  bool is_metering_ = false;
};

}  // namespace cotenant
