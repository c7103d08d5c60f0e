// What cotenant relies on the driver to do. The same tests run on the emulated GPU and on an H100 or H200.
#include <gtest/gtest.h>

#include "process.hpp"

int main(int argc, char** argv) {
  if (argc > 2 && std::string(argv[1]) == "--role") return contract::play_role({argv + 2, argv + argc});
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
