#include "drivers/postgresql/baseline.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <iterator>

namespace hads::detail::pg {
namespace {

/// The role comes last, since it may lack the right to make the other settings.
constexpr std::string_view kListSettings = R"(
  SELECT name, pg_catalog.current_setting(name) FROM (
    SELECT name, 0 FROM pg_catalog.pg_settings
    WHERE source = 'session' AND name !~ '^(transaction_(iso|read|def)|client_min_messages)'
    UNION ALL SELECT 'session_authorization', 1
    FROM pg_catalog.pg_stat_get_activity(pg_catalog.pg_backend_pid())
    WHERE pg_catalog.pg_get_userbyid(usesysid) <> session_user
    UNION ALL SELECT 'role', 2 WHERE pg_catalog.current_setting('role') <> 'none'
  ) AS setting(name, place) ORDER BY place)";

/// The server lists no setting that an application has made up, such as `app.tenant`. So this tries
/// each name with a dot in the SQL, and in the functions and views that the SQL leads to. A row
/// without a name says that one of those computes the name of a setting.
constexpr std::string_view kListCustomSettings = R"(
  SET LOCAL jit = off; SET LOCAL search_path = pg_catalog, pg_temp;
  WITH RECURSIVE source(text) AS (
    SELECT {}::text COLLATE "C"
    UNION SELECT body FROM source, regexp_matches(text, E'[\\w$]+', 'g') AS word, LATERAL (
      SELECT pg_get_functiondef(oid) FROM pg_proc
      WHERE proname IN (word[1]::name, lower(word[1])::name) AND oid >= 16384 AND prokind IN ('f', 'p')
      UNION ALL SELECT pg_get_viewdef(oid) FROM pg_class
      WHERE relname IN (word[1]::name, lower(word[1])::name) AND oid >= 16384 AND relkind = 'v'
    ) AS object(body))
  SELECT name, current_setting(name, true) FROM (
    SELECT lower(found[1])
    FROM source, regexp_matches(replace(text, '"', ''), E'[\\w$]+(?:\\.[\\w$]+)+', 'g') AS found
    EXCEPT SELECT lower(name) FROM pg_settings) AS custom(name)
  WHERE current_setting(name, true) <> ''
  UNION ALL SELECT '', '' FROM source
  WHERE text ~* E'set_config\\s*\\((?!\\s*''[^'']*''(::text)?\\s*,)|\\mexecute\\M[^;]*''\\s*set\\M')";

Settings settingsIn(const Result& rows) {
  Settings settings;
  for (int row = 0; row < PQntuples(rows.get()); ++row) {
    settings.emplace_back(PQgetvalue(rows.get(), row, 0), PQgetvalue(rows.get(), row, 1));
  }
  return settings;
}

bool makesReadOnly(const Settings::value_type& setting) noexcept {
  return setting.first == "default_transaction_read_only" && setting.second == "on";
}

/// On a shared session, read-only mode is set for each transaction by itself.
Settings withoutReadOnly(Settings settings) {
  std::erase_if(settings, makesReadOnly);
  return settings;
}

/// `value` is an SQL expression.
std::string assignment(std::string_view name, std::string_view value, bool local) {
  return fmt::format("pg_catalog.set_config({}, {}, {})", escapedLiteral(name), value, local);
}

void addAssignments(std::vector<std::string>& commands, const Settings& settings, bool local) {
  std::vector<std::string> calls;
  for (const auto& [name, value] : settings) {
    calls.push_back(assignment(name, escapedLiteral(value), local));
  }
  if (!calls.empty()) commands.push_back(fmt::format("SELECT {}", fmt::join(calls, ", ")));
}

Isolation isolationNamed(std::string_view name) noexcept {
  using enum Isolation;
  for (const Isolation level : {readUncommitted, repeatableRead, serializable}) {
    if (name == isolationName(level)) return level;
  }
  return readCommitted;
}

}  // namespace

/// Any write to a temporary table changes the number of its rows or the transactions that made
/// them. A table that the user may not read never looks the same twice.
constexpr std::string_view kListObjects = R"(
  SELECT pg_catalog.string_agg(object, ' ' ORDER BY object) FROM (
    SELECT 'table' || objid FROM pg_catalog.pg_depend
    WHERE refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass
      AND refobjid = pg_catalog.pg_my_temp_schema()
    UNION ALL SELECT 'rows' || objid || CASE WHEN pg_catalog.has_table_privilege(objid, 'SELECT')
      THEN pg_catalog.query_to_xml('SELECT pg_catalog.count(*), pg_catalog.sum(xmin::text::int8) '
        'FROM ONLY ' || objid::pg_catalog.regclass::text, false, false, '')::text
      ELSE pg_catalog.clock_timestamp()::text END
    FROM pg_catalog.pg_depend, pg_catalog.pg_class AS class
    WHERE refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass
      AND refobjid = pg_catalog.pg_my_temp_schema()
      AND classid = class.tableoid AND objid = class.oid AND relkind = 'r'
    UNION ALL SELECT pg_catalog.concat_ws(',', mode, classid, objid) FROM pg_catalog.pg_locks
    WHERE locktype = 'advisory' AND pid = pg_catalog.pg_backend_pid()
    UNION ALL SELECT 'cursor' || name FROM pg_catalog.pg_cursor() WHERE is_holdable
    UNION ALL SELECT 'plan' || name FROM pg_catalog.pg_prepared_statement() WHERE from_sql
    UNION ALL SELECT 'channel' || pg_catalog.pg_listening_channels()) AS objects(object))";

const char* isolationName(Isolation isolation) noexcept {
  switch (isolation) {
    case Isolation::readUncommitted:
      return "read uncommitted";
    case Isolation::repeatableRead:
      return "repeatable read";
    case Isolation::serializable:
      return "serializable";
    default:
      return "read committed";
  }
}

std::string escapedLiteral(std::string_view text) {
  std::string literal = "E'";
  for (const char c : text) literal.append(c == '\'' || c == '\\' ? 2 : 1, c);
  return literal + '\'';
}

std::string hearWarnings(bool local) {
  return fmt::format(
      "SELECT pg_catalog.set_config('client_min_messages', 'warning', {}) "
      "WHERE pg_catalog.current_setting('client_min_messages') = 'error'",
      local);
}

bool Baseline::refusesWrites() const noexcept {
  return std::ranges::any_of(settings, makesReadOnly);
}

std::vector<std::string> Baseline::apply() const {
  std::vector<std::string> commands;
  if (isolation != Isolation::serverDefault) {
    commands.push_back(
        fmt::format("SET default_transaction_isolation = '{}'", isolationName(isolation)));
  }
  addAssignments(commands, settings, false);
  commands.push_back(hearWarnings(false));
  return commands;
}

std::vector<std::string> Baseline::applyLocally() const {
  std::vector<std::string> commands;
  addAssignments(commands, withoutReadOnly(settings), true);
  return commands;
}

std::vector<std::string> Baseline::applyOnce(bool midway) const {
  Settings all = withoutReadOnly(settings);
  if (isolation != Isolation::serverDefault) {
    all.emplace(all.begin(), "default_transaction_isolation", isolationName(isolation));
  }
  if (all.empty()) return {};
  std::vector<std::string> calls;
  std::vector<std::string> present;
  if (all.back().first == "role") calls.push_back(assignment("role", "'none'", true));
  for (const auto& [name, value] : all) {
    calls.push_back(assignment(name, escapedLiteral(value), false));
    if (!midway) continue;
    const std::string column = fmt::format("was{}", present.size());
    calls.push_back(assignment(name, column, true));
    present.push_back(
        fmt::format("pg_catalog.current_setting({}, true) AS {}", escapedLiteral(name), column));
  }
  // A rollback or a reset that takes the settings away takes this mark with them.
  const std::string mark =
      fmt::format("'{:x}'", std::hash<std::string>{}(fmt::to_string(fmt::join(apply(), ";"))));
  return {
      fmt::format("SELECT {}, {} FROM (SELECT {} OFFSET 0) AS present "
                  "WHERE pg_catalog.current_setting('hads.baseline', true) IS DISTINCT FROM {}",
                  fmt::join(calls, ", "), assignment("hads.baseline", mark, false),
                  fmt::join(present, ", "), mark)};
}

std::vector<std::string> Baseline::undo() const {
  std::vector<std::string> commands{"SET SESSION AUTHORIZATION DEFAULT", "RESET ALL"};
  if (objects.empty()) {
    commands.insert(commands.end(), {"CLOSE ALL", "UNLISTEN *", "DISCARD TEMP",
                                     "SELECT pg_catalog.pg_advisory_unlock_all()"});
  }
  addAssignments(commands, fromPooler, false);
  if (!perTransaction) std::ranges::move(apply(), std::back_inserter(commands));
  return commands;
}

void Baseline::addEffectsOf(std::span<const std::string> initSql, Wire& wire, Waiter& waiter) {
  const auto ask = [&](std::string_view sql) {
    return wire.run(fmt::format("{}{}", kReadCommitted, sql), waiter);
  };
  objects = textAt(ask(kListObjects), 0);
  const Settings listed = settingsIn(ask(kListSettings));
  const std::string text = escapedLiteral(fmt::to_string(fmt::join(initSql, "\n")));
  Settings found = settingsIn(ask(fmt::format(kListCustomSettings, text)));
  found.insert(found.end(), listed.begin(), listed.end());
  for (auto& setting : found) {
    if (setting.first.empty()) {
      incomplete = true;
    } else if (setting.first == "default_transaction_isolation") {
      isolation = isolationNamed(setting.second);
    } else if (std::ranges::count(fromPooler, setting) == 0) {
      settings.push_back(std::move(setting));
    }
  }
}

}  // namespace hads::detail::pg
