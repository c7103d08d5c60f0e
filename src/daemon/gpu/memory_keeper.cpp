#include "daemon/gpu/memory_keeper.hpp"

#include "policy/memory/memory_words.hpp"
#include "shm/futex.hpp"

namespace cotenant {
namespace {

// Renewed at every tick. A waiting allocation fails when it expires, so it must outlast a restart of the daemon.
constexpr auto kWaitLease = 5s;
// More than any machine has, and small enough that no sum of what jobs claim can overflow.
constexpr std::uint64_t kMostBelievedBytes = std::uint64_t{1} << 44;
// A process shows that it is alive twice a second.
constexpr auto kSilentAfter = 3s;
// What is taken to be lacking where the driver refuses bytes that seem to be free.
constexpr std::uint64_t kLeastLack = 16 << 20;
constexpr std::uint64_t kSlightChange = 256 << 20;
constexpr double kLongRestSeconds = 60;
// A process takes the host's memory in steps of this.
constexpr std::uint64_t kHostStep = 64 << 20;

std::uint64_t believed(const std::atomic<std::uint64_t>& bytes) { return std::min(bytes.load(), kMostBelievedBytes); }
std::uint64_t less(std::uint64_t bytes, std::uint64_t taken) { return bytes - std::min(bytes, taken); }

bool has_context(const ProcessSlot& slot) { return slot.client != 0 && slot.lacks_context == 0; }
bool is_waiting(const ProcessSlot& slot) {
  return has_context(slot) && (slot.memory.wanted > 0 || (slot.swap.waiters > 0 && slot.swap.swapped > 0));
}

std::uint64_t held_in(const ProcessSlot& slot) {
  return less(believed(slot.memory.allocated), believed(slot.memory.managed) + believed(slot.swap.swapped));
}

std::uint64_t movable_in(const ProcessSlot& slot) {
  std::uint64_t bytes = held_in(slot);
  for (const auto& fixed : slot.swap.fixed) bytes = less(bytes, fixed);
  return bytes;
}

Obstacle setback_of(const ProcessSlot& slot, Moment now) {
  if (slot.swap.alive_at_ns < (now - kSilentAfter).time_since_epoch() / 1ns) return Obstacle::silent;
  return std::min(slot.swap.setback.load(), Obstacle::silent);
}

void renew_lease(JobBlock& block, Moment now) {
  block.memory.wait_until_ns = (now + kWaitLease).time_since_epoch() / 1ns;
}

void wake_job(MemoryGrant& grant) {
  ++grant.futex;
  futex_wake(grant.futex);
}

void publish(MemoryGrant& grant, const MemoryVerdict& verdict) {
  const bool is_refused = verdict.room == Room::never || verdict.room == Room::refused;
  const std::uint32_t has_room = verdict.room == Room::offered ? 1 : 0;
  if (is_refused) {
    decltype(grant.why_refused.read()) text{};
    verdict.reason.copy(text.data(), text.size() - 1);
    grant.why_refused.write(text);
    ++grant.refusals;
  }
  grant.reclaimable = verdict.reclaimable;
  if (verdict.room == Room::back_off) ++grant.back_offs;
  const std::uint32_t owes_room = verdict.owes_room ? 1 : 0;
  if (grant.owes_room.exchange(owes_room) != owes_room) wake_job(grant);
  if (grant.has_room.exchange(has_room) != has_room || is_refused || verdict.room == Room::back_off) wake_job(grant);
}

}  // namespace

void MemoryKeeper::add(JobId id, JobBlock& block, std::optional<std::uint64_t> quota, const MemoryTerms& terms,
                       Moment now) {
  Account& account = accounts_[id] = {};
  account.block = &block;
  account.claim = {terms, {}, id};
  set_quota(id, quota);
  block.memory.may_move = terms.never_moves() ? 0 : 1;
  renew_lease(block, now);
  observe(account, now);
}

MemoryStatus MemoryKeeper::remove(JobId id, Moment now) {
  Account& account = accounts_.at(id);
  observe(account, now);
  if (!account.block->used_slots().empty()) departed_at_ = now;
  return accounts_.extract(id).mapped().close(capacity_);
}

std::string MemoryKeeper::residency(JobId id) const {
  const Account& account = accounts_.at(id);
  return describe_residency(account.claim, account.report.fixed);
}

void MemoryKeeper::observe(Account& account, Moment now) {
  MemoryReport report{.peak = believed(account.block->peak_bytes)};
  for (const ProcessSlot& slot : account.block->used_slots()) {
    report.launches += slot.launches;
    report.moved += std::min(slot.swap.moved.load(), std::uint64_t{1} << 56);
    if (!has_context(slot)) continue;
    ++report.processes;
    report.allocated += believed(slot.memory.allocated);
    report.held += held_in(slot);
    report.cached += believed(slot.memory.cached);
    report.wanted += believed(slot.memory.wanted);
    report.awaits_gpu |= slot.waiting_threads > 0;
    report.is_flexible |= slot.memory.flexible > 0;

    const std::uint64_t swapped = believed(slot.swap.swapped);
    report.swapped += swapped;
    report.on_host += std::min(capacity_, believed(slot.swap.on_host));
    if (slot.swap.waiters > 0) report.returning += swapped;
    report.is_interrupted |= slot.swap.waiters > 0 && slot.swap.is_interrupted != 0;
    report.is_stopping |= slot.swap.is_stopping != 0;
    report.movable += movable_in(slot);
    for (std::size_t obstacle = 1; obstacle < kObstacles; ++obstacle)
      report.fixed.at(obstacle) += believed(slot.swap.fixed.at(obstacle));
    if (const Obstacle setback = setback_of(slot, now); setback != Obstacle::none) {
      report.stuck += movable_in(slot);
      report.setback = setback;
    }
  }
  if (!account.observe(report, capacity_, now)) return;
  departed_at_ = now;
  for (auto& [id, each] : accounts_) each.claim.letdowns = 0;
}

// The books leave out code, stacks and strangers. A job that waits sees what is really free, which corrects them if
// nothing has changed since it looked.
void MemoryKeeper::find_free_memory(MemorySnapshot& snapshot, Moment now) {
  std::uint64_t booked = 0;
  std::uint64_t swapped = 0;
  for (const MemoryClaim& job : snapshot.jobs) {
    booked += job.held + job.contexts + job.cached;
    swapped += job.swapped;
  }
  const std::uint64_t before = std::exchange(booked_, booked);
  if (std::exchange(swapped_, swapped) != swapped ||
      std::max(before, booked) - std::min(before, booked) > kSlightChange)
    changed_at_ = now;

  const std::int64_t by_the_books = static_cast<std::int64_t>(capacity_) - static_cast<std::int64_t>(booked);
  bool is_short = false;
  for (MemoryClaim& job : snapshot.jobs) {
    for (const ProcessSlot& slot : accounts_.at(job.id).block->used_slots()) {
      if (!is_waiting(slot) || job.wanted == 0) continue;
      is_short = true;
      if (slot.memory.seen_at_ns <= std::max(changed_at_, now - 100ms).time_since_epoch() / 1ns) continue;
      const std::uint64_t free = std::min(capacity_, slot.memory.seen_free.load());
      unbooked_ = by_the_books - static_cast<std::int64_t>(free);
      if (slot.memory.was_too_little != 0) job.wanted = std::max(job.wanted, free + kLeastLack);
    }
  }
  if (!is_short) unbooked_ = 0;
  snapshot.free = std::max<std::int64_t>(0, by_the_books - unbooked_);
}

// While the budget is short, spare copies are called in.
void MemoryKeeper::order_moves(const std::map<JobId, MemoryVerdict>& verdicts, std::uint64_t host_budget, Moment now) {
  host_bytes_ = 0;
  bool is_short = false;
  for (const auto& [id, account] : accounts_) {
    is_short |= account.claim.stuck > 0 && account.claim.obstacle == Obstacle::host_full;
    host_bytes_ += account.report.on_host;
  }
  is_short |= host_bytes_ > host_budget;

  for (auto& [id, account] : accounts_) {
    std::uint64_t to_move = verdicts.at(id).to_move;
    bool has_news = false;
    for (ProcessSlot& slot : std::span(account.block->slots).first(account.block->used_slots().size())) {
      if (!has_context(slot)) continue;
      const std::uint64_t swapped = believed(slot.swap.swapped);
      const std::uint64_t bytes = std::min(to_move, movable_in(slot));
      if (setback_of(slot, now) == Obstacle::none) to_move -= bytes;
      // A mapping of the program's own leaves as a whole, however little of it is needed.
      const std::uint64_t growth =
          bytes > 0 ? std::min(less(host_budget, host_bytes_), movable_in(slot) + kHostStep) : 0;
      host_bytes_ += growth;
      const std::uint64_t limit = bytes == 0 && is_short ? 0 : believed(slot.swap.on_host) + growth;
      const std::uint64_t target = bytes > 0 ? swapped + bytes : 0;
      has_news |= slot.swap_order.host_limit.exchange(limit) != limit;
      has_news |= slot.swap_order.target.exchange(target) != target;
    }
    if (has_news) wake_job(account.block->memory);
  }
}

Nanoseconds MemoryKeeper::tick(Moment now, std::uint64_t host_budget) {
  MemorySnapshot snapshot{.capacity = capacity_, .unmanaged = unmanaged_, .host_room = less(host_budget, host_bytes_)};
  std::uint64_t moved = 0;
  for (auto& [id, account] : accounts_) {
    observe(account, now);
    moved += account.report.moved;
    MemoryClaim& claim = snapshot.jobs.emplace_back(account.claim);
    account.block->memory.may_move = host_budget > 0 && !claim.never_moves() ? 1 : 0;
    if (host_budget > 0) continue;
    claim.obstacle = Obstacle::host_full;
    claim.movable = claim.stuck = account.status.movable = 0;
  }
  snapshot.since_departure_s = in_seconds(now - departed_at_);
  find_free_memory(snapshot, now);
  const bool is_moving = std::exchange(moved_, moved) < moved;
  const bool is_short = std::ranges::any_of(snapshot.jobs, [](const MemoryClaim& job) { return job.wanted > 0; });

  std::map<JobId, MemoryVerdict> verdicts;
  for (auto job = snapshot.jobs.begin(); MemoryVerdict & verdict : plan_memory(snapshot))
    verdicts[job++->id] = std::move(verdict);
  for (auto& [id, account] : accounts_) {
    account.accept(verdicts[id], is_moving, now);
    account.block->memory.is_short = is_short ? 1 : 0;
    renew_lease(*account.block, now);
    publish(account.block->memory, verdicts[id]);
  }
  order_moves(verdicts, host_budget, now);
  // Nothing announces that a job wants its memory back, and it stands still until that is seen.
  const auto may_return_soon = [](const MemoryClaim& job) {
    return job.swapped > 0 && (job.role == Role::service || job.quiet_s < kLongRestSeconds);
  };
  if (is_short || std::ranges::any_of(snapshot.jobs, may_return_soon)) return 4ms;
  return snapshot.jobs.size() > 1 ? 20ms : 100ms;
}

}  // namespace cotenant
