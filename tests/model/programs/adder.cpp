// model_adder FILE.ptx: launches that file's kernel `add`, as in samples/triton_add.ptx, until its input ends.
// It is for the emulated GPU alone, since its arrays are not really there.
#include <cuda.h>
#include <poll.h>

#include <cstdlib>
#include <emulator/kernel.hpp>

namespace {

void must(CUresult result) {
  if (result != CUDA_SUCCESS) std::_Exit(1);
}

}  // namespace

extern "C" emulator::Cost emulated_cost_add(const emulator::Launch& launch) {
  return {.bytes = 3.0 * sizeof(float) * launch.argument<int>(3)};
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  must(cuInit(0));
  must(cuDevicePrimaryCtxRetain(&context, 0));
  must(cuCtxSetCurrent(context));
  must(cuModuleLoad(&module, argv[1]));
  must(cuModuleGetFunction(&kernel, module, "add"));

  std::array<CUdeviceptr, 3> arrays = {0x7f00'0000'0000, 0x7f10'0000'0000, 0x7f20'0000'0000};
  CUdeviceptr scratch = 0;
  int count = 1 << 28;
  std::array<void*, 6> arguments = {arrays.data(), &arrays[1], &arrays[2], &count, &scratch, &scratch};
  for (pollfd input{.fd = 0, .events = POLLIN}; poll(&input, 1, 0) == 0;) {
    for (int i = 0; i < 48; ++i) {
      must(cuLaunchKernel(kernel, count / 1024, 1, 1, 128, 1, 1, 0, nullptr, arguments.data(), nullptr));
    }
    must(cuCtxSynchronize());
  }
}
