#pragma once

#include <functional>
#include <vector>

#include "common/measure.hpp"
#include "hads/high_available_data_source.hpp"

namespace hads::bench {

struct ReadTimes {
  /// Nanoseconds of wall time for each read, over all readers.
  double each = 0;
  /// How long each read took, for the readers that were timed.
  std::vector<double> times;
};

/// Runs `readers` coroutines on this thread, each awaiting one read of `next(reader)` after
/// another. The readers from `firstTimed` on are timed.
ReadTimes readWithCoroutines(HighAvailableDataSource& db, int readers, Duration length,
                             const std::function<Sql(int reader)>& next,
                             int firstTimed = INT32_MAX);

}  // namespace hads::bench
