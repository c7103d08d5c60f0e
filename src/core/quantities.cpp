#include "core/quantities.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <string>

#include "core/error.hpp"
#include "core/text.hpp"

namespace cotenant {
namespace {

// Removes and returns the leading run of these characters.
std::string_view take(std::string_view& text, std::string_view characters) {
  const std::string_view run = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(run.size());
  return run;
}

}  // namespace

ShareRequest::ShareRequest(std::string_view text) : text_(text) {
  const auto parse_bound = [text](std::string_view bound) -> Bound {
    if (bound.ends_with('%')) {
      const double percentage = parse_number<double>(bound.substr(0, bound.size() - 1)).value_or(0);
      if (percentage > 0 && percentage <= 100) return {percentage, true};
    } else if (const int count = parse_number<int>(bound).value_or(0); count > 0) {
      return {static_cast<double>(count), false};
    }
    throw UserError("--sms '" + printable(text) +
                    "' is not a share; give a count of SMs (32), a percentage up to 100 (25%) or a range (16..64)");
  };
  const std::size_t dots = text.find("..");
  min_ = parse_bound(text.substr(0, dots));
  max_ = dots == std::string_view::npos ? min_ : parse_bound(text.substr(dots + 2));
}

int ShareRequest::Bound::sms(int card_sms) const {
  return static_cast<int>(is_percentage ? std::max(1.0, std::ceil(amount * card_sms / 100)) : amount);
}

SmNeed ShareRequest::on_card(int card_sms) const {
  const int min = min_.sms(card_sms);
  const int max = max_.sms(card_sms);
  if (min > max) {
    throw UserError("--sms has a minimum of " + std::to_string(min) + " SMs above its maximum of " +
                    std::to_string(max) + "; put the smaller first, as in 16..64");
  }
  if (min > card_sms) {
    throw UserError("--sms asks for " + std::to_string(min) + " SMs, but the card has " + std::to_string(card_sms) +
                    "; ask for at most that many");
  }
  return {min, std::min(max, card_sms)};
}

std::chrono::milliseconds parse_duration(std::string_view text, std::string_view what) {
  static const std::map<std::string_view, double> kUnitMs = {{"ms", 1},     {"s", 1e3},   {"sec", 1e3}, {"m", 60e3},
                                                             {"min", 60e3}, {"h", 3.6e6}, {"d", 86.4e6}};
  constexpr double kLongestMs = 30 * 86.4e6;

  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  std::string_view rest = lower;
  double total_ms = 0;
  do {
    const auto amount = parse_number<double>(take(rest, "0123456789."));
    take(rest, " ");
    const auto unit = kUnitMs.find(take(rest, "abcdefghijklmnopqrstuvwxyz"));
    take(rest, " ");
    if (!amount || unit == kUnitMs.end() || total_ms + *amount * unit->second > kLongestMs) {
      throw UserError(std::string(what) + " '" + printable(text) +
                      "' is not a time of up to 30 days; give one with a unit, such as 500ms, 90s or 1h30m");
    }
    total_ms += *amount * unit->second;
  } while (!rest.empty());
  return std::chrono::milliseconds(std::llround(total_ms));
}

}  // namespace cotenant
