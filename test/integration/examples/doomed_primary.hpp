#pragma once

#include <doctest/doctest.h>

#include <memory>
#include <string>

#include "support/database_server.hpp"
#include "support/eventually.hpp"
#include "support/relay.hpp"

namespace hads::test {

/// A PostgreSQL primary, and the synchronous replica that will replace it.
struct DoomedPrimary {
  std::unique_ptr<DatabaseServer> primary = startServer(ServerKind::postgres);
  /// Between the two.
  Relay link{primary->port()};
  std::unique_ptr<DatabaseServer> replica = primary->startReplica({}, link.port());
  std::string withheldSince;

  DoomedPrimary() { primary->setSynchronous(true); }

  /// One URL for both.
  std::string url() const {
    return std::string{"postgresql://"} + DatabaseServer::kUser + ":" + DatabaseServer::kPassword +
           "@" + primary->hostAndPort() + "," + replica->hostAndPort() + "/" +
           DatabaseServer::kDatabase;
  }

  /// From now on a commit reaches the replica, but its client gets no answer, because the replica's
  /// acknowledgements do not reach the primary.
  void withholdCommitAnswers() {
    link.delayRoundTrips(std::chrono::minutes{10});
    withheldSince = primary->value("SELECT now()");
  }

  /// Waits for such a commit, kills the primary and promotes the replica.
  void failOver() {
    const std::string waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query_start > '" +
        withheldSince + "'";
    REQUIRE(eventually([&] { return primary->value(waiting) != "0"; }));
    replica->catchUpWith(*primary);
    primary->crash();
    link.refuse();
    link.cutAll();
    replica->promote();
  }

  /// Whether a client has had to ask the new primary about a COMMIT, and found it applied.
  bool commitWasConfirmed() const {
    return replica->value("SELECT count(*) FROM hads_commits WHERE confirmations > 0") != "0";
  }
};

}  // namespace hads::test
