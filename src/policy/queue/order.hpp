// The queue's policy: which jobs start where, which are paused, and what part of a card each user has.
//
// Users share the devices by their shares. A user's own jobs go by priority, then by shortest remaining time. How the
// jobs that run together divide a card's SMs is the planner's business.
#pragma once

#include <bitset>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/card.hpp"
#include "core/domain.hpp"
#include "core/job.hpp"
#include "policy/queue/order_ledger.hpp"
#include "policy/queue/remaining_time.hpp"

namespace cotenant {

inline constexpr std::size_t kMaxDevices = 256;
using DeviceSet = std::bitset<kMaxDevices>;  // by position in OrderSnapshot::devices

struct OrderDevice {
  Card card;                        // of a slice, only memory_bytes matters
  bool is_slice = false;            // a MIG instance or a virtual function: one job at a time, never paused
  bool takes_jobs = true;           // not while it recovers from a fault, say
  std::uint64_t foreign_bytes = 0;  // held by processes that are not jobs
  std::uint64_t swap_room = 0;      // that the host can still take of its jobs' memory
};

struct OrderHost {
  int cores = 1;
  std::uint64_t total_bytes = 0;
  std::uint64_t available_bytes = 0;
  std::uint64_t pinnable_bytes = 0;  // for swapped memory
};

inline constexpr std::uint64_t kNoLimit = std::numeric_limits<std::uint64_t>::max();

struct OrderJob {
  JobId id = 0;
  UserId user = 0;
  Family family = 0;
  double submitted_s = 0;  // on the clock of OrderSnapshot::now_s
  int priority = 0;        // among its user's jobs
  Estimate estimate;

  bool foreground = false;  // starts at once, and is never paused for another job
  bool isolated = false;    // runs outside MPS, so the driver gives it turns with every other job
  bool urgent = false;      // a service or a real-time job: never paused
  int whole_cards = 0;      // --gpus: that many empty devices to itself, and it is never paused
  double max_slowdown = 0;  // that a lower clock may cost it; 0 where clocks are not controlled
  double card_part = 0;     // of its card's time that a cluster has allotted to its user for it
  std::optional<SmNeed> need;
  std::optional<std::uint64_t> peak_bytes;  // --memory, or else the remembered peak
  bool peak_is_of_family = false;           // its own command was never run, and may take far more
  bool has_quota = false;
  const Profile* profile = nullptr;  // remembered or measured
  DeviceSet allowed = DeviceSet().set();

  // The rest is of a job that has started.
  DeviceSet devices;
  Domain domain = kNoDomain;
  bool busy = false;                // has GPU work, and is not waiting for memory
  bool paused = false;              // by the last plan
  bool fills_gaps = false;          // likewise
  bool suspended = false;           // by its user
  bool must_run = false;            // another job waits for its memory, so it is not paused
  int clients = 1;                  // its processes that use the GPU
  std::uint64_t bytes = 0;          // the most that it has held, with what it is waiting for
  std::uint64_t movable_bytes = 0;  // of those, that can be on the host
  std::uint64_t swapped_bytes = 0;  // of those, that are
  double work_s = 0;                // measured progress
  std::optional<double> speed;      // measured beside the jobs that run with it now, over its speed alone
  std::optional<double> gpu_part;   // of its time in which it would wait for the GPU if it ran alone
  std::optional<double> gpu_wait;   // of its recent time in which it did wait
  double launches = 0;              // see launch_meter.hpp
  bool on_host = false;             // it has yet to make a context
  bool warming_up = false;          // it has yet to use the GPU in earnest
  std::uint64_t allowance = 0;      // by the last plan
  std::uint64_t asked_bytes = 0;    // what it would hold in all, while it waits for a larger allowance
  bool awaits_memory = false;       // that the driver has refused it
  std::uint64_t host_bytes = 0;
  bool computes = true;  // on the host, or is too new to tell
  bool stopped = false;  // by the last plan

  [[nodiscard]] bool has_started() const { return devices.any(); }
};

struct OrderSnapshot {
  double now_s = 0;                  // any steady clock
  std::vector<OrderDevice> devices;  // the same ones in every snapshot
  std::vector<OrderJob> jobs;        // those that have started or may start, in any order
  std::map<UserId, double> shares;   // above 0; a user who is not listed has 1
  std::optional<OrderHost> host;     // it sets no limit if it is not known
};

enum class Action : std::uint8_t {
  wait,   // stay in the queue
  start,  // on Verdict::devices
  run,    // go on, or resume
  pause,  // hold its launches, or go on holding them
};

enum class Why : std::uint8_t {
  first,         // no job of its user on the card comes before it
  beside,        // it runs well beside `other`
  next,          // it starts now, so as to be ready when the jobs ahead end
  idle,          // it has no GPU work to hold
  warming_up,    // or still taking its memory
  allowance,     // it waits for a larger one
  exempt,        // in the foreground, urgent, or promised a share
  frees_memory,  // OrderJob::must_run
  own_devices,   // a slice, or whole cards
  suspended,
  behind,      // `other` comes first
  sweep,       // earlier jobs of its sweep fill the card
  starting,    // its sweep has jobs enough that are starting up
  fair_share,  // its user has a fair share already
  memory,
  host_memory,
  cores,
  full,         // of jobs, or of promised SMs
  empty_cards,  // it needs empty devices
  reserved,     // the devices are being emptied for `other`
  no_device,    // none that it may use takes jobs, or is large enough
};

struct Verdict {
  Action action = Action::wait;
  Why why = Why::behind;
  JobId other = 0;              // 0 if no one job is the cause
  int place = 0;                // among its user's waiting jobs, from 1
  int place_on_device = 0;      // the same among the jobs there; 0 if it is exempt
  bool is_starting = false;     // and known to be as long as its place says
  bool needs_pace = false;      // alone; not in a sweep of many, whose jobs are taken to be alike
  bool fills_gaps = false;      // it runs, but behind the kernels of earlier jobs
  DeviceSet devices;            // where it starts or is
  std::uint64_t allowance = 0;  // of the card's memory, contexts included; see allowance.hpp
  bool stops = false;           // its processes, for want of host memory
};

struct OrderPlan {
  std::vector<Verdict> verdicts;   // in the order of OrderSnapshot::jobs
  std::vector<ByUser> user_parts;  // of each device's time, among the users who are active on it
  OrderLedger ledger;              // for the next call
};

// Call it when a job comes, goes, or turns busy or idle, and at least every kReplanS while any waits or is paused.
// Pure: all that it carries from one call to the next is in the ledger, which begins empty and may be lost.
[[nodiscard]] OrderPlan plan_order(const OrderSnapshot& snapshot, OrderLedger ledger);
inline constexpr double kReplanS = 0.5;
inline constexpr double kLongestStartUpS = 60;  // a job that seldom launches never looks warm
// A snapshot needs only this many of a user's waiting jobs, so that a plan's cost does not grow with the queue.
inline constexpr std::size_t kQueueDepth = 500;

// One sentence. It is made on demand, since most of a long queue's are never read.
[[nodiscard]] std::string explain(const Verdict& verdict, const OrderJob& job);

}  // namespace cotenant
