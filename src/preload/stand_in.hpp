#pragma once

#include <array>
#include <cstddef>

#include "preload/partition_pool.hpp"

namespace cotenant::preload {

// A stream in one partition that takes the place of one of the program's streams.
class StandIn {
 public:
  // Copies the priority and attributes of `home`. Check stream() afterwards.
  StandIn(const Partition& partition, CUstream home);
  ~StandIn();
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;

  [[nodiscard]] CUstream stream() const { return stream_; }
  [[nodiscard]] const Partition& partition() const { return partition_; }
  [[nodiscard]] bool is_busy() const { return DRIVER(cuStreamQuery)(stream_) == CUDA_ERROR_NOT_READY; }

  // The driver blocks a call once a stream holds about 1,020, and ours are made under the router's lock.
  // So the router asks first, and does its waiting outside.
  [[nodiscard]] bool reserve(CUcontext primary);
  // For the events and waits that the library adds around a call.
  void count(unsigned entries) { entries_ += entries; }

 private:
  static constexpr unsigned kEntriesPerCheckpoint = 128;

  const Partition& partition_;
  CUstream stream_ = nullptr;
  unsigned entries_ = 0;  // since the newest checkpoint
  std::size_t oldest_ = 0;
  std::array<CUevent, 6> checkpoints_{};  // the stream holds at most one stretch more than these
};

}  // namespace cotenant::preload
