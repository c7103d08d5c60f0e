#include "harness/kernels.hpp"

#include <cstdio>
#include <support/check.hpp>

// Each image is followed by a zero, which PTX needs.
#define EMBED(symbol, file)                                                                                            \
  asm(".pushsection .rodata\n.balign 64\n" #symbol ":\n.incbin \"" KERNEL_IMAGES "/" file "\"\n.byte 0\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const char symbol

EMBED(kernels_fatbin, "kernels.fatbin");
EMBED(kernels_compressed_fatbin, "kernels.compressed.fatbin");
EMBED(kernels_ptx, "kernels.ptx");
EMBED(kernels_cubin, "kernels.cubin");

namespace harness {

using support::check;

const void* image_bytes(Image image) {
  const std::array images{&kernels_fatbin, &kernels_compressed_fatbin, &kernels_ptx, &kernels_cubin};
  return images.at(static_cast<std::size_t>(image));
}

void announce_finish(void* /*unused*/) { std::fputs(kFinishAnnouncement, stderr); }

std::array<void*, 2> entry_points(const char* name) {
  void* legacy = nullptr;
  void* per_thread = nullptr;
  check(cuGetProcAddress(name, &legacy, CUDA_VERSION, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr));
  check(cuGetProcAddress(name, &per_thread, CUDA_VERSION, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, nullptr));
  if (legacy == nullptr || per_thread == nullptr) throw std::runtime_error(std::string("the driver lacks ") + name);
  return {legacy, per_thread};
}

Call::Call(CUfunction function, unsigned blocks, unsigned threads, const std::vector<CUdeviceptr>& pointers,
           const std::vector<Cell>& numbers)
    : function_(function), blocks_(blocks), threads_(threads) {
  const auto pack = [this](const auto& value) {
    const auto* bytes = reinterpret_cast<const char*>(&value);
    offsets_.push_back(packed_.size());
    packed_.insert(packed_.end(), bytes, bytes + sizeof(value));
  };
  for (const CUdeviceptr pointer : pointers) pack(pointer);
  for (const Cell number : numbers) pack(number);
}

void** Call::arguments() {
  arguments_.clear();
  for (const std::size_t offset : offsets_) arguments_.push_back(&packed_.at(offset));
  return arguments_.data();
}

void Call::launch(On stream, Variant variant) { check(try_launch(stream, variant)); }

CUresult Call::try_launch(On stream, Variant variant) {
  switch (variant) {
    case Variant::plain:
      return try_launch_through(reinterpret_cast<void*>(ENTRY_POINT(cuLaunchKernel, stream)), stream.handle);
    case Variant::packed_arguments: {
      std::size_t size = packed_.size();
      std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, packed_.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                                 CU_LAUNCH_PARAM_END};
      return ENTRY_POINT(cuLaunchKernel, stream)(function_, blocks_, 1, 1, threads_, 1, 1, 0, stream.handle, nullptr,
                                                 extra.data());
    }
    case Variant::extended:
      return try_launch_extended(stream, nullptr);
    case Variant::dependent:
      return try_launch_with(stream, {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                      .value = {.programmaticStreamSerializationAllowed = 1}});
    case Variant::cooperative:
      return ENTRY_POINT(cuLaunchCooperativeKernel, stream)(function_, blocks_, 1, 1, threads_, 1, 1, 0, stream.handle,
                                                            arguments());
    case Variant::extended_cooperative:
      return try_launch_with(stream, {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}});
  }
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult Call::try_launch_with(On stream, CUlaunchAttribute attribute) {
  return try_launch_extended(stream, &attribute);
}

CUresult Call::try_launch_extended(On stream, CUlaunchAttribute* attribute) {
  const CUlaunchConfig config{
      blocks_, 1, 1, threads_, 1, 1, 0, stream.handle, attribute, attribute != nullptr ? 1U : 0U};
  return ENTRY_POINT(cuLaunchKernelEx, stream)(&config, function_, arguments(), nullptr);
}

CUresult Call::try_launch_through(void* launch_kernel, CUstream stream) {
  return reinterpret_cast<decltype(&cuLaunchKernel)>(launch_kernel)(function_, blocks_, 1, 1, threads_, 1, 1, 0, stream,
                                                                    arguments(), nullptr);
}

CUDA_KERNEL_NODE_PARAMS Call::node() { return {function_, blocks_, 1, 1, threads_, 1, 1, 0, arguments()}; }

}  // namespace harness
