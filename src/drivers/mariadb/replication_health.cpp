// The part of `Inspector` that looks for stalled commits and stopped replicas.

#include <fmt/format.h>

#include <algorithm>

#include "drivers/mariadb/inspector.hpp"

namespace hads::detail::mariadb {
namespace {

/// Only the number of an error is given, since its text may quote a row.
std::string faultOfReplica(const NamedCells& status) {
  const auto withError = [&status](std::string text, std::string_view column) {
    if (status.number(column) != 0) text += fmt::format(", after error {}", status[column]);
    return text + "; see SHOW REPLICA STATUS";
  };
  if (status["replica_sql_running"] != "Yes") {
    return withError("its SQL thread is stopped", "last_sql_errno");
  }
  if (status["replica_io_running"] == "Yes") return {};
  return withError("it is not connected to its source", "last_io_errno");
}

}  // namespace

CommitWaits Inspector::commitWaits(Waiter& waiter) {
  constexpr std::int64_t kLongWaitMs = 60'000;
  const Channel::Call call{channel_, waiter};
  const NamedCells state = askVariables("SHOW GLOBAL STATUS LIKE 'Rpl_semi_sync%'");
  // It is also off once the server has given up waiting.
  if (state["rpl_semi_sync_source_status"] != "ON") return {};
  const NamedCells settings = askVariables("SHOW GLOBAL VARIABLES LIKE 'rpl_semi_sync%'");
  const std::int64_t timeout = settings.number("rpl_semi_sync_source_timeout");
  CommitWaits waits{
      .setting = fmt::format("semi-synchronous replication waits up to {} s", timeout / 1000),
      .needed = std::max(
          static_cast<int>(settings.number("rpl_semi_sync_source_wait_for_replica_count")), 1),
      .connected = static_cast<int>(state.number("rpl_semi_sync_source_clients")),
      .waiting = static_cast<int>(state.number("rpl_semi_sync_source_wait_sessions")),
      .progress = std::string{state["rpl_semi_sync_source_yes_tx"]}};
  waits.lacksReplicas = waits.connected < waits.needed && timeout >= kLongWaitMs &&
                        settings["rpl_semi_sync_source_wait_no_replica"] != "OFF";
  return waits;
}

std::string Inspector::whyNotReplicating(const ServerStatus& server, Waiter& waiter) {
  // Aurora's replicas share their primary's storage. MySQL's probe sees only the SQL thread.
  if (facts_.aurora || (server.replication.connected && !isMysql())) return {};
  const Channel::Call call{channel_, waiter};
  if (!replicaStatusRefused_) {
    const auto sources = askIfAllowed(isMysql() ? "SHOW REPLICA STATUS" : "SHOW ALL SLAVES STATUS");
    if (sources && sources->empty()) return "it has no source to replicate from";
    for (const NamedCells& source : sources.value_or(Rows{})) {
      if (std::string fault = faultOfReplica(source); !fault.empty()) return fault;
    }
    if (sources) return {};
    replicaStatusRefused_ = true;
  }
  if (server.replication.connected) return {};
  return fmt::format("{}. To be sure, and to see why: {}",
                     server.replication.active ? "it seems not to be connected to its source"
                                               : "its SQL thread seems to be stopped",
                     grantOf(isMysql() ? "REPLICATION CLIENT ON *.*" : "SLAVE MONITOR ON *.*"));
}

}  // namespace hads::detail::mariadb
