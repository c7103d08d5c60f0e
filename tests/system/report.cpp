#include "report.hpp"

#include <nlohmann/json.hpp>

Report::Report(const std::string& json) {
  const auto flat = nlohmann::json::parse(json).flatten();
  for (const auto& item : flat.items()) {
    values_[item.key()] = item.value().is_string() ? item.value().get<std::string>() : item.value().dump();
  }
}

std::string Report::operator[](const std::string& path) const {
  return has(path) ? values_.at(prefix_ + path) : "missing";
}

Report Report::at(const std::string& path) const {
  Report part = *this;
  part.prefix_ += path;
  return part;
}
