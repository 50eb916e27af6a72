#include "base/latency_profile.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace hads::detail {
namespace {

constexpr Duration kFirstBucketEnd = std::chrono::microseconds{250};

}  // namespace

void LatencyProfile::add(Duration elapsed, unsigned window) noexcept {
  if (samples_ >= window) {
    samples_ = 0;
    for (std::uint16_t& count : buckets_) samples_ += count /= 2;
  }
  const auto units = static_cast<std::uint64_t>(
      std::clamp<std::int64_t>(elapsed / kFirstBucketEnd + 1, 1, std::int64_t{1} << 30));
  ++buckets_[std::min<std::size_t>(std::bit_width(units * units - 1), buckets_.size() - 1)];
  ++samples_;
}

std::optional<Duration> LatencyProfile::tail(double share) const noexcept {
  const unsigned ignored =
      std::max(static_cast<unsigned>(share * samples_), samples_ >= 4 ? 1U : 0U);
  unsigned slower = 0;
  for (std::size_t i = buckets_.size(); i-- > 0;) {
    slower += buckets_[i];
    if (slower <= ignored) continue;
    return std::chrono::duration_cast<Duration>(kFirstBucketEnd *
                                                std::exp2(static_cast<double>(i) / 2));
  }
  return std::nullopt;
}

}  // namespace hads::detail
