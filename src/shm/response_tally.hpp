// A job's response times, in its block: its processes add them, and the daemon sums them up.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "core/terms.hpp"

namespace cotenant {

// All zeros is an empty tally.
struct ResponseTally {
  static constexpr int kBucketsPerDoubling = 32;  // so a percentile is right to 3%
  static constexpr int kBuckets = 28 * kBucketsPerDoubling;
  static constexpr Nanoseconds kStep{32};
  static constexpr std::uint64_t kRecent = 32;

  std::atomic<std::uint64_t> count;
  std::atomic<std::uint64_t> misses;
  std::atomic<std::uint64_t> overruns;
  std::atomic<std::int64_t> rest_ns;  // between requests, in all
  std::atomic<Nanoseconds> worst;
  std::array<std::atomic<std::uint64_t>, kBuckets> buckets;

  // For how long the latest releases had SMs, from which a budget is measured. Release n is served[n % kRecent].
  std::atomic<std::uint64_t> served_count;
  std::array<std::atomic<Nanoseconds>, kRecent> served;
  std::atomic<Nanoseconds> longest_launch;

  // Without a logarithm, since the preload library does not link libm. The first starts at about a microsecond.
  static int bucket_of(Nanoseconds time) {
    const std::uint64_t steps = std::max<std::int64_t>(time / kStep, kBucketsPerDoubling);
    const int doublings = static_cast<int>(std::bit_width(steps / kBucketsPerDoubling)) - 1;
    return std::min(kBuckets - 1, (doublings - 1) * kBucketsPerDoubling + static_cast<int>(steps >> doublings));
  }
  static Nanoseconds start_of(int bucket) {
    return kStep * (std::int64_t{kBucketsPerDoubling + bucket % kBucketsPerDoubling} << bucket / kBucketsPerDoubling);
  }

  // The time within which this part of the responses came.
  [[nodiscard]] double seconds_within(double part) const {
    const double wanted = part * static_cast<double>(count);
    int bucket = 0;
    for (std::uint64_t seen = 0; bucket < kBuckets && static_cast<double>(seen) < wanted;) seen += buckets[bucket++];
    return std::chrono::duration<double>(std::min(start_of(bucket), worst.load())).count();
  }
};

}  // namespace cotenant
