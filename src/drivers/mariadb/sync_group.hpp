#pragma once

#include <string>
#include <string_view>

#include "drivers/mariadb/channel.hpp"

// Members of a Galera cluster and of a Group Replication group. Any user may ask all of this.

namespace hads::detail::mariadb {

/// Gives MariaDB's Galera library, or the name of MySQL's group, or no row.
inline constexpr std::string_view kSyncGroupQuery =
    "SHOW GLOBAL VARIABLES LIKE /*M! 'wsrep_provider' */ "
    "/*!50700 'group_replication_group_name' */";

/// From the answer to `kSyncGroupQuery`. Empty for a server that is not set up as a member.
std::string syncGroupSetting(const ResultSet& answer);

inline constexpr std::string_view kGaleraQuery =
    "SELECT LOWER(variable_name), variable_value FROM information_schema.global_status "
    "WHERE variable_name IN ('wsrep_connected', 'wsrep_ready', 'wsrep_cluster_status', "
    "'wsrep_local_state_comment', 'wsrep_cluster_state_uuid', 'wsrep_last_committed') "
    "UNION ALL SELECT 'reject', @@global.wsrep_reject_queries "
    "UNION ALL SELECT 'on', IF(@@global.wsrep_on, 'ON', 'OFF') "
    "UNION ALL SELECT 'logs', IF(@@log_bin, 'ON', 'OFF') LIMIT 9";

/// Waits until this member has applied all that its cluster has committed.
void awaitGalera(Channel& channel);

/// Adds what the answer to `kGaleraQuery` says. `caughtUp` is true just after `awaitGalera`.
void describeGaleraMember(ServerStatus& status, const ResultSet& answer, bool caughtUp);

/// A position that includes the session's last commit. Empty if the member has left its cluster.
std::string lastGaleraCommit(Channel& channel);

/// Asks, in one round trip, whether the member of the group with that name is fit for work.
void describeGroupMember(ServerStatus& status, Channel& channel, const std::string& group);

}  // namespace hads::detail::mariadb
