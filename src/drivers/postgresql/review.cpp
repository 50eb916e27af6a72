// The part of `Inspector` that judges the server's settings.

#include <fmt/format.h>

#include "drivers/postgresql/inspector.hpp"

namespace hads::detail::pg {

ServerReview Inspector::review(const ServerStatus& server, bool leadsReplicas, Waiter& waiter) {
  ServerReview review;
  PGconn* const handle = backend_.wire.get();
  review.pooled = connection_.poolerCheck() != nullptr;
  if (PQconnectionUsedPassword(handle) != 0 && PQsslInUse(handle) == 0 &&
      PQgssEncInUse(handle) == 0) {
    review.tlsParameters = "sslmode=verify-full&sslrootcert=FILE";
  }
  reviewDurability(review, leadsReplicas, waiter);
  reviewPosition(review, server, waiter);
  reviewLimits(review, waiter);
  return review;
}

void Inspector::reviewDurability(ServerReview& review, bool leadsReplicas, Waiter& waiter) {
  const TextRow row = askOne(
      "SELECT current_setting('fsync'), current_setting('full_page_writes'), "
      "current_setting('synchronous_commit'), current_setting('synchronous_standby_names')",
      waiter);
  std::vector<Finding>& findings = review.findings;
  if (row.at(0) == "off") {
    findings.push_back({"durability",
                        "fsync is off, so a power cut can lose commits and corrupt the data",
                        "Set fsync = on."});
  }
  if (row.at(1) == "off") {
    findings.push_back({"durability",
                        "full_page_writes is off, so a power cut can leave pages half written",
                        "Set full_page_writes = on, unless the file system rules that out."});
  }
  const std::string& commits = row.at(2);
  if (commits == "off") {
    findings.push_back({"durability",
                        "synchronous_commit is off, so a crash can lose acknowledged writes",
                        "Set synchronous_commit = on."});
  }
  if (!leadsReplicas) return;
  if (row.at(3).empty()) {
    findings.push_back({"replication",
                        "replication is asynchronous, so a failover can lose acknowledged writes",
                        "Set synchronous_standby_names, as in 'ANY 1 (*)', or Patroni's "
                        "synchronous_mode."});
  } else if (commits == "off" || commits == "local") {
    findings.push_back({"replication",
                        fmt::format("synchronous_commit is {}, so commits wait for no standby, and "
                                    "a failover can lose acknowledged writes",
                                    commits),
                        "Set synchronous_commit = on."});
  }
}

void Inspector::reviewPosition(ServerReview& review, const ServerStatus& server, Waiter& waiter) {
  const TextRow row = askOne(R"(
    SELECT string_agg(proname, ', ' ORDER BY proname), quote_ident(session_user) FROM pg_proc
    WHERE pronamespace = 'pg_catalog'::regnamespace AND NOT has_function_privilege(oid, 'EXECUTE')
      AND proname IN ('pg_control_system', 'pg_control_checkpoint', 'pg_control_recovery',
        'pg_walfile_name', 'pg_walfile_name_offset', 'pg_current_wal_lsn',
        'pg_current_wal_flush_lsn', 'pg_current_wal_insert_lsn', 'pg_last_wal_receive_lsn',
        'pg_last_wal_replay_lsn', 'pg_postmaster_start_time'))",
                             waiter);
  if (!row.at(0).empty()) {
    review.findings.push_back(
        {"position", "the server withholds functions that hads needs for lag, tokens and failovers",
         fmt::format("GRANT EXECUTE ON FUNCTION {} TO {}", row.at(0), row.at(1))});
  } else if (server.position.empty()) {
    review.findings.push_back(
        {"position", "the server does not tell its log's position: " + server.whyNoPosition,
         "Do not rely on maxLag or on tokens to read from its replicas."});
  }
}

void Inspector::reviewLimits(ServerReview& review, Waiter& waiter) {
  // reserved_connections came with version 16. A limit of -1 is none.
  const TextRow row = askOne(R"(
    SELECT * FROM (VALUES
      (current_setting('max_connections')::int
         - current_setting('superuser_reserved_connections')::int
         - coalesce(current_setting('reserved_connections', true)::int, 0),
       'max_connections', (SELECT sum(numbackends) FROM pg_stat_database)),
      ((SELECT rolconnlimit FROM pg_roles WHERE rolname = session_user),
       'the user''s CONNECTION LIMIT',
       (SELECT count(*) FROM pg_stat_activity WHERE usename = session_user)),
      ((SELECT datconnlimit FROM pg_database WHERE datname = current_database()),
       'the database''s CONNECTION LIMIT',
       (SELECT numbackends FROM pg_stat_database WHERE datname = current_database()))
    ) AS limits (most, setting, used) WHERE most >= 0 ORDER BY most LIMIT 1)",
                             waiter);
  review.connectionLimit = numberIn(row.at(0));
  review.limitedBy = row.at(1);
  review.connections = numberIn(row.at(2));
}

}  // namespace hads::detail::pg
