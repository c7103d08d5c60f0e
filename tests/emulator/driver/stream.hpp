#pragma once

#include <thread>

#include "driver/task.hpp"

struct CUstream_st : emulator::Handle<CUstream_st> {
  emulator::Context* context = nullptr;
  unsigned flags = 0;
  int priority = 0;
  unsigned long long id = 0;
  unsigned long long default_of_thread = 0;  // 0 unless it is a per-thread default stream
  bool destroyed = false;
  emulator::Attributes attributes;
  std::deque<emulator::WorkPtr> queue;
  // The last work that a wait on the whole context sees. As on a card, that leaves out waits for events and, on a
  // green stream, graph launches and event records.
  emulator::WorkPtr seen_by_context;
  std::shared_ptr<emulator::Capture> capture;
  std::vector<CUgraphNode> captured_tails;

  [[nodiscard]] emulator::WorkPtr tail() const { return queue.empty() ? nullptr : queue.back(); }
  [[nodiscard]] bool is_blocking() const { return (flags & CU_STREAM_NON_BLOCKING) == 0; }
  [[nodiscard]] bool is_legacy() const;
};

namespace emulator {

// While one exists, the null stream is the thread's own default stream.
class PerThreadDefault {
 public:
  PerThreadDefault();
  PerThreadDefault(const PerThreadDefault&) = delete;
  PerThreadDefault& operator=(const PerThreadDefault&) = delete;
  ~PerThreadDefault();
};

Stream& new_stream(Context& context, unsigned flags, int priority);
Stream& stream_from(CUstream handle);
// The same for a call that adds work, with the checks that such a call must pass.
Stream& stream_for_work(CUstream handle);

// What the stream's next work must follow.
WorkList predecessors(const Stream& stream);
// Makes `work` the stream's tail. It blocks while the stream's queue is full, so it comes last in a call.
void append(Stream& stream, const WorkPtr& work, CUgraphNodeType kind);

// Null when the stream captured the task.
WorkPtr submit(Stream& stream, const Task& task);
// For work that no graph can hold.
void submit(Stream& stream, Work work);

}  // namespace emulator
