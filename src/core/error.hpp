#pragma once

#include <stdexcept>

namespace cotenant {

// Something that the user can mend. The message is one line that names the cause and the fix.
class UserError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace cotenant
