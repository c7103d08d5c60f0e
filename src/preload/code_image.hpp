#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cotenant::preload {

// The PTX that stands for what a card of this architecture (90 for compute capability 9.0) would run from the image:
// PTX text, a cubin or a fatbin. Empty if there is none. The driver must have accepted the image, as it has no size.
std::vector<std::string> extract_ptx(const void* image, unsigned architecture);

// Stricter: the one text that the card's code is compiled from. Empty if the image lacks it.
std::string source_ptx(const void* image, unsigned architecture);

// The same in about a quarter of the memory. Empty too if it is over 2 MiB.
std::string pack_ptx(const void* image, unsigned architecture);
// Empty if that did not make it.
std::string unpack_ptx(std::string_view packed);

}  // namespace cotenant::preload
