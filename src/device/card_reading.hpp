// What nvidia-smi would show of a card or a MIG instance. A figure is empty if NVML will not give it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace cotenant {

std::optional<std::uint64_t> read_used_bytes(const std::string& uuid);
std::optional<double> read_watts(const std::string& uuid);

}  // namespace cotenant
