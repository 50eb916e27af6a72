#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "base/latency_profile.hpp"

namespace hads::detail {

/// The latency profiles of the keys that were used most recently, in bounded memory. Safe from any
/// thread. Adding never waits: of two samples that come for one key at once, one may be dropped.
class LatencyTable {
 public:
  struct Settings {
    std::size_t capacity = 0;
    /// As for `LatencyProfile::add`.
    unsigned window = 0;
    /// A profile that has had no sample for this long is forgotten.
    Duration memory = Duration::max();
  };
  struct Found {
    LatencyProfile profile{};
    TimePoint lastSample = TimePoint::min();
  };

  explicit LatencyTable(const Settings& settings) noexcept : settings_{settings} {}

  /// True if the key was new.
  bool add(std::uint64_t key, Duration elapsed, TimePoint now) noexcept;
  /// An empty profile for an unknown key.
  Found find(std::uint64_t key, TimePoint now) noexcept;

  /// One key from two.
  static constexpr std::uint64_t combine(std::uint64_t one, std::uint64_t other) noexcept {
    const std::uint64_t mixed = one * 0x9e3779b97f4a7c15 + other;
    return (mixed ^ (mixed >> 32U)) * 0xbf58476d1ce4e5b9;
  }

 private:
  struct Entry {
    std::mutex mutex;
    /// These two change under the lock. Without it they are only hints, so relaxed.
    std::atomic<std::uint64_t> key{0};
    std::atomic<TimePoint> lastSample{TimePoint::min()};
    LatencyProfile profile;
  };

  /// The key's entry or, if it has none, the one that it should replace. Null without memory.
  Entry* entryFor(std::uint64_t key) noexcept;
  bool holds(const Entry& entry, std::uint64_t key, TimePoint now) const noexcept;

  const Settings settings_;
  /// Many data sources never need it.
  std::once_flag allocated_;
  std::vector<Entry> entries_;
};

}  // namespace hads::detail
