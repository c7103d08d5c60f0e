#pragma once

#include <chrono>

#include "core/process.hpp"
#include "core/quantities.hpp"

namespace cotenant {

// Read from the environment of the command that started the daemon.
struct Settings {
  std::chrono::milliseconds idle_exit = read("COTENANT_IDLE_EXIT", "10m");
  std::chrono::milliseconds grace = read("COTENANT_GRACE", "10s");

 private:
  static std::chrono::milliseconds read(const char* name, const char* fallback) {
    return parse_duration(variable(name).value_or(fallback), name);
  }
};

}  // namespace cotenant
