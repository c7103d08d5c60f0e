// The order of work in streams, and which calls wait for it.
#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "gpu.hpp"

namespace contract {
namespace {

// Holds a stream until it is opened, or destroyed.
class Gate {
 public:
  Gate(const Gpu& gpu, CUstream stream) : word_(gpu.words[kIndex]) {
    OK(cuStreamWaitValue32(stream, gpu.words_address + kIndex * sizeof(unsigned), 1, CU_STREAM_WAIT_VALUE_EQ));
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }
  void open() { word_ = 1; }

 private:
  static constexpr int kIndex = 1000;
  std::atomic_ref<unsigned> word_;
};

TEST(Streams, TheLegacyStreamIsABarrierForBlockingStreams) {
  Gpu gpu;
  CUstream blocking = gpu.stream(CU_STREAM_DEFAULT);
  gpu.append(blocking, 1, kSlowMicroseconds);
  gpu.append(nullptr, 2, kSlowMicroseconds / 2);
  gpu.append(CU_STREAM_PER_THREAD, 3);
  OK(cuStreamSynchronize(nullptr));
  EXPECT_EQ(gpu.words[0], 123U);
}

TEST(Streams, AnEmptyBlockingStreamIsDoneButAnEventOnItFollowsTheLegacyStream) {
  Gpu gpu;
  CUstream blocking = gpu.stream(CU_STREAM_DEFAULT);
  CUevent event = gpu.event();
  const Gate gate(gpu, nullptr);
  EXPECT_EQ(cuStreamQuery(blocking), CUDA_SUCCESS);
  OK(cuEventRecord(event, blocking));
  EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_NOT_READY);
}

TEST(Streams, NonBlockingAndGreenStreamsIgnoreTheLegacyStream) {
  Gpu gpu;
  for (CUstream other : {gpu.stream(), gpu.partition(0, 1).stream}) {
    gpu.append(other, 1);  // a first launch may synchronize
    OK(cuCtxSynchronize());
    gpu.append(nullptr, 2, 10 * kSlowMicroseconds);
    gpu.append(other, 3);
    OK(cuStreamSynchronize(other));
    EXPECT_EQ(gpu.words[0] % 100, 13U);
    OK(cuCtxSynchronize());
  }
}

TEST(Streams, EachThreadHasItsOwnDefaultStream) {
  const Gpu gpu;
  decltype(&cuStreamQuery) query = nullptr;
  OK(cuGetProcAddress("cuStreamQuery", reinterpret_cast<void**>(&query), 13000,
                      CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, nullptr));
  const Gate gate(gpu, CU_STREAM_PER_THREAD);
  EXPECT_EQ(query(nullptr), CUDA_ERROR_NOT_READY);
  std::thread([&] {
    cuCtxSetCurrent(gpu.primary);
    EXPECT_EQ(query(nullptr), CUDA_SUCCESS);
  }).join();
}

TEST(Streams, AWaitFollowsTheRecordBeforeItAndNotALaterOne) {
  Gpu gpu;
  CUstream first = gpu.stream();
  CUstream second = gpu.stream();
  CUstream idle = gpu.stream();
  CUevent event = gpu.event();
  gpu.append(first, 1, kSlowMicroseconds);
  OK(cuEventRecord(event, first));
  OK(cuStreamWaitEvent(second, event, 0));
  OK(cuEventRecord(event, idle));
  gpu.append(second, 2);
  EXPECT_EQ(gpu.settled_number(), 12U);
}

TEST(Streams, EventsTimeTheWorkBetweenThem) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  CUevent start = gpu.event();
  CUevent end = gpu.event();
  float milliseconds = 0;
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_INVALID_HANDLE);
  Gate gate(gpu, stream);
  OK(cuEventRecord(start, stream));
  gpu.append(stream, 1, 10'000);
  OK(cuEventRecord(end, stream));
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_NOT_READY);
  gate.open();
  OK(cuEventSynchronize(end));
  OK(cuEventElapsedTime(&milliseconds, start, end));
  EXPECT_NEAR(milliseconds, 10, 0.5);
}

TEST(Streams, HostFunctionsCallbacksAndWritesKeepTheirPlace) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  static constexpr auto kAppendSeven = [](void* number) {
    *static_cast<unsigned*>(number) = *static_cast<unsigned*>(number) * 10 + 7;
  };
  gpu.append(stream, 9, kSlowMicroseconds);
  OK(cuStreamWriteValue32(stream, gpu.words_address, 1, 0));
  OK(cuLaunchHostFunc(stream, kAppendSeven, gpu.words));
  gpu.append(stream, 2, 1000);
  OK(cuStreamAddCallback(stream, [](CUstream, CUresult, void* number) { kAppendSeven(number); }, gpu.words, 0));
  gpu.append(stream, 3);
  EXPECT_EQ(gpu.settled_number(), 17273U);
}

TEST(Streams, PriorityIsClampedToItsRange) {
  const Gpu gpu;
  int greatest = 0;
  int priority = 0;
  CUstream stream = nullptr;
  OK(cuCtxGetStreamPriorityRange(nullptr, &greatest));
  OK(cuStreamCreateWithPriority(&stream, 0, -100));
  OK(cuStreamGetPriority(stream, &priority));
  OK(cuStreamDestroy(stream));
  EXPECT_EQ(greatest, -5);
  EXPECT_EQ(priority, greatest);
}

TEST(Streams, ACopyToPageableMemoryBlocksAndOneToPinnedMemoryDoesNot) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  unsigned pageable = 0;
  OK(gpu.launch("store_after", stream, gpu.card_words, 6U, kSlowMicroseconds));
  OK(cuMemcpyDtoHAsync(&pageable, gpu.card_words, sizeof pageable, stream));
  EXPECT_EQ(pageable, 6U);

  Gate gate(gpu, stream);
  OK(cuMemcpyDtoHAsync(gpu.words, gpu.card_words, sizeof pageable, stream));
  EXPECT_EQ(gpu.words[0], 0U);
  gate.open();
  EXPECT_EQ(gpu.settled_number(), 6U);
}

TEST(Streams, PageableMemoryIsReadBeforeTheCallReturns) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  unsigned pageable = 4;
  gpu.append(stream, 1, kSlowMicroseconds);
  OK(cuMemcpyHtoDAsync(gpu.card_words, &pageable, sizeof pageable, stream));
  pageable = 5;
  OK(cuMemcpyDtoHAsync(gpu.words, gpu.card_words, sizeof pageable, stream));
  EXPECT_EQ(gpu.settled_number(), 4U);
}

TEST(Streams, AllocationsFollowStreamOrder) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  CUdeviceptr memory = 0;
  OK(cuMemAllocAsync(&memory, 256, stream));
  OK(gpu.launch("store_after", stream, memory, 8U, kSlowMicroseconds));
  OK(cuMemcpyDtoHAsync(gpu.words, memory, sizeof(unsigned), stream));
  OK(cuMemFreeAsync(memory, stream));
  EXPECT_EQ(gpu.settled_number(), 8U);
  EXPECT_EQ(cuMemAlloc(&memory, std::size_t{1} << 40), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST(Streams, AMissingDependencyShowsEvenBetweenInstantKernels) {
  SKIP_ON_A_CARD();
  Gpu gpu;
  CUstream first = gpu.stream();
  CUstream second = gpu.stream();
  int overtaken = 0;
  for (int round = 0; round < 100; ++round) {
    gpu.words[0] = 0;
    gpu.append(first, 1);
    gpu.append(second, 2);
    overtaken += gpu.settled_number() == 21 ? 1 : 0;
  }
  EXPECT_GT(overtaken, 20);
}

}  // namespace
}  // namespace contract
