#pragma once

#include "driver/driver.hpp"

struct CUevent_st : emulator::Handle<CUevent_st> {
  emulator::Context* context = nullptr;
  unsigned long long context_id = 0;  // a reset changes the context's, and so ends the event
  unsigned flags = 0;
  emulator::WorkPtr work;                      // what it last recorded outside a capture,
  std::shared_ptr<emulator::Capture> capture;  // or inside this one
  std::vector<CUgraphNode> captured_tails;

  emulator::WorkPtr record(emulator::WorkPtr recorded) {
    capture = nullptr;
    return work = std::move(recorded);
  }
};

namespace emulator {

void record_event(CUevent handle, Stream& stream, unsigned flags);

}  // namespace emulator
