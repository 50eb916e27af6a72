#include "drivers/mariadb/server_facts.hpp"

#include <fmt/format.h>

#include "base/ascii.hpp"
#include "drivers/mariadb/position.hpp"

namespace hads::detail::mariadb {
namespace {

/// Differs between servers and between the runs of one: above its low 24 bits, UUID_SHORT() holds
/// the second at which the server started. Any user may ask for all of these.
std::string identityOf(const Channel& channel) {
  return fmt::format(
      "LEFT(SHA2(CONCAT_WS(',', @@hostname, @@port, @@datadir, {}, UUID_SHORT() >> 24), 256), 32)",
      channel.flavour() == Flavour::mysql ? "@@server_uuid" : "@@server_id");
}

/// The one row of an answer, as text. NULL is empty.
std::vector<std::string> askRow(Channel& channel, const std::string& sql, std::size_t width) {
  const ResultSet rows = channel.command(sql);
  if (rows.size() != 1 || rows.columns().size() != width)
    channel.breakOff("the server does not answer as MariaDB or MySQL would");
  std::vector<std::string> cells;
  for (std::size_t column = 0; column < width; ++column) {
    const auto cell = rows[0].get<Value>(column);
    if (cell.hasText()) {
      cells.emplace_back(cell.asText());
    } else {
      cells.push_back(cell.isNull() ? std::string{} : toString(cell));
    }
  }
  return cells;
}

/// A switch is a number or a word, depending on the version.
bool isOn(std::string_view setting) { return setting != "0" && setting != "OFF"; }

std::string clientOf(std::string_view sessionId) {
  return fmt::format("(SELECT host FROM information_schema.processlist WHERE id = {})", sessionId);
}

void placeMariadb(ServerStatus& status, std::span<const std::string> cells) {
  const std::string& serverId = cells[0];
  const bool logs = isOn(cells[1]);
  if (status.writable && !logs) {
    status.whyNoPosition = "its binary log is off (log_bin)";
    return;
  }
  // Unless it logs what it applies, its log is the whole story only of its own writes.
  std::string logged;
  for (std::string_view rest = cells[3]; !rest.empty();) {
    const std::string_view gtid = ascii::takeUntil(rest, ',');
    if (isOn(cells[2]) || ascii::contains(gtid, "-" + serverId + "-"))
      logged.append(logged.empty() ? "" : ",").append(gtid);
  }
  status.position = mariadbPosition(status.writable, serverId, logged, cells[4]);
}

void placeMysql(ServerStatus& status, std::span<const std::string> cells) {
  if (cells[2] != "ON") {
    status.whyNoPosition = "gtid_mode is " + cells[2];
  } else if (status.writable && !isOn(cells[1])) {
    status.whyNoPosition = "its binary log is off (log_bin)";
  } else {
    status.position = mysqlPosition(status.writable, cells[0], cells[3]);
  }
}

}  // namespace

std::string quoteName(std::string_view name) {
  std::string quoted = "`";
  for (const char c : name) quoted.append(c == '`' ? 2 : 1, c);
  return quoted + "`";
}

SessionFacts learnSession(Channel& channel, const std::string& setUp) {
  const bool mysql = channel.flavour() == Flavour::mysql;
  const bool hasRoles = !mysql || mysql_get_server_version(channel.handle()) >= 80000;
  const auto cells = askRow(
      channel,
      fmt::format(
          "{}; SELECT {}, CONNECTION_ID(), {}, @@max_allowed_packet, DATABASE(), {} LIMIT 1", setUp,
          identityOf(channel), clientOf("CONNECTION_ID()"), hasRoles ? "CURRENT_ROLE()" : "NULL"),
      6);
  SessionFacts facts{cells[0], std::strtoull(cells[1].c_str(), nullptr, 10),
                     cells[2], std::strtoul(cells[3].c_str(), nullptr, 10),
                     cells[4], cells[5]};
  // MySQL has quoted its list already.
  if (!mysql) facts.role = facts.role.empty() ? "NONE" : quoteName(facts.role);
  return facts;
}

/// The address may by now lead to another server, or to another run that counts ids from 1 again.
/// Within one run an id is not given out twice.
void killSession(Channel& channel, const SessionFacts& target, bool endSession) {
  constexpr int kNoSuchSession = 1094;
  const auto found = askRow(channel,
                            fmt::format("SELECT {}, {} LIMIT 1", identityOf(channel),
                                        clientOf(std::to_string(target.id))),
                            2);
  if (found[0] != target.server || found[1] != target.client) return;
  try {
    channel.command(fmt::format("KILL {} {}", endSession ? "CONNECTION" : "QUERY", target.id));
  } catch (const SqlError& error) {
    if (error.vendorCode() != kNoSuchSession) throw;
  }
}

ServerStatus describeServer(Channel& channel) {
  const bool mysql = channel.flavour() == Flavour::mysql;
  const auto cells = askRow(
      channel,
      fmt::format(
          "SELECT {}, @@global.read_only, @@global.innodb_read_only, @@global.{}, {} LIMIT 1",
          identityOf(channel), channel.readOnlyVariable(),
          mysql ? "@@server_uuid, @@log_bin, @@gtid_mode, @@global.gtid_executed"
                : "@@global.server_id, @@log_bin, @@log_slave_updates, "
                  "@@gtid_binlog_state, @@gtid_slave_pos"),
      mysql ? 8 : 9);
  ServerStatus status;
  status.identity = cells[0];
  status.writable = !isOn(cells[1]) && !isOn(cells[2]) && !isOn(cells[3]);
  (mysql ? placeMysql : placeMariadb)(status, std::span{cells}.subspan(4));
  return status;
}

std::string lastCommit(Channel& channel) {
  if (!channel.committed().empty()) return channel.committed();
  const char* const query =
      channel.flavour() == Flavour::mysql
          ? "SELECT IF(@@log_bin AND @@sql_log_bin AND @@gtid_mode = 'ON', "
            "@@global.gtid_executed, '') LIMIT 1"
          : "SELECT IF(@@log_bin AND @@sql_log_bin, "
            "IF(@@last_gtid = '', @@gtid_binlog_pos, @@last_gtid), '') LIMIT 1";
  std::string position = askRow(channel, query, 1).front();
  std::erase(position, '\n');
  return position;
}

}  // namespace hads::detail::mariadb
