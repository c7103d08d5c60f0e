// Stream capture, and the calls that break it.
#pragma once

#include <thread>

#include "driver/task.hpp"

namespace emulator {

struct Capture {
  unsigned long long id = 0;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::thread::id thread;
  Stream* origin = nullptr;
  Graph* graph = nullptr;
  bool owns_graph = false;
  bool invalidated = false;
  bool ended = false;

  [[noreturn]] void invalidate(CUresult result) {
    invalidated = true;
    fail(result);
  }
};

void capture_task(Stream& stream, const Task& task);
void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture, const std::vector<CUgraphNode>& tails);
void close_capture(std::shared_ptr<Capture> capture);

// Each fails, and breaks the captures that forbid the call.
void forbid_while_capturing();  // a call that may synchronize; the threads' capture modes decide
void forbid_captures_in(const Context& context);
void forbid_implicit_capture_dependency(const Stream& stream);

}  // namespace emulator
