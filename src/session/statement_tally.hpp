#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <source_location>
#include <string>
#include <utility>

#include "base/fine_histogram.hpp"

namespace hads::detail {

/// How one statement has fared on one node. Any thread may add to it. Relaxed throughout: the
/// counts are only shown, and nothing else is read through them.
struct StatementTally {
  explicit StatementTally(std::string redactedSql) : sql{std::move(redactedSql)} {}

  void addCall(Duration elapsed) noexcept {
    buckets[fine_histogram::bucketOf(elapsed)].fetch_add(1, std::memory_order_relaxed);
    time.fetch_add(elapsed.count(), std::memory_order_relaxed);
  }

  /// Keeps the first few lines that differ.
  void addLine(std::source_location where) noexcept {
    for (std::atomic<std::source_location>& place : lines) {
      std::source_location known = place.load(std::memory_order_relaxed);
      if (known.line() == 0 &&
          place.compare_exchange_strong(known, where, std::memory_order_relaxed)) {
        return;
      }
      if (known.line() == where.line() && known.file_name() == where.file_name()) return;
    }
  }

  const std::string sql;
  /// Its table has made room for other statements, and no longer lists it.
  std::atomic<bool> dropped{false};
  std::array<std::atomic<std::source_location>, 4> lines{};
  std::atomic<std::uint64_t> errors{0};
  std::atomic<std::uint64_t> hedges{0};
  std::atomic<Duration::rep> time{0};
  std::array<std::atomic<std::uint64_t>, fine_histogram::kBuckets> buckets{};
};

}  // namespace hads::detail
