#include "kernels.hpp"

#include <algorithm>

#include "emulator/kernel.hpp"

#define EMBED(name, file)                                                                                  \
  asm(".pushsection .rodata\n.balign 16\n.global " #name "\n" #name ":\n.incbin \"" KERNEL_IMAGES "/" file \
      "\"\n.byte 0\n.popsection")
EMBED(kPtxImage, "kernels.ptx");
EMBED(kCubinImage, "kernels.cubin");
EMBED(kFatbinImage, "kernels.fatbin");

using emulator::Cost;
using emulator::Launch;

extern "C" {

Cost emulated_cost_store_after(const Launch& launch) { return {.seconds = 1e-6 * launch.argument<unsigned>(2)}; }
void emulated_run_store_after(const Launch& launch) { *launch.argument<unsigned*>(0) = launch.argument<unsigned>(1); }

Cost emulated_cost_append_digit(const Launch& launch) { return emulated_cost_store_after(launch); }
void emulated_run_append_digit(const Launch& launch) {
  unsigned& number = *launch.argument<unsigned*>(0);
  number = 10 * number + launch.argument<unsigned>(1);
}

void emulated_run_mark_sms(const Launch& launch) { std::fill_n(launch.argument<unsigned*>(0), launch.sms, 1); }

void emulated_run_add_up(const Launch& launch) {
  const auto wide = launch.argument<Wide>(2);
  *launch.argument<unsigned*>(1) = launch.argument<char>(0) + wide.real + wide.bytes[12] + launch.argument<float>(3);
}

Cost emulated_cost_consume(const Launch& launch) {
  return {.sm_seconds = launch.argument<double>(0), .bytes = launch.argument<double>(1)};
}

Cost emulated_cost_meet_at_barrier(const Launch& /*launch*/) { return {.grid_barrier = true}; }
}
