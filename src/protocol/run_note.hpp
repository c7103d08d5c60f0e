#pragma once

#include <filesystem>
#include <optional>

#include "core/process.hpp"

namespace cotenant {

// The exit code when cotenant itself, and not the command, has failed.
inline constexpr int kOwnFailure = 125;

// What `run` knows of its command. It is a file and not a message, so that it holds while there is no daemon.
struct RunNote {
  ProcessId command;
  std::optional<int> exit_code;
  bool operator==(const RunNote&) const = default;

  void write(const std::filesystem::path& file) const;
  static RunNote read(const std::filesystem::path& file);  // empty until the command has started
};

}  // namespace cotenant
