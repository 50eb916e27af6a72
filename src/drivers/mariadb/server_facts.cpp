#include "drivers/mariadb/server_facts.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <span>

#include "base/ascii.hpp"
#include "drivers/mariadb/position.hpp"
#include "drivers/mariadb/sync_group.hpp"

namespace hads::detail::mariadb {
namespace {

/// Any user may ask for all of this. The second in which the server started is the time less the
/// uptime, provided that the clock shows the same second before and after the uptime is read.
constexpr std::string_view kIdentityQuery =
    "SELECT UNIX_TIMESTAMP(), LEFT(SHA2(CONCAT_WS(',', @@hostname, @@port, @@datadir, "
    "@@global.server_id /*!50700 , @@server_uuid */), 256), 32) LIMIT 1; "
    "SHOW SESSION STATUS LIKE 'Uptime'; SELECT UNIX_TIMESTAMP() LIMIT 1";

constexpr std::string_view kAuroraQuery = "SHOW GLOBAL VARIABLES LIKE 'aurora_version'";

[[noreturn]] void refuseAnswer(Channel& channel) {
  channel.failLink("the server does not answer as MariaDB or MySQL would");
}

/// The one row of the last result.
std::vector<std::string> lastRow(Channel& channel, std::span<const ResultSet> sets,
                                 std::size_t width) {
  if (sets.empty() || sets.back().size() != 1 || sets.back().columns().size() != width)
    refuseAnswer(channel);
  return firstRow(sets.back());
}

std::vector<std::string> askRow(Channel& channel, const std::string& sql, std::size_t width) {
  return lastRow(channel, channel.command(sql), width);
}

std::uint64_t numberIn(const std::string& cell) { return std::strtoull(cell.c_str(), nullptr, 10); }

/// Reads the answer to `kIdentityQuery` from the first of `sets`, and asks again if it has to.
std::string identityFrom(Channel& channel, std::vector<ResultSet> sets) {
  constexpr int kAttempts = 8;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (attempt > 0) sets = channel.command(kIdentityQuery);
    if (sets.size() < 3) refuseAnswer(channel);
    const auto before = lastRow(channel, std::span{sets}.first(1), 2);
    const auto uptime = firstRow(sets[1]);
    // A proxy may hide the uptime.
    if (uptime.size() != 2) return before[1];
    if (before[0] == lastRow(channel, std::span{sets}.first(3), 1)[0])
      return fmt::format("{}-{}", before[1], numberIn(before[0]) - numberIn(uptime[1]));
  }
  channel.failLink("the server is too slow to tell when it started");
}

/// Zero if a proxy hides it.
std::uint64_t startOf(const std::string& identity) {
  const std::size_t dash = identity.find('-');
  return dash == std::string::npos ? 0 : numberIn(identity.substr(dash + 1));
}

/// A switch is a number or a word, depending on the version.
bool isOn(std::string_view setting) { return setting != "0" && setting != "OFF"; }

void setMariadbPosition(ServerStatus& status, std::span<const std::string> cells) {
  const std::string& serverId = cells[0];
  const bool logs = isOn(cells[1]);
  if (status.writable && !logs) {
    status.whyNoPosition = "its binary log is off (log_bin)";
    return;
  }
  // Unless it logs what it applies, its log is complete only for its own writes.
  std::string logged;
  for (std::string_view rest = cells[3]; !rest.empty();) {
    const std::string_view gtid = ascii::takeUntil(rest, ',');
    if (isOn(cells[2]) || ascii::contains(gtid, "-" + serverId + "-"))
      logged.append(logged.empty() ? "" : ",").append(gtid);
  }
  status.position = mariadbPosition(status.writable, serverId, logged, cells[4]);
}

/// False also if a proxy hides the answer.
bool replicatesNothing(Channel& channel) {
  const auto sets = channel.command("SHOW GLOBAL STATUS LIKE 'Slaves_running'");
  if (sets.empty()) return false;
  const auto row = firstRow(sets.back());
  return row.size() == 2 && row[1] == "0";
}

/// A member of a group may yet receive what it lacks, so its position is that of a replica.
void setMysqlPosition(ServerStatus& status, std::span<const std::string> cells, bool inGroup) {
  if (cells[2] != "ON") {
    status.whyNoPosition = "gtid_mode is " + cells[2];
  } else if (status.writable && !isOn(cells[1])) {
    status.whyNoPosition = "its binary log is off (log_bin)";
  } else {
    status.position = mysqlPosition(status.writable && !inGroup, cells[0], cells[3]);
  }
}

}  // namespace

std::vector<std::string> firstRow(const ResultSet& rows) {
  std::vector<std::string> cells;
  if (rows.empty()) return cells;
  for (std::size_t column = 0; column < rows.columns().size(); ++column) {
    const auto cell = rows[0].get<Value>(column);
    if (cell.hasText()) {
      cells.emplace_back(cell.asText());
    } else {
      cells.push_back(cell.isNull() ? std::string{} : toString(cell));
    }
  }
  return cells;
}

std::string portOf(std::string_view host) {
  const std::size_t colon = host.rfind(':');
  return std::string{colon == std::string_view::npos ? "" : host.substr(colon + 1)};
}

SessionFacts learnSession(Channel& channel, const std::string& setUp) {
  // Which versioned comments a server runs shows what it is, whatever version it claims. The
  // columns: it is MariaDB, it has transaction_read_only, the role, and then the session.
  constexpr std::string_view kQuery =
      "SELECT 0 /*M! + 1 */, 0 /*M!110100 + 1 */ /*!50720 + 1 */, "
      "COALESCE(/*M! CURRENT_ROLE(), */ /*!80000 CURRENT_ROLE(), */ NULL, NULL), CONNECTION_ID(), "
      "(SELECT host FROM information_schema.processlist WHERE id = CONNECTION_ID()), "
      "@@max_allowed_packet, DATABASE() LIMIT 1";
  auto sets = channel.command(fmt::format("{}; {}; {}; {}; {}", kIdentityQuery, setUp, kAuroraQuery,
                                          kSyncGroupQuery, kQuery));
  const auto cells = lastRow(channel, sets, 7);
  const Flavour flavour = cells[0] == "0" ? Flavour::mysql : Flavour::mariadb;
  channel.setFlavour(flavour, cells[1] == "0" ? "tx_read_only" : "transaction_read_only");
  channel.setPacketLimit(numberIn(cells[5]));

  SessionFacts facts;
  if (sets.size() > 1) facts.syncGroup = syncGroupSetting(sets[sets.size() - 2]);
  facts.aurora = (sets.size() > 2 && !sets[sets.size() - 3].empty()) ||
                 ascii::contains(ascii::lower(mysql_get_server_info(channel.handle())), "aurora");
  channel.setInSyncGroup(!facts.syncGroup.empty());
  facts.name = {identityFrom(channel, std::move(sets)), numberIn(cells[3]), portOf(cells[4])};
  // A proxy greets with an id of its own. The greeting has room for 32 bits.
  facts.direct = static_cast<std::uint32_t>(mysql_thread_id(channel.handle())) ==
                 static_cast<std::uint32_t>(facts.name.id);
  facts.database = cells[6];
  // MySQL has quoted its list already.
  facts.role = cells[2];
  if (flavour == Flavour::mariadb) facts.role = cells[2].empty() ? "NONE" : quoteName(cells[2]);
  return facts;
}

std::string askIdentity(Channel& channel) {
  return identityFrom(channel, channel.command(kIdentityQuery));
}

ServerStatus describeServer(Channel& channel, const SessionFacts& facts, Inquiry inquiry) {
  const bool full = inquiry == Inquiry::full;
  const bool catchUp = inquiry == Inquiry::catchUp;
  const bool mysql = channel.flavour() == Flavour::mysql;
  const bool galera = channel.mayBeGalera();
  if (galera && catchUp) awaitGalera(channel);
  std::string sql;
  // A direct connection ends with its server, so the identity cannot have changed.
  if (!facts.direct) sql.append(kIdentityQuery).append("; ");
  if (galera) sql.append(kGaleraQuery).append("; ");
  sql +=
      fmt::format("SELECT @@global.read_only, @@global.innodb_read_only, @@global.{}, {} LIMIT 1",
                  channel.readOnlyVariable(),
                  mysql ? "@@server_uuid, @@log_bin, @@gtid_mode, @@global.gtid_executed"
                        : "@@global.server_id, @@log_bin, @@log_slave_updates, "
                          "@@gtid_binlog_state, @@gtid_slave_pos");
  const auto sets = full ? facts.replication.runWith(channel, sql) : channel.command(sql);
  const auto cells = lastRow(channel, sets, mysql ? 7 : 8);
  ServerStatus status;
  status.identity = facts.direct ? facts.name.server : identityFrom(channel, sets);
  status.startedAt = startOf(status.identity);
  status.writable = !isOn(cells[0]) && !isOn(cells[1]) && !isOn(cells[2]);
  status.database = facts.database;
  if (full)
    status.replication =
        facts.replication.describe(channel, std::span{cells}.subspan(3), status.writable);
  if (mysql) {
    setMysqlPosition(status, std::span{cells}.subspan(3), !facts.syncGroup.empty());
    if (!facts.syncGroup.empty()) describeGroupMember(status, channel, facts.syncGroup);
  } else {
    setMariadbPosition(status, std::span{cells}.subspan(3));
    if (galera && sets.size() > 1) describeGaleraMember(status, sets[sets.size() - 2], catchUp);
    if (status.syncGroup.empty() && mayStillBeApplying(status.position) &&
        replicatesNothing(channel))
      markAllVisible(status.position);
  }
  return status;
}

std::string lastCommit(Channel& channel) {
  if (channel.mayBeGalera()) return lastGaleraCommit(channel);
  if (!channel.committed().empty()) return channel.committed();
  // No empty literal: with sql_mode=EMPTY_STRING_IS_NULL it would be NULL.
  const char* const query =
      channel.flavour() == Flavour::mysql
          ? "SELECT IF(@@log_bin AND @@sql_log_bin AND @@gtid_mode = 'ON', "
            "@@global.gtid_executed, NULL) LIMIT 1"
          : "SELECT IF(@@log_bin AND @@sql_log_bin, @@gtid_binlog_pos, NULL) LIMIT 1";
  std::string position = askRow(channel, query, 1).front();
  std::erase(position, '\n');
  return position;
}

}  // namespace hads::detail::mariadb
