// The memory that a job's processes share with the daemon: grants go down, progress comes up.
//
// It is a file, so that a new daemon can map it again. It holds no lock, so that a process may die at any
// instruction. The launch path only loads and stores; the preload library never opens the daemon's socket.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "core/sm_range.hpp"

namespace cotenant {

// Holds the path of the job's block. Without it the preload library passes every call through.
inline constexpr const char* kJobBlockVariable = "COTENANT_JOB";

// The hardware queues that a job's processes ask MPS for. Each costs 8 MiB of host memory. The preload
// library lowers this value, and no other, when the server is crowded.
inline constexpr const char* kQueuesVariable = "CUDA_DEVICE_MAX_CONNECTIONS";
inline constexpr const char* kPreferredQueues = "4";

// How closely a job reports on itself. Each step up costs its launches more.
enum class Watch : std::uint8_t {
  launches,  // counts them
  progress,  // also publishes marks
  kernels,   // also times every kernel, to learn its weight; asked only of a job that is alone on the card
};

struct alignas(8) Grant {
  SmRange sms;
  Watch watch = Watch::launches;
  bool held = false;        // launches wait, at the longest until JobBlock::hold_until_ns
  std::uint32_t epoch = 0;  // changes with every new grant
  bool operator==(const Grant&) const = default;
};

// A point that the GPU has passed in a process's work.
struct Mark {
  std::int64_t time_ns = 0;  // by the GPU's clock, from an origin that holds for one epoch
  std::int64_t work_ns = 0;  // the kernels launched before it, each weighted by its time alone on the whole card
  std::uint32_t epoch = 0;   // of the grant under which it was launched
  bool starts_step = false;  // the program had just waited for the GPU
};

// Ways in which a process is outside cotenant's control, as bits.
enum class Escape : std::uint32_t {
  no_mps = 1U << 0,         // its context is not on the MPS server
  own_context = 1U << 1,    // it launches in a context of its own, or on another card
  no_partitions = 1U << 2,  // the driver refused a green context
  not_preloaded = 1U << 3,  // a process of the job loaded the driver without the library
  no_slot = 1U << 4,        // the job has more CUDA processes than the block has slots
};

// A dying process drains itself. If that takes longer than the grace period it asks for terminate_client.
enum class Ending : std::uint32_t { running, draining, wants_termination, terminated };

// Process i holds a POSIX write lock on byte i of the file for as long as it lives. The lock, not `pid`,
// says whether a slot is in use. Counters run on from one owner to the next.
struct alignas(64) ProcessSlot {
  static constexpr std::uint64_t kMarks = 512;

  std::atomic<std::int32_t> pid;
  std::atomic<Ending> ending;  // only the daemon writes `terminated`
  std::atomic<std::uint64_t> launches;
  std::atomic<std::uint64_t> widened_launches;  // ran on the whole card because they could not fit the share
  std::atomic<std::uint64_t> unmoved_graphs;    // launches of graphs that cannot follow the share
  std::atomic<std::uint32_t> held_threads;
  std::atomic<std::uint32_t> waiting_threads;  // inside a call that waits for the GPU
  std::atomic<std::uint32_t> unfinished_marks;
  std::atomic<std::uint32_t> applied_epoch;  // the latest grant that a launch has used
  std::atomic<std::int64_t> applied_at_ns;   // when one first did, by CLOCK_MONOTONIC
  std::atomic<std::uint64_t> marks_written;  // mark n is marks[n % kMarks]
  std::array<Mark, kMarks> marks;
};

// All zeros but for the first five fields is a valid new block.
struct JobBlock {
  static constexpr std::uint64_t kMagic = 0x746e616e65746f63;  // "cotenant"
  static constexpr std::uint32_t kVersion = 1;
  static constexpr int kSlots = 64;

  std::uint64_t magic;
  std::uint32_t version;
  std::uint32_t groups;    // Card::groups()
  std::uint32_t grace_ms;  // how long a dying process drains before it asks for terminate_client
  std::array<std::uint8_t, 16> card_uuid;

  std::atomic<Grant> grant;
  std::atomic<std::int64_t> hold_until_ns;  // by CLOCK_MONOTONIC, so that a hold ends if the daemon dies
  std::atomic<std::uint32_t> grant_futex;   // incremented and woken after each new grant
  std::atomic<std::uint32_t> escapes;
  std::atomic<std::uint32_t> slots_used;  // no slot from here on has ever had an owner
  std::array<ProcessSlot, kSlots> slots;
};

static_assert(std::atomic<Grant>::is_always_lock_free);

}  // namespace cotenant
