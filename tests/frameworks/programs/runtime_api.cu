// A runtime-API program whose result changes if any two of its operations swap places. It talks as rounds.py does.
// Built for the legacy default stream it leans on that stream's implicit barriers; otherwise it orders by events.
#include <cuda_runtime.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <set>
#include <string>
#include <string_view>
#include <thread>

namespace {

constexpr int kThreads = 256;
constexpr int kBlocks = 4096;  // enough to reach every SM
constexpr int kCount = kBlocks * kThreads;
constexpr std::size_t kBytes = kCount * sizeof(unsigned);
constexpr int kMaxSms = 1024;

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::cerr << "runtime_api: " << cudaGetErrorString(status) << '\n';
  std::exit(EXIT_FAILURE);
}

__global__ void mix(const unsigned* in, unsigned* out, unsigned salt) {
  const unsigned i = blockIdx.x * kThreads + threadIdx.x;
  unsigned value = in[(i * 33 + salt) % kCount] ^ out[i];
  for (int turn = 0; turn < 64; ++turn) value = (value ^ value >> 15) * 2654435761U + i;
  out[i] = value;
}

__global__ void mark_sms(bool* used) {
  unsigned sm;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  used[sm] = true;
  __nanosleep(2000);
}

class Program {
 public:
  Program() {
    check(cudaMalloc(&a_, kBytes));
    check(cudaMalloc(&b_, kBytes));
    check(cudaMalloc(&used_, kMaxSms));
    check(cudaMallocHost(&host_, kBytes));
    check(cudaStreamCreate(&side_));
    check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming));
  }

  std::size_t round() {
    check(cudaMemsetAsync(a_, 1, kBytes));
    check(cudaMemsetAsync(b_, 2, kBytes));
    for (unsigned turn = 0; turn < 50; ++turn) {
      mix<<<kBlocks, kThreads>>>(a_, b_, turn);
      order(nullptr, side_);
      mix<<<kBlocks, kThreads, 0, side_>>>(b_, a_, turn);
      if (turn % 10 == 3) check(cudaMemcpyAsync(b_, a_, kBytes / 2, cudaMemcpyDeviceToDevice, side_));
      if (turn % 25 == 7) change_on_host();
      order(side_, nullptr);
    }
    check(cudaGetLastError());
    check(cudaStreamSynchronize(nullptr));
    std::thread([this] {
      mix<<<kBlocks, kThreads>>>(b_, a_, 0);
      check(cudaMemcpy(host_, a_, kBytes, cudaMemcpyDeviceToHost));
    }).join();
    return std::hash<std::string_view>{}({reinterpret_cast<const char*>(host_), kBytes});
  }

  std::size_t sms_in_use() {
    bool used[kMaxSms];
    check(cudaMemsetAsync(used_, 0, kMaxSms));
    mark_sms<<<kBlocks, kThreads>>>(used_);
    check(cudaMemcpy(used, used_, kMaxSms, cudaMemcpyDeviceToHost));
    return std::count(used, used + kMaxSms, true);
  }

 private:
  void order([[maybe_unused]] cudaStream_t earlier, [[maybe_unused]] cudaStream_t later) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    check(cudaEventRecord(event_, earlier));
    check(cudaStreamWaitEvent(later, event_));
#endif
  }

  void change_on_host() {
    const auto change = [](void* values) { static_cast<unsigned*>(values)[0] += 1; };
    check(cudaMemcpyAsync(host_, a_, kBytes, cudaMemcpyDeviceToHost, side_));
    check(cudaLaunchHostFunc(side_, change, host_));
    check(cudaMemcpyAsync(a_, host_, kBytes, cudaMemcpyHostToDevice, side_));
  }

  unsigned* a_ = nullptr;
  unsigned* b_ = nullptr;
  unsigned* host_ = nullptr;
  bool* used_ = nullptr;
  cudaStream_t side_ = nullptr;
  cudaEvent_t event_ = nullptr;
};

std::string list(const std::set<std::size_t>& numbers) {
  std::string text;
  for (const std::size_t number : numbers) text += (text.empty() ? "" : ",") + std::to_string(number);
  return "[" + text + "]";
}

}  // namespace

int main() {
  Program program;
  std::cout << "{\"digests\":" << list({program.round(), program.round(), program.round()}) << "}" << std::endl;

  std::set<std::size_t> digests;
  std::set<std::size_t> sm_counts;
  int rounds = 0;
  std::setvbuf(stdin, nullptr, _IONBF, 0);
  for (std::string command; std::getline(std::cin, command);) {
    std::cout << "{\"digests\":" << list(digests) << ",\"sm_counts\":" << list(sm_counts) << ",\"rounds\":" << rounds
              << "}" << std::endl;
    for (pollfd input{STDIN_FILENO, POLLIN, 0}; command == "run" && poll(&input, 1, 0) == 0; ++rounds) {
      digests.insert(program.round());
      sm_counts.insert(program.sms_in_use());
    }
  }
}
