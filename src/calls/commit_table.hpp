#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "hads/connection.hpp"
#include "hads/driver.hpp"
#include "platform/clock.hpp"

namespace hads::detail {

/// The table of marker rows. A marker commits with its write, so it tells whether a write whose
/// COMMIT got no answer was applied. docs/failover.md has its format. Safe from any thread.
class CommitTable {
 public:
  struct Marker {
    std::string id;
    TimePoint madeAt;
  };
  enum class Insertion { inserted, duplicate, noTable };

  /// `name` has been checked to be an identifier.
  CommitTable(const std::string& name, Duration retention);

  /// The marker of a write that has a key holds the key's hash, so that pruning finds its row.
  static Marker newMarker(std::string_view key);
  /// Inserts the row of the marker's key. It waits, as any insert would, while another transaction
  /// holds that row. False if the row is there.
  bool claimKey(Connection& connection, const Marker& marker) const;
  /// It takes a marker's id.
  const std::string& insertSql() const noexcept { return insertSql_; }
  /// Changes a marker that is there, so that the commit which follows waits for the replicas that
  /// the lost one may not have waited for. False if it is not there.
  bool confirm(Connection& connection, const Marker& marker) const;
  /// Inserts the marker as one whose write was not applied. Once that is committed, the write can
  /// never be. False if the marker is there as that of an applied write, or there is no table.
  bool fence(Connection& connection, const Marker& marker) const;
  /// Whether its absence still proves anything.
  bool surelyNotPruned(const Marker& marker) const;
  void create(Connection& connection, SqlDialect dialect) const;

  /// True if it is time to prune on the node with that id. `pruningEnded` must then follow.
  bool startPruning(std::uint64_t node);
  void pruningEnded(std::uint64_t node);
  /// Deletes the oldest of the expired markers, few enough to be quick. True if more may be left.
  bool prunePart(Connection& connection, SqlDialect dialect) const;

 private:
  void pruneKeys(Connection& connection, const std::string& before) const;

  const std::string name_;
  const std::string insertSql_;
  const Duration retention_;
  std::mutex mutex_;
  /// By node, since each cluster has a table of its own. `kNever` while pruning is under way.
  std::map<std::uint64_t, TimePoint> pruneAt_;
};

}  // namespace hads::detail
