// The part of `Inspector` that asks what sessions wait for, and who blocks them. Each query has a
// LIMIT, which overrides `sql_select_limit`.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/ascii.hpp"
#include "drivers/mariadb/inspector.hpp"
#include "drivers/mariadb/other_sessions.hpp"

namespace hads::detail::mariadb {
namespace {

/// InnoDB brings these tables up to date only once nobody has read them for 0.1 s.
constexpr std::string_view kMariadbRowLocks = R"(
  DO SLEEP(0.11);
  SELECT w.trx_mysql_thread_id AS waiter, b.trx_mysql_thread_id AS blocker, l.lock_table AS object
  FROM information_schema.innodb_lock_waits
  JOIN information_schema.innodb_trx w ON w.trx_id = requesting_trx_id
  JOIN information_schema.innodb_trx b ON b.trx_id = blocking_trx_id
  JOIN information_schema.innodb_locks l ON l.lock_id = requested_lock_id LIMIT 10000)";

constexpr std::string_view kMysqlRowLocks = R"(
  SELECT w.processlist_id AS waiter, b.processlist_id AS blocker,
    CONCAT(l.object_schema, '.', l.object_name) AS object
  FROM performance_schema.data_lock_waits
  JOIN performance_schema.threads w ON w.thread_id = requesting_thread_id
  LEFT JOIN performance_schema.threads b ON b.thread_id = blocking_thread_id
  JOIN performance_schema.data_locks l ON l.engine_lock_id = requesting_engine_lock_id
  LIMIT 10000)";

/// The locks of plain reads and writes do not block each other, but queue behind a stronger one
/// that is waiting. Only a table is named: the name of a user's lock is an argument.
constexpr std::string_view kInstrumentedTableLocks = R"(
  SELECT wt.processlist_id AS waiter, bt.processlist_id AS blocker,
    IF(w.object_type = 'TABLE', CONCAT(w.object_schema, '.', w.object_name), NULL) AS object
  FROM performance_schema.metadata_locks w
  JOIN performance_schema.metadata_locks b ON b.object_type = w.object_type
    AND b.object_schema <=> w.object_schema AND b.object_name <=> w.object_name
    AND b.owner_thread_id <> w.owner_thread_id
  JOIN performance_schema.threads wt ON wt.thread_id = w.owner_thread_id
  JOIN performance_schema.threads bt ON bt.thread_id = b.owner_thread_id
  WHERE w.lock_status = 'PENDING'
    AND IF(w.lock_type IN ({0}), b.lock_type NOT IN ({0}, 'SHARED_UPGRADABLE'),
           b.lock_status = 'GRANTED') LIMIT 10000)";
constexpr std::string_view kWeakLocks =
    "'INTENTION_EXCLUSIVE', 'SHARED', 'SHARED_HIGH_PRIO', 'SHARED_READ', 'SHARED_WRITE', "
    "'SHARED_WRITE_LOW_PRIO'";

/// MariaDB's plugin does not say which lock a session wants, so this takes the holders of the
/// tables that its statement names, less those that are waiting themselves.
constexpr std::string_view kPluginTableLocks = R"(
  SELECT DISTINCT w.id AS waiter, l.thread_id AS blocker,
    CONCAT(l.table_schema, '.', l.table_name) AS object
  FROM information_schema.processlist w
  JOIN information_schema.metadata_lock_info l
    ON l.lock_type = 'Table metadata lock' AND l.thread_id <> w.id
    AND (l.table_schema = w.db OR LOCATE(l.table_schema, w.info) > 0)
    AND w.info REGEXP CONCAT('(?<![\\w$])\\Q', l.table_name, '\\E(?![\\w$])')
  LEFT JOIN information_schema.processlist b ON b.id = l.thread_id
  WHERE w.state = 'Waiting for table metadata lock' AND NOT b.state <=> w.state LIMIT 10000)";

bool waitsForServerLock(const NamedCells& process) {
  const std::string_view state = process["state"];
  return state == "User lock" || (state.starts_with("Waiting for") && state.ends_with(" lock"));
}

std::string describeListed(const NamedCells& process) {
  const std::string_view state = process["state"];
  if (process["command"] == "Sleep") return fmt::format("has been idle for {} s", process["time"]);
  if (ascii::contains(state, "semi-sync ACK")) return "waits for a synchronous replica";
  if (state.starts_with("Waiting ")) return fmt::format("waits {}", state.substr(8));
  return state.empty() ? "is working" : fmt::format("is in the state '{}'", state);
}

/// The sessions by their numbers.
using ReportsByNumber = std::map<std::int64_t, SessionReport>;

void addLockWaits(ReportsByNumber& sessions, const std::vector<NamedCells>& locks,
                  std::string_view what) {
  for (const NamedCells& lock : locks) {
    SessionReport& waiter = sessions[lock.number("waiter")];
    if (!lock["object"].empty()) {
      std::string object{lock["object"]};
      std::erase(object, '`');
      waiter.activity = fmt::format("waits for a lock on {} {}", what, object);
    }
    waiter.blockedBy.push_back(lock.number("blocker"));
  }
}

/// Those that were asked about, and all that block them.
std::vector<SessionReport> withBlockers(ReportsByNumber& sessions) {
  std::vector<std::int64_t> wanted;
  for (const auto& [number, session] : sessions) {
    if (!session.sessionId.empty()) wanted.push_back(number);
  }
  std::vector<SessionReport> reports;
  for (std::set<std::int64_t> seen; !wanted.empty();) {
    const std::int64_t number = wanted.back();
    wanted.pop_back();
    if (!seen.insert(number).second) continue;
    SessionReport& report = reports.emplace_back(std::move(sessions[number]));
    report.number = number;
    if (report.activity.empty()) report.activity = "does not show what it does";
    wanted.insert(wanted.end(), report.blockedBy.begin(), report.blockedBy.end());
  }
  return reports;
}

}  // namespace

Inspector::Rows Inspector::askRowLocks(SessionReports& reports) {
  if (isMysql() &&
      askVariables("SHOW GLOBAL VARIABLES LIKE 'performance_schema'")["performance_schema"] !=
          "ON") {
    reports.withheld.emplace_back("To see who holds a lock: set performance_schema = ON");
    return {};
  }
  if (auto locks = askIfAllowed(isMysql() ? kMysqlRowLocks : kMariadbRowLocks)) return *locks;
  reports.withheld.push_back(isMysql() ? "To see who holds a lock: " +
                                             grantOf("SELECT ON performance_schema.*")
                                       : "To see waits for rows: " + grantOf("PROCESS ON *.*"));
  return {};
}

/// On MySQL, `askRowLocks` has named what is lacking.
Inspector::Rows Inspector::askTableLocks(SessionReports& reports) {
  auto locks = askIfAllowed(fmt::format(kInstrumentedTableLocks, kWeakLocks));
  if (isMysql() || (locks && !locks->empty())) return locks.value_or(Rows{});
  std::string sql{kPluginTableLocks};
  for (std::size_t at = 0;
       !channel_.backslashEscapes() && (at = sql.find("\\\\", at)) != std::string::npos; ++at) {
    sql.erase(at, 1);
  }
  locks = askIfAllowed(sql);
  if (!locks) {
    reports.withheld.push_back(fmt::format(
        "To see who holds a table's lock: INSTALL SONAME 'metadata_lock_info'; {}\nOr turn on "
        "performance_schema and its instrument wait/lock/metadata/sql/mdl, and {}",
        grantOf("PROCESS ON *.*"), grantOf("SELECT ON performance_schema.*")));
  }
  return locks.value_or(Rows{});
}

SessionReports Inspector::reportOn(std::span<const std::string> sessionIds, Waiter& waiter) {
  const Channel::Call call{channel_, waiter};
  ReportsByNumber sessions;
  std::map<std::int64_t, std::string> asked;
  for (const std::string& id : sessionIds) {
    const std::optional<SessionName> name = parseSessionName(id);
    if (name && name->server == facts_.name.server) asked[static_cast<std::int64_t>(name->id)] = id;
  }
  bool anyRuns = false;
  bool anyWaits = false;
  for (const NamedCells& process :
       ask("SELECT id, user, host, command, time, state FROM information_schema.processlist "
           "LIMIT 100000")) {
    SessionReport& session = sessions[process.number("id")];
    session.owner = fmt::format("{}@{}", process["user"], process["host"]);
    session.activity = describeListed(process);
    const auto found = asked.find(process.number("id"));
    if (found == asked.end()) continue;
    session.sessionId = found->second;
    // No state tells a wait for a row from work.
    anyRuns =
        anyRuns || (process["command"] != "Sleep" && !process["state"].starts_with("Waiting"));
    anyWaits = anyWaits || waitsForServerLock(process);
  }

  SessionReports reports;
  if (anyRuns || (anyWaits && isMysql())) addLockWaits(sessions, askRowLocks(reports), "a row of");
  if (anyWaits) addLockWaits(sessions, askTableLocks(reports), "the table");
  reports.sessions = withBlockers(sessions);
  if (std::ranges::any_of(reports.sessions, &std::string::empty, &SessionReport::owner)) {
    reports.withheld.push_back("To see other users' sessions: " + grantOf("PROCESS ON *.*"));
  }
  return reports;
}

}  // namespace hads::detail::mariadb
