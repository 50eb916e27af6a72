#include "control/activity.hpp"

#include <algorithm>

namespace hads::detail::control {
namespace {

Duration percentileOf(const StatementStats& stats, std::uint64_t percent) {
  std::uint64_t seen = 0;
  for (const LatencyBucket& bucket : stats.buckets) {
    seen += bucket.calls;
    if (seen * 100 >= stats.calls * percent) return std::min(bucket.under, stats.total);
  }
  return {};
}

}  // namespace

void add(StatementStats& sum, const StatementStats& more) {
  for (const std::string& line : more.where) {
    if (std::ranges::count(sum.where, line) == 0) sum.where.push_back(line);
  }
  sum.errors += more.errors;
  sum.hedges += more.hedges;
  sum.total += more.total;
  for (const LatencyBucket& bucket : more.buckets) {
    const auto at = std::ranges::lower_bound(sum.buckets, bucket.under, {}, &LatencyBucket::under);
    if (at != sum.buckets.end() && at->under == bucket.under) {
      at->calls += bucket.calls;
    } else {
      sum.buckets.insert(at, bucket);
    }
  }
  summarise(sum);
}

void summarise(StatementStats& stats) {
  stats.calls = 0;
  for (const LatencyBucket& bucket : stats.buckets) stats.calls += bucket.calls;
  stats.median = percentileOf(stats, 50);
  stats.p99 = percentileOf(stats, 99);
}

}  // namespace hads::detail::control
