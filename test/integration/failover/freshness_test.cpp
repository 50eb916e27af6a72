#include <doctest/doctest.h>

#include "integration/failover/pair.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a replica is out of reads while it lags, and never because the primary is idle") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    Pair& pair = Pair::shared(kind);
    Config config = pair.config();
    config.maxLag = 200ms;
    config.consistency = Consistency::eventual;
    HighAvailableDataSource db{config};
    const auto readsGoTo = [&](const char* node) {
      return eventually([&] { return db.read(nodeOf) == node; });
    };
    db.write(increment);
    const auto idleSince = std::chrono::steady_clock::now();
    CHECK(eventually([&] {
      return std::chrono::steady_clock::now() > idleSince + 3 * config.maxLag &&
             statusOf(db, "b").lag == 0s && db.read(nodeOf) == "b";
    }));

    pair.b->pauseReplay();
    db.write(increment);
    CHECK(readsGoTo("a"));
    CHECK(statusOf(db, "b").lag > config.maxLag);
    CHECK(raised(db, EventKind::replicaLag, "behind the primary"));
    CHECK(db.getConnection({.target = "b"}).nodeName() == "b");
    pair.b->resumeReplay();
    CHECK(readsGoTo("b"));

    // It has applied all that it received.
    pair.link.stallAll();
    db.write(increment);
    CHECK(readsGoTo("a"));
    pair.link.resume();
    CHECK(readsGoTo("b"));
  }
}

TEST_CASE("a read with a token sees its write, on the replica once that has it") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    const Pair& pair = Pair::shared(kind);
    HighAvailableDataSource db{pair.config()};
    HighAvailableDataSource otherProcess{pair.config()};
    WriteToken token;
    for (int i = 0; i < 50; ++i) {
      const int written = db.write(increment, {.token = &token});
      const WriteToken received = WriteToken::parse(token.text());
      CHECK(otherProcess.read(count, {.after = &received}) == written);
    }

    pair.b->pauseReplay();
    const int written = db.write(increment, {.token = &token});
    CHECK(db.read(count, {.consistency = Consistency::eventual}) < written);
    CHECK(db.read(count, {.after = &token}) == written);
    CHECK_THROWS_AS(db.read(count, {.target = "b", .timeout = 100ms, .after = &token}), Error);
    pair.b->resumeReplay();
    CHECK(db.read(count, {.target = "b", .after = &token}) == written);
    CHECK(db.read(nodeOf, {.after = &token}) == "b");
  }
}

TEST_CASE("a read that runs again does not go to a replica that may be stale") {
  const Pair& pair = Pair::shared(ServerKind::postgres);
  pair.b->pauseReplay();
  pair.a->sql("UPDATE counter SET n = n + 1");
  Config config = pair.config();
  config.maxLag = 1s;
  HighAvailableDataSource db{config};
  REQUIRE(db.awaitProbes(kPatience));
  int runs = 0;
  CHECK(db.read([&](Connection& connection) {
    if (++runs == 1) throw SqlError{"a conflict", SqlErrorKind::serializationFailure};
    return nodeOf(connection);
  }) == "a");
  pair.b->resumeReplay();
}

TEST_CASE("a token read goes back to the replica while the primary's pool is exhausted") {
  const Pair& pair = Pair::shared(ServerKind::postgres);
  Config config = pair.config();
  config.pool.maxActive = 1;
  HighAvailableDataSource db{config};
  pair.b->pauseReplay();
  WriteToken token;
  db.write(increment, {.token = &token});
  const Connection held = db.getConnection({.access = Access::write});
  const std::jthread reader{[&] { CHECK(db.read(nodeOf, {.after = &token}) == "b"); }};
  CHECK(eventually([&] { return statusOf(db, "a").pool.waiting == 1; }));
  pair.b->resumeReplay();
}

}  // namespace
}  // namespace hads::test
