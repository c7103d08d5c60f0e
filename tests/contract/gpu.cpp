#include "gpu.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "kernels.hpp"

namespace contract {
namespace {

constexpr std::size_t kWords = 1 << 16;

}  // namespace

void check(int result, const char* call, int line) {
  if (result == 0) return;
  throw std::runtime_error("line " + std::to_string(line) + ": " + call + " gave " + std::to_string(result));
}

// The primary context is never released, because a card takes a large part of a second to make one.
Gpu::Gpu() {
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&primary, 0));
  OK(cuCtxSetCurrent(primary));
  OK(cuLibraryLoadData(&library, kFatbinImage, nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cuMemAllocHost(reinterpret_cast<void**>(&words), kWords * sizeof *words));
  OK(cuMemHostGetDevicePointer(&words_address, words, 0));
  OK(cuMemAlloc(&card_words, kWords * sizeof *words));
  OK(cuMemsetD32(card_words, 0, kWords));
  std::fill_n(words, kWords, 0);
  // A card loads a kernel at its first use, and may synchronize to do it.
  for (const char* name : {"store_after", "append_digit", "mark_sms"}) function(name);
  OK(cuCtxSynchronize());
}

Gpu::~Gpu() {
  for (CUstream stream : streams_) {
    CUstreamCaptureStatus status{};
    CUgraph abandoned = nullptr;
    cuStreamIsCapturing(stream, &status);
    if (status != CU_STREAM_CAPTURE_STATUS_NONE) cuStreamEndCapture(stream, &abandoned);
  }
  cuCtxSetCurrent(primary);
  cuCtxSynchronize();
  for (CUstream stream : streams_) cuStreamDestroy(stream);
  for (CUevent event : events_) cuEventDestroy(event);
  for (CUgreenCtx green : greens_) cuGreenCtxDestroy(green);
  cuMemFree(card_words);
  cuMemFreeHost(words);
  cuLibraryUnload(library);
}

CUfunction Gpu::function(const char* name) const {
  CUkernel kernel = nullptr;
  CUfunction found = nullptr;
  OK(cuLibraryGetKernel(&kernel, library, name));
  OK(cuKernelGetFunction(&found, kernel));
  return found;
}

CUstream Gpu::stream(unsigned flags) {
  OK(cuStreamCreate(&streams_.emplace_back(), flags));
  return streams_.back();
}

CUevent Gpu::event() {
  OK(cuEventCreate(&events_.emplace_back(), CU_EVENT_DEFAULT));
  return events_.back();
}

Partition Gpu::partition(int first_group, int groups) {
  CUdevResource whole{};
  std::array<CUdevResource, 16> parts{};
  unsigned count = parts.size() - 1;
  OK(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
  OK(cuDevSmResourceSplitByCount(parts.data(), &count, &whole, &parts.back(), 0, 8));
  CUdevResourceDesc description = nullptr;
  Partition made{};
  OK(cuDevResourceGenerateDesc(&description, &parts.at(first_group), groups));
  OK(cuGreenCtxCreate(&made.green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  greens_.push_back(made.green);
  OK(cuCtxFromGreenCtx(&made.context, made.green));
  OK(cuGreenCtxStreamCreate(&made.stream, made.green, CU_STREAM_NON_BLOCKING, 0));
  streams_.push_back(made.stream);
  return made;
}

void Gpu::append(CUstream on, unsigned digit, unsigned microseconds) const {
  OK(launch("append_digit", on, words_address, digit, microseconds));
}

unsigned Gpu::settled_number() const {
  OK(cuCtxSynchronize());
  return words[0];
}

void Gpu::mark_sms(CUstream on) const {
  CUdeviceptr seen = words_address;
  void* argument = &seen;
  OK(cuLaunchKernel(function("mark_sms"), 4096, 1, 1, 128, 1, 1, 0, on, &argument, nullptr));
}

int Gpu::take_marked_sms() const {
  constexpr int kMostSmNumbers = 256;
  OK(cuCtxSynchronize());
  const auto marked = static_cast<int>(std::count(words, words + kMostSmNumbers, 1U));
  std::fill_n(words, kMostSmNumbers, 0);
  return marked;
}

}  // namespace contract
