#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "drivers/mariadb/channel.hpp"
#include "drivers/mariadb/options.hpp"
#include "drivers/mariadb/replication.hpp"
#include "sqltext/names.hpp"

// The questions that the driver asks a server about itself. Each needs a `Channel::Call`.

namespace hads::detail::mariadb {

/// What tells a session from every other.
struct SessionName {
  /// As `ServerStatus::identity`.
  std::string server;
  std::uint64_t id = 0;
  /// The client's port, as the server sees it. Empty for a Unix socket.
  std::string port;
};

/// What a session was like just after logging in.
struct SessionFacts {
  SessionName name;
  /// False behind a proxy that may give each statement another session, or another server.
  bool direct = false;
  bool aurora = false;
  std::string database;
  /// As it follows SET ROLE. Empty if the server has no roles.
  std::string role;
  /// As `syncGroupSetting` gives it.
  std::string syncGroup;
  mutable ReplicationInquiry replication;
};

/// Runs `setUp` in the same round trip, and tells the channel the server's flavour and limits.
SessionFacts learnSession(Channel& channel, const std::string& setUp);

/// Differs between servers, and between two runs of one that start in different seconds.
std::string askIdentity(Channel& channel);

enum class Inquiry {
  full,
  /// It leaves out where the server replicates from.
  progress,
  /// The same, and a Galera member first applies all that its cluster has committed.
  catchUp,
};

ServerStatus describeServer(Channel& channel, const SessionFacts& facts, Inquiry inquiry);

/// A position that includes the session's last commit. Empty if that was given no GTID.
std::string lastCommit(Channel& channel);

/// The cells of a result's first row, as text. NULL is empty, and so is a result without rows.
std::vector<std::string> firstRow(const ResultSet& rows);

/// The port of a `host` in the process list. Empty if it has none.
std::string portOf(std::string_view host);

/// A name in backticks.
inline std::string quoteName(std::string_view name) { return quotedName(name, SqlDialect::mysql); }

}  // namespace hads::detail::mariadb
