// The part of `Inspector` that looks for stalled commits and stopped standbys.

#include <fmt/format.h>

#include "drivers/postgresql/inspector.hpp"
#include "drivers/postgresql/standby_names.hpp"

namespace hads::detail::pg {

CommitWaits Inspector::commitWaits(Waiter& waiter) {
  const TextRow settings = askOne(
      "SELECT current_setting('synchronous_standby_names'), "
      "current_setting('synchronous_commit') IN ('off', 'local')",
      waiter);
  const StandbyNames standbys = parseStandbyNames(settings.at(0));
  if (standbys.needed == 0) return {};

  // An ordinary user sees each sender's name but not its state, and the waits of its own sessions.
  const std::vector<TextRow> rows = ask(R"(
    SELECT waiting, oldest, pid, application_name
    FROM (SELECT count(*) AS waiting, min(backend_xid::text::int8) AS oldest
          FROM pg_stat_activity WHERE wait_event = 'SyncRep') AS commits
    LEFT JOIN pg_stat_replication ON coalesce(state, 'streaming') IN ('streaming', 'stopping'))",
                                        waiter);
  CommitWaits waits{.setting = fmt::format("synchronous_standby_names is '{}'", settings.at(0)),
                    .needed = standbys.needed};
  for (const TextRow& row : rows) {
    waits.waiting = static_cast<int>(numberIn(row.at(0)));
    waits.progress = row.at(1);
    if (!row.at(2).empty() && standbys.includes(row.at(3))) ++waits.connected;
  }
  waits.lacksReplicas = waits.connected < waits.needed && settings.at(1) != "t";
  return waits;
}

std::string Inspector::whyNotReplicating(const ServerStatus& server, Waiter& waiter) {
  // Where the functions of the log are withheld, these would be refused too.
  if (!server.replication.active || server.position.empty()) return {};
  const TextRow row = askOne(R"(
    SELECT CASE WHEN pg_is_in_recovery() THEN pg_is_wal_replay_paused() END,
           pg_is_in_recovery() AND NOT EXISTS (SELECT FROM pg_stat_wal_receiver))",
                             waiter);
  if (row.at(0) == "t") return "its replay is paused, until pg_wal_replay_resume() is called";
  if (row.at(1) == "t") return "it streams from no primary; see its primary_conninfo and its log";
  return {};
}

}  // namespace hads::detail::pg
