// What a Neighbour does. Each role prints lines for the test to read, and ends by itself.
#include <unistd.h>

#include <chrono>
#include <iostream>

#include "gpu.hpp"
#include "process.hpp"

namespace contract {
namespace {

using Clock = std::chrono::steady_clock;

// Prints the result of cuInit, or the count of cards, MPS_ENABLED, the count of SMs and the first byte of the UUID.
void describe() {
  if (const CUresult result = cuInit(0); result != CUDA_SUCCESS) {
    std::cout << "error " << result << '\n';
    return;
  }
  int count = 0;
  int mps = 0;
  int sms = 0;
  CUuuid uuid{};
  OK(cuDeviceGetCount(&count));
  OK(cuDeviceGetAttribute(&mps, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 0));
  OK(cuDeviceGetAttribute(&sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
  OK(cuDeviceGetUuid(&uuid, 0));
  std::cout << "cards " << count << "\nmps " << mps << "\nsms " << sms << "\nuuid " << std::hex
            << (uuid.bytes[0] & 0xff) << '\n';
}

void try_green_contexts() {
  CUdevResource whole{};
  OK(cuInit(0));
  std::cout << cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM) << '\n';
}

// Prints the result of making a context, and keeps it for a while.
void occupy() {
  CUcontext primary = nullptr;
  OK(cuInit(0));
  std::cout << cuDevicePrimaryCtxRetain(&primary, 0) << '\n';
  sleep(60);
}

// Prints whether the primary context is active after a reset, then what a kernel stores in the new one.
void reset() {
  CUcontext primary = nullptr;
  unsigned flags = 0;
  int active = 0;
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&primary, 0));
  OK(cuDevicePrimaryCtxReset(0));
  OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
  const Gpu gpu;
  gpu.append(nullptr, 7);
  std::cout << active << '\n' << gpu.settled_number() << '\n';
}

// Stays busy until a call fails, and prints that call's result.
void work_until_stopped() {
  const Gpu gpu;
  gpu.append(nullptr, 1, kSlowMicroseconds);
  std::cout << "busy\n";
  CUresult result = CUDA_SUCCESS;
  for (const auto end = Clock::now() + std::chrono::seconds(10); result == CUDA_SUCCESS && Clock::now() < end;) {
    gpu.launch("store_after", nullptr, gpu.words_address, 1U, kSlowMicroseconds);
    result = cuCtxSynchronize();
  }
  std::cout << result << '\n';
  if (result != CUDA_SUCCESS) _exit(0);  // its context is gone
}

// Words: the kind of kernel, its milliseconds on the whole card, and the first group and count of a partition (0 0 for
// none). "measure" prints its speed over that on the whole card alone; "load" only keeps running.
void consume(const std::vector<std::string>& words) {
  constexpr double kBytesPerSecond = 3e12;
  constexpr double kMeasuredSeconds = 0.03;
  constexpr double kLoadSeconds = 30;
  Gpu gpu;
  const bool measuring = words[0] == "measure";
  const double seconds = std::stod(words[2]) / 1000;
  const int groups = std::stoi(words[4]);
  CUstream stream = groups > 0 ? gpu.partition(std::stoi(words[3]), groups).stream : gpu.stream();
  CUevent start = gpu.event();
  CUevent end = gpu.event();
  const double sm_seconds = words[1] == "compute" ? seconds * kCardSms : 0;
  const double bytes = words[1] == "memory" ? seconds * kBytesPerSecond : 0;
  const auto count = static_cast<int>((measuring ? kMeasuredSeconds : kLoadSeconds) / seconds);

  OK(cuStreamWaitValue32(stream, gpu.words_address, measuring ? 1 : 0, CU_STREAM_WAIT_VALUE_EQ));
  OK(cuEventRecord(start, stream));
  if (!measuring) OK(cuEventSynchronize(start));
  for (int index = 0; index < count; ++index) {
    OK(gpu.launch("consume", stream, sm_seconds, bytes));
    if (!measuring && index == 500) std::cout << "busy\n";
  }
  OK(cuEventRecord(end, stream));
  gpu.words[0] = 1;  // all is queued, so a slow host leaves no gaps
  OK(cuEventSynchronize(end));
  float milliseconds = 0;
  OK(cuEventElapsedTime(&milliseconds, start, end));
  std::cout << count * seconds * 1000 / milliseconds << '\n';
}

// Prints whether a kernel with a grid barrier is still running after one that takes far longer.
void meet_at_barrier(int groups) {
  Gpu gpu;
  CUstream narrow = gpu.partition(0, groups).stream;
  CUstream other = gpu.stream();
  OK(cuLaunchKernel(gpu.function("meet_at_barrier"), 64, 1, 1, 1024, 1, 1, 0, narrow, nullptr, nullptr));
  gpu.append(other, 1, kSlowMicroseconds);
  OK(cuStreamSynchronize(other));
  std::cout << (cuStreamQuery(narrow) == CUDA_ERROR_NOT_READY ? "hung\n" : "done\n");
  _exit(0);
}

}  // namespace

int play_role(const std::vector<std::string>& words) try {
  std::cout << std::unitbuf;
  const std::string& role = words.at(0);
  if (role == "describe") describe();
  if (role == "green") try_green_contexts();
  if (role == "occupy") occupy();
  if (role == "reset") reset();
  if (role == "work") work_until_stopped();
  if (role == "measure" || role == "load") consume(words);
  if (role == "barrier") meet_at_barrier(std::stoi(words.at(1)));
  return 0;
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}

}  // namespace contract
