#include "daemon/event_loop.hpp"

#include <array>
#include <cstdio>
#include <ctime>

#include "core/text.hpp"

namespace cotenant {

void log_line(const std::string& text) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> date{};
  std::strftime(date.data(), date.size(), "%FT%TZ", gmtime_r(&now, &parts));
  std::fprintf(stderr, "%s %s\n", date.data(), printable(text).c_str());
}

}  // namespace cotenant
