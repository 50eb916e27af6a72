#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drivers/mariadb/server_facts.hpp"
#include "endpoint/inspection.hpp"

namespace hads::detail::mariadb {

/// The cells of a row by their columns' names, or a server's variables by theirs. Names are in
/// lower case, and in the words `source` and `replica` for `master` and `slave`.
class NamedCells {
 public:
  void set(std::string_view name, std::string value);
  /// Empty for NULL, and for a name that the server lacks.
  std::string_view operator[](std::string_view name) const;
  std::int64_t number(std::string_view name) const;

 private:
  std::map<std::string, std::string, std::less<>> cells_;
};

/// Asks what an ordinary user may ask, and names the grant for the rest.
class Inspector final : public Inspection {
 public:
  Inspector(Channel& channel, const SessionFacts& facts, bool hasPassword) noexcept
      : channel_{channel}, facts_{facts}, hasPassword_{hasPassword} {}

  // replication_health.cpp
  CommitWaits commitWaits(Waiter& waiter) override;
  std::string whyNotReplicating(const ServerStatus& server, Waiter& waiter) override;
  // review.cpp
  ServerReview review(const ServerStatus& server, bool leadsReplicas, Waiter& waiter) override;
  // session_reports.cpp
  SessionReports reportOn(std::span<const std::string> sessionIds, Waiter& waiter) override;

 private:
  using Rows = std::vector<NamedCells>;

  bool isMysql() const noexcept { return channel_.flavour() == Flavour::mysql; }

  // These need a `Channel::Call`.

  Rows ask(std::string_view sql);
  /// Nothing if the user lacks a grant for it, or the server lacks the table.
  std::optional<Rows> askIfAllowed(std::string_view sql);
  /// For SHOW VARIABLES and SHOW STATUS, one or several.
  NamedCells askVariables(std::string_view sql);
  /// The statement that gives this user a privilege.
  std::string grantOf(std::string_view privilege);

  /// Each row has a `waiter`, one of its `blocker`s, and the `object` that is locked.
  Rows askRowLocks(SessionReports& reports);
  Rows askTableLocks(SessionReports& reports);

  Channel& channel_;
  const SessionFacts& facts_;
  const bool hasPassword_;
  bool replicaStatusRefused_ = false;
};

}  // namespace hads::detail::mariadb
