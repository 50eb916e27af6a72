#pragma once

#include <string>
#include <vector>

#include "endpoint/inspection.hpp"
#include "hads/high_available_data_source.hpp"

namespace hads::cli {

/// What `check` has found out about one node, on a connection such as the application would get.
struct Examination {
  NodeStatus node;
  /// Why it ended early, if it did.
  std::string failure{};
  bool isFull = false;
  /// False for SQLite too. All that follows is then empty.
  bool reviewed = false;
  SqlDialect dialect = SqlDialect::standard;
  ServerStatus server{};
  detail::ServerReview review{};
  std::string whyCommitsStall{};
  std::string whyNotReplicating{};
  bool overNetwork = false;
  /// Logins to its address reach different servers.
  bool reachesSeveral = false;
  std::string commitTableFault{};
};

/// Examines the nodes that are up, side by side. `limit` bounds each step.
std::vector<Examination> examine(HighAvailableDataSource& source, const Status& status,
                                 const std::string& commitTable, Duration limit);

}  // namespace hads::cli
