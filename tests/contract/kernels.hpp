#pragma once

#include <array>

extern "C" const char kPtxImage[], kCubinImage[], kFatbinImage[];

struct Wide {
  double real;
  std::array<char, 13> bytes;
};
