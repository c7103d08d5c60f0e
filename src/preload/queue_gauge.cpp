#include "preload/queue_gauge.hpp"

namespace cotenant::preload {

bool QueueGauge::reserve(CUstream stream, CUcontext primary) {
  if (entries_ >= kEntriesPerCheckpoint) {
    const ContextScope scope(primary);
    auto& oldest = checkpoints_[oldest_];
    if (oldest && DRIVER(cuEventQuery)(oldest.get()) == CUDA_ERROR_NOT_READY) return false;
    if (CUevent made = nullptr; !oldest && DRIVER(cuEventCreate)(&made, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS) {
      oldest.reset(made);
    }
    DRIVER(cuEventRecord)(oldest.get(), stream);
    oldest_ = (oldest_ + 1) % checkpoints_.size();
    entries_ = 0;
  }
  ++entries_;
  return true;
}

}  // namespace cotenant::preload
