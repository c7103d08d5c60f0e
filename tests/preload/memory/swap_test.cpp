// Memory that moves to the host and back, whenever it is told to, keeps its bytes and its addresses. The tests play
// the daemon. On the emulated GPU an access to memory that has left is a fault.
#include <gtest/gtest.h>

#include <cstring>
#include <list>
#include <random>
#include <support/eventually.hpp>

#include "harness/puppet.hpp"
#include "programs/runner.hpp"
#include "shm/futex.hpp"

namespace harness {
namespace {

using namespace std::chrono_literals;
using cotenant::Obstacle;
using support::eventually;

constexpr std::uint64_t kPage = 2 * kMiB;
constexpr std::uint64_t kEverything = std::uint64_t{1} << 40;

enum class Maker : std::uint8_t { plain, pitched, pool, mapping, bare_mapping, count };

// An allocation, and what it should hold: zeros, but for the words that the test has written.
class Buffer {
 public:
  Buffer(Maker maker, std::uint64_t size, CUstream stream) : maker_(maker), bytes_(size), stream_(stream) {
    if (maker == Maker::plain) check(cuMemAlloc(&address_, bytes_));
    if (maker == Maker::pool) check(cuMemAllocAsync(&address_, bytes_ += 16 * kMiB, stream));
    if (std::size_t pitch = 0; maker == Maker::pitched) {
      check(cuMemAllocPitch(&address_, &pitch, 8000, bytes_ / 8192, 4));
      bytes_ = bytes_ / 8192 * pitch;
    }
    if (maker >= Maker::mapping) map();
    check(cuMemsetD8Async(address_, 0, bytes_, stream));
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  ~Buffer() {
    if (maker_ < Maker::mapping) {
      EXPECT_EQ(maker_ == Maker::pool ? cuMemFreeAsync(address_, stream_) : cuMemFree(address_), CUDA_SUCCESS);
      return;
    }
    cuCtxSynchronize();
    EXPECT_EQ(cuMemUnmap(address_, bytes_), CUDA_SUCCESS);
    EXPECT_EQ(maker_ == Maker::mapping ? cuMemRelease(handle_) : CUDA_SUCCESS, CUDA_SUCCESS);
    EXPECT_EQ(cuMemAddressFree(address_, bytes_), CUDA_SUCCESS);
  }

  [[nodiscard]] CUdeviceptr address() const { return address_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] CUmemGenericAllocationHandle handle() const { return handle_; }

  // Often at the edge of a page, where a scan for zeros or a copy would miss it.
  void write(const Gpu& gpu, std::mt19937& random) {
    std::uint64_t at = random() % (bytes_ / sizeof(Cell)) * sizeof(Cell);
    if (random() % 2 == 0) at = (at / kPage * kPage + bytes_ - random() % 2 * sizeof(Cell)) % bytes_;
    const Cell digit = 1 + random() % 9;
    gpu.append(address_ + at, digit, random() % 200).launch(stream_);
    words_[at] = appended(words_[at], digit);
  }

  void write_every_page(const Gpu& gpu) {
    for (std::uint64_t at = 0; at < bytes_; at += kPage) {
      gpu.append(address_ + at, 7).launch(stream_);
      words_[at] = appended(words_[at], 7);
    }
  }

  [[nodiscard]] bool is_whole() const {
    std::vector<char> found(bytes_);
    check(cuMemcpyDtoHAsync(found.data(), address_, bytes_, stream_));
    check(cuStreamSynchronize(stream_));
    for (const auto& [at, word] : words_) {
      if (std::memcmp(&found[at], &word, sizeof word) != 0) return false;
      std::memset(&found[at], 0, sizeof word);
    }
    return found[0] == 0 && std::memcmp(found.data(), &found[1], bytes_ - 1) == 0;
  }

 private:
  void map() {
    const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                         .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    bytes_ = bytes_ / kPage * kPage;
    check(cuMemCreate(&handle_, bytes_, &properties, 0));
    check(cuMemAddressReserve(&address_, bytes_, 0, 0, 0));
    check(cuMemMap(address_, bytes_, 0, handle_, 0));
    check(cuMemSetAccess(address_, bytes_, &access, 1));
    if (maker_ == Maker::bare_mapping) check(cuMemRelease(handle_));
  }

  Maker maker_;
  std::uint64_t bytes_;
  CUstream stream_;
  CUdeviceptr address_ = 0;
  CUmemGenericAllocationHandle handle_ = 0;
  std::map<std::uint64_t, Cell> words_;
};

Buffer& add_random(std::list<Buffer>& buffers, CUstream stream, std::mt19937& dice) {
  const auto maker = static_cast<Maker>(dice() % static_cast<int>(Maker::count));
  return buffers.emplace_back(maker, kPage + dice() % (3 * kPage / 512) * 512, stream);
}

class PreloadedSwapAlone : public testing::Test {
 protected:
  PreloadedSwapAlone() {
    grant.wait_until_ns = INT64_MAX;
    grant.has_room = grant.may_move = 1;
    setenv("EMULATED_RUBBISH", "1", 1);
    slot.swap_order.host_limit = 512 * kMiB;
  }

  void order(std::uint64_t target) const {
    slot.swap_order.target = target;
    ++grant.futex;
    cotenant::futex_wake(grant.futex);
  }

  // Returns how much is off the card.
  std::uint64_t move_out(std::uint64_t least, std::uint64_t target = kEverything) const {
    order(target);
    EXPECT_TRUE(eventually([&] { return slot.swap.swapped >= least; }))
        << slot.swap.swapped << " bytes left the card; setback " << static_cast<int>(slot.swap.setback.load())
        << ", plain " << fixed(Obstacle::plain) << ", small " << fixed(Obstacle::small);
    order(0);
    return slot.swap.swapped;
  }

  [[nodiscard]] std::uint64_t fixed(Obstacle obstacle) const {
    return slot.swap.fixed.at(static_cast<std::size_t>(obstacle));
  }

  // Each order stands until some memory has moved, so that a slow machine moves as often as a fast one.
  [[nodiscard]] std::jthread keep_moving() {
    return std::jthread([this](const std::stop_token& stop) {
      for (std::mt19937 dice(1); !stop.stop_requested(); std::this_thread::sleep_for(dice() % 3000 * 1us)) {
        const std::uint64_t before = slot.swap.moved;
        order(dice() % 3 == 0 ? kEverything : dice() % 16 * kPage + 1);
        for (int poll = 0; poll < 100 && slot.swap.moved == before; ++poll) std::this_thread::sleep_for(100us);
        if (dice() % 2 == 0) std::this_thread::sleep_for(dice() % 2000 * 1us);
        order(0);
        moves += slot.swap.moved != before ? 1 : 0;
      }
    });
  }

  // For a number of moves, or for as long as a test may take.
  [[nodiscard]] bool wants_more(int wanted) const {
    return moves < wanted && cotenant::Clock::now() - began < (emulated() ? 15s : 4s);
  }

  Gpu gpu;
  CUstream stream = gpu.stream();
  ProcessSlot& slot = job().own_slot();
  cotenant::MemoryGrant& grant = job().block().memory;
  std::mt19937 random{GTEST_FLAG_GET(random_seed) + 1U};
  std::atomic<int> moves;
  const cotenant::Moment began = cotenant::Clock::now();
};

TEST_F(PreloadedSwapAlone, RandomStreamProgramsKeepTheirResults) {
  programs::Runner runner(gpu);
  std::list<Buffer> homes;
  for (int cell = 0; cell < programs::kCells; ++cell) {
    const Buffer& home = add_random(homes, stream, random);
    runner.place(cell, home.address() + random() % (home.bytes() / sizeof(Cell)) * sizeof(Cell));
  }
  check(cuCtxSynchronize());
  const std::jthread daemon = keep_moving();
  while (wants_more(100)) {
    const std::uint32_t seed = random();
    ASSERT_EQ(runner.run(programs::plan(programs::random_steps(seed, 120))), std::nullopt) << "seed " << seed;
  }
  EXPECT_GE(moves, 5);
}

TEST_F(PreloadedSwapAlone, RandomAllocationsOfSeveralThreadsKeepTheirBytes) {
  const auto churn = [this](CUstream own, std::uint32_t seed) {
    std::mt19937 dice(seed);
    std::list<Buffer> buffers;
    while (wants_more(100)) {
      if (buffers.size() < 5) add_random(buffers, own, dice);
      if (dice() % 4 == 0) buffers.emplace_back(Maker::plain, 512 + dice() % 2048 * 512, own);
      for (Buffer& buffer : buffers) buffer.write(gpu, dice);
      if (dice() % 8 == 0) programs::grant_at_random(gpu, dice());
      const auto chosen = std::next(buffers.begin(), static_cast<int>(dice() % buffers.size()));
      ASSERT_TRUE(chosen->is_whole()) << "seed " << seed;
      if (dice() % 2 == 0 || buffers.size() > 7) buffers.erase(chosen);
    }
    for (const Buffer& buffer : buffers) EXPECT_TRUE(buffer.is_whole()) << "seed " << seed;
  };
  const std::uint64_t allocated = slot.memory.allocated;
  {
    const std::jthread daemon = keep_moving();
    const std::jthread other = gpu.thread([&, own = gpu.stream(), seed = random()] { churn(own, seed); });
    churn(stream, random());
  }
  EXPECT_GE(moves, 5);
  EXPECT_EQ(slot.swap.swapped, 0);
  EXPECT_EQ(slot.memory.allocated, allocated);
}

TEST_F(PreloadedSwapAlone, OnlyAFewBuffersLikeThoseFreedAtEveryStepAreLeftToTheDriver) {
  constexpr std::uint64_t kScratch = 128 * kMiB;
  const auto allocate = [](std::uint64_t bytes) {
    CUdeviceptr address = 0;
    check(cuMemAlloc(&address, bytes));
    return address;
  };
  // It tries again, since a busy machine may pause the program for long enough to end its habit.
  const auto keeps_four = [&] {
    for (int step = 0; step < 64; ++step) check(cuMemFree(allocate(kScratch)));
    std::vector kept{allocate(kScratch + kPage)};
    while (kept.size() < 7) kept.push_back(allocate(kScratch));
    move_out(3 * kScratch + kPage);
    const bool are_four = eventually([&] { return fixed(Obstacle::plain) == 4 * kScratch; }, 2s);
    for (const CUdeviceptr address : kept) check(cuMemFree(address));
    return are_four;
  };
  EXPECT_TRUE(keeps_four() || keeps_four() || keeps_four()) << fixed(Obstacle::plain);
}

TEST_F(PreloadedSwapAlone, EveryAllocatorsMemoryLeavesTheCardAndKeepsItsHandles) {
  for (int maker = 0; maker < static_cast<int>(Maker::count); ++maker) {
    Buffer buffer(static_cast<Maker>(maker), 3 * kPage, stream);
    for (int round = 0; round < 2; ++round) {
      buffer.write_every_page(gpu);
      EXPECT_EQ(move_out(buffer.bytes()), buffer.bytes()) << maker;
      EXPECT_TRUE(buffer.is_whole()) << maker;
    }
    CUmemAllocationProp properties{};
    if (static_cast<Maker>(maker) == Maker::mapping)
      check(cuMemGetAllocationPropertiesFromHandle(&properties, buffer.handle()));
  }
}

TEST_F(PreloadedSwapAlone, AGraphFromBeforeAMoveCopiesSetsAndComputesAfterIt) {
  const Buffer from(Maker::plain, kPage, stream);
  const Buffer to(Maker::plain, 10 * kPage, stream);
  CUgraphExec graph = gpu.instantiate(gpu.capture(stream, [&] {
    gpu.append(from.address(), 1).launch(stream);
    check(cuMemsetD32Async(to.address(), 5, kPage / 2, stream));
    check(cuMemcpyDtoDAsync(to.address(), from.address(), kPage, stream));
  }));
  for (const SmRange share : {kWholeCard, kSmall, kWholeCard}) {
    job().grant(share);
    check(cuGraphLaunch(graph, stream));
    move_out(11 * kPage);
  }
  EXPECT_EQ(Gpu::read(to.address()), 111);
  EXPECT_EQ(Gpu::read(to.address() + kPage), 5);
}

TEST_F(PreloadedSwapAlone, ZerosAreNotCopiedAndOnlyWhatIsNeededMoves) {
  Buffer large(Maker::plain, 300 * kMiB, stream);
  Buffer other(Maker::plain, 5 * kPage, stream);
  large.write(gpu, random);
  EXPECT_EQ(move_out(kPage, kPage), other.bytes());
  EXPECT_EQ(slot.swap.on_host, 0);
  move_out(large.bytes() + other.bytes());
  EXPECT_EQ(slot.swap.on_host, 64 * kMiB);
  EXPECT_TRUE(other.is_whole());
  EXPECT_EQ(move_out(100 * kMiB, 100 * kMiB), 128 * kMiB);
  EXPECT_TRUE(large.is_whole());

  CUdeviceptr base = 0;
  std::size_t bytes = 0;
  check(cuMemGetAddressRange(&base, &bytes, large.address() + 200 * kMiB));
  EXPECT_EQ(std::pair(base, bytes), std::pair(large.address(), std::size_t{large.bytes()}));
}

TEST_F(PreloadedSwapAlone, WhatTheHostHasNoRoomForStaysAndSpareCopiesAreGivenBack) {
  Buffer buffer(Maker::plain, 40 * kPage, stream);
  buffer.write_every_page(gpu);
  slot.swap_order.host_limit = 64 * kMiB;
  order(kEverything);
  EXPECT_TRUE(eventually([&] { return slot.swap.setback == Obstacle::host_full; }));
  EXPECT_EQ(slot.swap.swapped + slot.swap.on_host, 0);
  slot.swap_order.host_limit = 128 * kMiB;
  move_out(buffer.bytes());
  EXPECT_TRUE(buffer.is_whole());
  slot.swap_order.host_limit = 0;
  EXPECT_TRUE(eventually([&] { return slot.swap.on_host == 0; }));
}

TEST_F(PreloadedSwapAlone, AProgramPollsAndFreesWithoutItsMemoryComingBack) {
  std::optional<Buffer> first(std::in_place, Maker::plain, kPage, stream);
  const Buffer second(Maker::plain, 2 * kPage, stream);
  move_out(3 * kPage);
  EXPECT_EQ(cuStreamQuery(stream), CUDA_SUCCESS);
  check(cuCtxSynchronize());
  first.reset();
  EXPECT_EQ(slot.swap.swapped, 2 * kPage);
}

TEST_F(PreloadedSwapAlone, AHeldProgramMovesAndOneWithNoDaemonComesBackByItself) {
  Buffer buffer(Maker::plain, kPage, stream);
  job().hold(kWholeCard, 20s);
  std::jthread launcher = gpu.thread([&] { buffer.write_every_page(gpu); });
  EXPECT_TRUE(eventually([&] { return slot.held_threads == 1; }));
  grant.has_room = 0;
  move_out(kPage);
  job().grant(kWholeCard);
  EXPECT_TRUE(eventually([&] { return slot.swap.waiters == 1; }));
  EXPECT_EQ(slot.swap.swapped, kPage);
  grant.wait_until_ns = 0;
  launcher.join();
  EXPECT_TRUE(buffer.is_whole());
}

TEST_F(PreloadedSwapAlone, ALaunchWhoseMemoryCannotComeBackFailsAndLosesNothing) {
  Buffer buffer(Maker::plain, kPage, stream);
  buffer.write_every_page(gpu);
  for (const bool is_held : {false, true}) {
    grant.has_room = 0;
    if (!is_held) move_out(kPage);
    if (is_held) job().hold(kWholeCard, 20s);
    std::jthread launcher =
        gpu.thread([&] { EXPECT_EQ(gpu.append(buffer.address(), 1).try_launch(stream), CUDA_ERROR_OUT_OF_MEMORY); });
    EXPECT_TRUE(!is_held || eventually([&] { return slot.held_threads == 1; }));
    move_out(kPage);
    job().grant(kWholeCard);
    EXPECT_TRUE(eventually([&] { return slot.swap.waiters == 1; }));
    EXPECT_TRUE(eventually([&] { return ++grant.refusals, slot.swap.waiters == 0; }));
    launcher.join();
    grant.has_room = 1;
    EXPECT_TRUE(buffer.is_whole());
  }
}

TEST_F(PreloadedSwapAlone, NothingMovesDuringACaptureOrBeforeItsWorkHasEnded) {
  Buffer buffer(Maker::plain, kPage, stream);
  gpu.capture(stream, [&] {
    order(kEverything);
    EXPECT_TRUE(eventually([&] { return slot.swap.setback == Obstacle::capture; }));
    order(0);
  });
  Gate gate(gpu, stream);
  buffer.write_every_page(gpu);
  order(kEverything);
  std::this_thread::sleep_for(400ms);
  EXPECT_TRUE(slot.swap.moved == 0 || !gate.is_closed());
  gate.open();
  move_out(kPage);
  EXPECT_TRUE(buffer.is_whole());
}

TEST_F(PreloadedSwapAlone, WhatIsExportedOrSmallStaysAndIsReported) {
  const Buffer exported(Maker::plain, 2 * kPage, stream);
  const Buffer movable(Maker::plain, kPage, stream);
  CUdeviceptr pooled = 0;
  CUipcMemHandle handle{};
  check(cuMemAllocAsync(&pooled, 3 * kPage, stream));
  check(cuIpcGetMemHandle(&handle, exported.address()));
  EXPECT_EQ(move_out(kPage), kPage);
  EXPECT_EQ(fixed(Obstacle::shared), 2 * kPage);
  EXPECT_EQ(fixed(Obstacle::pool), 3 * kPage);
  EXPECT_GT(fixed(Obstacle::small), 0);
  check(cuMemFreeAsync(pooled, stream));
}

TEST_F(PreloadedSwapAlone, MemoryThatHasMovedCanStillBeExportedAndThenStays) {
  Buffer buffer(Maker::plain, kPage + 512, stream);
  buffer.write_every_page(gpu);
  move_out(buffer.bytes());
  CUipcMemHandle handle{};
  CUdeviceptr opened = 0;
  check(cuIpcGetMemHandle(&handle, buffer.address()));
  check(cuIpcOpenMemHandle(&opened, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  buffer.write_every_page(gpu);
  EXPECT_EQ(Gpu::read(opened + kPage), 77);
  check(cuIpcCloseMemHandle(opened));
  const Buffer other(Maker::plain, kPage, stream);
  EXPECT_EQ(move_out(kPage), kPage);
  EXPECT_EQ(fixed(Obstacle::shared), buffer.bytes());
}

TEST_F(PreloadedSwapAlone, AJobThatMayNotMoveGetsTheDriversOwnMemory) {
  grant.may_move = 0;
  const Buffer plain(Maker::plain, kPage, stream);
  const Buffer pooled(Maker::pool, kPage, stream);
  order(kEverything);
  EXPECT_TRUE(eventually([&] { return fixed(Obstacle::plain) == kPage && fixed(Obstacle::pool) == pooled.bytes(); }));
  EXPECT_EQ(slot.swap.moved, 0);
}

TEST_F(PreloadedSwapAlone, MappedMemoryLooksPlainAndItsFreeWaitsForItsWork) {
  CUdeviceptr memory = 0;
  CUcontext context = nullptr;
  Cell* seen = gpu.pinned();
  check(cuMemAlloc(&memory, 200 * kMiB));
  check(cuPointerGetAttribute(&context, CU_POINTER_ATTRIBUTE_CONTEXT, memory + 150 * kMiB));
  EXPECT_EQ(context, gpu.context());
  EXPECT_EQ(cuMemFree(memory + kPage), CUDA_ERROR_INVALID_VALUE);
  check(cuMemsetD32Async(memory, 0, 1, stream));
  Call(gpu.function("append"), 1, 1, {memory, 0, address(seen)}, {4, kSlowMicros}).launch(stream);
  check(cuMemFree(memory));
  EXPECT_EQ(*seen, 4);
  EXPECT_NE(cuMemFree(memory), CUDA_SUCCESS);
}

TEST_F(PreloadedSwapAlone, APoolsLargeBlockIsReusedOnlyAfterItsLastUseAndShowsInItsFigures) {
  CUmemoryPool pool = nullptr;
  check(cuDeviceGetDefaultMemPool(&pool, 0));
  const auto figure = [&](CUmemPool_attribute attribute) {
    cuuint64_t bytes = 0;
    check(cuMemPoolGetAttribute(pool, attribute, &bytes));
    return bytes;
  };
  CUstream other = gpu.stream();
  std::array<CUdeviceptr, 3> blocks{};
  check(cuMemAllocAsync(blocks.data(), 32 * kMiB, stream));
  Gate gate(gpu, stream);
  check(cuMemFreeAsync(blocks[0], stream));
  check(cuMemAllocAsync(&blocks[1], 32 * kMiB, other));
  check(cuMemAllocAsync(&blocks[2], 30 * kMiB, stream));
  EXPECT_TRUE((blocks[1] != blocks[0] && blocks[2] == blocks[0]) || !gate.is_closed());
  gate.open();
  EXPECT_EQ(figure(CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 62 * kMiB);
  check(cuMemFreeAsync(blocks[1], other));
  check(cuMemFreeAsync(blocks[2], stream));
  check(cuCtxSynchronize());
  std::size_t bytes = 0;
  check(cuMemGetInfo(&bytes, &bytes));
  EXPECT_EQ(figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0);
}

TEST(PreloadedSwapAndResetAlone, MemoryOnTheHostEndsWithItsContext) {
  check(cuCtxSetCurrent(primary_context()));
  ProcessSlot& slot = job().own_slot();
  job().block().memory.wait_until_ns = INT64_MAX;
  job().block().memory.has_room = job().block().memory.may_move = 1;
  slot.swap_order.host_limit = 64 * kMiB;
  for (CUcontext context = nullptr; slot.swap.moved < 2 * kPage;) {
    CUdeviceptr address = 0;
    check(cuMemAlloc(&address, kPage));
    check(cuMemsetD8(address, 1, kPage));
    slot.swap_order.target = kEverything;
    ASSERT_TRUE(eventually([&] { return slot.swap.swapped == kPage; }));
    slot.swap_order.target = 0;
    check(cuDevicePrimaryCtxReset(0));
    EXPECT_EQ(slot.swap.swapped + slot.memory.allocated, 0);
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
  }
}

TEST(PreloadedPuppet, FaultsOnAnAccessToUnmappedMemory) {
  ONLY_EMULATED("a fault is never caused on a card");
  const OtherJob other;
  Puppet stray(other);
  stray.obey({"start", "stray"});
  EXPECT_EQ(stray.ask("wait"), CUDA_ERROR_ILLEGAL_ADDRESS);
}

}  // namespace
}  // namespace harness
