#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "hads/high_available_data_source.hpp"

namespace hads::bench {

/// What each of several coroutines awaits, over and over.
struct Workload {
  std::function<Sql(int caller)> next{};
  /// Gives the options that a caller uses throughout.
  std::function<Options(int caller)> options{};
  /// The share of the calls that are a `write` of `nextWrite` instead.
  int writePercent = 0;
  std::function<Sql()> nextWrite{};
  /// Sees the row of each read.
  std::function<void(const Row&)> look{};
  /// The callers from this one on are timed.
  int firstTimed = INT32_MAX;
};

struct CallTimes {
  /// Nanoseconds of wall time for each call, over all callers.
  double each = 0;
  /// How long each call took, for the callers that were timed.
  std::vector<double> times;
};

/// Runs `callers` coroutines on this thread.
CallTimes runCoroutines(HighAvailableDataSource& db, int callers, Duration length,
                        const Workload& workload);

}  // namespace hads::bench
