// All that commands print passes through here, so that no user's text reaches a terminal raw.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/job.hpp"

namespace cotenant::cli {

using Table = std::vector<std::vector<std::string>>;

void print_line(const std::string& text);
void print_table(const Table& rows);
void print_json(const std::string& report);
void complain(const std::string& text);  // "cotenant: TEXT" on standard error

// For trouble that should not end the command: complains of whatever the action throws, after the preface.
void complaining(const std::function<void()>& action, const std::string& preface = "");

std::vector<std::string> table_lines(const Table& rows);

// The printable text, cut to that many columns of a terminal with "..." at its end if it is wider.
std::string shortened(const std::string& text, std::size_t columns);

std::string decimal(double value, int places);
std::string job_label(JobId id, const std::string& name);

}  // namespace cotenant::cli
