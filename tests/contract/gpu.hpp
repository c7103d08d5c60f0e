// What the contract tests share. A driver call that must succeed is wrapped in OK, which throws.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdlib>
#include <vector>

#define OK(call) contract::check((call), #call, __LINE__)
#define SKIP_ON_A_CARD() \
  if (!contract::is_emulated()) GTEST_SKIP() << "only for the emulated GPU"

namespace contract {

inline constexpr unsigned kSlowMicroseconds = 20'000;  // far longer than the calls that race with it
inline constexpr int kCardSms = 132;

void check(int result, const char* call, int line);
inline bool is_emulated() { return std::getenv("EMULATED_GPUS") != nullptr; }

struct Partition {
  CUgreenCtx green;
  CUcontext context;
  CUstream stream;
};

// Makes the primary context current and loads the kernels. What it hands out lasts until it ends.
class Gpu {
 public:
  Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  CUfunction function(const char* name) const;
  CUstream stream(unsigned flags = CU_STREAM_NON_BLOCKING);
  CUevent event();
  Partition partition(int first_group, int groups);

  template <class... Arguments>
  CUresult launch(const char* name, CUstream on, Arguments... arguments) const {
    std::array<void*, sizeof...(Arguments)> pointers{&arguments...};
    return cuLaunchKernel(function(name), 1, 1, 1, 1, 1, 1, 0, on, pointers.data(), nullptr);
  }

  // Appends a decimal digit to words[0], so that the number tells the order of kernels.
  void append(CUstream on, unsigned digit, unsigned microseconds = 0) const;
  [[nodiscard]] unsigned settled_number() const;

  void mark_sms(CUstream on) const;
  [[nodiscard]] int take_marked_sms() const;

  CUcontext primary = nullptr;
  CUlibrary library = nullptr;
  unsigned* words = nullptr;  // pinned zeros, which kernels reach too
  CUdeviceptr words_address = 0;
  CUdeviceptr card_words = 0;

 private:
  std::vector<CUstream> streams_;
  std::vector<CUevent> events_;
  std::vector<CUgreenCtx> greens_;
};

template <class Body>
CUgraph capture(CUstream stream, Body body) {
  CUgraph graph = nullptr;
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  body();
  OK(cuStreamEndCapture(stream, &graph));
  return graph;
}

}  // namespace contract
