#pragma once

#include <atomic>

namespace cotenant {

template <class Value>
void raise_to(std::atomic<Value>& most, Value value) {
  for (Value seen = most; seen < value && !most.compare_exchange_weak(seen, value);) {
  }
}

}  // namespace cotenant
