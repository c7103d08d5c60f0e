#pragma once

#include <map>
#include <string>

// A command's JSON, read without the product's own types: each value by its path, as in "/jobs/0/sms".
// Strings are unquoted; an empty list is "null".
class Report {
 public:
  explicit Report(const std::string& json);

  [[nodiscard]] bool has(const std::string& path) const { return values_.contains(prefix_ + path); }
  [[nodiscard]] std::string operator[](const std::string& path) const;  // "missing" if there is none
  [[nodiscard]] double number(const std::string& path) const { return std::stod((*this)[path]); }
  [[nodiscard]] Report at(const std::string& path) const;

 private:
  std::map<std::string, std::string> values_;
  std::string prefix_;
};
