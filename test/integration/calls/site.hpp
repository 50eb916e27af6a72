#pragma once

#include <doctest/doctest.h>

#include <climits>

#include "support/fleet.hpp"
#include "support/futures.hpp"

namespace hads::test {

/// A table `items` with the rows 1 to 3, on a shared server behind a relay. The probes are too rare
/// to disturb a count of round trips.
struct Site {
  const DatabaseServer& server;
  mutable Relay relay{server.port()};
  Config config = patientConfigOf({nodeAt("a", server, relay)});

  explicit Site(ServerKind kind, int connections = 1) : server{sharedServer(kind)} {
    server.sqlAsUser("DROP TABLE IF EXISTS items");
    server.sqlAsUser("CREATE TABLE items (id INT PRIMARY KEY, n INT NOT NULL)");
    server.sqlAsUser("INSERT INTO items VALUES (1, 10), (2, 20), (3, 30)");
    config.pool.maxActive = connections;
    config.pool.maxWait = kPatience;
    config.health.probeInterval = std::chrono::hours{1};
  }

  int valueOf(int id) const {
    return std::stoi(server.value("SELECT n FROM items WHERE id = " + std::to_string(id)));
  }
  /// Waits until the probes that follow a start have ended.
  void awaitSilence(HighAvailableDataSource& db) const {
    REQUIRE(db.awaitProbes(kPatience));
    REQUIRE(eventually([this] {
      const int before = relay.roundTrips();
      return !eventually([&] { return relay.roundTrips() != before; },
                         std::chrono::milliseconds{100});
    }));
  }
  /// The fewest round trips of three runs, since the first may have to prepare a statement.
  template <class Call>
  int roundTripsOf(Call call) const {
    int fewest = INT_MAX;
    for (int run = 0; run < 3; ++run) {
      const int before = relay.roundTrips();
      call();
      fewest = std::min(fewest, relay.roundTrips() - before);
    }
    return fewest;
  }
};

inline Sql valueOfItem(int id) { return {"SELECT n FROM items WHERE id = ?", id}; }
inline Sql addToItem(int id, int n) { return {"UPDATE items SET n = n + ? WHERE id = ?", n, id}; }
inline int numberIn(const ResultSet& rows) { return rows[0].get<int>(0); }

}  // namespace hads::test
