// Quantities as users type them. Each parser throws a UserError that shows the right spelling.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "core/job.hpp"

namespace cotenant {

// What --sms said. A percentage becomes SMs only once the card is known.
class ShareRequest {
 public:
  explicit ShareRequest(std::string_view text);

  [[nodiscard]] const std::string& text() const { return text_; }

  // Throws UserError if the minimum is more than the card has. A larger maximum means all of it.
  [[nodiscard]] SmNeed on_card(int card_sms) const;

 private:
  struct Bound {
    double amount = 0;
    bool is_percentage = false;
    [[nodiscard]] int sms(int card_sms) const;
  };
  std::string text_;
  Bound min_;
  Bound max_;
};

// "90s", "1h30m", "250 ms". `what` names the option or variable that held the text.
std::chrono::milliseconds parse_duration(std::string_view text, std::string_view what);

}  // namespace cotenant
