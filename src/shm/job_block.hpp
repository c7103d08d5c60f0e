// The memory that a job's processes share with the daemon: grants go down, progress comes up.
//
// It is a file, so that a new daemon can map it again. It holds no lock, so that a process may die at any
// instruction. The launch path only loads and stores; the preload library sends the daemon no message.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#include "core/domain.hpp"
#include "core/grant.hpp"
#include "core/variables.hpp"
#include "shm/file_list.hpp"
#include "shm/kernel_table.hpp"
#include "shm/persistent_report.hpp"
#include "shm/published.hpp"
#include "shm/response_tally.hpp"
#include "shm/swap_record.hpp"
#include "shm/trace_buffer.hpp"

namespace cotenant {

// Holds the path of the job's block. Without it the preload library passes every call through.
inline constexpr const char* kJobBlockVariable = "COTENANT_JOB";
// Shows that a process comes from one attempt of one job. The path would not, since it may recur in another mount
// namespace, or after the store was deleted.
inline constexpr const char* kJobKeyVariable = "COTENANT_JOB_KEY";

// Ways in which a process is outside cotenant's control, as bits.
enum class Escape : std::uint32_t {
  no_mps = 1U << 0,         // its context is not on the MPS server
  own_context = 1U << 1,    // it launches in a context of its own, or on another card
  no_partitions = 1U << 2,  // the driver refused a green context
  not_preloaded = 1U << 3,  // a process of the job loaded the driver without the library
  no_slot = 1U << 4,        // the job has more CUDA processes than the block has slots
};

// A dying process drains itself. If that takes longer than the grace period it asks for terminate_client.
// It is `finished` once none of its work is on the card or can come there: it has drained, lost its context to a fault
// or been terminated. Whoever learns that writes it.
enum class Ending : std::uint32_t { running, draining, wants_termination, finished };

// Where a process runs. Before it starts CUDA it asks, and the daemon answers.
enum class Placement : std::uint32_t { unasked, asked, in_mps, outside_mps };

// The daemon's latest answer.
struct DomainGrant {
  Domain domain = kNoDomain;
  std::array<char, 108> mps_pipes{};
  std::array<char, 256> notice{};  // for the user: why the job is kept apart, or waits
};

// One process's GPU memory, in bytes. Its context and its code are not counted.
struct MemoryUse {
  std::atomic<std::uint64_t> allocated;
  std::atomic<std::uint64_t> charged;   // `allocated`, and the allocations that the driver has yet to answer
  std::atomic<std::uint64_t> managed;   // the part of `allocated` that the driver may keep on the host
  std::atomic<std::uint64_t> cached;    // freed, but still in a stream-ordered pool
  std::atomic<std::uint64_t> wanted;    // by allocations that wait for room
  std::atomic<std::uint32_t> flexible;  // how many of them come from an allocator that would survive a refusal

  // The card as a process that waits has last seen it.
  std::atomic<std::uint64_t> seen_free;
  std::atomic<std::uint32_t> was_too_little;  // the driver had just refused it
  std::atomic<std::int64_t> seen_at_ns;       // by CLOCK_MONOTONIC, or a little before
};

// What a watched process has launched, in time alone on the whole card.
struct PhaseTally {
  std::atomic<std::uint64_t> memory_ns;  // in memory-bound phases
  std::atomic<std::uint64_t> compute_ns;
  std::atomic<std::uint64_t> stray_ns;  // the part of those that was of the other kind
  std::atomic<std::uint64_t> changes;   // from one phase to the other
  std::atomic<float> unclassified;      // the part of the work timed on the whole card that has yet to be on a quarter
};

// The daemon's word on a job's memory.
struct MemoryGrant {
  std::atomic<std::uint64_t> quota;         // over all of its processes; 0 for none
  std::atomic<std::int64_t> wait_until_ns;  // by CLOCK_MONOTONIC, so that a wait ends if the daemon dies
  std::atomic<std::uint64_t> reclaimable;   // of idle jobs, which would move for it
  std::atomic<std::uint32_t> owes_room;     // other jobs cannot have all of their memory unless some of its own moves
  std::atomic<std::uint32_t> may_move;      // so what it allocates must be mapped by the library
  std::atomic<std::uint32_t> has_room;      // what it waits for is there, or is being made for it
  std::atomic<std::uint32_t> refusals;      // each increment makes them fail
  std::atomic<std::uint32_t> back_offs;     // the same for the flexible ones alone
  Published<std::array<char, 320>> why_refused;  // for the user; empty if the job would not fit alone either
  std::atomic<std::uint32_t> is_short;  // some job on the card waits, so pools should give back what they cache
  std::atomic<std::uint32_t> futex;     // incremented and woken for all of those, and for new orders
};

// Names a CUDA process within its job, by the order in which they took their slots. 0 is none. No pid is kept here:
// a process may write any number, and in a PID namespace its own is not the daemon's.
using ClientId = std::uint32_t;

// A fatal GPU error that the driver gave to one of a job's processes. The daemon empties it for the next. Under MPS
// bystanders get the same error as the culprit, which only the server's log names.
struct FaultRecord {
  std::atomic<ClientId> client;
  std::atomic<std::uint32_t> was_in_mps;
  std::atomic<std::int32_t> error;  // a CUresult, written last; 0 for none
};

// Process i holds a POSIX write lock on byte i of the file for as long as it lives. The lock says whether the slot
// is in use, and by which process. Counters run on from one owner to the next.
// It also locks byte kSlots + i through a description that it gives to the descriptor holder. So the slot stays taken
// for as long as the driver keeps the process's memory and work.
struct alignas(64) ProcessSlot {
  static constexpr std::uint64_t kMarks = 512;

  std::atomic<ClientId> client;
  std::atomic<Ending> ending;
  std::atomic<Placement> placement;
  std::atomic<std::uint32_t>
      shuns_mps;  // set before it asks: it is under a debugger or profiler, or has its own server
  std::atomic<std::uint32_t> lacks_context;  // it has called cuInit, and nothing else that matters
  std::atomic<std::uint32_t> is_busy;        // some stream may have work; it errs toward yes
  std::atomic<std::uint64_t> launches;
  std::atomic<std::uint64_t> fallback_launches;  // ran on the whole card because they could not fit the share
  std::atomic<std::uint64_t> unmoved_graphs;     // launches of graphs that cannot follow the share
  std::atomic<std::uint32_t> held_threads;
  std::atomic<std::uint32_t> waiting_threads;  // inside a call that waits for the GPU
  std::atomic<std::uint32_t> waits;            // for a stream, an event or the context, so far
  std::atomic<std::uint32_t> unfinished_marks;
  std::atomic<std::uint32_t> applied_epoch;  // the latest grant that a launch has used
  std::atomic<std::int64_t> applied_at_ns;   // when one first did, by CLOCK_MONOTONIC
  std::atomic<std::uint64_t> marks_written;  // mark n is marks[n % kMarks]
  std::array<Mark, kMarks> marks;
  MemoryUse memory;
  std::atomic<std::uint64_t> beyond_allowance;  // bytes, of the allocations that wait for a larger one
  std::atomic<std::uint32_t> own_queues;  // set before it asks: the hardware queues that it chose for itself, or 0
  SwapReport swap;
  SwapOrder swap_order;
  PhaseTally phases;

  [[nodiscard]] bool has_work_in_flight() const { return is_busy != 0 && ending != Ending::finished; }
  [[nodiscard]] bool endangers_neighbours() const {
    return placement != Placement::outside_mps && has_work_in_flight();
  }
};

// All zeros but for the fields before `grant` is a valid new block.
struct JobBlock {
  static constexpr std::uint64_t kMagic = 0x746e616e65746f63;  // "cotenant"
  static constexpr std::uint32_t kVersion = 8;
  static constexpr int kSlots = 64;

  std::uint64_t magic;
  std::uint32_t version;
  std::uint32_t groups;                    // Card::groups()
  std::uint32_t grace_ms;                  // how long a dying process drains before it asks for terminate_client
  std::array<std::uint8_t, 16> card_uuid;  // or a MIG instance's
  std::uint32_t isolated;                  // it is meant to run outside MPS
  std::uint32_t has_daemon;                // which places its processes; if not, their environment does
  std::uint32_t own_devices;               // it has whole cards or a MIG instance to itself, so nothing is partitioned
  std::atomic<std::uint32_t> preemptible;  // --preemptible; set before its command starts

  std::atomic<Grant> grant;
  std::atomic<std::int64_t> hold_until_ns;  // by CLOCK_MONOTONIC, so that a hold ends if the daemon dies
  std::atomic<std::uint32_t> grant_futex;   // incremented and woken after each new grant
  std::atomic<std::uint32_t> escapes;
  std::atomic<std::uint32_t> slots_used;  // no slot from here on has ever had an owner
  std::atomic<ClientId> last_client;
  std::array<ProcessSlot, kSlots> slots;

  MemoryGrant memory;
  std::atomic<std::uint64_t> peak_bytes;  // the most that its processes have had allocated at once
  FaultRecord fault;
  std::atomic<std::uint32_t> failed_calls;  // that gave the program a fatal GPU error
  std::atomic<std::uint32_t> busy_deaths;   // MPS clients that were let go with work in flight
  std::atomic<double> progress;             // from 0 to 1, as the program last reported it; 0 if it never has

  std::atomic<std::uint8_t> narrow_groups;  // of the narrow phase partition, under Pacing::phases
  std::atomic<Bound> steady_phase;          // what it counts as there if it does not alternate, or else unknown
  std::atomic<Lag> lag;
  std::atomic<std::uint8_t> sm_percent;  // unless 0, its rewritten kernels keep only this part of each SM
  KernelTable kernels;
  TraceBuffer trace;
  PersistentReport persistent;

  std::atomic<std::uint32_t> runs_libraries;  // it has launched a kernel of cuBLAS or cuDNN on a share
  std::atomic<std::uint64_t> retuned_calls;   // of those libraries, that were told the share

  Published<Terms> terms;
  std::atomic<Nanoseconds> next_budget_at;  // the earliest that a release of any of its processes gets a new one
  ResponseTally responses;

  std::atomic<float> foreign_part;            // of the card's time that other users' urgent jobs may take from it
  std::atomic<std::uint32_t> has_own_urgent;  // its user has an urgent job on the card

  std::atomic<float> whole_gpu_share;           // the part of the card to which it must keep in time; 0 for no limit
  std::atomic<std::uint32_t> whole_gpu_timing;  // while its neighbours are held for that, the hold's number; else 0
  std::atomic<Nanoseconds> whole_gpu_paid_at;   // when its processes will have waited for all that they have used of it

  Published<DomainGrant> domain;
  std::atomic<std::int64_t> answer_by_ns;  // by CLOCK_MONOTONIC, so that a wait for a placement ends if the daemon dies
  std::atomic<std::uint32_t> answer_futex;        // incremented and woken after each answer
  std::atomic<std::uint64_t> told_notice;         // the hash of the last one that a process printed
  std::atomic<std::uint32_t> avoids_mps;          // a process has found that its code cannot run under MPS
  std::atomic<std::uint32_t> has_had_neighbours;  // on its present server
  std::atomic<std::uint32_t> fences_bursts;       // others on its server would suffer if its work were cut short
  FileList code_files;

  static constexpr std::uint64_t kNotEvenAContext = 1;
  std::atomic<std::uint64_t> allowance;   // what its processes may allocate without asking the queue; 0 for no limit
  std::atomic<std::uint32_t> is_stopped;  // by a daemon, so that the next lets it go on

  [[nodiscard]] std::span<const ProcessSlot> used_slots() const {
    return std::span(slots).first(std::min<std::size_t>(slots_used, kSlots));
  }

  // Empty unless the program has reported a value that makes sense.
  [[nodiscard]] std::optional<double> reported_progress() const {
    const double done = progress;
    return done > 0 && done <= 1 ? std::optional(done) : std::nullopt;
  }

  // Clears what a dead process left. The caller holds the slot's locks.
  void vacate(ProcessSlot& slot) {
    if (slot.client != 0 && slot.endangers_neighbours()) ++busy_deaths;
    slot.ending = Ending::running;
    slot.placement = Placement::unasked;
    slot.is_busy = slot.lacks_context = slot.held_threads = slot.waiting_threads = slot.unfinished_marks = 0;
    MemoryUse& use = slot.memory;
    use.allocated = use.charged = use.managed = use.cached = use.wanted = use.flexible = 0;
    slot.beyond_allowance = 0;
    slot.swap.clear();
    slot.swap_order.target = slot.swap_order.host_limit = 0;
    slot.client = 0;
  }
};

static_assert(std::atomic<Grant>::is_always_lock_free);

}  // namespace cotenant
