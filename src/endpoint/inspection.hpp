#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "hads/driver.hpp"

// What a driver can find out about its server for an operator.

namespace hads::detail {

/// One look at how a primary's commits fare with its synchronous replicas.
struct CommitWaits {
  /// The setting that makes commits wait, with its value. Empty if they wait for no replica.
  std::string setting{};
  int needed = 0;
  int connected = 0;
  /// Too few replicas are connected, and a commit would wait for them for a minute or more.
  bool lacksReplicas = false;
  /// The commits that are waiting now, as far as this user may see.
  int waiting = 0;
  /// Changes whenever the oldest of them gets its acknowledgement.
  std::string progress{};
};

/// Why commits are stalled, going by two looks about a second apart. Empty if they are not.
std::string whyCommitsStall(const CommitWaits& before, const CommitWaits& now);

/// Something that an operator should change.
struct Finding {
  /// One word, for programs.
  std::string topic;
  std::string problem;
  std::string advice;
};

/// What a server's settings and this connection to it are like.
struct ServerReview {
  std::vector<Finding> findings{};
  /// The most connections that this user can have, and the setting that limits them.
  std::int64_t connectionLimit = 0;
  std::string limitedBy{};
  /// The connections that count against that limit now. Zero if the server does not tell.
  std::int64_t connections = 0;
  /// A pooler or a proxy decides which session runs a statement.
  bool pooled = false;
  /// If the login took a password and the link is not encrypted, what to add to the URL.
  std::string tlsParameters{};
};

/// What a server says of one session. It holds nothing of that session's SQL.
struct SessionReport {
  /// The server's own number for it.
  std::int64_t number = 0;
  /// As `DriverConnection::sessionId`, if it is one of those that were asked about.
  std::string sessionId{};
  /// Its user and client.
  std::string owner{};
  /// As in "is idle in a transaction" or "waits for a lock on the table t".
  std::string activity{};
  std::vector<std::int64_t> blockedBy{};
};

struct SessionReports {
  /// The sessions that were asked about, and those that block them, directly or not.
  std::vector<SessionReport> sessions{};
  /// What the server has not told, each with the grant or the setting that is lacking.
  std::vector<std::string> withheld{};
};

/// Part of a `DriverConnection` that has no open transaction. Each function may throw what a
/// statement throws.
class Inspection {
 public:
  /// For a primary.
  virtual CommitWaits commitWaits(Waiter& waiter) = 0;
  /// For a replica, which has just given `server`. Empty if it receives and applies the log.
  virtual std::string whyNotReplicating(const ServerStatus& server, Waiter& waiter) = 0;
  /// `leadsReplicas`: it is the primary, and another node may take its place.
  virtual ServerReview review(const ServerStatus& server, bool leadsReplicas, Waiter& waiter) = 0;
  /// Leaves out the sessions that this server does not have.
  virtual SessionReports reportOn(std::span<const std::string> sessionIds, Waiter& waiter) = 0;

 protected:
  ~Inspection() = default;
};

}  // namespace hads::detail
