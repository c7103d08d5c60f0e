#pragma once

#include <array>

#include "policy/partition/progress_window.hpp"

namespace cotenant {

// Times each part of a job's step. Its pace can then be pieced together from moments that are shorter than a step, such
// as those in which it has the card to itself.
class StepTimer {
 public:
  void add(int slot, const Mark& mark);
  // The time until the next mark does not count.
  void break_off();

  [[nodiscard]] Nanoseconds length() const;  // of all that it has timed
  // Empty until it has timed enough. Parts that it has missed are taken from `beside`, which has timed them all under
  // other conditions, and are scaled as the parts that both have are.
  [[nodiscard]] std::optional<Pace> pace(const StepTimer& beside = {}) const;

 private:
  struct Part {
    double seconds = 0;
    double times = 0;  // that it was passed through

    [[nodiscard]] bool is_timed() const { return times >= 0.5; }
  };
  struct Slot {
    std::optional<Mark> last;
    std::uint32_t first_step_launches = 0;
    std::uint32_t step_launches = 0;
    Nanoseconds length{};
    std::array<Part, 32> parts;
  };
  [[nodiscard]] static std::optional<double> step_s(const Slot& slot, const Slot* beside);

  std::map<int, Slot> slots_;
};

}  // namespace cotenant
