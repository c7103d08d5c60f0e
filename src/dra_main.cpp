#include <string_view>

#include "kubernetes/plugin/plugin.hpp"

int main(int count, char** words) {
  const bool watches = count == 2 && std::string_view(words[1]) == "watch-runtime";
  return watches ? cotenant::kubernetes::run_runtime_watch() : cotenant::kubernetes::run_plugin();
}
