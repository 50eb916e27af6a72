#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "cli/instances.hpp"
#include "cli/output.hpp"

namespace hads::cli {

/// The latency and the errors of each node's statements in the last interval of `top`, over all
/// instances.
class StatementRates {
 public:
  void add(const std::vector<Instance>& instances);

  /// The mean time of a statement, the bound that 99 in 100 stayed within, and the errors a second.
  std::vector<Cell> cells(const NodeStatus& node) const;

 private:
  struct Interval {
    Histogram times{};
    double errorsPerSecond = 0;
  };
  struct Totals {
    Histogram times{};
    std::uint64_t errors = 0;
    detail::TimePoint at{};
    Interval sinceLast{};
  };

  static Interval between(Totals before, const Totals& now);

  /// By node and endpoint.
  std::map<std::pair<std::string, std::string>, Totals> totals_;
};

}  // namespace hads::cli
