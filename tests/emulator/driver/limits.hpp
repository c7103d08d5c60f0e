// The limits of an H100's SM.
#pragma once

namespace emulator {

inline constexpr int kWarpThreads = 32;
inline constexpr int kMaxBlockThreads = 1024;
inline constexpr int kMaxSmThreads = 2048;
inline constexpr int kMaxSmBlocks = 32;
inline constexpr int kSmSharedBytes = 228 * 1024;
inline constexpr int kReservedSharedBytes = 1024;  // for each block
inline constexpr int kDefaultSharedBytes = 48 * 1024;
inline constexpr int kHighestPriority = -5;

}  // namespace emulator
