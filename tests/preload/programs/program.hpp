// Random stream programs that are free of races, with the results that CUDA's ordering rules promise for them.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "harness/kernels.hpp"

namespace programs {

using harness::Cell;

inline constexpr int kMostSteps = 256;
inline constexpr int kThreads = 2;
inline constexpr int kEvents = 3;
inline constexpr int kGraphs = 2;

// Streams: the legacy one, each thread's own, then those that the program creates.
inline constexpr int kLegacyStream = 0;
inline constexpr int kFirstCreatedStream = 1 + kThreads;
inline constexpr int kStreams = kFirstCreatedStream + 4;
constexpr bool starts_blocking(int stream) { return stream < kFirstCreatedStream + 2; }

// Cells: those on the device, those in pinned host memory, then one that only each graph's last kernel touches.
inline constexpr int kDeviceCells = 8;
inline constexpr int kSharedCells = kDeviceCells + 4;
inline constexpr int kCells = kSharedCells + kGraphs;
constexpr bool is_pinned(int cell) { return cell >= kDeviceCells && cell < kSharedCells; }

enum class Kind : std::uint8_t {
  kernel,          // appends to the target, and logs it
  scratch_kernel,  // the same, with the source passing through a stream-ordered allocation
  host_function,   // the same, in a callback
  host_access,     // the same, by the calling thread
  copy,
  set,     // by a memset or a written value
  upload,  // from pageable memory
  download,
  blocking_copy,  // these four use a default stream
  blocking_set,
  blocking_upload,
  blocking_download,
  record,
  wait,
  write_flag,
  wait_flag,
  await_stream,  // by synchronizing or by polling
  await_event,
  await_context,
  replace_stream,
  capture_graph,
  update_graph,
  launch_graph,
  grant,
};

// A throw of the dice. Any list of them makes a valid program, so a failing one shrinks by deletion.
struct Step {
  Kind kind;
  int thread;
  int stream;
  std::uint32_t seed;
};

struct Operation {
  Kind kind;
  int thread = 0;
  int stream = 0;
  int target = -1;
  int source = -1;
  int object = 0;  // an event, a graph, the operation that writes a flag, or whether a new stream is blocking
  Cell digit = 0;
  Cell micros = 0;
  unsigned style = 0;  // picks among calls that mean the same
  Cell logged = 0;     // what it must observe, if it observes anything
};

struct Program {
  std::vector<Operation> operations;
  std::vector<Cell> final_cells;
};

std::vector<Step> random_steps(std::uint32_t seed, int count);

// Gives each step cells that it can touch without a race, and drops those for which there are none.
Program plan(const std::vector<Step>& steps);

std::vector<Step> shrink(std::vector<Step> steps, const std::function<bool(const std::vector<Step>&)>& still_fails);

std::string describe(const Program& program);

}  // namespace programs
