#include "policy/queue/allowance.hpp"

#include <algorithm>

#include "core/those.hpp"
#include "policy/memory/memory_account.hpp"

namespace cotenant {
namespace {

constexpr std::uint64_t kSmallJobBytes = 2 * kContextBytes;  // enough for a small training
// Jobs that may yet prove large are let in until they hold one part in this many of the card, so that any of them can
// still have the rest. A small training needs about that many of its likes to fill the card.
constexpr std::uint64_t kUnknownPart = 8;
constexpr std::uint64_t kUnsurePart = 4;   // the same, once their family has shown a size
constexpr std::uint64_t kGrowingPart = 4;  // kept for a job while it grows
// The first of a family has this long to make its first allocation, before its likes make their contexts.
constexpr double kFirstAllocationS = 1;
// A display or an MPS server holds less than one part in this many, and a job that needs the whole card may try.
constexpr std::uint64_t kSlightPart = 20;

std::uint64_t with_growth(std::uint64_t bytes) { return bytes + bytes / 10; }

std::uint64_t free_of(const OrderDevice& device) {
  return device.card.memory_bytes - std::min(device.card.memory_bytes, device.foreign_bytes);
}

bool is_free_to_grow(const Claim& claim) {
  return claim.is_exempt() || claim.job->whole_cards > 0 || claim.job->has_quota;
}
bool is_asking(const Claim* claim) { return claim->job->asked_bytes > claim->verdict->allowance; }
bool is_sure(const Claim& claim) { return claim.job->peak_bytes && !claim.job->peak_is_of_family; }
bool is_sized(const Claim& claim) { return claim.job->peak_bytes || claim.of_family.bytes > 0; }

std::uint64_t expected_bytes(const Claim& claim) {
  const OrderJob& job = *claim.job;
  if (is_sure(claim) || (job.peak_bytes && claim.of_family.bytes <= *job.peak_bytes)) {
    return std::max(job.peak_bytes.value_or(0), job.bytes);
  }
  return std::max(with_growth(std::max(claim.of_family.bytes, job.bytes)), kSmallJobBytes);
}

std::uint64_t promised_to(const Claim& claim, const OrderDevice& device) {
  const OrderJob& job = *claim.job;
  if (claim.verdict->allowance != kNoLimit) return std::max(job.bytes, claim.verdict->allowance);
  if (is_sure(claim)) return expected_bytes(claim);
  return std::max(with_growth(job.bytes), claim.is_settled || job.on_host ? 0 : free_of(device) / kGrowingPart);
}

Line likes_of(const Claim& claim, const Line& residents) {
  return those(residents,
               [&](const Claim* other) { return other != &claim && other->job->family == claim.job->family; });
}

// What can move to the host for it: the memory of jobs that rest or that it would pause. Those of its sweep would only
// take turns with it, which ends none of them sooner.
std::uint64_t yielded_to(const Claim& claim, const OrderDevice& device, const Line& residents) {
  std::uint64_t swapped = 0;
  std::uint64_t on_card = 0;
  for (const Claim* other : residents) {
    const OrderJob& job = *other->job;
    const bool is_behind = job.user == claim.job->user && !other->is_exempt() && goes_before(&claim, other) &&
                           (!claim.is_guess() || claim.job->priority > job.priority);
    const bool yields = other->sweep != claim.sweep && (!other->is_active || is_behind);
    if (job.urgent || !yields) continue;
    swapped += job.swapped_bytes;
    on_card += job.movable_bytes - std::min(job.movable_bytes, job.swapped_bytes);
  }
  return swapped + std::min(on_card, device.swap_room);
}

bool fits(const OrderDevice& device, const Line& residents, const Claim& claim, std::uint64_t bytes,
          std::uint64_t booked = 0) {
  std::uint64_t needed = std::min(bytes, device.card.memory_bytes);
  // Until one of its family has ended, they may all grow again, and one must then be able to finish.
  if (!claim.job->peak_bytes && claim.of_family.bytes > 0 && !likes_of(claim, residents).empty()) needed *= 2;
  for (const Claim* other : residents) needed += other == &claim ? 0 : promised_to(*other, device);
  return needed + booked <= free_of(device) + yielded_to(claim, device, residents);
}

// Whether those that may yet ask for more hold little enough for this one to join them.
bool has_a_place(const OrderDevice& device, const Line& residents, const Claim& claim) {
  const Line unsure = those(residents, [&](const Claim* other) {
    const std::uint64_t allowance = other->verdict->allowance;
    return other != &claim && allowance > 0 && allowance != kNoLimit && !is_sure(*other) && !other->is_settled &&
           !other->job->paused;
  });
  if (claim.verdict->allowance > 0 && std::ranges::all_of(unsure, is_asking)) return true;
  std::uint64_t bytes = 0;
  for (const Claim* other : unsure) bytes += promised_to(*other, device);
  return bytes < free_of(device) / (is_sized(claim) ? kUnsurePart : kUnknownPart);
}

// A program that takes the whole card in one piece has no room beside even the contexts of its likes.
bool awaits_first_allocation(const Line& likes) {
  const Line let_in =
      those(likes, [](const Claim* like) { return like->verdict->allowance > 0 && !like->job->paused; });
  return !let_in.empty() && std::ranges::none_of(let_in, [](const Claim* like) {
    return like->job->bytes > kContextBytes || like->job->launches > 0 || like->steady_s >= kFirstAllocationS;
  });
}

// Like jobs may all grow at once while the host could take what they hold, should one of them come to need the card.
// It is granted in steps, since what a job takes next may be of a kind that cannot move.
std::optional<std::uint64_t> movable_allowance(const OrderDevice& device, const Line& residents, const Claim& claim) {
  const OrderJob& job = *claim.job;
  if (is_sure(claim) || job.allowance == 0) return std::nullopt;
  const std::uint64_t for_all = std::min(device.swap_room, free_of(device) - free_of(device) / kGrowingPart);
  const std::uint64_t step = free_of(device) / kUnknownPart / residents.size();
  const std::uint64_t bytes = std::min(kContextBytes + job.movable_bytes + step, for_all / residents.size());
  const bool is_granted = job.asked_bytes <= bytes && expected_bytes(claim) <= for_all / residents.size() &&
                          fits(device, residents, claim, bytes);
  return is_granted ? std::optional(bytes) : std::nullopt;
}

// The new allowance of a job that asks, unless it is to wait.
std::optional<std::uint64_t> answer_to(const OrderDevice& device, const Line& residents, const Claim& claim) {
  const OrderJob& job = *claim.job;
  const Line likes = likes_of(claim, residents);
  if (const auto bytes = movable_allowance(device, residents, claim); bytes && !likes.empty()) return bytes;
  if (std::ranges::any_of(likes, is_growing)) return std::nullopt;
  const std::uint64_t expected = expected_bytes(claim);
  const bool is_expected = job.asked_bytes <= expected;
  const bool has_room = fits(device, residents, claim, std::max(expected, job.asked_bytes));
  if (is_expected && !is_sure(claim)) {
    if (!has_a_place(device, residents, claim) || (!is_sized(claim) && awaits_first_allocation(likes)))
      return std::nullopt;
  }
  if (is_expected && has_room) return expected;

  // With no like job to wait for, a want of room is the memory policy's business.
  const auto will_make_room = [&](const Claim* other) {
    return !is_asking(other) && !other->job->suspended && other->verdict->allowance > 0;
  };
  const auto is_large = [&](const Claim* other) { return will_make_room(other) && other->job->bytes > kSmallJobBytes; };
  if (is_expected) return std::ranges::any_of(likes, will_make_room) ? std::nullopt : std::optional(expected);
  if (!has_room && std::ranges::any_of(likes, is_large)) return std::nullopt;
  const bool is_new = !is_sure(claim) && job.bytes <= kSmallJobBytes;
  return is_new && std::ranges::any_of(residents, is_growing) ? std::nullopt : std::optional(kNoLimit);
}

// Whether the jobs that grow all wait for memory that only those who are asking could give back.
bool is_standstill(const OrderDevice& device, const Line& residents) {
  const Line growing = those(residents, is_growing);
  const auto goes_on = [](const Claim* claim) { return !claim->job->awaits_memory; };
  if (growing.empty() || std::ranges::any_of(growing, goes_on)) return false;
  std::uint64_t bytes = 0;
  for (const Claim* claim : residents) bytes += is_growing(claim) || is_asking(claim) ? claim->job->bytes : 0;
  return bytes >= free_of(device);
}

}  // namespace

bool is_growing(const Claim* claim) {
  return claim->verdict->allowance == kNoLimit && !is_free_to_grow(*claim) && !claim->job->suspended;
}

bool has_memory(const OrderDevice& device, const Line& residents, const Claim& claim) {
  const std::uint64_t slight = device.card.memory_bytes / kSlightPart;
  if (residents.empty())
    return device.foreign_bytes <= slight || claim.job->peak_bytes.value_or(slight) <= free_of(device);
  std::uint64_t booked = 0;  // by those that have yet to ask for it
  for (const Claim* other : residents) {
    const bool was_there_first = goes_before(other, &claim) || other->job->family == claim.job->family;
    const std::uint64_t expected = is_sized(*other) && was_there_first ? expected_bytes(*other) : 0;
    booked += expected - std::min(expected, promised_to(*other, device));
  }
  return fits(device, residents, claim, expected_bytes(claim), booked);
}

std::uint64_t first_allowance(const Claim& claim) {
  if (is_free_to_grow(claim)) return kNoLimit;
  return is_sure(claim) ? expected_bytes(claim) : 0;
}

void allow_memory(const OrderDevice& device, const Line& residents) {
  for (const Claim* claim : residents) {
    std::uint64_t& allowance = claim->verdict->allowance = claim->job->allowance;
    if (device.is_slice || is_free_to_grow(*claim)) {
      allowance = kNoLimit;
    } else if (claim->is_settled && !is_asking(claim)) {
      allowance = std::min(allowance, std::max(expected_bytes(*claim), with_growth(claim->job->bytes)));
    }
  }
  // The one that holds most comes first, since it has most to give back.
  Line asking = those(residents, is_asking);
  std::ranges::stable_sort(asking, std::greater(),
                           [](const Claim* claim) { return claim->job->bytes / kSmallJobBytes; });
  for (const Claim* claim : asking) {
    if (const auto allowance = answer_to(device, residents, *claim)) {
      claim->verdict->allowance = *allowance;
    } else if (claim->job->bytes > 0 && is_standstill(device, residents)) {
      claim->verdict->allowance = kNoLimit;
    }
  }
}

}  // namespace cotenant
