#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "hads/options.hpp"

/// The buckets of a histogram of durations: eight for each doubling, from 1 us to over an hour.
namespace hads::detail::fine_histogram {

inline constexpr std::size_t kBuckets = 240;

constexpr std::size_t bucketOf(Duration elapsed) noexcept {
  const auto units = static_cast<std::uint64_t>(
      std::clamp<std::int64_t>(elapsed / std::chrono::microseconds{1}, 0, UINT32_MAX));
  const auto shift = static_cast<unsigned>(std::bit_width(units >> 4U));
  return 8 * std::size_t{shift} + (units >> shift);
}

/// Every duration of a bucket but the last is less than this.
constexpr Duration endOf(std::size_t bucket) noexcept {
  const std::size_t shift = std::max<std::size_t>(bucket / 8, 1) - 1;
  return std::chrono::microseconds{static_cast<std::int64_t>((bucket - 8 * shift + 1) << shift)};
}

static_assert(bucketOf(Duration::max()) == kBuckets - 1);

}  // namespace hads::detail::fine_histogram
