#pragma once

#include <set>
#include <string>
#include <vector>

#include "transform/survey.hpp"

namespace cotenant::transform {

// In the name of everything that a rewriting adds, but for the kernels' own.
inline constexpr std::string_view kMark = "ct$";

// Writes kernels' persistent twins, and twins of the device functions that must change for them.
class TwinWriter {
 public:
  explicit TwinWriter(const Survey& survey) : survey_(survey) {}

  // The kernel must have no obstacle.
  void add(const Surveyed& kernel, const std::string& twin_name);
  [[nodiscard]] std::string text() const { return declarations_ + definitions_; }

 private:
  std::string rewritten_body(const Function& function);
  std::string rewritten_call(Instruction call);

  const Survey& survey_;
  std::set<std::string> written_;
  std::vector<const Function*> unwritten_;
  std::string declarations_;
  std::string definitions_;
};

}  // namespace cotenant::transform
