// Finding calls, loading kernels and passing their arguments.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include "gpu.hpp"
#include "kernels.hpp"

namespace contract {
namespace {

void* exported(const char* name) { return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name); }

void* looked_up(const char* name, int version, cuuint64_t flags = CU_GET_PROC_ADDRESS_LEGACY_STREAM) {
  void* address = nullptr;
  cuGetProcAddress(name, &address, version, flags, nullptr);
  return address;
}

TEST(Lookup, GivesTheExportedSymbolForEachVersionAndDefaultStream) {
  constexpr cuuint64_t kPerThread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  ASSERT_NE(looked_up("cuLaunchKernel", 13000), nullptr);
  EXPECT_EQ(looked_up("cuLaunchKernel", 13000), exported("cuLaunchKernel"));
  EXPECT_EQ(looked_up("cuLaunchKernel", 13000, kPerThread), exported("cuLaunchKernel_ptsz"));
  EXPECT_EQ(looked_up("cuMemcpyDtoH", 13000, kPerThread), exported("cuMemcpyDtoH_v2_ptds"));
  EXPECT_EQ(looked_up("cuMemAlloc", 13000, kPerThread), exported("cuMemAlloc_v2"));
  EXPECT_EQ(looked_up("cuCtxSynchronize", 12000), exported("cuCtxSynchronize"));
  EXPECT_EQ(looked_up("cuCtxSynchronize", 13000), exported("cuCtxSynchronize_v2"));
  EXPECT_EQ(looked_up("cuGetProcAddress", 11030), exported("cuGetProcAddress"));
  EXPECT_EQ(looked_up("cuGetProcAddress", 12000), exported("cuGetProcAddress_v2"));
  EXPECT_EQ(looked_up("cuNoSuchCall", 13000), nullptr);
}

TEST(Lookup, TheFirstVersionGivesTheSameAddresses) {
  const auto first_version =
      reinterpret_cast<CUresult (*)(const char*, void**, int, cuuint64_t)>(exported("cuGetProcAddress"));
  void* address = nullptr;
  OK(first_version("cuLaunchKernel", &address, 11030, 0));
  EXPECT_EQ(address, exported("cuLaunchKernel"));
}

TEST(Lookup, TheMadeUpCallKeepsStreamOrder) {
  SKIP_ON_A_CARD();
  Gpu gpu;
  CUstream stream = gpu.stream();
  const auto write =
      reinterpret_cast<CUresult (*)(CUdeviceptr, unsigned, CUstream)>(looked_up("cuEmulatedFutureWrite", 13000));
  gpu.append(stream, 1, kSlowMicroseconds);
  OK(write(gpu.words_address, 5, stream));
  gpu.append(stream, 2);
  EXPECT_EQ(gpu.settled_number(), 52U);
}

TEST(Loading, EveryImageFormatCopiesArgumentsAtLaunch) {
  for (const char* image : {kPtxImage, kCubinImage, kFatbinImage}) {
    const Gpu gpu;
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    OK(cuModuleLoadData(&module, image));
    OK(cuModuleGetFunction(&function, module, "add_up"));
    char small = 1;
    CUdeviceptr to = gpu.words_address;
    Wide wide{.real = 20};
    wide.bytes[12] = 100;
    float last = 4000;
    std::array<void*, 4> arguments{&small, &to, &wide, &last};
    gpu.append(nullptr, 1, 2000);
    OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments.data(), nullptr));
    wide = {};
    EXPECT_EQ(gpu.settled_number(), 4121U);
    EXPECT_EQ(cuModuleGetFunction(&function, module, "absent"), CUDA_ERROR_NOT_FOUND);
    OK(cuModuleUnload(module));
  }
}

TEST(Loading, AKernelHandleLaunchesWithPackedArguments) {
  const Gpu gpu;
  CUkernel kernel = nullptr;
  OK(cuLibraryGetKernel(&kernel, gpu.library, "store_after"));
  struct {
    CUdeviceptr to;
    unsigned value, microseconds;
  } packed{gpu.words_address, 9, 0};
  std::size_t bytes = sizeof packed;
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                             CU_LAUNCH_PARAM_END};
  OK(cuLaunchKernel(reinterpret_cast<CUfunction>(kernel), 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra.data()));
  EXPECT_EQ(gpu.settled_number(), 9U);
}

TEST(Loading, KernelsAndFunctionsAreNamedOnlyByTheirOwnCalls) {
  const Gpu gpu;
  CUkernel kernel = nullptr;
  OK(cuLibraryGetKernel(&kernel, gpu.library, "mark_sms"));
  CUfunction function = gpu.function("mark_sms");
  const char* name = nullptr;
  EXPECT_EQ(cuFuncGetName(&name, reinterpret_cast<CUfunction>(kernel)), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuKernelGetName(&name, reinterpret_cast<CUkernel>(function)), CUDA_ERROR_INVALID_HANDLE);
  OK(cuFuncGetName(&name, function));
  EXPECT_STREQ(name, "mark_sms");
  CUmodule of_function = nullptr;
  CUmodule of_library = nullptr;
  OK(cuFuncGetModule(&of_function, function));
  OK(cuLibraryGetModule(&of_library, gpu.library));
  EXPECT_EQ(of_function, of_library);
  int blocks = 0;
  OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reinterpret_cast<CUfunction>(kernel), 256, 0));
  EXPECT_EQ(blocks, 8);
}

}  // namespace
}  // namespace contract
