// The tests' kernels, and every way to launch one.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <vector>

namespace harness {

using Cell = std::uint32_t;

// kernels.cu in each form in which programs carry their code.
enum class Image : std::uint8_t { fatbin, compressed_fatbin, ptx, cubin };
const void* image_bytes(Image image);

// What the kernel `append` leaves in its target. With no source the digits spell the order in which kernels ran.
constexpr Cell appended(Cell target, Cell digit, Cell source = 0) { return target * 10 + digit + source * 2654435761U; }

// Says on standard error that the kernel `announce` has ended. It has the signature of a host function.
inline constexpr const char* kFinishAnnouncement = "the work finished";
void announce_finish(void* /*unused*/);

// A stream as one call names it. A null handle is the legacy stream, or to the per-thread entry points the thread's.
struct On {
  CUstream handle = nullptr;
  bool per_thread_entry = false;

  On(CUstream stream, bool per_thread = false) : handle(stream), per_thread_entry(per_thread) {}  // NOLINT: implicit
};

// Both forms of an entry point, fetched as the CUDA runtime fetches them.
std::array<void*, 2> entry_points(const char* name);
#define ENTRY_POINT(function, on)                                                 \
  [](bool per_thread) {                                                           \
    static const auto forms = harness::entry_points(#function);                   \
    return reinterpret_cast<decltype(&(function))>(forms.at(per_thread ? 1 : 0)); \
  }((on).per_thread_entry)

enum class Variant : std::uint8_t { plain, packed_arguments, extended, dependent, cooperative, extended_cooperative };
inline constexpr std::array kVariantNames{"plain",     "packed_arguments", "extended",
                                          "dependent", "cooperative",      "extended_cooperative"};

// A kernel with its shape and arguments: first the pointers, then the numbers.
class Call {
 public:
  Call(CUfunction function, unsigned blocks, unsigned threads, const std::vector<CUdeviceptr>& pointers,
       const std::vector<Cell>& numbers = {});

  void launch(On stream, Variant variant = Variant::plain);
  CUresult try_launch(On stream, Variant variant = Variant::plain);
  CUresult try_launch_with(On stream, CUlaunchAttribute attribute);
  CUresult try_launch_through(void* launch_kernel, CUstream stream);
  CUDA_KERNEL_NODE_PARAMS node();  // points into this object

 private:
  void** arguments();
  CUresult try_launch_extended(On stream, CUlaunchAttribute* attribute);

  CUfunction function_;
  unsigned blocks_;
  unsigned threads_;
  std::vector<char> packed_;
  std::vector<std::size_t> offsets_;
  std::vector<void*> arguments_;
};

}  // namespace harness
