#include "preload/streams/stream_priorities.hpp"

namespace cotenant::preload {
namespace {

// Past the one step that frameworks give their own urgent streams, whose order within this program stays.
constexpr int kRaisedSteps = 2;

void set_priority(CUstream stream, int priority) {
  const CUstreamAttrValue value{.priority = priority};
  DRIVER(cuStreamSetAttribute)(stream, CU_LAUNCH_ATTRIBUTE_PRIORITY, &value);
}

}  // namespace

int raised(int priority) {
  int highest = 0;
  DRIVER(cuCtxGetStreamPriorityRange)(nullptr, &highest);
  return std::max(highest, priority - kRaisedSteps);
}

void StreamPriorities::raise(CUstream stream, CUcontext primary) {
  if (current_context() != primary) return;
  const std::lock_guard lock(mutex_);
  int own = 0;
  if (has_seen(stream) || DRIVER(cuStreamGetPriority)(stream, &own) != CUDA_SUCCESS) return;
  set_priority(stream, raised(own));
  Raised& entry = raised_.at(count_++);
  entry.own = own;
  entry.stream = stream;
  primary_ = primary;
}

void StreamPriorities::restore() {
  const std::lock_guard lock(mutex_);
  if (count_ == 0) return;
  const ContextScope scope(primary_);
  for (Raised& each : raised_) {
    if (CUstream stream = each.stream.exchange(nullptr)) set_priority(stream, each.own);
  }
  count_ = 0;
}

}  // namespace cotenant::preload
