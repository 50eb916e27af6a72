#pragma once

#include <string>
#include <string_view>

#include "hads/driver.hpp"

// Positions in a binary log. That of a commit is GTID text as the server spells it. That of a
// server has five parts between slashes. The first is "r" if it is read-only, "w" if it is
// writable, and "v" if it is writable and all that it has logged is known to be visible.
// On Galera, "@" and the member's place in its cluster's own sequence follow either of them.

namespace hads::detail::mariadb {

/// `logged` is `gtid_binlog_state`, the last GTID of each domain from each server, and `applied`
/// is `gtid_slave_pos`.
std::string mariadbPosition(bool writable, std::string_view serverId, std::string_view logged,
                            std::string_view applied);
/// Whether a writable server has logged a transaction of another `server_id` that it does not list
/// as applied. Either it is replicating that one at this moment, or its own id has changed.
bool mayStillBeApplying(std::string_view position);
/// For a writable server that was replicating nothing after its position was read.
void markAllVisible(std::string& position);

/// `executed` is `gtid_executed`.
std::string mysqlPosition(bool writable, std::string_view serverUuid, std::string_view executed);

/// What is known of the transactions up to a Galera member's sequence number.
enum class GaleraProgress : char {
  /// The last of them may not be visible yet.
  ordered = 'o',
  visible = 'v',
  /// They are visible, and a moment ago the cluster had no others.
  caughtUp = 'c',
};
/// `gtids` is a position in the binary log, or empty. Gives an empty text if the member has no
/// sequence number.
std::string galeraPosition(std::string_view gtids, GaleraProgress progress,
                           std::string_view clusterUuid, std::string_view sequence);

/// As `Driver::compare`.
Reach comparePositions(std::string_view server, std::string_view wanted);

}  // namespace hads::detail::mariadb
