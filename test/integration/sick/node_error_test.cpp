// Errors that may be the fault of a node rather than of the statement.

#include <doctest/doctest.h>

#include <set>

#include "integration/router/replicas.hpp"
#include "integration/sick/twins.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE_FIXTURE(Replicas,
                  "a node that alone refuses a statement fails no read, and becomes an outlier") {
  Config config = three();
  config.selector = std::make_shared<FirstSelector>();
  SUBCASE("by default") {}
  SUBCASE("unless that is turned off") { config.health.outlierDetection = false; }
  HighAvailableDataSource db{config};
  warm(db, 1);
  db.getConnection({.target = "a"}).execute("DROP TABLE t");
  for (int i = 0; i < 5; ++i) CHECK(db.read(homeOf) == "b");
  CHECK(raised(db, EventKind::nodeOutlier, "no such table") == config.health.outlierDetection);
  CHECK(statusOf(db, "a").timesOutlier == (config.health.outlierDetection ? 1 : 0));
}

TEST_CASE_FIXTURE(Replicas,
                  "if a second node refuses too, the caller gets the error and nobody is blamed") {
  HighAvailableDataSource db{three()};
  warm(db, 1);
  std::set<std::string> asked;
  int runs = 0;
  const auto running = [&](const char* sql) {
    runs = 0;
    asked.clear();
    return [&, sql](Connection& c) {
      ++runs;
      asked.emplace(c.nodeName());
      c.query(sql);
    };
  };
  for (int i = 0; i < 20; ++i) {
    CHECK_THROWS_AS(db.read(running("SELECT * FROM nowhere")), SqlError);
    CHECK(runs == 2);
    CHECK(asked.size() == 2);
  }
  CHECK_THROWS_AS(db.read(running("SELECT * FROM nowhere"), {.target = "a"}), SqlError);
  CHECK(runs == 1);
  CHECK_THROWS_AS(db.read(running("SELEC 1")), SqlError);
  CHECK(runs == 1);
  CHECK_FALSE(raised(db, EventKind::nodeOutlier));
}

TEST_CASE("a credentials hook that fails while the probe reconnects takes no node down") {
  const DatabaseServer& server = sharedServer(ServerKind::postgres);
  Relay relay{server.port()};
  std::atomic<bool> failing{false};
  Config config = patientConfigOf({{.name = "a", .url = server.url(relay.port())}});
  config.hooks.credentials = [&](std::string_view) {
    if (failing) throw std::runtime_error{"the vault is sealed"};
    return Credentials{DatabaseServer::kUser, DatabaseServer::kPassword};
  };
  HighAvailableDataSource db{config};
  REQUIRE(db.awaitProbes(kPatience));
  const int probes = relay.accepted();
  db.read(nodeOf);
  failing = true;
  const int accepted = relay.accepted();
  for (int link = 0; link < probes; ++link) relay.cut(link);
  REQUIRE(eventually([&] { return relay.accepted() > accepted; }));
  CHECK(db.read(nodeOf) == "a");
  CHECK_FALSE(raised(db, EventKind::nodeSuspect));
  CHECK(statusOf(db, "a").pool.created == 1);
}

TEST_CASE("a cancel that fails is an event") {
  const DatabaseServer& server = sharedServer(ServerKind::postgres);
  Relay relay{server.port()};
  HighAvailableDataSource db{patientConfigOf({nodeAt("a", server, relay)})};
  Connection connection = db.getConnection();
  connection.setTimeout(20ms);
  relay.onClientSends("pg_cancel_backend", Relay::Fault::cut, Relay::Moment::beforeForwarding);
  CHECK_THROWS_AS(connection.query("SELECT pg_sleep(600)"), Timeout);
  CHECK(eventually([&] { return raised(db, EventKind::cancelFailed, "may still be running"); }));
}

}  // namespace
}  // namespace hads::test
