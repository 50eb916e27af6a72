// The part of `Inspector` that judges the server's settings.

#include <fmt/format.h>

#include "drivers/mariadb/inspector.hpp"

namespace hads::detail::mariadb {
namespace {

/// The session's `max_user_connections` is the account's own, if it has one.
constexpr std::string_view kReviewedVariables =
    "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('sync_binlog', 'log_bin', 'gtid_mode', "
    "'binlog_storage_engine', 'innodb_flush_log_at_trx_commit', 'innodb_doublewrite', "
    "'max_connections') OR Variable_name LIKE 'rpl_semi_sync%'; "
    "SHOW SESSION VARIABLES LIKE 'max_user_connections'; "
    "SHOW GLOBAL STATUS WHERE Variable_name IN ('Threads_connected', "
    "'Rpl_semi_sync_master_status', 'Rpl_semi_sync_source_status')";

void judgeDurability(const NamedCells& server, std::vector<Finding>& findings) {
  // A binary log that InnoDB keeps is as durable as InnoDB's own log.
  if (server["log_bin"] == "ON" && server["binlog_storage_engine"].empty() &&
      server["sync_binlog"] != "1") {
    findings.push_back({"durability",
                        fmt::format("sync_binlog is {}, so a power cut can drop commits from the "
                                    "binary log",
                                    server["sync_binlog"]),
                        "Set sync_binlog = 1."});
  }
  if (const std::string_view flush = server["innodb_flush_log_at_trx_commit"];
      flush == "0" || flush == "2") {
    findings.push_back({"durability",
                        fmt::format("innodb_flush_log_at_trx_commit is {}, so a power cut can lose "
                                    "acknowledged writes",
                                    flush),
                        "Set innodb_flush_log_at_trx_commit = 1."});
  }
  if (server["innodb_doublewrite"] == "OFF" || server["innodb_doublewrite"] == "DETECT_ONLY") {
    findings.push_back({"durability",
                        fmt::format("innodb_doublewrite is {}, so a power cut can leave pages half "
                                    "written",
                                    server["innodb_doublewrite"]),
                        "Set innodb_doublewrite = ON, unless the storage rules that out."});
  }
}

void judgeSemiSync(const NamedCells& server, bool mysql, std::vector<Finding>& findings) {
  constexpr std::int64_t kDayMs = 86'400'000;
  const std::string_view prefix = mysql ? "rpl_semi_sync_source" : "rpl_semi_sync_master";
  const std::string_view replica = mysql ? "replica" : "slave";
  const auto add = [&findings](std::string_view cause, std::string advice) {
    findings.push_back({"replication",
                        fmt::format("{}, so a failover can lose acknowledged writes", cause),
                        std::move(advice)});
  };
  if (server["rpl_semi_sync_source_enabled"] != "ON") {
    add("replication is asynchronous",
        fmt::format("Set {}_enabled = ON here, and rpl_semi_sync_{}_enabled = ON on the replicas.",
                    prefix, replica));
    return;
  }
  if (server["rpl_semi_sync_source_status"] == "OFF") {
    add("semi-synchronous replication has given up waiting for a replica",
        fmt::format("Bring back a replica that has rpl_semi_sync_{}_enabled = ON.", replica));
  }
  if (const std::int64_t timeout = server.number("rpl_semi_sync_source_timeout");
      timeout < kDayMs) {
    add(fmt::format("replication turns asynchronous when no replica answers for {} ms", timeout),
        fmt::format("Raise {}_timeout to a day or more.", prefix));
  }
  if (server["rpl_semi_sync_source_wait_no_replica"] == "OFF") {
    add("replication turns asynchronous when no replica is connected",
        fmt::format("Set {}_wait_no_{} = ON.", prefix, replica));
  }
}

void judgePosition(const NamedCells& server, std::vector<Finding>& findings) {
  constexpr std::string_view kLoss = "so hads knows no lag, and reads with a token use the primary";
  if (server["log_bin"] == "OFF") {
    findings.push_back(
        {"position", fmt::format("the binary log is off, {}", kLoss), "Set log_bin."});
  }
  if (const std::string_view mode = server["gtid_mode"]; !mode.empty() && mode != "ON") {
    findings.push_back({"position", fmt::format("gtid_mode is {}, {}", mode, kLoss),
                        "Set gtid_mode = ON and enforce_gtid_consistency = ON."});
  }
}

}  // namespace

ServerReview Inspector::review(const ServerStatus& server, bool leadsReplicas, Waiter& waiter) {
  const Channel::Call call{channel_, waiter};
  const NamedCells variables = askVariables(kReviewedVariables);
  ServerReview review{.connectionLimit = variables.number("max_connections"),
                      .limitedBy = "max_connections",
                      .connections = variables.number("threads_connected"),
                      .pooled = !facts_.direct};
  if (const std::int64_t own = variables.number("max_user_connections");
      own > 0 && own < review.connectionLimit) {
    review.connectionLimit = own;
    review.limitedBy = "max_user_connections";
    review.connections =
        std::ssize(ask("SELECT id FROM information_schema.processlist "
                       "WHERE user = SUBSTRING_INDEX(USER(), '@', 1) LIMIT 100000"));
  }
  if (hasPassword_ && mysql_get_ssl_cipher(channel_.handle()) == nullptr) {
    review.tlsParameters = "sslMode=VERIFY_IDENTITY&sslCa=FILE";
  }
  // Aurora's storage makes commits durable, and brings them to the replicas.
  if (facts_.aurora) return review;
  judgeDurability(variables, review.findings);
  if (leadsReplicas && server.syncGroup.empty()) {
    judgeSemiSync(variables, isMysql(), review.findings);
  }
  if (server.position.empty()) judgePosition(variables, review.findings);
  return review;
}

}  // namespace hads::detail::mariadb
