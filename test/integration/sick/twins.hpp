#pragma once

#include <doctest/doctest.h>

#include <string>

#include "support/fleet.hpp"

namespace hads::test {

class FirstSelector final : public DataSourceSelector {
 public:
  std::size_t select(const Candidates& /*candidates*/) override { return 0; }
};

/// Replicas a and b, of which a is always chosen. They are one PostgreSQL server, on which a
/// statement can tell them apart by `application_name`.
struct Twins {
  /// Gives the node's name. On the node that its first argument names, it sleeps for the second.
  static constexpr const char* kSlowOn =
      "SELECT current_setting('application_name') FROM "
      "pg_sleep(CASE WHEN current_setting('application_name') LIKE ? THEN ?::float8 ELSE 0 END)";

  const DatabaseServer& server = sharedServer(ServerKind::postgres);
  Config config = patientConfigOf({twin("a"), twin("b")});

  Twins() {
    // A statement is late after 250 ms, and a new one after 500 ms.
    config.health.suspectAfter = std::chrono::seconds{2};
    config.selector = std::make_shared<FirstSelector>();
    config.pool.initialSize = 2;
  }

  NodeConfig twin(const std::string& name) const {
    NodeConfig node = nodeAt(name, server);
    node.driverOptions["application_name"] = name;
    node.role = Role::replica;
    return node;
  }

  static void awaitPools(const HighAvailableDataSource& db) {
    REQUIRE(eventually(
        [&] { return statusOf(db, "a").pool.idle >= 2 && statusOf(db, "b").pool.idle >= 2; }));
  }

  int sleepers() const {
    return std::stoi(
        server.value("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"));
  }
};

}  // namespace hads::test
