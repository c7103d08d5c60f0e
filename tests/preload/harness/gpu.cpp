#include "harness/gpu.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <condition_variable>
#include <numeric>
#include <support/eventually.hpp>

namespace harness {
namespace {

constexpr std::size_t kCells = 1 << 14;
constexpr std::size_t kMostSms = 512;
constexpr Cell kCountingMicros = 50;  // a block stays so long that the others must go to other SMs

std::size_t take(std::size_t& used, std::size_t cells) {
  if (used + cells > kCells) throw std::length_error("the test has used all its cells");
  return std::exchange(used, used + cells);
}

}  // namespace

CUcontext primary_context() {
  static CUcontext context = [] {
    CUcontext retained = nullptr;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&retained, 0));
    return retained;
  }();
  return context;
}

SmRange new_share() {
  static int taken = 0;
  const int index = taken++ % 14;
  return SmRange::of(7 + index / 7, 9 + index % 7);
}

Gpu::Gpu(CUcontext context) : context_(context), group_sms_(group_sms()) {
  job().grant(kWholeCard);
  make_current();
  check(cuModuleLoadData(&module_, image_bytes(Image::fatbin)));
  append_ = function("append");
  count_sms_ = function("count_sms");
  check(cuMemAllocHost(reinterpret_cast<void**>(&pinned_), kCells * sizeof(Cell)));
  std::fill_n(pinned_, kCells, 0);
  check(cuMemAlloc(&device_, kCells * sizeof(Cell)));
  check(cuMemsetD32(device_, 0, kCells));
  check(cuCtxSynchronize());
  seen_sms_ = pinned(kMostSms);
  static bool pool_is_filled = false;
  if (!std::exchange(pool_is_filled, true)) fill_pool();
}

void Gpu::fill_pool() {
  for (const SmRange share : {kSmall, kMedium, kLarge}) {
    job().grant(share);
    if (!arrives_on(share, nullptr)) throw std::runtime_error("launches do not follow the grant");
  }
  job().grant(kWholeCard);
}

Gpu::~Gpu() {
  job().grant(kWholeCard);
  cuCtxSetCurrent(context_);
  EXPECT_EQ(cuCtxSynchronize(), CUDA_SUCCESS);
  // Were that wait to miss some work, freeing its memory would fault the card.
  for (CUstream stream : streams_) cuStreamSynchronize(stream);
  cuStreamSynchronize(CU_STREAM_LEGACY);
  for (CUgraph graph : graphs_) cuGraphDestroy(graph);
  std::for_each(cleanups_.rbegin(), cleanups_.rend(), [](const auto& clean_up) { clean_up(); });
  cuMemFree(device_);
  cuMemFreeHost(pinned_);
  cuModuleUnload(module_);
}

std::jthread Gpu::thread(std::function<void()> body) const {
  return std::jthread([this, work = std::move(body)] {
    try {
      make_current();
      work();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
  });
}

CUstream Gpu::stream(unsigned flags, int priority) {
  CUstream made = nullptr;
  check(cuStreamCreateWithPriority(&made, flags, priority));
  cleanups_.emplace_back([made] { cuStreamDestroy(made); });
  return streams_.emplace_back(made);
}

CUevent Gpu::event(unsigned flags) {
  CUevent made = nullptr;
  check(cuEventCreate(&made, flags));
  cleanups_.emplace_back([made] { cuEventDestroy(made); });
  return made;
}

Cell* Gpu::pinned(std::size_t cells) { return pinned_ + take(pinned_used_, cells); }

CUdeviceptr Gpu::device(std::size_t cells) { return device_ + take(device_used_, cells) * sizeof(Cell); }

Cell Gpu::read(CUdeviceptr cell) {
  Cell value = 0;
  check(cuCtxSynchronize());
  check(cuMemcpyDtoH(&value, cell, sizeof(value)));
  return value;
}

CUgraph Gpu::graph() {
  check(cuGraphCreate(&graphs_.emplace_back(), 0));
  return graphs_.back();
}

CUgraph Gpu::capture(On stream, const std::function<void()>& body, CUstreamCaptureMode mode) {
  CUgraph captured = nullptr;
  check(ENTRY_POINT(cuStreamBeginCapture, stream)(stream.handle, mode));
  body();
  check(ENTRY_POINT(cuStreamEndCapture, stream)(stream.handle, &captured));
  return graphs_.emplace_back(captured);
}

CUgraphExec Gpu::instantiate(CUgraph graph, unsigned long long flags) {
  CUgraphExec made = nullptr;
  check(cuGraphInstantiateWithFlags(&made, graph, flags));
  cleanups_.emplace_back([made] { cuGraphExecDestroy(made); });
  return made;
}

void Gpu::destroy(CUgraph graph) {
  std::erase(graphs_, graph);
  check(cuGraphDestroy(graph));
}

CUfunction Gpu::function(const char* name, Image image) {
  CUmodule module = module_;
  if (image != Image::fatbin) {
    check(cuModuleLoadData(&module, image_bytes(image)));
    cleanups_.emplace_back([module] { cuModuleUnload(module); });
  }
  CUfunction found = nullptr;
  check(cuModuleGetFunction(&found, module, name));
  return found;
}

CUfunction Gpu::library_kernel(const char* name, Image image) {
  CUlibrary library = nullptr;
  check(cuLibraryLoadData(&library, image_bytes(image), nullptr, nullptr, 0, nullptr, nullptr, 0));
  cleanups_.emplace_back([library] { cuLibraryUnload(library); });
  CUkernel found = nullptr;
  check(cuLibraryGetKernel(&found, library, name));
  return reinterpret_cast<CUfunction>(found);
}

Call Gpu::append(CUdeviceptr target, Cell digit, Cell micros) const {
  return {append_, 1, 1, {target, 0, 0}, {digit, micros}};
}

Call Gpu::count_sms(unsigned blocks, CUfunction kernel) const {
  return {kernel != nullptr ? kernel : count_sms_,
          blocks != 0 ? blocks : 4 * card_sms(),
          kBlockThreads,
          {address(seen_sms_)},
          {kCountingMicros}};
}

int Gpu::counted_sms() {
  check(cuCtxSynchronize());
  const auto count = std::count(seen_sms_, seen_sms_ + kMostSms, 1);
  std::fill_n(seen_sms_, kMostSms, 0);
  make_current();  // any driver call shows the thread sanitizer that later kernels follow this
  return static_cast<int>(count);
}

int Gpu::sms_used(On stream, Variant variant) {
  count_sms().launch(stream, variant);
  return counted_sms();
}

int Gpu::sms_used(CUgraphExec graph, On stream) {
  check(ENTRY_POINT(cuGraphLaunch, stream)(graph, stream.handle));
  return counted_sms();
}

bool Gpu::arrives_on(SmRange share, On stream) {
  return support::eventually([&] { return sms_used(stream) == expected_sms(share); }, std::chrono::seconds(3));
}

int Gpu::sms(SmRange range) const {
  const auto end = range.is_whole_card() ? group_sms_.end() : group_sms_.begin() + range.end;
  return std::accumulate(group_sms_.begin() + range.first, end, 0);
}

Gate::Gate(Gpu& gpu, On stream) : flag_(gpu.pinned()) {
  timer_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, std::chrono::seconds(emulated() ? 5 : 1), [] { return false; });
    std::atomic_ref<Cell>{*flag_}.store(1);
  });
  check(ENTRY_POINT(cuStreamWaitValue32, stream)(stream.handle, address(flag_), 1, CU_STREAM_WAIT_VALUE_EQ));
}

void Gate::open() {
  timer_.request_stop();
  timer_.join();
}

}  // namespace harness
