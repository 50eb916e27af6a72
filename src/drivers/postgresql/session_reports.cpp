// The part of `Inspector` that asks what sessions wait for, and who blocks them.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/ascii.hpp"
#include "drivers/postgresql/inspector.hpp"

namespace hads::detail::pg {
namespace {

/// Of another user's session, an ordinary user sees the locks, the user and the program, and no
/// more. A wait for a row is one for a transaction, with a lock on the row's tuple held meanwhile.
constexpr std::string_view kSessionsAndBlockers = R"(
  WITH RECURSIVE locks AS (SELECT * FROM pg_locks WHERE NOT granted OR locktype = 'tuple'),
  blockers AS (SELECT pid, pg_blocking_pids(pid) AS pids FROM locks WHERE NOT granted),
  wanted (pid) AS (SELECT unnest(ARRAY[{}])
                   UNION SELECT unnest(pids) FROM wanted JOIN blockers USING (pid))
  SELECT pid, (extract(epoch FROM backend_start) * 1000000)::int8, usename,
    nullif(application_name, ''), host(client_addr), state, wait_event_type, wait_event,
    floor(extract(epoch FROM clock_timestamp() - xact_start)),
    (SELECT max(mode) FROM locks WHERE locks.pid = wanted.pid AND NOT granted),
    (SELECT max(relation::regclass::text) FROM locks WHERE locks.pid = wanted.pid),
    (SELECT array_to_string(pids, ' ') FROM blockers WHERE blockers.pid = wanted.pid LIMIT 1),
    (SELECT max(locktype) FROM locks WHERE locks.pid = wanted.pid AND NOT granted),
    quote_ident(session_user)
  FROM wanted JOIN pg_stat_activity USING (pid))";

struct ListedProcess {
  explicit ListedProcess(const std::vector<std::string>& row)
      : started{row.at(1)},
        user{row.at(2)},
        program{row.at(3)},
        address{row.at(4)},
        state{row.at(5)},
        waitType{row.at(6)},
        waitEvent{row.at(7)},
        transactionSeconds{row.at(8)},
        lockMode{row.at(9)},
        table{row.at(10)},
        blockers{row.at(11)},
        lockType{row.at(12)},
        login{row.at(13)} {}

  std::string_view started, user, program, address, state, waitType, waitEvent, transactionSeconds,
      lockMode, table, blockers, lockType, login;
};

std::string describeLockWait(const ListedProcess& process) {
  if (process.lockType == "relation") {
    return fmt::format("waits for a lock on the table {} ({})", process.table, process.lockMode);
  }
  if (process.lockType != "transactionid" && process.lockType != "tuple") {
    return fmt::format("waits for a lock ({})", process.lockType);
  }
  return process.table.empty() ? "waits for another transaction to end"
                               : fmt::format("waits for a lock on a row of {}", process.table);
}

std::string describeProcess(const ListedProcess& process) {
  if (!process.lockType.empty()) return describeLockWait(process);
  if (process.waitEvent == "SyncRep") return "waits for a synchronous replica";
  if (process.state.starts_with("idle in")) {
    return fmt::format("is idle in a transaction that began {} s ago", process.transactionSeconds);
  }
  if (process.state == "idle") return "is idle";
  if (!process.waitEvent.empty()) {
    return fmt::format("waits for {} ({})", process.waitEvent, process.waitType);
  }
  return process.state == "active" ? "is working" : "does not show what it does";
}

std::string ownerOfProcess(const ListedProcess& process) {
  std::string owner{process.user.empty() ? "the server" : process.user};
  if (!process.address.empty()) owner.append("@").append(process.address);
  if (!process.program.empty()) owner.append(", ").append(process.program);
  return owner;
}

}  // namespace

SessionReports Inspector::reportOn(std::span<const std::string> sessionIds, Waiter& waiter) {
  std::vector<std::int64_t> pids;
  for (const std::string& id : sessionIds) pids.push_back(numberIn(id));
  SessionReports reports;
  if (pids.empty()) return reports;
  for (const TextRow& row : ask(fmt::format(kSessionsAndBlockers, fmt::join(pids, ",")), waiter)) {
    const ListedProcess process{row};
    SessionReport report{.number = numberIn(row.at(0)),
                         .owner = ownerOfProcess(process),
                         .activity = describeProcess(process)};
    // The start time tells the process from one with its number on another server.
    const std::string name = fmt::format("{} {} ", report.number, process.started);
    for (const std::string& id : sessionIds) {
      if (id.starts_with(name)) report.sessionId = id;
    }
    for (std::string_view rest = process.blockers; !rest.empty();) {
      report.blockedBy.push_back(numberIn(ascii::takeUntil(rest, ' ')));
    }
    if (process.started.empty() && reports.withheld.empty()) {
      reports.withheld.push_back(fmt::format(
          "To see what other users' sessions do: GRANT pg_read_all_stats TO {}", process.login));
    }
    reports.sessions.push_back(std::move(report));
  }
  // The server gives the number zero for a transaction that no session holds any more.
  reports.sessions.push_back(
      {.owner = "a prepared transaction", .activity = "is listed in pg_prepared_xacts"});
  return reports;
}

}  // namespace hads::detail::pg
