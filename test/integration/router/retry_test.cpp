#include <doctest/doctest.h>

#include <latch>

#include "integration/router/replicas.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

int valueOf(Connection& connection) { return connection.queryOne<int>("SELECT n FROM t"); }

TEST_CASE_FIXTURE(Replicas, "a write commits, or rolls back when its work throws") {
  HighAvailableDataSource db{patientConfigOf({make("a")})};
  CHECK(db.write([](Connection& c) { return c.execute("UPDATE t SET n = 5"); }) == 1);
  int runs = 0;
  CHECK_THROWS_AS(db.write([&](Connection& c) {
    c.execute("UPDATE t SET n = ?", ++runs);
    throw std::logic_error{"mine"};
  }),
                  std::logic_error);
  CHECK_THROWS_AS(db.write([&](Connection& c) { c.execute("UPDATE nowhere SET n = ?", ++runs); }),
                  SqlError);
  CHECK(runs == 2);
  CHECK(db.read(valueOf) == 5);
}

TEST_CASE_FIXTURE(Replicas, "a write inside a read is refused, and harms no node") {
  HighAvailableDataSource db{patientConfigOf({make("a")})};
  CHECK_THROWS_AS(db.read([](Connection& c) { c.execute("UPDATE t SET n = 5"); }), SqlError);
  CHECK(db.write(valueOf) == 1);
  CHECK_FALSE(raised(db, EventKind::nodeSuspect));
}

TEST_CASE_FIXTURE(Replicas, "writable copies take no write until one is named the primary") {
  Config config = three();
  {
    HighAvailableDataSource db{config};
    REQUIRE(db.awaitProbes(kPatience));
    CHECK_FALSE(raised(db, EventKind::writesRefused));
    CHECK(contains(messageOf<Unavailable>([&] { db.write(homeOf, {.timeout = 100ms}); }),
                   "both are writable"));
    CHECK(raised(db, EventKind::writesRefused));
  }
  config.nodes[1].role = Role::primary;
  config.nodes[2].role = Role::replica;
  HighAvailableDataSource db{config};
  CHECK(db.write(homeOf) == "b");
  CHECK(serving(db, {.access = Access::read}) == "b");
  CHECK(serving(db, {.access = Access::read, .consistency = Consistency::eventual}) == "c");
}

TEST_CASE_FIXTURE(Replicas, "writers that contend for one SQLite file all get through") {
  HighAvailableDataSource db{
      patientConfigOf({{.name = "a", .url = make("a").url + "?synchronous=off"}})};
  {
    std::vector<std::jthread> threads(16);
    for (std::jthread& thread : threads) {
      thread = std::jthread{[&] {
        for (int i = 0; i < 5; ++i) {
          db.write([](Connection& c) { c.execute("UPDATE t SET n = ?", valueOf(c) + 1); });
        }
      }};
    }
  }
  CHECK(db.read(valueOf) == 81);
  CHECK(statusOf(db, "a").failures == 0);
}

TEST_CASE("a write that loses a deadlock runs again") {
  const DatabaseServer& server = sharedServer(ServerKind::postgres);
  server.sql("CREATE TABLE locks (id int, n int); INSERT INTO locks VALUES (0, 0), (1, 0)");
  HighAvailableDataSource db{patientConfigOf({nodeAt("a", server)})};
  std::latch bothHold{2};
  const auto cross = [&](int first) {
    int runs = 0;
    db.write([&](Connection& c) {
      c.execute("UPDATE locks SET n = n + 1 WHERE id = ?", first);
      if (++runs == 1) bothHold.arrive_and_wait();
      c.execute("UPDATE locks SET n = n + 1 WHERE id = ?", 1 - first);
    });
  };
  std::jthread other{cross, 0};
  cross(1);
  other.join();
  CHECK(server.value("SELECT sum(n) FROM locks") == "4");
  CHECK(db.status().writeRetries >= 1);
}

TEST_CASE("work that always fails is given up") {
  Config config = patientConfigOf({nodeAt("a", sharedServer(ServerKind::postgres))});
  config.pool.queryTimeout = 300ms;
  HighAvailableDataSource db{config};
  int runs = 0;
  const auto running = [&](const char* sql) {
    runs = 0;
    return [&runs, sql](Connection& c) {
      ++runs;
      if (contains(sql, "terminate")) c.setTimeout(0s);
      c.query(sql);
    };
  };
  CHECK_THROWS_AS(db.read(running("SELECT pg_terminate_backend(pg_backend_pid())")),
                  ConnectionLost);
  CHECK(runs == 10);
  CHECK_THROWS_AS(db.read(running("SELECT pg_sleep(60)")), Timeout);
  CHECK(runs == 3);
  CHECK(statusOf(db, "a").failures == 0);
}

TEST_CASE("a call's timeout and stop token end its statements") {
  HighAvailableDataSource db{patientConfigOf({nodeAt("a", sharedServer(ServerKind::postgres))})};
  db.write(nodeOf);
  CHECK_THROWS_AS(
      db.write([](Connection& c) { c.query("SELECT pg_sleep(600)"); }, {.timeout = 300ms}),
      Timeout);
  std::stop_source stop;
  CHECK_THROWS_AS(db.read(
                      [&](Connection& c) {
                        stop.request_stop();
                        c.query("SELECT pg_sleep(600)");
                      },
                      {.stop = stop.get_token()}),
                  Cancelled);
  CHECK(db.status().readRetries + db.status().writeRetries == 0);
}

}  // namespace
}  // namespace hads::test
