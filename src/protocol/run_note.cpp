#include "protocol/run_note.hpp"

#include "core/files.hpp"
#include "core/text.hpp"

namespace cotenant {

void RunNote::write(const std::filesystem::path& file) const {
  const std::string ending = exit_code ? std::to_string(*exit_code) : "running";
  replace_file(file, join({std::to_string(command.pid), std::to_string(command.birth), ending}, " "));
}

RunNote RunNote::read(const std::filesystem::path& file) {
  const auto words = split(read_file(file), " ");
  if (words.size() != 3) return {};
  return {.command = {parse_number<pid_t>(words[0]).value_or(0), parse_number<std::int64_t>(words[1]).value_or(0)},
          .exit_code = parse_number<int>(words[2])};
}

}  // namespace cotenant
